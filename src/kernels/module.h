/* The kernels, loaded into one context. */
#ifndef SHUNT_KERNELS_MODULE_H
#define SHUNT_KERNELS_MODULE_H

#include "driver/gpu.h"
#include "kernels/catalog.h"

typedef struct {
    CUfunction full, small;
} twins_t;

typedef struct {
    CUmodule handle;
    twins_t kernels[KERNEL_COUNT];
} module_t;

/* Loads them on first use, in the current context. NULL after a logged failure. */
const module_t *module_get(gpu_t *gpu);

#endif
