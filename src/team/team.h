/* A group of ranks that make the same calls in the same order, one thread at a time. */
#ifndef SHUNT_TEAM_TEAM_H
#define SHUNT_TEAM_TEAM_H

#include "base/log.h"
#include "base/outcome.h"
#include "base/wait.h"
#include "team/bootstrap.h"
#include "team/control_block.h"

/*
 * Why a team can make no more calls, for MPI calls and stream calls alike. It is zeroed at first.
 */
typedef struct {
    bool is_aborted; /* The ranks are out of step, so no collective operation is safe. */
    bool is_dead;    /* Its stream calls have failed. The ranks can still free it together. */
    char cause[FAILURE_BYTES], cause_of_death[FAILURE_BYTES];
    uint8_t found_dead[MAX_RANKS]; /* How often the watchdog has found each rank's process gone. */
} failure_t;

typedef struct team {
    bootstrap_t bootstrap;
    int rank, size;
    progress_t progress;

    /* A team of more than MAX_RANKS counts as spanning hosts too, since its offers fit no slot. */
    bool spans_hosts;
    reason_t obstacle;  /* Why no call can be offloaded, if so. The same on all ranks. */
    slots_t slots;      /* Across hosts each rank has a private copy, or none in a large team. */
    uint64_t epoch;     /* The number of the latest host barrier. */
    failure_t *failure; /* Points to `own_failure`, so that a wait can abort a const team. */
    uint64_t processes[MAX_RANKS];
    process_t neighbours[MAX_RANKS]; /* See team_process(). */
    failure_t own_failure;
} team_t;

/* Local. The team takes over the bootstrap. Call team_close() in any case. */
void team_begin(team_t *team, const bootstrap_t *bootstrap);

/*
 * Collective, over all of a job's ranks on one host, however many; succeeds on all or on none.
 * Gives the host's control block, which it makes unless they all have the same one already.
 */
shunt_status_t team_share_host(team_t *team, const char *consequence, control_block_t **block);

/*
 * Collective, and needs no GPU. Finds out who the ranks are, and gives the team its slots. It fails
 * only if the team is aborted; any other trouble becomes the team's obstacle.
 */
shunt_status_t team_connect(team_t *team);

/* The same without a message, for ranks of one host that have a key in common. */
shunt_status_t team_join(team_t *team, uint64_t key);

/* Completes team_join() by filling in `processes`, once every rank has been seen to vote. */
void team_read_processes(team_t *team);

/* A rank's process, or a zeroed one if it cannot be watched from here. */
process_t team_process(const team_t *team, int rank);

/*
 * For a rank that has no memory for a team, while the others begin theirs with team_agree(). Takes
 * over the bootstrap, and returns the failure.
 */
shunt_status_t team_refuse(const bootstrap_t *bootstrap, shunt_status_t failure);

/* Local: other ranks may still be using their side of the team. */
void team_close(team_t *team);

/*
 * Aborts the team for this thread's last failure, and tells the ranks that share its slots. Once a
 * rank has died or given up on a call, the ranks' call numbers differ, so every later call fails.
 *
 * A rank that gives up must not return its buffers while a peer's kernel may still start on them.
 * So it aborts, makes a full fence, and tests once more for what it was waiting for. A rank that
 * launches makes a full fence between seeing all offers and testing for an abort. Hence either the
 * kernel is not launched, or the first rank finds its wait over and stays in the call.
 * tests/model/host_barrier.pml checks this.
 */
void team_abort(const team_t *team);

bool team_is_aborted(const team_t *team);

/* Makes the abort's cause this thread's last failure, and returns SHUNT_ERROR_BOOTSTRAP. */
shunt_status_t team_abort_failure(const team_t *team);

/* Tells the others that this rank has no kernel running, joins no more barriers, and may exit. */
void team_leave(const team_t *team);
bool team_has_left(const team_t *team, int rank);

/*
 * The rest are collective operations through the bootstrap, which block. One that fails aborts the
 * team. team/rounds.h has the forms that do not block.
 */
shunt_status_t team_allgather(const team_t *team, const void *mine, void *all, size_t bytes);
shunt_status_t team_sum(const team_t *team, uint64_t words[], int count);
shunt_status_t team_alltoall(const team_t *team, uint64_t words[]);

/*
 * Succeeds on all ranks or on none. The lowest rank that failed warns of its last failure and of
 * its `consequence`, unless that is NULL.
 */
shunt_status_t team_agree(const team_t *team, shunt_status_t mine, const char *consequence);

#endif
