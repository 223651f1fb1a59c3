/*
 * The objects of CUDA's virtual memory management, from which segments are built: physical
 * allocations, address ranges, shared handles and multicast objects.
 */
#ifndef SHUNT_MEMORY_VMM_H
#define SHUNT_MEMORY_VMM_H

#include "base/limits.h"
#include "driver/gpu.h"
#include "team/team.h"

#include <sys/queue.h>

typedef struct {
    const gpu_t *gpu;
    CUmemAllocationHandleType handle_type; /* All slabs of a segment have the same type. */
    size_t size;                           /* The slab may be larger, to fit the granularity. */
    bool for_multicast;
    bool is_heap; /* The process shares one such slab among all compatible requests. */
} slab_request_t;

/* A slab is physical GPU memory that other processes can import: one rank's part of a segment. */
typedef struct slab {
    slab_request_t request;
    CUmemGenericAllocationHandle handle;
    size_t size, granularity;
    bool has_barrier_state; /* The heap's barrier is initialised. The heap's lock guards this. */
    int references;
    LIST_ENTRY(slab) link;
} slab_t;

shunt_status_t slab_acquire(const slab_request_t *request, slab_t **slab);

/* The driver frees the memory only when no process maps it any more. */
void slab_release(slab_t *slab);

/* A range of device addresses, with equal slots for mappings. A zeroed range is closed. */
typedef struct {
    CUdeviceptr base;
    size_t stride;
    int slots;
    size_t mapped[MAX_RANKS]; /* The bytes mapped in each slot. */
} range_t;

shunt_status_t range_reserve(range_t *range, int slots, size_t stride, size_t alignment);

/* Maps a whole allocation into a slot, and lets one device read and write it. */
shunt_status_t range_map(range_t *range, int slot, CUmemGenericAllocationHandle handle, size_t size,
                         CUdevice device);

void range_close(range_t *range);

static inline CUdeviceptr range_address(const range_t *range, int slot)
{
    return range->base + (size_t)slot * range->stride;
}

/* Allocation handles imported from other ranks. */
typedef struct {
    CUmemGenericAllocationHandle of[MAX_RANKS];
    bool has[MAX_RANKS];
} handles_t;

/*
 * An allgather of handles, as fabric handles or as file descriptors. It succeeds on all ranks or on
 * none. Each rank contributes `mine`, unless that is NULL, and imports the others if it `wants`.
 */
shunt_status_t handles_exchange(const team_t *team, CUmemAllocationHandleType type,
                                const CUmemGenericAllocationHandle *mine, bool wants,
                                handles_t *handles, const char *consequence);

void handles_release(handles_t *handles);

/* A multicast object, through which the switch reaches all slabs at once. Zeroed, it is closed. */
typedef struct {
    range_t view;
    CUmemGenericAllocationHandle handle;
    CUdevice device;
    size_t bound; /* Bytes of this rank's slab that are bound to the object. */
    bool has_handle;
} multicast_t;

/* The end of the warning that a failure of multicast gives. */
extern const char multicast_consequence[];

/*
 * Collective over ranks that each have their own GPU, and succeeds on all or on none. The object
 * covers the first `size` bytes of each slab, and takes one of the switch's few slots.
 */
shunt_status_t multicast_open(multicast_t *multicast, const team_t *team, const slab_t *slab,
                              size_t size);

/* Local, and must precede slab_release(). No rank may use its multicast addresses afterwards. */
void multicast_close(multicast_t *multicast);

#endif
