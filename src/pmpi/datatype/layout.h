/* The bytes of one item of a datatype, as contiguous runs in the order in which they are sent. */
#ifndef SHUNT_PMPI_DATATYPE_LAYOUT_H
#define SHUNT_PMPI_DATATYPE_LAYOUT_H

#include "base/util.h"

#include <stdbool.h>

typedef struct {
    int64_t offset, bytes;
} run_t;

/* A zeroed layout is empty. A run that begins where the last one ends is merged with it. */
typedef struct {
    run_t *runs;
    size_t count, capacity;
    shunt_status_t status; /* Once an addition has failed, later ones do nothing. */
} layout_t;

void layout_add(layout_t *layout, int64_t offset, int64_t bytes);

/* Adds `count` copies of `item`, the first at `offset` and each `stride` after the one before. */
void layout_repeat(layout_t *layout, const layout_t *item, int64_t offset, int64_t count,
                   int64_t stride);

void layout_free(layout_t *layout);

#endif
