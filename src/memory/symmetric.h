/* This process's shunt_malloc() allocations, each a segment of its own. */
#ifndef SHUNT_MEMORY_SYMMETRIC_H
#define SHUNT_MEMORY_SYMMETRIC_H

#include "base/call.h"
#include "memory/segment.h"

/* Collective, in the GPU's context; succeeds on all ranks or on none. */
shunt_status_t symmetric_allocate(const team_t *team, gpu_t *gpu, size_t size,
                                  CUdeviceptr *address);

/* The team's allocation that starts at `address`, or any of the team's for 0. NULL if none. */
const segment_t *symmetric_owned(const team_t *team, CUdeviceptr address);

/* Local. */
void symmetric_free(const segment_t *segment);

/* The allocation that holds all of a buffer, or NULL. */
const segment_t *symmetric_holding(const buffer_t *buffer);

/* The allocation with this id, or NULL. */
const segment_t *symmetric_named(uint64_t id);

/* Where a device allocation ends. The range that the driver names does not always tell. */

/* How many of the `bytes` from `address`, which is in device `memory`, lie in one allocation. */
size_t allocation_bytes_left(const memory_t *memory, uintptr_t address, size_t bytes);

#endif
