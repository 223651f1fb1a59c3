#include "team/fate.h"

#include "team/team.h"

#include <stdio.h>
#include <string.h>

void fate_seal(const team_t *team)
{
    fate_t *fate = team->fate;
    const board_t *board = &team->board;
    if (fate_is_sealed(team))
        return;
    fate->is_sealed = true;
    snprintf(fate->cause, sizeof fate->cause, "%s", log_last_failure());
    if (!board->seats)
        return;
    memcpy(board->seats[team->rank].farewell, fate->cause, sizeof fate->cause);
    /* Release: whoever reads the notice can read the farewell, which is written only once. */
    atomic_store_explicit(board->notice, team->rank + 1, memory_order_release);
}

bool fate_is_sealed(const team_t *team)
{
    fate_t *fate = team->fate;
    const board_t *board = &team->board;
    int notice = board->seats ? atomic_load_explicit(board->notice, memory_order_acquire) : 0;
    if (notice && !fate->is_sealed) {
        fate->is_sealed = true;
        snprintf(fate->cause, sizeof fate->cause, "rank %d has given up: %.360s", notice - 1,
                 board->seats[notice - 1].farewell);
    }
    return fate->is_sealed;
}

shunt_status_t fate_failure(const team_t *team)
{
    return log_failure(SHUNT_ERROR_BOOTSTRAP, "%s", team->fate->cause);
}

void fate_leave(const team_t *team)
{
    if (team->board.seats)
        atomic_store_explicit(&team->board.ballots[team->rank].has_left, true,
                              memory_order_release);
}

bool fate_has_left(const team_t *team, int rank)
{
    return team->board.seats &&
           atomic_load_explicit(&team->board.ballots[rank].has_left, memory_order_acquire);
}
