/*
 * Maps other processes' buffers with CUDA IPC. Opening a mapping costs many times as much as a
 * small collective, so importers cache them.
 *
 * A mapping keeps memory allocated after its owner frees it, and CUDA does not tell the importer.
 * So the owner checks its exports, and publishes invalidations for those that were freed. An
 * allocation is identified by its buffer id, because addresses are reused.
 */
#ifndef SHUNT_MEMORY_IPC_H
#define SHUNT_MEMORY_IPC_H

#include "base/call.h"
#include "driver/gpu.h"
#include "team/control_block.h"

/* The driver carves smaller allocations out of blocks of this size. */
#define ALLOCATION_BLOCK (2 * MIB)

/* Returns the bytes that a mapping keeps allocated, which are whole blocks. */
static inline size_t mapping_cost(size_t allocation_size)
{
    return round_up(allocation_size, ALLOCATION_BLOCK);
}

/*
 * By default, the ranks of a GPU together export at most 1/64 of its memory. Each export has a
 * charge against that budget, in the host's control block. The owner and every mapping hold a
 * reference to the charge, and the last to release it returns the bytes. Charge 0 means none.
 */
typedef struct {
    control_block_t *block;
    const gpu_t *gpu;
} export_budget_t;

/* Adds a reference to a charge that the owner still holds. */
void charge_retain(control_block_t *block, uint32_t charge);
void charge_release(control_block_t *block, uint32_t charge);

typedef struct {
    uint64_t base, size; /* In the owner's address space. */
    CUipcMemHandle handle;
    uint32_t charge;
} export_t;

enum { RECENT_INVALIDATIONS = 8 };

/* The buffer id of a process's invalidation n, from 0, is `recent[n % RECENT_INVALIDATIONS]`. */
typedef struct {
    uint64_t process;
    uint64_t count;
    uint64_t recent[RECENT_INVALIDATIONS];
} invalidations_t;

/*
 * Exports the allocations of a call's two buffers, or finds their existing exports. It skips
 * entries of `buffers` that are NULL, and sets to NULL those that it does not export. An importer
 * must apply `invalidations` before it maps any. `budget` is NULL if the user has set a different
 * limit. Unless `at_once`, an allocation is exported only when it has been offered enough to repay
 * the cost of mapping it.
 */
shunt_status_t exports_publish(const buffer_t *buffers[2], export_t exports[2],
                               const export_budget_t *budget, bool at_once,
                               invalidations_t *invalidations);

void exports_invalidate_all(void);

typedef struct cache cache_t; /* All the mappings in one context. */
typedef struct owner owner_t; /* The part of a cache that maps one process's memory. */
typedef struct mapping mapping_t;

/* Returns how many bytes of each owner's memory may stay mapped. */
size_t mappings_limit(void);

/*
 * Closing a mapping waits for every kernel of the context, and the program may have launched some
 * since it started a nonblocking call. So such a call defers closing to a blocking call, or to this
 * function, which does nothing unless the default stream is idle. The context must be current.
 */
void mappings_close_deferred(const gpu_t *gpu);

/* All the functions below need this lock, and need the GPU's context to be current. */
void mappings_lock(const gpu_t *gpu);
void mappings_unlock(void);

/* Returns the GPU's cache, which it creates on first use. Logs a failure and returns NULL. */
cache_t *mappings_cache(gpu_t *gpu);

/* Returns the GPU's cache, or NULL if it has none yet. */
cache_t *mappings_find_cache(const gpu_t *gpu);

/* Applies a process's invalidations, and returns its entry. Logs a failure and returns NULL. */
owner_t *mappings_update(cache_t *cache, const invalidations_t *invalidations);

/*
 * Maps an allocation or finds its mapping, and sets *base. Logs a failure and returns NULL. It may
 * drop the lock to wait until another thread releases a stale mapping. `block` is the team's.
 */
mapping_t *mappings_acquire(owner_t *owner, uint64_t id, const export_t *export,
                            control_block_t *block, CUdeviceptr *base);

/* If so, a mapping that was refused may be possible once they are closed. */
bool mappings_are_deferred(const cache_t *cache);

/* No kernel may still use the mapping. It is closed unless `keep` is set. */
void mappings_release(mapping_t *mapping, bool keep);

#endif
