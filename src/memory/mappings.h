/*
 * The mapping cache: other processes' allocations, mapped into one GPU's context. Opening one costs
 * many times a small collective, so they are kept, up to `cache_size` bytes of each owner's, until
 * the owner withdraws them. Every function needs the GPU's context to be current.
 */
#ifndef SHUNT_MEMORY_MAPPINGS_H
#define SHUNT_MEMORY_MAPPINGS_H

#include "driver/gpu.h"
#include "memory/exports.h"

typedef struct mapping mapping_t;

/* What an allocation counts for. The driver shares small ones out of blocks, which stay whole. */
size_t mapping_cost(size_t allocation_size);

/* Closes what an owner has withdrawn. Due before mappings_hold() for that owner. */
void mappings_withdraw(gpu_t *gpu, const withdrawals_t *owner);

/* Maps an allocation at *base, or finds it mapped. It stays so until mappings_release(). */
shunt_status_t mappings_hold(gpu_t *gpu, const withdrawals_t *owner, uint64_t id,
                             const export_t *export, mapping_t **mapping, CUdeviceptr *base);

/* No kernel may still use the mapping. Unless `keep` is set, it is closed. */
void mappings_release(mapping_t *mapping, bool keep);

#endif
