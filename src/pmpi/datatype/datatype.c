#include "pmpi/datatype/datatype.h"

#include "pmpi/error.h"

#include <stdlib.h>

/* The constructor call that made a datatype, in its int form or its large-count form. */
typedef struct {
    int combiner;
    MPI_Count *numbers; /* Its integer and address arguments, in the constructor's order. */
    MPI_Datatype *types;
    MPI_Count type_count;
} contents_t;

typedef struct {
    int combiner;
    MPI_Count int_count, address_count, large_count, type_count;
    int *ints;
    MPI_Aint *addresses;
    MPI_Count *large;
} envelope_t;

/* The int forms of these two queries fail on a type that was made with large counts. */
#if MPI_VERSION >= 4
static shunt_status_t get_envelope(MPI_Datatype type, envelope_t *e)
{
    return MPI_CALL(Type_get_envelope_c, type, &e->int_count, &e->address_count, &e->large_count,
                    &e->type_count, &e->combiner);
}

static shunt_status_t get_contents(MPI_Datatype type, const envelope_t *e, MPI_Datatype *types)
{
    return MPI_CALL(Type_get_contents_c, type, e->int_count, e->address_count, e->large_count,
                    e->type_count, e->ints, e->addresses, e->large, types);
}
#else
static shunt_status_t get_envelope(MPI_Datatype type, envelope_t *e)
{
    int ints = 0, addresses = 0, types = 0;
    shunt_status_t status =
        MPI_CALL(Type_get_envelope, type, &ints, &addresses, &types, &e->combiner);
    e->int_count = ints;
    e->address_count = addresses;
    e->type_count = types;
    return status;
}

static shunt_status_t get_contents(MPI_Datatype type, const envelope_t *e, MPI_Datatype *types)
{
    return MPI_CALL(Type_get_contents, type, (int)e->int_count, (int)e->address_count,
                    (int)e->type_count, e->ints, e->addresses, types);
}
#endif

static bool combiner_is_predefined(int combiner)
{
    return combiner == MPI_COMBINER_NAMED || combiner == MPI_COMBINER_F90_INTEGER ||
           combiner == MPI_COMBINER_F90_REAL || combiner == MPI_COMBINER_F90_COMPLEX;
}

shunt_status_t datatype_read(MPI_Datatype handle, datatype_t *type)
{
    MPI_Count lb;
    envelope_t envelope = {.combiner = MPI_COMBINER_DUP};
    *type = (datatype_t){.handle = handle};
    shunt_status_t status = MPI_CALL(Type_size_x, handle, &type->size);
    if (status == SHUNT_OK)
        status = MPI_CALL(Type_get_extent_x, handle, &lb, &type->extent);
    if (status == SHUNT_OK)
        status = MPI_CALL(Type_get_true_extent_x, handle, &type->true_lb, &type->true_extent);
    if (status == SHUNT_OK)
        status = get_envelope(handle, &envelope);
    type->combiner = envelope.combiner;
    type->is_predefined = combiner_is_predefined(envelope.combiner);
    return status;
}

/* The large counts follow the ints, except that an array's sizes come between its ints. */
static void merge_arguments(const envelope_t *e, MPI_Count *numbers)
{
    MPI_Count before = e->combiner == MPI_COMBINER_SUBARRAY ? 1
                       : e->combiner == MPI_COMBINER_DARRAY ? 3
                                                            : e->int_count;
    for (MPI_Count i = 0; i < before; i++)
        *numbers++ = e->ints[i];
    for (MPI_Count i = 0; i < e->large_count; i++)
        *numbers++ = e->large[i];
    for (MPI_Count i = before; i < e->int_count; i++)
        *numbers++ = e->ints[i];
    for (MPI_Count i = 0; i < e->address_count; i++)
        *numbers++ = e->addresses[i];
}

static void *array_of(MPI_Count count, size_t size)
{
    return calloc((size_t)count + 1, size);
}

/* The type must be a derived one. Call contents_free() afterwards, even if this fails. */
static shunt_status_t contents_read(MPI_Datatype type, contents_t *contents)
{
    envelope_t e = {0};
    *contents = (contents_t){0};
    shunt_status_t status = get_envelope(type, &e);
    if (status != SHUNT_OK)
        return status;

    e.ints = array_of(e.int_count, sizeof(int));
    e.addresses = array_of(e.address_count, sizeof(MPI_Aint));
    e.large = array_of(e.large_count, sizeof(MPI_Count));
    contents->numbers = array_of(e.int_count + e.address_count + e.large_count, sizeof(MPI_Count));
    contents->types = array_of(e.type_count, sizeof(MPI_Datatype));
    if (e.ints && e.addresses && e.large && contents->numbers && contents->types) {
        status = get_contents(type, &e, contents->types);
        merge_arguments(&e, contents->numbers);
    } else {
        status = log_no_memory("a datatype's description");
    }
    contents->combiner = e.combiner;
    contents->type_count = status == SHUNT_OK ? e.type_count : 0;
    free(e.ints);
    free(e.addresses);
    free(e.large);
    return status;
}

static void contents_free(contents_t *contents)
{
    for (MPI_Count i = 0; i < contents->type_count; i++) {
        envelope_t e = {0};
        if (get_envelope(contents->types[i], &e) == SHUNT_OK && !combiner_is_predefined(e.combiner))
            MPI_CALL(Type_free, &contents->types[i]);
    }
    free(contents->numbers);
    free(contents->types);
}

/* A datatype that another is built from. */
typedef struct {
    layout_t layout;
    MPI_Count extent;
} item_t;

