/* The memory that one side of a call reads or writes: blocks of items of one datatype. */
#ifndef SHUNT_PMPI_REGION_H
#define SHUNT_PMPI_REGION_H

#include "base/call.h"
#include "pmpi/datatype.h"
#include "pmpi/numbers.h"

/* `count` items, the first of them `displacement` extents from the region's base. */
typedef struct {
    MPI_Count count, displacement;
} block_t;

typedef struct {
    /* Given. */
    const void *base;
    const datatype_t *type;
    int block_count;
    const numbers_t *counts, *displacements; /* NULL if the blocks are equal, and follow `block`. */
    block_t block;

    /* Worked out by region_locate(). */
    size_t data_bytes;
    buffer_t span; /* Its memory is that of a part that is on a device, if any is. */
    bool is_mixed; /* It does not lie in one allocation. */
} region_t;

static inline block_t region_block(const region_t *region, int index)
{
    return region->counts ? (block_t){number_at(region->counts, index),
                                      number_at(region->displacements, index)}
                          : (block_t){region->block.count,
                                      region->block.displacement + index * region->block.count};
}

/* Where a block's first item has its offset 0. */
static inline uintptr_t region_origin(const region_t *region, block_t block)
{
    return (uintptr_t)region->base + (uintptr_t)(block.displacement * region->type->extent);
}

static inline bool region_on_device(const region_t *region)
{
    return memory_on_device(&region->span.memory);
}

/* From a block's lowest byte to its highest. Its memory is not looked up. */
buffer_t region_block_span(const region_t *region, block_t block);

/* Finds the region's span, and what memory it is in. No count may be negative. */
void region_locate(region_t *region);

/* Whether it lies in one managed allocation, which the CPU can reach as well as the GPU. */
static inline bool region_is_managed(const region_t *region)
{
    return region->span.memory.is_managed && !region->is_mixed;
}

/* Whether, besides, its first and last pages are on the host now. */
bool region_has_migrated_to_host(const region_t *region);

/* Whether each block is a plain run of bytes, which then starts at the type's true lower bound. */
bool region_is_plain(const region_t *region);

typedef void run_visitor_t(void *context, uintptr_t address, size_t bytes);

/* Visits every byte that the region names. */
shunt_status_t region_visit(const region_t *region, run_visitor_t *visit, void *context);

#endif
