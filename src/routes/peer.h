/*
 * The peer route: one kernel on each GPU loads from and stores to the ranks' buffers where they
 * lie. With p ranks and a vector of S bytes, Allreduce moves 2pS bytes and the other two (p+1)S,
 * after one launch. The vote is its entry barrier and a host flag its exit barrier, so no kernel
 * ever waits for another process.
 */
#ifndef SHUNT_ROUTES_PEER_H
#define SHUNT_ROUTES_PEER_H

#include "memory/segment.h"
#include "routes/placement.h"

/* Zeroed at first. The flags change on all ranks at once. */
typedef struct {
    placement_t placement;
    segment_t heaps;
    bool cannot_map; /* So all buffers go through the heap. */
    bool has_no_heap;
    bool is_broken;
} peer_t;

/* Local, before the vote. Fills in the route's part of the offer, or says why there is none. */
reason_t peer_offer(const peer_t *peer, const team_t *team, const call_t *call, offer_t *offer);

/* Collective. A rank whose part uses the heap holds its lock. */
run_result_t peer_run(peer_t *peer, team_t *team, const job_t *job, reason_t *reason);

void peer_close(peer_t *peer);

#endif
