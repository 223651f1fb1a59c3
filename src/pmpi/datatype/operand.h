/* The memory that one side of a call reads or writes: blocks of items of a datatype. */
#ifndef SHUNT_PMPI_DATATYPE_OPERAND_H
#define SHUNT_PMPI_DATATYPE_OPERAND_H

#include "base/call.h"
#include "pmpi/datatype/datatype.h"

#include <string.h>

/* An array of counts or displacements: ints, or in a large-count form MPI_Count or MPI_Aint. */
typedef struct {
    const void *values;
    size_t width;
} int_array_t;

#define INT_ARRAY(values)                                                                          \
    &(int_array_t)                                                                                 \
    {                                                                                              \
        values, sizeof *(values)                                                                   \
    }

static inline MPI_Count int_array_at(const int_array_t *array, int index)
{
    _Static_assert(sizeof(MPI_Aint) == sizeof(MPI_Count), "both are read as MPI_Count");
    if (array->width == sizeof(int))
        return ((const int *)array->values)[index];
    MPI_Count value;
    memcpy(&value, (const MPI_Count *)array->values + index, sizeof value);
    return value;
}

/* The displacement is in extents, or in bytes if each block has a type of its own.
 */
typedef struct {
    MPI_Count count, displacement;
    const datatype_t *type; /* It means nothing if the count is 0. */
} block_t;

typedef struct {
    const void *base;
    const datatype_t *type;
    datatype_t *types; /* If not NULL, it has each block's type, and `type` is NULL. */
    int block_count;
    const int_array_t *counts, *displacements;
    block_t block; /* If `counts` is NULL, this is the first block, and equal ones follow it. */
    const int
        *neighbors; /* If not NULL, it has each block's peer. That of MPI_PROC_NULL is empty. */

    /* operand_locate() sets the rest. */
    size_t data_bytes;
    buffer_t span; /* If any part is on a device, the span has that part's memory. */
    bool leaves_allocation;
} operand_t;

static inline block_t operand_block(const operand_t *operand, int index)
{
    const block_t first = operand->block;
    block_t block = {first.count, first.displacement + index * first.count,
                     operand->types ? &operand->types[index] : operand->type};
    if (operand->counts) {
        block.count = int_array_at(operand->counts, index);
        block.displacement = int_array_at(operand->displacements, index);
    }
    if (operand->neighbors && operand->neighbors[index] == MPI_PROC_NULL)
        block.count = 0;
    return block;
}

static inline size_t block_bytes(block_t block)
{
    return block.count > 0 ? (size_t)(block.count * block.type->size) : 0;
}

/* Returns the address that the displacements in a block's first item are relative to. */
static inline uintptr_t operand_origin(const operand_t *operand, block_t block)
{
    const MPI_Count unit = operand->types ? 1 : operand->type->extent;
    return (uintptr_t)operand->base + (uintptr_t)(block.displacement * unit);
}

static inline bool operand_on_device(const operand_t *operand)
{
    return memory_on_device(&operand->span.memory);
}

/* Whether the operand lies in one allocation of managed memory. */
static inline bool operand_is_managed(const operand_t *operand)
{
    return operand->span.memory.is_managed && !operand->leaves_allocation;
}

/* Finds the operand's span, and the memory that it is in. No count may be negative. */
void operand_locate(operand_t *operand);

/* Whether the operand is managed, and its first and last pages are on the host now. */
bool operand_has_migrated_to_host(const operand_t *operand);

/* Whether each block is one run of bytes, which then starts at the type's true lower bound. */
bool operand_is_contiguous(const operand_t *operand);

/* Returns the number of runs of bytes in all blocks, or 0 if that cannot be worked out. */
size_t operand_count_runs(const operand_t *operand);

/* Visits every run of bytes that the operand names. */
shunt_status_t operand_visit(const operand_t *operand, run_visitor_t *visit, void *context);

/*
 * An operand that leaves its allocation either overruns it, or has displacements that lead to other
 * allocations on purpose. This fails in the first case. `name` names the buffer in the message.
 */
shunt_status_t operand_check_bounds(const operand_t *operand, const char *name);

#endif
