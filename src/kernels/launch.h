/* Collects one phase's moves and launches them, in one kernel unless they overflow a batch. */
#ifndef SHUNT_KERNELS_LAUNCH_H
#define SHUNT_KERNELS_LAUNCH_H

#include "kernels/batch.h"
#include "kernels/module.h"

typedef struct {
    const gpu_t *gpu;
    CUstream stream; /* One of the GPU's. Only a launch with no flag may have it replaced. */
    const kernel_variants_t *kernel;
    mover_t mover; /* MOVER_BEST, unless a benchmark names one that suits its moves and budget. */
    shunt_status_t status;
    unsigned address_count;
    unsigned blocks;      /* 0 to suit the moves, */
    unsigned most_blocks; /* and then with no more than this, unless it is 0 too. */
    unsigned kernels;     /* That have been enqueued. */
    batch_t batch;
} launch_t;

void launch_begin(launch_t *launch, const gpu_t *gpu, const kernel_variants_t *kernel,
                  bool crosses_gpus);

/* Makes it one of the launches that all ranks make with the same barrier and number of blocks. */
void launch_in_lockstep(launch_t *launch, const barrier_t *barrier, unsigned blocks);

/* Makes it a part of a stream call, which takes at most `sms` SMs, or any number for 0. */
void launch_on_stream(launch_t *launch, const barrier_t *barrier, CUstream stream, unsigned sms);

/* `addresses` holds the sources, then the destinations. A failure shows in launch_end(). */
void launch_add(launch_t *launch, size_t bytes, const uint64_t *addresses, int sources,
                int destinations);

/* Only with a barrier. A multicast address and the length are multiples of VECTOR_BYTES. */
void launch_add_multicast(launch_t *launch, size_t bytes, uint64_t source, uint64_t destination,
                          move_kind_t kind);

static inline bool launch_is_empty(const launch_t *launch)
{
    return launch->batch.header.move_count == 0;
}

/* What the GPU does when all the moves are done. */
typedef struct {
    sync_t syncs;
    CUdeviceptr flag; /* It stores `flag_value` in this word of mapped host memory, unless 0. */
    uint64_t flag_value;
} launch_completion_t;

shunt_status_t launch_end(launch_t *launch, const launch_completion_t *ending);

/* Which mover runs a batch. */

/* The fastest for the launch's present batch and budget, of those that its GPU has. */
mover_t mover_choose(const launch_t *launch);

#endif
