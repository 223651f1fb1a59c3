/*
 * An NCCL communicator among the leaders of a team's GPUs, in non-blocking mode, with its stream.
 * It takes seconds to make and much GPU memory, so teams over the same GPUs share one, and it is
 * kept until the end. Only the holder of the heap's lock uses a shared one. That puts NCCL's calls
 * in one order on all ranks, whatever the threads do.
 */
#ifndef SHUNT_TEAM_NCCL_COMM_H
#define SHUNT_TEAM_NCCL_COMM_H

#include <sys/queue.h>

#include "driver/nccl.h"
#include "team/topology.h"
#include "team/watchdog.h"

typedef struct comm {
    nccl_comm_t handle; /* NULL after a failure. */
    nccl_abort_t abort;
    CUstream stream;
    const gpu_t *gpu;
    uint64_t key;
    SLIST_ENTRY(comm) next;
} comm_t;

/* Collective. Loads NCCL, and says why it cannot serve these ranks, the same on all of them. */
reason_t comm_check_team(const team_t *team, const topology_t *topology, const gpu_t *gpu);

/* Collective. Finds or makes the shared communicator, or says why not. Only leaders get one. */
reason_t comm_join(comm_t **comm, const team_t *team, const topology_t *topology, const gpu_t *gpu);

/* Collective. Makes a communicator that is the caller's alone. Call comm_close() in any case. */
shunt_status_t comm_open(comm_t **comm, const team_t *team, const topology_t *topology,
                         const gpu_t *gpu);

/* Accepts NULL. Every rank must have left its last call, since NCCL may still be sending for it. */
void comm_close(comm_t *comm);
void comms_close_all(void);

/*
 * Fails if NCCL has. NCCL puts posted work on its stream in the background, and may be at it still.
 */
shunt_status_t comm_check(const comm_t *comm, bool *is_enqueuing);

/* True once all posted work is done or has failed, which *status tells. */
bool comm_test(const comm_t *comm, const team_t *team, team_wait_t *wait, shunt_status_t *status);

/* Ends the communicator for good, and with it the operations in which peers wait for this rank. */
void comm_abort(comm_t *comm);

/* The same, without waiting for the abort to end. */
void comm_begin_abort(comm_t *comm);

#endif
