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
    struct pinned *pinned; /* NULL if the memory is pageable. */
    uint64_t marked[STAGING_GRANULES / 64];
} staging_t;

static inline bool staging_is_sparse(size_t size)
{
    return size > 2 * STAGING_GRANULE && size <= STAGING_GRANULES * STAGING_GRANULE;
}

/* If the size is sparse, mark every range that will be touched before acquiring the memory. */
void staging_mark(staging_t *staging, size_t offset, size_t bytes);

/*
 * `staging` starts out zeroed. This lends the pinned buffer of the GPU, whose context is current.
 * It gives pageable memory if `gpu` is NULL, another thread has the buffer, or the size exceeds
 * `staging_size`. Then only the touched pages take memory, since a span can be mostly gaps.
 */
shunt_status_t staging_acquire(staging_t *staging, gpu_t *gpu, size_t size);

/* Does nothing unless memory has been acquired. */
void staging_release(staging_t *staging);

typedef enum { TO_STAGING, FROM_STAGING } direction_t;

/*
 * Copies runs of bytes between a buffer and its staging buffer. Adjacent runs become one copy, and
 * equal runs at equal distances become one 2D copy.
 */
typedef struct {
    CUstream stream;
    const memory_t *memory;
    uintptr_t shift; /* A byte's staging address minus its address in the buffer. */
    direction_t direction;
    shunt_status_t status;
    /* The rest describes the runs that have not been copied yet. */
    uintptr_t start;
    size_t width, pitch, rows;
} staging_copy_t;

/*
 * `memory` is the allocation that holds all runs, or is zeroed. The GPU's context must stay current
 * until the end. If `gpu` is NULL, the copies use the default stream.
 */
staging_copy_t staging_copy_begin(const gpu_t *gpu, const memory_t *memory, uintptr_t shift,
                                  direction_t direction);
void staging_copy_add(staging_copy_t *copy, uintptr_t address, size_t bytes);

/* Waits for the copies, which are ordered after the program's work on the default stream. */
shunt_status_t staging_copy_end(staging_copy_t *copy, const progress_t *progress);

#endif
