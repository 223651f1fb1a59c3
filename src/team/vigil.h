/*
 * A wait within a team, which is never silent and does not outlast a rank. It costs nothing while
 * it is short. A long one looks for dead ranks, for the team's end, and at the clock.
 *
 *     for (vigil_t vigil = vigil_begin(team, &awaited); !condition();) {
 *         if (!vigil_turn(&vigil) && !condition())
 *             return fate_failure(team);
 *     }
 */
#ifndef SHUNT_TEAM_VIGIL_H
#define SHUNT_TEAM_VIGIL_H

#include "team/team.h"

typedef struct {
    const char *words; /* What the missing ranks are to do, or without them what is awaited. */
    bool (*is_missing)(const team_t *team, int rank, const void *argument); /* May be NULL. */
    const void *argument;
    bool may_not_know_who; /* Then the wait is for "other ranks" if none is known to be missing. */
    bool yields;     /* A thread of this process has to run meanwhile, perhaps on the same core. */
    bool is_binding; /* A kernel may be at work on this rank's buffers, so lateness only warns. */
} awaited_t;

typedef struct {
    const team_t *team;
    const awaited_t *awaited;
    wait_t wait;
    uint64_t looks; /* For dead ranks, so far. */
} vigil_t;

static inline vigil_t vigil_begin(const team_t *team, const awaited_t *awaited)
{
    return (vigil_t){team, awaited, .wait = {&team->progress, .yields = awaited->yields}};
}

/* False once the team has ended, and then it has made the fence that fate.h describes. */
bool vigil_turn(vigil_t *vigil);

/* Whether a rank of the board is known to have died or left, and so will never post anything again.
 */
bool vigil_has_lost(const vigil_t *vigil, int rank);

#endif
