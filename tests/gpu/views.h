/* How the switchless kernels find the ranks' memory behind a multicast address. */
#ifndef TESTS_GPU_VIEWS_H
#define TESTS_GPU_VIEWS_H

#include <stdint.h>

enum { MAX_VIEWS = 8 };

typedef struct {
    uint64_t multicast, size; /* No size: the entry is free. */
    uint64_t first;           /* The ranks' slabs lie side by side from here. */
    uint64_t ranks;
} view_t;

#endif
