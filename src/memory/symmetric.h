/* This process's shunt_malloc() allocations. Each is one segment. */
#ifndef SHUNT_MEMORY_SYMMETRIC_H
#define SHUNT_MEMORY_SYMMETRIC_H

#include "base/call.h"
#include "memory/segment.h"

/* Collective, and succeeds on all ranks or on none. The GPU's context must be current. */
shunt_status_t symmetric_allocate(const team_t *team, gpu_t *gpu, size_t size,
                                  CUdeviceptr *address);

/* Returns the team's allocation that starts at `address`, any of the team's for 0, or else NULL. */
const segment_t *symmetric_of_team(const team_t *team, CUdeviceptr address);

/* Local. It waits for all the work in the context, and then unmaps the memory. */
void symmetric_free(const segment_t *segment);

/* Returns the allocation that contains the whole buffer, or NULL. */
const segment_t *symmetric_containing(const buffer_t *buffer);

/* Returns the allocation with this segment id, or NULL. */
const segment_t *symmetric_by_id(uint64_t id);

/*
 * Returns how many of the `bytes` from `address` lie in one device allocation, of any kind. For VMM
 * memory, the range that the driver reports in `memory` does not tell.
 */
size_t allocation_bytes_left(const memory_t *memory, uintptr_t address, size_t bytes);

#endif
