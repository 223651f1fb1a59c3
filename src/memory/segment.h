/*
 * A segment is one slab from each rank of a team, mapped side by side, and optionally by multicast.
 */
#ifndef SHUNT_MEMORY_SEGMENT_H
#define SHUNT_MEMORY_SEGMENT_H

#include "memory/known_answer.h"
#include "memory/vmm.h"
#include "team/topology.h"

/*
 * A zeroed segment is closed. It can serve any team of the same processes, so a process's slot need
 * not equal its rank.
 */
typedef struct {
    uint64_t id;      /* Equal on all its ranks, and different from that of any other segment. */
    size_t size;      /* The smallest size that any rank requested. */
    size_t slab_size; /* The size of the smallest slab. */
    slab_t *slab;
    range_t range;
    int own_slot;
    uint64_t processes[MAX_RANKS]; /* The owner of each slot. */
    multicast_t multicast;
    bool switch_failed;      /* Multicast failed its known-answer check, and is not tried again. */
    bool switch_ignores_nan; /* The switch's 16-bit MIN and MAX give the kernels' results. */
} segment_t;

typedef struct {
    slab_request_t slab;     /* segment_open() chooses the handle type. */
    const char *consequence; /* The end of the warning that a failure gives, or NULL for none. */
} segment_request_t;

/*
 * Collective over one NVLink domain or host, and succeeds on all ranks or on none. It shares slabs
 * as fabric handles if every rank can, and otherwise, within a host, as file descriptors. Mappings
 * between GPUs must pass a known-answer check.
 */
shunt_status_t segment_open(segment_t *segment, const team_t *team, const topology_t *topology,
                            gpu_t *gpu, const segment_request_t *request);

/* Local. Opens a segment that has only this rank's slab. */
shunt_status_t segment_open_alone(segment_t *segment, const slab_request_t *request);

/*
 * These two are collective over all the segment's ranks, which must each have their own GPU, and
 * overwrite 16 KiB at offset `scratch`. The first checks barriers and sums over the peer mappings.
 * The second adds a multicast view, if there is none and a new one passes the same check.
 */
shunt_status_t segment_check_peers(const segment_t *segment, const team_t *team, gpu_t *gpu,
                                   size_t scratch, const char *consequence);
void segment_add_multicast(segment_t *segment, const team_t *team, gpu_t *gpu, size_t scratch);

/* Local. The other ranks keep their mappings. */
void segment_close(segment_t *segment);

/* Finds the slot of each of the team's ranks. Returns false if a rank has none. */
bool segment_slots(const segment_t *segment, const team_t *team, int slots[]);

static inline CUdeviceptr segment_address(const segment_t *segment, int slot)
{
    return range_address(&segment->range, slot);
}

/* Returns the multicast address, or 0 if the segment has none. */
static inline CUdeviceptr segment_multicast(const segment_t *segment)
{
    return segment->multicast.view.base;
}

/* These functions manage a kernel barrier whose state lies at `offset` in each slab. */

/* Resets this rank's state. No rank may use the barrier until all ranks have done so. */
shunt_status_t segment_barrier_reset(const segment_t *segment, size_t offset, const team_t *team);

/*
 * Describes a barrier of all the segment's ranks. It uses `multicast` only if the segment has it.
 */
barrier_t segment_barrier(const segment_t *segment, size_t offset, bool multicast,
                          uint64_t timeout_ns);

/* Enqueues the stores that make every rank's current and later waits at the barrier fail. */
void segment_barrier_break(const segment_t *segment, size_t offset, CUstream stream);

#endif
