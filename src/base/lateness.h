/*
 * Ranks may legally arrive hours apart, so by default a wait for them never fails. One that lasts
 * beyond `late_after` says, once, which call it is in and what it waits for.
 */
#ifndef SHUNT_BASE_LATENESS_H
#define SHUNT_BASE_LATENESS_H

#include "base/text.h"
#include "base/wait.h"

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

/* True once in a wait, when it has become late. */
bool lateness_is_due(wait_t *wait);

/* "MPI_Bcast on MPI_COMM_WORLD has waited 5min for ". */
void lateness_begin_text(text_t *text);
void lateness_end_text(text_t *text);

/* Unless the call has warned already. */
void lateness_warn(const text_t *text);

/* For a wait that can only warn. Due at every turn. */
void lateness_watch(wait_t *wait, const char *awaited);

#endif
