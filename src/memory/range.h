/* A range of device addresses with equal slots, into which allocations are mapped. */
#ifndef SHUNT_MEMORY_RANGE_H
#define SHUNT_MEMORY_RANGE_H

#include "base/limits.h"
#include "driver/cuda.h"

/* Zeroed, it is closed. */
typedef struct {
    CUdeviceptr base;
    size_t stride;
    int slots;
    size_t mapped[MAX_RANKS]; /* Each slot's bytes. */
} range_t;

shunt_status_t range_reserve(range_t *range, int slots, size_t stride, size_t alignment);

/* Maps all of an allocation, for one device to read and write. */
shunt_status_t range_map(range_t *range, int slot, CUmemGenericAllocationHandle handle, size_t size,
                         CUdevice device);

void range_close(range_t *range);

static inline CUdeviceptr range_address(const range_t *range, int slot)
{
    return range->base + (size_t)slot * range->stride;
}

#endif
