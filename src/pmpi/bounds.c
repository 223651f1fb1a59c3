#include "pmpi/bounds.h"

#include "base/log.h"
#include "base/util.h"
#include "driver/pointer.h"
#include "memory/symmetric.h"
#include "pmpi/contents.h"

static bool stride_leaves(MPI_Count bytes, size_t room)
{
    return (size_t)(bytes < 0 ? -bytes : bytes) >= room;
}

static bool constructor_may_span(MPI_Datatype type, const contents_t *contents, size_t room)
{
    datatype_t described;
    const MPI_Count *numbers = contents->numbers;
    switch (contents->combiner) {
    case MPI_COMBINER_STRUCT:
    case MPI_COMBINER_HINDEXED:
    case MPI_COMBINER_HINDEXED_BLOCK:
    case MPI_COMBINER_INDEXED:
    case MPI_COMBINER_INDEXED_BLOCK:
        return true;
    case MPI_COMBINER_HVECTOR:
        return numbers[0] > 1 && stride_leaves(numbers[2], room);
    case MPI_COMBINER_VECTOR:
        return numbers[0] > 1 && (datatype_read(contents->types[0], &described) != SHUNT_OK ||
                                  stride_leaves(numbers[2] * described.extent, room));
    case MPI_COMBINER_RESIZED:
        return datatype_read(type, &described) != SHUNT_OK || stride_leaves(described.extent, room);
    default:
        return false;
    }
}

/*
 * Whether a constructor in it may mean to reach other allocations: it lists displacements, or its
 * very first stride leaves the `room` that the first allocation has. In doubt one does.
 */
static bool may_span(MPI_Datatype type, size_t room)
{
    int combiner;
    if (contents_combiner(type, &combiner) != SHUNT_OK)
        return true;
    if (combiner_is_predefined(combiner))
        return false;
    contents_t contents;
    bool may = contents_read(type, &contents) != SHUNT_OK ||
               constructor_may_span(type, &contents, room) || may_span(contents.types[0], room);
    contents_free(&contents);
    return may;
}

typedef struct {
    const char *name;
    memory_t memory; /* The last that was looked up. */
    shunt_status_t status;
} check_t;

static bool is_on_device(check_t *check, uintptr_t address)
{
    if (!memory_on_device(&check->memory) || !memory_holds(&check->memory, address, 1))
        check->memory = pointer_query(address);
    return memory_on_device(&check->memory);
}

/* The driver takes an address at which there is nothing for the host's, too. */
static bool is_on_host(check_t *check, uintptr_t address)
{
    return !is_on_device(check, address) &&
           (is_surely_host_memory(address) || byte_may_be_readable(address));
}

static size_t room_at(check_t *check, uintptr_t address, size_t bytes)
{
    return is_on_device(check, address) ? allocation_bytes_left(&check->memory, address, bytes) : 0;
}

static void require_room(check_t *check, size_t bytes, size_t room)
{
    if (room < bytes && check->status == SHUNT_OK)
        check->status = log_failure(SHUNT_ERROR_ARGUMENT,
                                    "the %s buffer is too small: the call takes %zu bytes where "
                                    "its device allocation has %zu left",
                                    check->name, bytes, room);
}

/* Displacements may lead to other allocations, but blocks that have none are one array. */
static void check_blocks(check_t *check, const region_t *region)
{
    const int count = region->counts ? region->block_count : 1;
    for (int i = 0; i < count; i++) {
        buffer_t span =
            region->counts ? region_block_span(region, region_block(region, i)) : region->span;
        if (span.bytes > 0 && !is_on_host(check, span.address))
            require_room(check, span.bytes, room_at(check, span.address, span.bytes));
    }
}

/* Fields in allocations that happen to be neighbours make one run. */
static void check_run(void *context, uintptr_t address, size_t bytes)
{
    check_t *check = context;
    if (is_on_host(check, address))
        return;
    size_t room = 0;
    for (size_t more = 1; more > 0 && room < bytes; room += more)
        more = room_at(check, address + room, bytes - room);
    require_room(check, bytes, room);
}

/* Two items in one allocation make an array, whatever is inside them. */
static bool is_array(const region_t *region, size_t room)
{
    const block_t first = region_block(region, 0);
    return (region->data_bytes > (size_t)region->type->size &&
            region_block_span(region, (block_t){2, first.displacement}).bytes <= room) ||
           !may_span(region->type->handle, room);
}

shunt_status_t bounds_check(const region_t *region, const char *name)
{
    check_t check = {.name = name};
    size_t room = room_at(&check, region->span.address, region->span.bytes);
    if (region->base != MPI_BOTTOM && room > 0 && is_array(region, room))
        check_blocks(&check, region);
    else
        region_visit(region, check_run, &check); /* If this fails, so does the staging. */
    return check.status;
}
