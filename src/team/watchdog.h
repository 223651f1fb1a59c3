/*
 * A wait within a team. While it is short it costs nothing. Once it is long, the watchdog looks for
 * dead ranks and for an abort, and names the ranks that are late.
 */
#ifndef SHUNT_TEAM_WATCHDOG_H
#define SHUNT_TEAM_WATCHDOG_H

#include "team/team.h"

/* Describes one kind of wait. */
typedef struct {
    /* What the missing ranks have yet to do, or else what is awaited. NULL is never late. */
    const char *words;
    bool (*is_missing)(const team_t *team, int rank, const void *subject); /* May be NULL. */
    bool may_not_know_who; /* The wait is for "other ranks" if none is known to be missing. */
    bool yields;     /* Another thread of this process has to run, perhaps on the same core. */
    bool only_warns; /* A kernel may be using this rank's buffers, so a late wait never fails. */
} awaited_t;

/* One of these serves a sequence of waits. */
typedef struct {
    wait_t loop;
    const team_t *team;
    const awaited_t *awaited; /* NULL between two waits. */
    const void *subject;
    uint64_t looks;  /* How often the watchdog has looked for dead ranks. */
    bool is_aborted; /* The team is aborted, and the fence that team_abort() asks for is made. */
} team_wait_t;

void watchdog_run(wait_t *loop);

/* A call does this several times, and these few stores are faster than zeroing the struct. */
static inline void team_wait_init(team_wait_t *wait)
{
    wait->loop.watchdog = watchdog_run;
    wait->loop.is_late = wait->is_aborted = false;
    wait->loop.turns = wait->loop.start_ns = wait->loop.waited_ns = wait->looks = 0;
    wait->awaited = NULL;
}

/* A test returns this while its wait goes on. It tells the watchdog what is awaited. */
static inline bool wait_goes_on(team_wait_t *wait, const team_t *team, const awaited_t *awaited,
                                const void *subject)
{
    wait->loop.progress = &team->progress;
    wait->loop.yields = awaited->yields;
    wait->team = team;
    wait->awaited = awaited;
    wait->subject = subject;
    return false;
}

/* A test returns this when its wait is over, for whatever reason. */
static inline bool wait_is_over(team_wait_t *wait)
{
    if (wait->awaited)
        team_wait_init(wait);
    return true;
}

/* Whether a rank is known to have died or left, and so will never post anything again. */
bool watchdog_has_lost(const team_wait_t *wait, int rank);

#endif
