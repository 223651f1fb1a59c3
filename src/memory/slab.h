/* Physical GPU memory that other processes can import: one rank's share of a segment. */
#ifndef SHUNT_MEMORY_SLAB_H
#define SHUNT_MEMORY_SLAB_H

#include "driver/gpu.h"

typedef struct {
    CUmemGenericAllocationHandle handle;
    size_t size; /* 0 if there is no memory. */
    size_t granularity;
} slab_t;

/* The size is rounded up to the driver's granularity. */
shunt_status_t slab_create(slab_t *slab, const gpu_t *gpu, size_t size);

/* The memory itself lasts until its last mapping goes. */
void slab_release(slab_t *slab);

#endif
