/*
 * A range of host addresses of which only some granules are mapped. A datatype that names both
 * static data and device memory spans tens of terabytes, and a process may have no such hole.
 */
#ifndef SHUNT_MEMORY_STAGING_H
#define SHUNT_MEMORY_STAGING_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/util.h"
#include "driver/gpu.h"

#define SPARSE_GRANULE ((size_t)64 << 30)

enum { SPARSE_GRANULES = 4096 }; /* Those of 48 bits of address. */

/* Zeroed, it has no granule in use. */
typedef struct {
    uint64_t used[SPARSE_GRANULES / 64];
} sparse_t;

static inline bool sparse_suits(size_t size)
{
    return size > 2 * SPARSE_GRANULE && size <= SPARSE_GRANULES * SPARSE_GRANULE;
}

void sparse_use(sparse_t *sparse, size_t offset, size_t bytes);

/* Only the pages that get touched take room. */
shunt_status_t sparse_map(const sparse_t *sparse, char **base);
void sparse_unmap(const sparse_t *sparse, char *base);

/* Host memory that stands in for device buffers while the MPI works on them. */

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

/*
 * Copies runs of bytes between a buffer and its mirror, a copy at a fixed distance in host memory.
 * Runs that touch become one copy, and so do equal runs at equal distances.
 */

typedef enum { TO_MIRROR, FROM_MIRROR } direction_t;

typedef struct {
    CUstream stream;
    const memory_t *memory;
    uintptr_t shift; /* A byte's address in the mirror, less its address in the buffer. */
    direction_t direction;
    shunt_status_t status;
    /* The copy that is being put together. */
    uintptr_t start;
    size_t width, pitch, rows;
} mirror_t;

/*
 * `memory` is the allocation of all runs, or zeroed. The GPU's context must be current until the
 * end. `gpu` is as for gpu_mark_default_stream().
 */
mirror_t mirror_begin(const gpu_t *gpu, const memory_t *memory, uintptr_t shift,
                      direction_t direction);
void mirror_add(mirror_t *mirror, uintptr_t address, size_t bytes);

/* Waits for the copies. They follow the program's work on the default stream. */
shunt_status_t mirror_end(mirror_t *mirror, const progress_t *progress);

#endif
