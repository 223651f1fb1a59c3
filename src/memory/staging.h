/* Host memory that stands in for device buffers while the MPI works on them. */
#ifndef SHUNT_MEMORY_STAGING_H
#define SHUNT_MEMORY_STAGING_H

#include "driver/gpu.h"
#include "memory/sparse.h"

typedef struct {
    char *bytes;
    size_t size;
    struct pinned *pinned; /* NULL if the memory is pageable. */
    sparse_t sparse;       /* If the size suits that, the caller says here what it will touch. */
} staging_t;

/*
 * Into a zeroed staging_t. Lends the pinned buffer of the GPU, whose context is current. If `gpu`
 * is NULL, another thread has the buffer or `staging_size` has no room for the size, it gives
 * pageable memory, of which only the pages that get touched take room: a datatype's span can be far
 * larger than its data.
 */
shunt_status_t staging_acquire(staging_t *staging, gpu_t *gpu, size_t size);
void staging_release(staging_t *staging);

#endif
