/*
 * How every host-side wait passes the time: it spins briefly, then also drives the MPI, and then
 * also yields the core.
 *
 *     for (wait_t wait = wait_begin(progress); !condition();)
 *         wait_turn(&wait);
 */
#ifndef SHUNT_BASE_WAIT_H
#define SHUNT_BASE_WAIT_H

#include <stdbool.h>
#include <stdint.h>

#include "base/text.h"
#include "base/util.h"

typedef struct {
    void (*drive)(void *context); /* Lets the program's pending messages advance. */
    void *context;
} progress_t;

typedef struct {
    const progress_t *progress; /* NULL where the MPI must not be called. */
    uint64_t turns;
    uint64_t start_ns, waited_ns; /* 0 until the clock is first read. */
    bool yields;                  /* From its first turn. */
    bool is_late;                 /* And has said so. See lateness.h. */
} wait_t;

static inline wait_t wait_begin(const progress_t *progress)
{
    return (wait_t){.progress = progress};
}

void wait_turn(wait_t *wait);

/* For a rank that shares its cores with more ranks than it has: a spin would keep them waiting. */
void wait_yield_always(void);

/* Whether the wait has gone on for so long that a costly check adds little to it. */
bool wait_is_long(const wait_t *wait);

/*
 * Ranks may legally arrive hours apart, so by default a wait for them never fails. One that lasts
 * beyond `late_after` says, once, which call it is in and what it waits for.
 */

/* The call that a thread is in. Error handlers and callbacks make calls within calls. */
typedef struct activity {
    const char *function;
    void (*name_place)(const void *place, text_t *text); /* Only a late call pays for the name. */
    const void *place;
    uint64_t
        patience_ns; /* If not 0, the call is late after this, or after `late_after` if sooner. */
    const char *advice; /* If not NULL, it ends the message. */
    struct activity *outer;
    bool has_warned;
} activity_t;

extern _Thread_local activity_t *current_activity;

static inline void activity_begin(activity_t *activity)
{
    activity->outer = current_activity;
    current_activity = activity;
}

static inline void activity_end(const activity_t *activity)
{
    current_activity = activity->outer;
}

/* How long a wait may last before it is late. */
void watchdog_set_limit(uint64_t ns);

/* True once in a wait, when it has become late. */
bool watchdog_is_due(wait_t *wait);

/* "MPI_Bcast on MPI_COMM_WORLD has waited 5min for ". */
void watchdog_begin_text(text_t *text);
void watchdog_end_text(text_t *text);

/* Unless the call has warned already. */
void watchdog_warn(const text_t *text);

/* For a wait that can only warn. Due at every turn. */
void watchdog_check(wait_t *wait, const char *awaited);

#endif
