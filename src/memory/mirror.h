/*
 * Copies runs of bytes between a buffer and its mirror, a copy at a fixed distance in host memory.
 * Runs that touch become one copy, and so do equal runs at equal distances.
 */
#ifndef SHUNT_MEMORY_MIRROR_H
#define SHUNT_MEMORY_MIRROR_H

#include "driver/gpu.h"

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
