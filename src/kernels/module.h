/* The kernels, loaded into one context. */
#ifndef SHUNT_KERNELS_MODULE_H
#define SHUNT_KERNELS_MODULE_H

#include "driver/gpu.h"
#include "kernels/catalog.h"
#include "kernels/mover.h"

typedef struct {
    CUfunction full, small;
    CUfunction bulk; /* Its bulk-loading form, or NULL. */
} kernel_variants_t;

typedef struct {
    CUmodule handle;
    kernel_variants_t kernels[KERNEL_COUNT];
    CUfunction movers[MOVER_COUNT]; /* From MOVER_BULK on, if the GPU can run them. */
} module_t;

/* Loads them on first use, in the current context. NULL after a logged failure. */
const module_t *module_get(gpu_t *gpu);

/* What runs `kernel`'s batches with a mover on the bulk copy engine. NULL if nothing does. */
CUfunction module_mover(const gpu_t *gpu, const kernel_variants_t *kernel, mover_t mover);

/*
 * As gpu_get(), and tries to load the kernels. Loading waits for every kernel of the context, so a
 * process does it in its first call on device buffers, whether or not that call needs them.
 */
shunt_status_t module_get_gpu(CUcontext context, int ordinal, gpu_t **gpu);

/* The kernels of packet.cu, loaded into one context. */

typedef struct {
    CUmodule handle;
    CUfunction packets, delay;
} packet_module_t;

/* Loads them on first use, in the current context. NULL after a logged failure. */
const packet_module_t *packet_module_get(gpu_t *gpu);

#endif
