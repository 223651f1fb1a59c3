/* Writes messages to standard error, and remembers each thread's last failure. */
#ifndef SHUNT_BASE_LOG_H
#define SHUNT_BASE_LOG_H

#include "base/util.h"

#include <stdbool.h>

typedef enum {
    LOG_NONE,
    LOG_ERROR, /* A call or the job fails. */
    LOG_WARN,  /* A failure made Shunt fall back to a slower route. */
    LOG_INFO,  /* Each failure, on the rank where it arose, and why a route is missing. */
    LOG_DEBUG, /* Every call's route. */
} log_level_t;

enum { FAILURE_BYTES = 400 }; /* The most that is kept of a failure's text. */

/* The compiler moves the branches that call such a function away from a call's usual path. */
#define RARE __attribute__((cold))

void log_set_level(log_level_t level);
void log_set_rank(int rank);
bool log_wants(log_level_t level);
RARE void log_at(log_level_t level, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Like log_at(), but silent if this process has already logged the same text. */
RARE void log_once(log_level_t level, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/*
 * Records why this thread's work failed, and returns `status`. Many ranks often fail alike, so the
 * text is logged only at LOG_INFO. The code that handles the failure quotes log_last_failure().
 */
RARE shunt_status_t log_failure(shunt_status_t status, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Calls log_failure() for a system call that has set errno. */
RARE shunt_status_t log_system_failure(const char *call);

/* Calls log_failure() for a failed allocation of host memory. */
RARE shunt_status_t log_no_memory(const char *purpose);

/* Records another rank's failure as this thread's last. That rank has logged it already. */
shunt_status_t log_failed_elsewhere(int rank, const char *cause);

const char *log_last_failure(void);

/* Warns once that Shunt falls back: "<this thread's last failure>; <consequence>". */
RARE void log_fallback(const char *consequence);

#endif
