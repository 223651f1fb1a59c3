/*
 * The mapping cache: other processes' allocations, mapped into one GPU's context. Opening one costs
 * many times a small collective, so they are kept, up to a limit, until
 * the owner withdraws them. Every function needs the GPU's context to be current.
 */
#ifndef SHUNT_MEMORY_MAPPINGS_H
#define SHUNT_MEMORY_MAPPINGS_H

#include "base/util.h"
#include "driver/gpu.h"
#include "memory/exports.h"

typedef struct cache cache_t;
typedef struct owner owner_t;
typedef struct mapping mapping_t;

/* The most of each owner's memory that stays mapped. */
size_t mappings_limit(void);

/* Needed for all the functions below. A call takes it once to map, and once to release. */
void mappings_lock(void);
void mappings_unlock(void);

/* The GPU's cache, made on first use. NULL after a logged failure. */
cache_t *mappings_cache(gpu_t *gpu);

/* The same, or NULL if this GPU has never mapped anything. */
cache_t *mappings_find_cache(const gpu_t *gpu);

/* One process's part of the cache, less what it has withdrawn. NULL after a logged failure. */
owner_t *mappings_update(cache_t *cache, const invalidations_t *invalidations);

/*
 * Maps an allocation at *base, or finds it mapped. NULL after a logged failure. It lets go of the
 * lock while it waits for another thread to release what is in the way. `block` is the team's.
 */
mapping_t *mappings_hold(owner_t *owner, uint64_t id, const export_t *export,
                         control_block_t *block, CUdeviceptr *base);

/* No kernel may still use the mapping. Unless `keep` is set, it is closed. */
void mappings_release(mapping_t *mapping, bool keep);

#endif
