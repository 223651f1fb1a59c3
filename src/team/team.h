/* A group of ranks that make the same calls in the same order, one thread at a time. */
#ifndef SHUNT_TEAM_TEAM_H
#define SHUNT_TEAM_TEAM_H

#include "base/limits.h"
#include "base/outcome.h"
#include "base/system.h"
#include "base/wait.h"
#include "team/board.h"
#include "team/bootstrap.h"
#include "team/fate.h"

typedef struct team {
    bootstrap_t bootstrap;
    int rank, size;
    progress_t progress;
    /*
     * Or has more than MAX_RANKS, and may as well. Then its ranks pass no offers on a board: each
     * has a copy of its own, unless there are that many.
     */
    bool spans_hosts;
    reason_t obstacle; /* Why no call can be offloaded, if so. The same on all ranks. */
    board_t board;
    uint64_t step; /* The latest step begun; see step.h. */
    fate_t *fate;  /* Points to `own_fate`: any wait can end a team that it only reads. */
    uint64_t processes[MAX_RANKS];
    process_t neighbours[MAX_RANKS]; /* See team_neighbour(). */
    fate_t own_fate;
} team_t;

/* Local. Takes over the bootstrap, for the rounds below. team_close() is due from here on. */
void team_begin(team_t *team, const bootstrap_t *bootstrap);

/*
 * Collective, over all of a job's ranks on one host, however many; succeeds on all or on none.
 * Gives the host's control block, which it makes unless they all have the same already.
 */
shunt_status_t team_share_host(team_t *team, const char *consequence, control_block_t **block);

/*
 * A team gets its board in one of two ways. The first is collective, and needs no GPU. It fails
 * only if the team ends: other trouble is an obstacle.
 */
shunt_status_t team_convene(team_t *team);
/* The second is local, for ranks of one host that have a key in common. See board_join(). */
shunt_status_t team_join_board(team_t *team, uint64_t key);
/* After that, fills in `processes`. Due once all ranks have been seen on the board. */
void team_read_board(team_t *team);

/* A rank's process, or a zeroed one if it cannot be watched from here. */
process_t team_neighbour(const team_t *team, int rank);

/*
 * For a rank that has no memory for a team, while the others begin theirs with team_agree(). Takes
 * over the bootstrap, and returns the failure.
 */
shunt_status_t team_refuse(const bootstrap_t *bootstrap, shunt_status_t failure);

/* Local: other ranks may still be using their side of the team. */
void team_close(team_t *team);

/* Collective. See bootstrap.h. A failure ends the team. */
shunt_status_t team_allgather(const team_t *team, const void *mine, void *all, size_t bytes);
shunt_status_t team_sum(const team_t *team, uint64_t words[], int count);
shunt_status_t team_alltoall(const team_t *team, uint64_t words[]);

/*
 * Collective: succeeds on all ranks or on none. The lowest rank that failed warns of its last
 * failure and of its `consequence`, unless that is NULL.
 */
shunt_status_t team_agree(const team_t *team, shunt_status_t mine, const char *consequence);

#endif
