/* Physical GPU memory that other processes can import: one rank's share of a segment. */
#ifndef SHUNT_MEMORY_SLAB_H
#define SHUNT_MEMORY_SLAB_H

#include "driver/gpu.h"

#include <sys/queue.h>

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

#endif
