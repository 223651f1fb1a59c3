/*
 * A range of host addresses of which only some granules are mapped. A datatype that names both
 * static data and device memory spans tens of terabytes, and a process may have no such hole.
 */
#ifndef SHUNT_MEMORY_SPARSE_H
#define SHUNT_MEMORY_SPARSE_H

#include "base/status.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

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

#endif