static item_t item_of(MPI_Datatype handle)
{
    datatype_t type;
    shunt_status_t status = datatype_read(handle, &type);
    return (item_t){status == SHUNT_OK ? datatype_flatten(&type) : (layout_t){.status = status},
                    type.extent};
}

static void add_items(layout_t *layout, const item_t *item, MPI_Count offset, MPI_Count count)
{
    layout_repeat(layout, &item->layout, offset, count, item->extent);
}

/* The numbers are the count, the block length, and the stride in units of `unit` bytes. */
static void add_vector(layout_t *layout, const item_t *item, const MPI_Count *numbers,
                       MPI_Count unit)
{
    layout_t block = {0};
    add_items(&block, item, 0, numbers[1]);
    layout_repeat(layout, &block, 0, numbers[0], numbers[2] * unit);
    layout_free(&block);
}

/* The numbers are the count, the block length or lengths, and the displacements in `unit`s. */
static void add_indexed(layout_t *layout, const item_t *item, const MPI_Count *numbers,
                        bool one_length, MPI_Count unit)
{
    MPI_Count count = numbers[0];
    const MPI_Count *lengths = numbers + 1, *displacements = lengths + (one_length ? 1 : count);
    for (MPI_Count i = 0; i < count; i++)
        add_items(layout, item, displacements[i] * unit, lengths[one_length ? 0 : i]);
}

/* The numbers are the count, the block lengths, and the displacements in bytes. */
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

/* An axis has `size` indices. The type takes `length` of them at `start`, and at each `period`. */
typedef struct {
    MPI_Count size, start, length, period;
} axis_t;

/* The numbers are ndims, sizes, subsizes, starts and order. */
static axis_t subarray_axis(const MPI_Count *numbers, MPI_Count dimension)
{
    const MPI_Count n = numbers[0], *column = numbers + 1 + dimension;
    return (axis_t){column[0], column[2 * n], column[n], column[0]};
}

/* The numbers are size, rank, ndims, gsizes, distribs, dargs, psizes and order. */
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
        MPI_Count dimension = order == MPI_ORDER_C ? n - 1 - i : i; /* Innermost first. */
        extend(item, (is_subarray ? subarray_axis : darray_axis)(numbers, dimension));
    }
    add_items(layout, item, 0, 1);
}

static void add_constructed(layout_t *layout, item_t *item, const contents_t *contents)
{
    const MPI_Count *numbers = contents->numbers;
    const int combiner = contents->combiner;
    switch (combiner) {
    case MPI_COMBINER_DUP:
    case MPI_COMBINER_RESIZED:
        add_items(layout, item, 0, 1);
        break;
    case MPI_COMBINER_CONTIGUOUS:
        add_items(layout, item, 0, numbers[0]);
        break;
    case MPI_COMBINER_VECTOR:
    case MPI_COMBINER_HVECTOR:
        add_vector(layout, item, numbers, combiner == MPI_COMBINER_VECTOR ? item->extent : 1);
        break;
    case MPI_COMBINER_INDEXED:
    case MPI_COMBINER_INDEXED_BLOCK:
        add_indexed(layout, item, numbers, combiner == MPI_COMBINER_INDEXED_BLOCK, item->extent);
        break;
    case MPI_COMBINER_HINDEXED:
    case MPI_COMBINER_HINDEXED_BLOCK:
        add_indexed(layout, item, numbers, combiner == MPI_COMBINER_HINDEXED_BLOCK, 1);
        break;
    case MPI_COMBINER_SUBARRAY:
    case MPI_COMBINER_DARRAY:
        add_array(layout, item, contents);
        break;
    default:
        layout->status =
            log_failure(SHUNT_ERROR_ARGUMENT, "a datatype has the unknown combiner %d", combiner);
    }
}

/* The only predefined types with a gap inside are pairs that end in an int. */
static void add_predefined(layout_t *layout, const datatype_t *type)
{
    MPI_Count last = type->size < type->true_extent ? (MPI_Count)sizeof(int) : 0;
    layout_add(layout, 0, type->size - last);
    layout_add(layout, type->true_extent - last, last);
}

layout_t datatype_flatten(const datatype_t *type)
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

static bool stride_leaves(MPI_Count stride, size_t bytes_left)
{
    return (size_t)(stride < 0 ? -stride : stride) >= bytes_left;
}

static bool constructor_may_span(const datatype_t *type, const contents_t *contents,
                                 size_t bytes_left)
{
    datatype_t inner;
    const MPI_Count *numbers = contents->numbers;
    switch (contents->combiner) {
    case MPI_COMBINER_STRUCT:
    case MPI_COMBINER_HINDEXED:
    case MPI_COMBINER_HINDEXED_BLOCK:
    case MPI_COMBINER_INDEXED:
    case MPI_COMBINER_INDEXED_BLOCK:
        return true;
    case MPI_COMBINER_HVECTOR:
        return numbers[0] > 1 && stride_leaves(numbers[2], bytes_left);
    case MPI_COMBINER_VECTOR:
        return numbers[0] > 1 && (datatype_read(contents->types[0], &inner) != SHUNT_OK ||
                                  stride_leaves(numbers[2] * inner.extent, bytes_left));
    case MPI_COMBINER_RESIZED:
        return stride_leaves(type->extent, bytes_left);
    default:
        return false;
    }
}

bool datatype_may_span(MPI_Datatype handle, size_t bytes_left)
{
    datatype_t type;
    if (datatype_read(handle, &type) != SHUNT_OK)
        return true;
    if (type.is_predefined)
        return false;
    contents_t contents;
    bool may = contents_read(handle, &contents) != SHUNT_OK ||
               constructor_may_span(&type, &contents, bytes_left) ||
               datatype_may_span(contents.types[0], bytes_left);
    contents_free(&contents);
    return may;
}
