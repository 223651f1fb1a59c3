#include "base/log.h"

#include "base/util.h"

#include <errno.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

static log_level_t threshold = LOG_WARN;
static atomic_int world_rank = -1;
static _Thread_local char last_failure[FAILURE_BYTES];

void log_set_level(log_level_t level)
{
    threshold = level;
}

void log_set_rank(int rank)
{
    world_rank = rank;
}

bool log_wants(log_level_t level)
{
    return level <= threshold;
}

void log_at(log_level_t level, const char *format, ...)
{
    static const char *const labels[] = {
        [LOG_ERROR] = "error", [LOG_WARN] = "warning", [LOG_INFO] = "info", [LOG_DEBUG] = "debug"};
    if (!log_wants(level))
        return;

    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    /* One write keeps ranks' lines apart. Since glibc 2.37, fprintf writes 128 bytes at a time. */
    char line[sizeof text + 64];
    int rank = world_rank;
    if (rank < 0)
        snprintf(line, sizeof line, "shunt: %s: %s\n", labels[level], text);
    else
        snprintf(line, sizeof line, "shunt[%d]: %s: %s\n", rank, labels[level], text);
    fputs(line, stderr);
}

shunt_status_t log_failure(shunt_status_t status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(last_failure, sizeof last_failure, format, arguments);
    va_end(arguments);
    log_at(LOG_INFO, "%s", last_failure);
    return status;
}

shunt_status_t log_system_failure(const char *call)
{
    char text[128];
    return log_failure(SHUNT_ERROR_SYSTEM, "%s: %s", call, strerror_r(errno, text, sizeof text));
}

shunt_status_t log_no_memory(const char *purpose)
{
    return log_failure(SHUNT_ERROR_NO_MEMORY, "out of host memory for %s", purpose);
}

shunt_status_t log_failed_elsewhere(int rank, const char *cause)
{
    snprintf(last_failure, sizeof last_failure, "the call failed on rank %d of its team: %s", rank,
             cause);
    return SHUNT_ERROR_OTHER_RANK;
}

const char *log_last_failure(void)
{
    return last_failure;
}

void log_once(log_level_t level, const char *format, ...)
{
    static _Atomic uint64_t logged[64];
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    uint64_t hash = hash_text(0, text);
    if (atomic_exchange(&logged[hash % COUNT_OF(logged)], hash) != hash)
        log_at(level, "%s", text);
}

void log_fallback(const char *consequence)
{
    log_once(LOG_WARN, "%s; %s", last_failure, consequence);
}
