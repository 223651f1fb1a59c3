/*
 * A link is an NCCL communicator among the leaders of a roster, and a stream for it. It takes
 * seconds to make and much GPU memory, so teams over the same GPUs share one, and it is kept until
 * the end. Only the holder of the heap's lock uses links, which puts NCCL's calls in one order on
 * all ranks, whatever the threads do.
 */
#ifndef SHUNT_ROUTES_NCCL_LINK_H
#define SHUNT_ROUTES_NCCL_LINK_H

#include "driver/nccl.h"
#include "routes/nccl/roster.h"

#include <sys/queue.h>

typedef struct link {
    nccl_comm_t comm; /* NULL after a failure. */
    nccl_abort_t abort;
    CUstream stream;
    const gpu_t *gpu;
    uint64_t key;
    SLIST_ENTRY(link) next;
} link_t;

extern const char link_consequence[];

/* Collective. Finds or makes the leaders' link, or says why not. Other ranks get NULL. */
reason_t link_join(link_t **link, const team_t *team, const roster_t *roster, const gpu_t *gpu);

/* Collective. A link that is the caller's alone. link_close() is due in any case. */
shunt_status_t link_open(link_t **link, const team_t *team, const roster_t *roster,
                         const gpu_t *gpu);

/* See links_close_all(). NULL is allowed. */
void link_close(link_t *link);

/* Fails if NCCL has. It does not block. */
shunt_status_t link_check(const link_t *link, bool *is_enqueuing);

/* Waits until what was posted is on its stream, which NCCL sees to in the background. */
shunt_status_t link_await_enqueued(link_t *link, const team_t *team, uint64_t timeout_ns);

/* Waits until NCCL has done all that was posted, driving the MPI, or aborts the link. */
shunt_status_t link_await(link_t *link, const team_t *team);

/* Ends the link for good, and with it the operations in which its peers wait for this rank. */
void link_abort(link_t *link);

/* The same, without waiting for it. */
void link_begin_abort(link_t *link);

/* After every rank has left its last call: NCCL may still be sending what a call has posted. */
void links_close_all(void);

#endif
