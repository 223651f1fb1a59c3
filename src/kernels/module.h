/* Loads the kernels into a context. */
#ifndef SHUNT_KERNELS_MODULE_H
#define SHUNT_KERNELS_MODULE_H

#include "config/settings.h"
#include "driver/gpu.h"
#include "kernels/catalog.h"

/* The kernel with which one mover on the bulk copy engine runs a batch. */
typedef struct {
    CUfunction function;      /* NULL if the GPU cannot run it. */
    unsigned resident_blocks; /* The most blocks that the context can run at once. */
} bulk_kernel_t;

/* All the kernels that can run the batches of one kernel_t. */
typedef struct {
    CUfunction full, small;       /* These take a batch_t and a small_batch_t. */
    CUfunction packets, pipeline; /* These take an exchange_t. */
    bulk_kernel_t bulk_reduction; /* For batches that reduce. */
    const bulk_kernel_t *copies;  /* By mover, for batches that only copy. NULL with padding. */
} kernel_variants_t;

typedef struct {
    CUmodule handle, exchange_handle;
    kernel_variants_t kernels[KERNEL_COUNT];
    bulk_kernel_t copies[MOVER_COUNT];
    CUfunction multicast_pipeline, packing, delay;
    CUfunction layout_packets, layout_pipeline, layout_copies;
} module_t;

/* Loads the kernels on first use, in the current context. Logs a failure and returns NULL. */
const module_t *module_get(gpu_t *gpu);

/*
 * Calls gpu_get(), and tries to load the kernels. Loading waits for every kernel in the context, so
 * a process does it in its first call on device buffers, even if that call needs no kernel.
 */
shunt_status_t module_get_gpu(CUcontext context, int ordinal, gpu_t **gpu);

/* Returns the number of blocks in one of the mover's clusters. */
static inline unsigned mover_cluster_size(mover_t mover)
{
    return mover > MOVER_BULK ? 1U << (mover - MOVER_BULK) : 1;
}

#endif
