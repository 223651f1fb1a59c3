/* Collects one phase's moves and launches them, in one kernel unless they overflow a batch. */
#ifndef SHUNT_KERNELS_LAUNCH_H
#define SHUNT_KERNELS_LAUNCH_H

#include "kernels/batch.h"
#include "kernels/module.h"

typedef struct {
    const gpu_t *gpu;
    const twins_t *kernel;
    shunt_status_t status;
    unsigned address_count;
    batch_t batch;
} launch_t;

void launch_begin(launch_t *launch, const gpu_t *gpu, const twins_t *kernel, bool crosses_gpus);

/* `addresses` holds the sources, then the destinations. A failure shows in launch_end(). */
void launch_add(launch_t *launch, size_t bytes, const uint64_t *addresses, int sources,
                int destinations);

static inline bool launch_is_empty(const launch_t *launch)
{
    return launch->batch.header.move_count == 0;
}

/* When all the moves are done, the GPU stores `value` at `flag`, a word of mapped host memory. */
shunt_status_t launch_end(launch_t *launch, CUdeviceptr flag, uint64_t value);

#endif
