#include "pmpi/datatype/datatype.h"

#include "base/util.h"
#include "pmpi/error.h"

#include <stdlib.h>

/* Types are taken apart by recursion, which takes about 700 bytes of stack for each level. */
enum { DEEPEST_RECURSION = 512 };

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
    layout_node_t node;
    MPI_Count extent;
} item_t;

static layout_node_t node_of(layout_t *layout, const datatype_t *type);

static item_t item_of(layout_t *layout, MPI_Datatype handle)
{
    datatype_t type = {0};
    if (layout->status == SHUNT_OK)
        layout->status = layout->nesting < DEEPEST_RECURSION
                             ? datatype_read(handle, &type)
                             : log_failure(SHUNT_ERROR_ARGUMENT,
                                           "a datatype's constructors are nested more than %d deep",
                                           DEEPEST_RECURSION);
    if (layout->status != SHUNT_OK)
        return (item_t){0};
    layout->depth += layout->depth == layout->nesting++;
    const item_t item = {node_of(layout, &type), type.extent};
    layout->nesting--;
    return item;
}

static layout_node_t block_of(layout_t *layout, item_t item, MPI_Count offset, MPI_Count count)
{
    return layout_repeat(layout, item.node, offset, (uint64_t)count, item.extent);
}

/* The numbers are the count, the block length, and the stride in units of `unit` bytes. */
static layout_node_t vector_of(layout_t *layout, item_t item, const MPI_Count *numbers,
                               MPI_Count unit)
{
    return layout_repeat(layout, block_of(layout, item, 0, numbers[1]), 0, (uint64_t)numbers[0],
                         numbers[2] * unit);
}

/* The numbers are the count, the block length or lengths, and the displacements in `unit`s. */
static layout_node_t indexed_of(layout_t *layout, item_t item, const MPI_Count *numbers,
                                bool one_length, MPI_Count unit)
{
    MPI_Count count = numbers[0];
    const MPI_Count *lengths = numbers + 1, *displacements = lengths + (one_length ? 1 : count);
    node_list_t list = {0};
    for (MPI_Count i = 0; i < count; i++)
        layout_append(layout, &list,
                      block_of(layout, item, displacements[i] * unit, lengths[one_length ? 0 : i]));
    return layout_join(layout, &list);
}

/* A slot of a hash table of a struct's types. */
typedef struct {
    bool is_used;
    MPI_Datatype handle;
    item_t item;
} member_t;

/* Members of the same type share its nodes. */
static item_t member_of(layout_t *layout, member_t table[], size_t slots, MPI_Datatype handle)
{
    member_t *member = &table[hash_add(0, (uintptr_t)handle) % slots];
    while (member->is_used && member->handle != handle)
        member = member == table ? &table[slots - 1] : member - 1;
    if (!member->is_used)
        *member = (member_t){true, handle, item_of(layout, handle)};
    return member->item;
}

