/* Physical GPU memory that other processes can import: one rank's share of a segment. */
#ifndef SHUNT_MEMORY_SLAB_H
#define SHUNT_MEMORY_SLAB_H

#include <sys/queue.h>

#include "base/limits.h"
#include "driver/cuda.h"
#include "driver/gpu.h"

typedef struct {
    const gpu_t *gpu;
    CUmemAllocationHandleType handle_type; /* One is used throughout a segment. */
    size_t size;                           /* Before it is rounded up. */
    bool for_multicast;
    bool is_heap; /* The process shares such a slab among all requests that it suits. */
} slab_request_t;

typedef struct slab {
    slab_request_t request;
    CUmemGenericAllocationHandle handle;
    size_t size, granularity;
    bool has_barrier_state; /* A heap's has been initialised. Guarded by the heap's lock. */
    int holds;
    LIST_ENTRY(slab) link;
} slab_t;

shunt_status_t slab_hold(const slab_request_t *request, slab_t **slab);

/* The memory itself lasts until its last mapping goes, in any process. */
void slab_drop(slab_t *slab);

/* A range of device addresses with equal slots, into which allocations are mapped. */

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
