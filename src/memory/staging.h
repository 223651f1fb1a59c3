/* Staging buffers: host memory that replaces device buffers while the MPI works on them. */
#ifndef SHUNT_MEMORY_STAGING_H
#define SHUNT_MEMORY_STAGING_H

#include "base/util.h"
#include "driver/gpu.h"

/*
 * A datatype that names both static data and device memory spans tens of terabytes, and a process
 * may have no hole of that size. Such staging memory is sparse: only the marked granules are
 * mapped.
 */
#define STAGING_GRANULE ((size_t)64 << 30)

enum { STAGING_GRANULES = 4096 }; /* Together they cover 48 bits of address. */

typedef struct {
    char *bytes;
    size_t size;
    struct pool *pool; /* NULL if the memory is pageable. */
    gpu_t *gpu;        /* The pool's. */
    uint64_t marked[STAGING_GRANULES / 64];
} staging_t;

static inline bool staging_is_sparse(size_t size)
{
    return size > 2 * STAGING_GRANULE && size <= STAGING_GRANULES * STAGING_GRANULE;
}

/* If the size is sparse, mark every range that will be touched before acquiring the memory. */
void staging_mark(staging_t *staging, size_t offset, size_t bytes);

/*
 * `staging` starts out zeroed. This takes pinned memory from the GPU's pool. It gives pageable
 * memory if `gpu` is NULL or the pool would exceed `staging_size`. Then only the touched pages take
 * memory, since a span can be mostly gaps.
 */
shunt_status_t staging_acquire(staging_t *staging, gpu_t *gpu, size_t size);

/* A device reset frees the pool, under a persistent request that the program has kept. */
static inline bool staging_is_lost(const staging_t *staging)
{
    return staging->pool && !gpu_is_alive(staging->gpu);
}

/* Does nothing unless memory has been acquired. */
void staging_release(staging_t *staging);

#endif
