/*
 * The one loop in which a host thread waits. Whatever takes time is a post and a test that never
 * waits, and this loop repeats the test. It spins briefly, then also drives the MPI, and after a
 * millisecond also yields the core and runs the watchdog.
 *
 * Ranks may legally arrive hours apart, so by default no wait fails for its length. After
 * `late_after` the watchdog warns, once, with the name of the call and of what it waits for.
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

typedef struct wait {
    const progress_t *progress; /* NULL where the MPI must not be called. */
    const char *awaited;        /* Ends the warning "... has waited 5min for". NULL never warns. */
    void (*watchdog)(struct wait *wait); /* If not NULL, it runs in place of that warning. */
    bool yields;                         /* The core is yielded from the first turn. */

    /* These start at 0. */
    bool is_late; /* The watchdog has said so. */
    uint64_t turns;
    uint64_t start_ns, waited_ns; /* They stay 0 until the clock is first read. */
} wait_t;

typedef bool wait_test_t(void *argument);

/* Returns when `test` is true. The test may read `wait`, and restart it for its next wait. */
void wait_until(wait_t *wait, wait_test_t *test, void *argument);

/* Whether the wait has gone on for so long that a costly check adds little to it. */
static inline bool wait_is_long(const wait_t *wait)
{
    return wait->waited_ns >= MILLISECOND;
}

/* For a rank that shares its cores with more ranks than it has: a spin would keep them waiting. */
void wait_yield_always(void);

/* The call that a thread is in. These nest, since error handlers and callbacks can make calls. */
typedef struct activity {
    const char *function;
    void (*name_place)(const void *place, text_t *text); /* Only a late call pays for the name. */
    const void *place;
    uint64_t patience_ns; /* If not 0, it shortens `late_after` for this call. */
    const char *advice;   /* If not NULL, it ends the warning. */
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

/* Sets how long a wait may last before it is late. */
void watchdog_set_limit(uint64_t ns);

/* True once in a wait, when it has become late. */
bool watchdog_is_due(wait_t *wait);

/* Adds "MPI_Bcast on MPI_COMM_WORLD has waited 5min for ". */
void watchdog_begin_text(text_t *text);

/* Adds the call's advice. */
void watchdog_end_text(text_t *text);

/* Logs the text, unless the call has warned already. */
void watchdog_warn(const text_t *text);

#endif
