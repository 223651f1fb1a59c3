/*
 * Whether a nonblocking or persistent call on one host is offloaded. A start may not wait for a
 * vote, and a call cannot be handed to the MPI later, so the first rank to arrive decides for all.
 *
 * The decisions lie in a ring of words in the team's slots. A word has the latest lap that has been
 * decided in its place, and the latest run of laps whose calls were offloaded. It forgets such a
 * call only once all ranks have started it, so a rank can be any number of calls behind.
 * tests/model/decision.pml checks this.
 */
#ifndef SHUNT_CORE_DECISION_H
#define SHUNT_CORE_DECISION_H

#include "team/team.h"

/* It is zeroed at first. */
typedef struct {
    uint64_t started;        /* The number of this rank's next call. */
    uint64_t started_by_all; /* A lower bound. */
} decisions_t;

/*
 * Local. Says why the next call goes to the MPI, or gives REASON_NONE. `own` is why this rank would
 * not offload it. The answer stays the same until decision_advance().
 */
reason_t decision_find(decisions_t *decisions, const team_t *team, reason_t own);

/* False if other ranks are so far behind that this one could not have the next call offloaded. */
bool decision_has_room(decisions_t *decisions, const team_t *team);

/* Call this once the call has started. One that was refused does not count, and may be repeated. */
void decision_advance(decisions_t *decisions, const team_t *team);

#endif
