/* Enqueues the transfers between a program's buffer and its staging buffer. */
#ifndef SHUNT_MEMORY_TRANSFER_H
#define SHUNT_MEMORY_TRANSFER_H

#include "driver/gpu.h"
#include "kernels/packing.h"

typedef enum { TO_STAGING, FROM_STAGING } direction_t;

/* Adjacent runs of bytes become one copy, and equal runs at equal distances become one 2D copy. */
typedef struct {
    CUstream stream;
    const memory_t *memory; /* The allocation that holds all runs, or else zeroed. */
    direction_t direction;
    bool is_concurrent; /* The GPU is not time-sliced with another process. */
    shunt_status_t status;
    /* The rest describes the runs that have not been enqueued yet, and starts out zeroed. */
    uintptr_t address, staged;
    size_t width, rows, pitch, staged_pitch;
} transfer_t;

/* The stream's context must be current in all of these. */

void transfer_add(transfer_t *transfer, uintptr_t address, uintptr_t staged, size_t bytes);

/*
 * Has a kernel move the items that `packing` describes, up to its `table`. The staging buffer must
 * be pinned. Returns false if the kernel cannot be launched.
 */
bool transfer_by_kernel(const transfer_t *transfer, gpu_t *gpu, packing_t *packing,
                        const layout_t *layout);

/* Enqueues what is left. Even after a failure, the stream may be using the staging buffer. */
shunt_status_t transfer_end(transfer_t *transfer);

#endif
