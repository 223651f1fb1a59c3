/* A segment: one slab from each rank of a team, mapped side by side, and perhaps multicast. */
#ifndef SHUNT_MEMORY_SEGMENT_H
#define SHUNT_MEMORY_SEGMENT_H

#include "kernels/batch.h"
#include "memory/multicast.h"
#include "team/topology.h"

/* Zeroed, it is closed. It can serve any team of the same processes: a slot is not a rank. */
typedef struct {
    uint64_t id;      /* The same on all its ranks, and on no other segment. */
    size_t size;      /* That every rank asked for at least. */
    size_t slab_size; /* That every rank has at least. */
    slab_t *slab;
    range_t range;
    int own_slot;
    uint64_t processes[MAX_RANKS]; /* Each slot's owner. */
    bool maps_peers;
    multicast_t multicast;
    bool distrusts_switch;   /* A view has failed its known-answer check. */
    bool switch_ignores_nan; /* Its 16-bit MIN and MAX follow the kernels' rule. */
} segment_t;

typedef struct {
    slab_request_t slab; /* Its handle type is chosen by segment_open(). */
    bool maps_peers;     /* Besides this rank's own slab. */
    const char *consequence;
} segment_request_t;

/*
 * Collective, over one domain; succeeds on all ranks or on none. Slabs travel as fabric handles if
 * that works on every rank, and otherwise, within one host, as descriptors. Access between
 * GPUs passes a known-answer check.
 */
shunt_status_t segment_open(segment_t *segment, const team_t *team, const topology_t *topology,
                            gpu_t *gpu, const segment_request_t *request);

/* Local: a segment of this rank's slab alone. */
shunt_status_t segment_open_alone(segment_t *segment, const slab_request_t *request);

/*
 * Collective, over all the segment's ranks, which have a GPU each. Adds a multicast view that has
 * passed a known-answer check, if it can and there is none. Overwrites the memory at `scratch`.
 */
void segment_add_multicast(segment_t *segment, const team_t *team, gpu_t *gpu, size_t scratch);

/* Local. Other ranks keep their mappings. */
void segment_close(segment_t *segment);

/* Finds the slot of each of a team's ranks. False if one has none. */
bool segment_slots(const segment_t *segment, const team_t *team, int slots[]);

static inline CUdeviceptr segment_address(const segment_t *segment, int slot)
{
    return range_address(&segment->range, slot);
}

/* 0 if it has no multicast view. */
static inline CUdeviceptr segment_multicast(const segment_t *segment)
{
    return segment->multicast.view.base;
}

/* The host's side of the kernels' barrier, whose state lies in a segment. */

/* Resets this rank's state. No rank may use the barrier until all have. */
shunt_status_t barrier_reset(const segment_t *segment, size_t offset, const team_t *team);

/* Among all the segment's ranks. It signals by `multicast` only if the segment has that view. */
barrier_t barrier_in(const segment_t *segment, size_t offset, bool multicast, uint64_t timeout_ns);

/* Enqueues the end of every rank's wait at the barrier, and of all later ones, as failures. */
void barrier_break(const segment_t *segment, size_t offset, CUstream stream);

#endif
