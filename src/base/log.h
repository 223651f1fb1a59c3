/* Messages on standard error, one whole line at a time. */
#ifndef SHUNT_BASE_LOG_H
#define SHUNT_BASE_LOG_H

#include "base/util.h"

#include <stdbool.h>

typedef enum {
    LOG_NONE,
    LOG_ERROR, /* A call or the job fails. */
    LOG_WARN,  /* A failure made Shunt step down to a slower route. */
    LOG_INFO,  /* Each failure, on the rank where it arose, and why a route is missing. */
    LOG_DEBUG, /* Every call's route. */
} log_level_t;

enum { FAILURE_BYTES = 400 }; /* Of a failure's text. */

void log_set_level(log_level_t level);
void log_set_rank(int rank);
bool log_wants(log_level_t level);
void log_at(log_level_t level, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* The same, unless this process has said the same before. */
void log_once(log_level_t level, const char *format, ...) __attribute__((format(printf, 2, 3)));

/*
 * Notes why this thread's work failed, and returns `status`. Many ranks often fail alike, so the
 * text shows only at LOG_INFO; whoever acts on the failure quotes it once, from log_last_failure().
 */
shunt_status_t log_failure(shunt_status_t status, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* log_failure() for a system call that has set errno. */
shunt_status_t log_system_failure(const char *call);

/* log_failure() for an allocation. */
shunt_status_t log_no_memory(const char *purpose);

/* Notes a failure that another rank has logged. */
shunt_status_t log_failed_elsewhere(int rank, const char *cause);

const char *log_last_failure(void);

/* Warns, once, of this thread's last failure and its `consequence`. */
void log_step_down(const char *consequence);

#endif
