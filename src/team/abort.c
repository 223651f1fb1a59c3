/* A team's abort state, and which of its ranks are still there. team.h describes the protocol. */
#include <stdio.h>
#include <string.h>

#include "team/team.h"

void team_abort(const team_t *team)
{
    failure_t *failure = team->failure;
    const slots_t *slots = &team->slots;
    if (team_is_aborted(team))
        return;
    failure->is_aborted = true;
    snprintf(failure->cause, sizeof failure->cause, "%s", log_last_failure());
    if (!slots->data)
        return;
    memcpy(slots->data[team->rank].abort_message, failure->cause, sizeof failure->cause);
    /* Release: a rank that reads `aborter` sees the message, which is written only once. */
    atomic_store_explicit(slots->aborter, team->rank + 1, memory_order_release);
}

bool team_is_aborted(const team_t *team)
{
    failure_t *failure = team->failure;
    const slots_t *slots = &team->slots;
    int aborter = slots->data ? atomic_load_explicit(slots->aborter, memory_order_acquire) : 0;
    if (aborter && !failure->is_aborted)
        snprintf(failure->cause, sizeof failure->cause, "rank %d has given up: %.360s", aborter - 1,
                 slots->data[aborter - 1].abort_message);
    if (aborter)
        failure->is_aborted = true;
    return failure->is_aborted;
}

shunt_status_t team_abort_failure(const team_t *team)
{
    return log_failure(SHUNT_ERROR_BOOTSTRAP, "%s", team->failure->cause);
}

/* Release: a rank that sees this one gone also sees the last flag that it posted. */
void team_leave(const team_t *team)
{
    if (team->slots.data)
        atomic_store_explicit(&team->slots.ballots[team->rank].has_left, true,
                              memory_order_release);
}

bool team_has_left(const team_t *team, int rank)
{
    return team->slots.data &&
           atomic_load_explicit(&team->slots.ballots[rank].has_left, memory_order_acquire);
}

process_t team_process(const team_t *team, int rank)
{
    const slots_t *slots = &team->slots;
    bool is_in_slot = slots->ballots && slots->block->sees_processes &&
                      atomic_load_explicit(&slots->ballots[rank].process_id, memory_order_acquire);
    return is_in_slot ? slots->ballots[rank].process : team->neighbours[rank];
}
