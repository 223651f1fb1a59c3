/*
 * The peer route on one host: one kernel on each GPU loads from and stores to the ranks' buffers
 * where they lie. With p ranks and a vector of S bytes, Allreduce and all-to-all move 2pS bytes,
 * Bcast pS and the others (p+1)S, after one launch. The vote is its entry barrier and a host flag
 * its exit barrier, so no kernel ever waits for another process.
 */
#ifndef SHUNT_ROUTES_PEER_H
#define SHUNT_ROUTES_PEER_H

#include "memory/heap.h"
#include "routes/placement.h"

/* Zeroed at first. The flags change on all ranks at once. */
typedef struct {
    heaps_t *heaps;
    bool cannot_map; /* So all buffers go through the heap. */
    bool has_no_heap;
    bool is_broken;
} peer_t;

static inline bool peer_can_serve(const peer_t *peer, part_t part)
{
    return !peer->is_broken && !(part_uses_heap(part) && peer->has_no_heap);
}

/* Opening the heaps checks the accesses between GPUs, so it comes before any buffer is mapped. */
static inline bool peer_must_check_access(const peer_t *peer, const placement_t *placement)
{
    return placement->gpu_count > 1 && !peer->heaps;
}

/* Collective. A rank holds the heap's lock if its part uses the heap, or for that check. */
run_result_t peer_run(peer_t *peer, team_t *team, const job_t *job, reason_t *reason);

/* Also due when the placement changes. */
void peer_close(peer_t *peer);

#endif
