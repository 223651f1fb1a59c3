/* A segment: one slab from each rank of a team, mapped side by side in this process. */
#ifndef SHUNT_MEMORY_SEGMENT_H
#define SHUNT_MEMORY_SEGMENT_H

#include "memory/slab.h"
#include "team/team.h"

typedef struct {
    CUdeviceptr base; /* 0 if the segment is not open. */
    size_t stride;
    size_t size; /* That every rank's slab has at least. */
    int ranks;
    size_t mapped[MAX_RANKS]; /* The bytes mapped of each rank's slab. */
} segment_t;

/*
 * Collective; succeeds on all ranks or on none. A rank maps its own slab for its GPU, and the
 * others' too if `maps_peers` is set. `slab` is NULL on a rank that failed to make one.
 */
shunt_status_t segment_open(segment_t *segment, const team_t *team, const gpu_t *gpu,
                            const slab_t *slab, bool maps_peers, const char *consequence);

/* Local. Other ranks keep their mappings. */
void segment_close(segment_t *segment);

static inline CUdeviceptr segment_address(const segment_t *segment, int rank)
{
    return segment->base + (size_t)rank * segment->stride;
}

#endif
