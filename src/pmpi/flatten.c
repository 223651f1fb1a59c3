#include "pmpi/flatten.h"

#include "base/log.h"
#include "pmpi/contents.h"

/* A datatype that another is built from. */
typedef struct {
    layout_t layout;
    MPI_Count extent;
} item_t;

static item_t item_of(MPI_Datatype handle)
{
    datatype_t type;
    shunt_status_t status = datatype_read(handle, &type);
    return (item_t){status == SHUNT_OK ? flatten(&type) : (layout_t){.status = status},
                    type.extent};
}

static void add_items(layout_t *layout, const item_t *item, MPI_Count offset, MPI_Count count)
{
    layout_repeat(layout, &item->layout, offset, count, item->extent);
}

/* numbers: count, block length, stride in `unit`s. */
static void add_vector(layout_t *layout, const item_t *item, const MPI_Count *numbers,
                       MPI_Count unit)
{
    layout_t block = {0};
    add_items(&block, item, 0, numbers[1]);
    layout_repeat(layout, &block, 0, numbers[0], numbers[2] * unit);
    layout_free(&block);
}

/* numbers: count, one block length or one for each, displacements in `unit`s. */
static void add_indexed(layout_t *layout, const item_t *item, const MPI_Count *numbers,
                        bool one_length, MPI_Count unit)
{
    MPI_Count count = numbers[0];
    const MPI_Count *lengths = numbers + 1, *displacements = lengths + (one_length ? 1 : count);
    for (MPI_Count i = 0; i < count; i++)
        add_items(layout, item, displacements[i] * unit, lengths[one_length ? 0 : i]);
}

/* numbers: count, block lengths, displacements in bytes. */
static void add_struct(layout_t *layout, const contents_t *contents)
{
    MPI_Count count = contents->numbers[0];
    const MPI_Count *lengths = contents->numbers + 1, *displacements = lengths + count;
    for (MPI_Count i = 0; i < count; i++) {
        item_t item = item_of(contents->types[i]);
        add_items(layout, &item, displacements[i], lengths[i]);
        layout_free(&item.layout);
    }
}

/* Of `size` indices, `length` are taken from `start`, and again after each `period`. */
typedef struct {
    MPI_Count size, start, length, period;
} axis_t;

/* numbers: dimensions, sizes, subsizes, starts, order. */
static axis_t subarray_axis(const MPI_Count *numbers, MPI_Count dimension)
{
    const MPI_Count n = numbers[0], *column = numbers + 1 + dimension;
    return (axis_t){column[0], column[2 * n], column[n], column[0]};
}

/* numbers: processes, rank, dimensions, sizes, distributions, their arguments, the grid, order. */
static axis_t darray_axis(const MPI_Count *numbers, MPI_Count dimension)
{
    const MPI_Count n = numbers[2], *column = numbers + 3 + dimension, *grid = numbers + 3 + 3 * n;
    MPI_Count size = column[0], distribution = column[n], block = column[2 * n];
    if (distribution == MPI_DISTRIBUTE_NONE)
        return (axis_t){size, 0, size, size};
    if (block == MPI_DISTRIBUTE_DFLT_DARG)
        block = distribution == MPI_DISTRIBUTE_CYCLIC ? 1 : (size - 1) / grid[dimension] + 1;

    MPI_Count coordinate = numbers[1]; /* The grid is row-major, whatever the array's order. */
    for (MPI_Count later = n - 1; later > dimension; later--)
        coordinate /= grid[later];
    return (axis_t){size, coordinate % grid[dimension] * block, block, grid[dimension] * block};
}

/* Turns an item into a row of such items along one axis. */
static void extend(item_t *item, axis_t axis)
{
    item_t row = {.layout.status = item->layout.status, .extent = axis.size * item->extent};
    for (MPI_Count start = axis.start; start < axis.size; start += axis.period) {
        MPI_Count left = axis.size - start;
        add_items(&row.layout, item, start * item->extent, axis.length < left ? axis.length : left);
    }
    layout_free(&item->layout);
    *item = row;
}

static void add_array(layout_t *layout, item_t *item, const contents_t *contents)
{
    const MPI_Count *numbers = contents->numbers;
    bool is_subarray = contents->combiner == MPI_COMBINER_SUBARRAY;
    MPI_Count n = numbers[is_subarray ? 0 : 2];
    MPI_Count order = numbers[is_subarray ? 1 + 3 * n : 3 + 4 * n];
    for (MPI_Count i = 0; i < n; i++) {
        MPI_Count dimension = order == MPI_ORDER_C ? n - 1 - i : i; /* The fastest first. */
        extend(item, (is_subarray ? subarray_axis : darray_axis)(numbers, dimension));
    }
    add_items(layout, item, 0, 1);
}

static void add_constructed(layout_t *layout, item_t *item, const contents_t *contents)
{
    const MPI_Count *numbers = contents->numbers;
    switch (contents->combiner) {
    case MPI_COMBINER_DUP:
    case MPI_COMBINER_RESIZED:
        add_items(layout, item, 0, 1);
        break;
    case MPI_COMBINER_CONTIGUOUS:
        add_items(layout, item, 0, numbers[0]);
        break;
    case MPI_COMBINER_VECTOR:
        add_vector(layout, item, numbers, item->extent);
        break;
    case MPI_COMBINER_HVECTOR:
        add_vector(layout, item, numbers, 1);
        break;
    case MPI_COMBINER_INDEXED:
        add_indexed(layout, item, numbers, false, item->extent);
        break;
    case MPI_COMBINER_HINDEXED:
        add_indexed(layout, item, numbers, false, 1);
        break;
    case MPI_COMBINER_INDEXED_BLOCK:
        add_indexed(layout, item, numbers, true, item->extent);
        break;
    case MPI_COMBINER_HINDEXED_BLOCK:
        add_indexed(layout, item, numbers, true, 1);
        break;
    case MPI_COMBINER_SUBARRAY:
    case MPI_COMBINER_DARRAY:
        add_array(layout, item, contents);
        break;
    default:
        layout->status = log_failure(SHUNT_ERROR_ARGUMENT, "a datatype has the unknown combiner %d",
                                     contents->combiner);
    }
}

/* The only predefined types with a gap inside are pairs that end in an int. */
static void add_predefined(layout_t *layout, const datatype_t *type)
{
    MPI_Count last = type->size < type->true_extent ? (MPI_Count)sizeof(int) : 0;
    layout_add(layout, 0, type->size - last);
    layout_add(layout, type->true_extent - last, last);
}

layout_t flatten(const datatype_t *type)
{
    layout_t layout = {0};
    if (type->size == 0)
        return layout;
    if (type->is_predefined) {
        add_predefined(&layout, type);
        return layout;
    }
    contents_t contents;
    layout.status = contents_read(type->handle, &contents);
    if (layout.status == SHUNT_OK && contents.combiner == MPI_COMBINER_STRUCT) {
        add_struct(&layout, &contents);
    } else if (layout.status == SHUNT_OK) {
        item_t item = item_of(contents.types[0]);
        add_constructed(&layout, &item, &contents);
        layout_free(&item.layout);
    }
    contents_free(&contents);
    return layout;
}