/* The numbers are the count, the block lengths, and the displacements in bytes. */
static layout_node_t struct_of(layout_t *layout, const contents_t *contents)
{
    MPI_Count count = contents->numbers[0];
    const MPI_Count *lengths = contents->numbers + 1, *displacements = lengths + count;
    size_t slots = 2;
    for (MPI_Count i = 1; i < count; i++)
        slots += contents->types[i] != contents->types[i - 1] ? 2 : 0;
    member_t *table = calloc(slots, sizeof *table);
    if (!table)
        layout->status = log_no_memory("a datatype's members");
    node_list_t list = {0};
    for (MPI_Count i = 0; i < count && table; i++) {
        const item_t item = member_of(layout, table, slots, contents->types[i]);
        layout_append(layout, &list, block_of(layout, item, displacements[i], lengths[i]));
    }
    free(table);
    return layout_join(layout, &list);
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

/* Returns a row of such items along one axis. The axis may end within the last block. */
static item_t row_of(layout_t *layout, item_t item, axis_t axis)
{
    const MPI_Count left = axis.size - axis.start;
    const MPI_Count blocks = left < axis.length ? 0 : (left - axis.length) / axis.period + 1;
    const MPI_Count last = axis.start + blocks * axis.period;
    node_list_t list = {0};
    layout_append(layout, &list,
                  layout_repeat(layout, block_of(layout, item, 0, axis.length),
                                axis.start * item.extent, (uint64_t)blocks,
                                axis.period * item.extent));
    if (last < axis.size)
        layout_append(layout, &list, block_of(layout, item, last * item.extent, axis.size - last));
    return (item_t){layout_join(layout, &list), axis.size * item.extent};
}

static layout_node_t array_node(layout_t *layout, item_t item, const contents_t *contents)
{
    const MPI_Count *numbers = contents->numbers;
    bool is_subarray = contents->combiner == MPI_COMBINER_SUBARRAY;
    MPI_Count n = numbers[is_subarray ? 0 : 2];
    MPI_Count order = numbers[is_subarray ? 1 + 3 * n : 3 + 4 * n];
    for (MPI_Count i = 0; i < n; i++) {
        MPI_Count dimension = order == MPI_ORDER_C ? n - 1 - i : i; /* Innermost first. */
        item =
            row_of(layout, item, (is_subarray ? subarray_axis : darray_axis)(numbers, dimension));
    }
    return item.node;
}

static layout_node_t constructed_node(layout_t *layout, const contents_t *contents)
{
    const MPI_Count *numbers = contents->numbers;
    const int combiner = contents->combiner;
    if (combiner == MPI_COMBINER_STRUCT)
        return struct_of(layout, contents);
    const item_t item = item_of(layout, contents->types[0]);
    switch (combiner) {
    case MPI_COMBINER_DUP:
    case MPI_COMBINER_RESIZED:
        return item.node;
    case MPI_COMBINER_CONTIGUOUS:
        return block_of(layout, item, 0, numbers[0]);
    case MPI_COMBINER_VECTOR:
    case MPI_COMBINER_HVECTOR:
        return vector_of(layout, item, numbers, combiner == MPI_COMBINER_VECTOR ? item.extent : 1);
    case MPI_COMBINER_INDEXED:
    case MPI_COMBINER_INDEXED_BLOCK:
        return indexed_of(layout, item, numbers, combiner == MPI_COMBINER_INDEXED_BLOCK,
                          item.extent);
    case MPI_COMBINER_HINDEXED:
    case MPI_COMBINER_HINDEXED_BLOCK:
        return indexed_of(layout, item, numbers, combiner == MPI_COMBINER_HINDEXED_BLOCK, 1);
    case MPI_COMBINER_SUBARRAY:
    case MPI_COMBINER_DARRAY:
        return array_node(layout, item, contents);
    default:
        layout->status =
            log_failure(SHUNT_ERROR_ARGUMENT, "a datatype has the unknown combiner %d", combiner);
        return (layout_node_t){0};
    }
}

/* The only predefined types with a gap inside are pairs that end in an int. */
static layout_node_t predefined_node(layout_t *layout, const datatype_t *type)
{
    if (type->size == type->true_extent)
        return layout_run(0, (uint64_t)type->size);
    node_list_t list = {0};
    layout_append(layout, &list, layout_run(0, (uint64_t)type->size - sizeof(int)));
    layout_append(layout, &list,
                  layout_run(type->true_extent - (MPI_Count)sizeof(int), sizeof(int)));
    return layout_join(layout, &list);
}

static layout_node_t node_of(layout_t *layout, const datatype_t *type)
{
    layout_node_t node = {0};
    if (type->size == 0)
        return node;
    if (type->is_predefined)
        return predefined_node(layout, type);
    contents_t contents;
    layout->status = contents_read(type->handle, &contents);
    if (layout->status == SHUNT_OK)
        node = constructed_node(layout, &contents);
    contents_free(&contents);
    return node;
}

shunt_status_t datatype_build_layout(const datatype_t *type, layout_t *layout)
{
    *layout = (layout_t){0};
    layout_set_root(layout, node_of(layout, type));
    return layout->status;
}

static const datatype_t *find_repeated(const datatype_t *type, int depth)
{
    if (depth == DEEPEST_RECURSION ||
        (type->combiner != MPI_COMBINER_CONTIGUOUS && type->combiner != MPI_COMBINER_DUP))
        return datatype_find(type->handle);
    contents_t contents;
    datatype_t inner;
    const bool is_read = contents_read(type->handle, &contents) == SHUNT_OK &&
                         datatype_read(contents.types[0], &inner) == SHUNT_OK;
    const datatype_t *repeated = is_read ? find_repeated(&inner, depth + 1) : NULL;
    contents_free(&contents);
    return repeated;
}

const datatype_t *datatype_find_repeated(const datatype_t *type)
{
    return find_repeated(type, 0);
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

static bool may_span(MPI_Datatype handle, size_t bytes_left, int depth)
{
    datatype_t type;
    if (depth == DEEPEST_RECURSION || datatype_read(handle, &type) != SHUNT_OK)
        return true;
    if (type.is_predefined)
        return false;
    contents_t contents;
    bool may = contents_read(handle, &contents) != SHUNT_OK ||
               constructor_may_span(&type, &contents, bytes_left) ||
               may_span(contents.types[0], bytes_left, depth + 1);
    contents_free(&contents);
    return may;
}

bool datatype_may_span(MPI_Datatype handle, size_t bytes_left)
{
    return may_span(handle, bytes_left, 0);
}
