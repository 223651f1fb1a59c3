/* The checks of a stream function's arguments. */
#include <string.h>

#include "driver/pointer.h"
#include "memory/symmetric.h"
#include "stream/call.h"

/* Far beyond any GPU, and small enough for the sum of a million not to overflow. */
#define MOST_BYTES (4 * MIB * MIB)

check_t check_begin(stream_call_t *api, shunt_type_t type)
{
    static const element_t elements[] = {
        [SHUNT_INT8] = ELEMENT_I8,    [SHUNT_UINT8] = ELEMENT_U8,  [SHUNT_INT32] = ELEMENT_I32,
        [SHUNT_UINT32] = ELEMENT_U32, [SHUNT_INT64] = ELEMENT_I64, [SHUNT_UINT64] = ELEMENT_U64,
        [SHUNT_FP16] = ELEMENT_F16,   [SHUNT_BF16] = ELEMENT_BF16, [SHUNT_FP32] = ELEMENT_F32,
        [SHUNT_FP64] = ELEMENT_F64,
    };
    check_t check = {api, SHUNT_OK, ELEMENT_U8, 1};
    if (CHECK(&check, (size_t)type < COUNT_OF(elements), "%d is no shunt_type_t", (int)type)) {
        check.element = elements[type];
        check.element_bytes = element_size(check.element);
    }
    return check;
}

op_t check_operation(check_t *check, shunt_op_t op)
{
    static const op_t ops[] = {
        [SHUNT_SUM] = OP_SUM, [SHUNT_PROD] = OP_PROD, [SHUNT_MIN] = OP_MIN, [SHUNT_MAX] = OP_MAX};
    return CHECK(check, (size_t)op < COUNT_OF(ops), "%d is no shunt_op_t", (int)op) ? ops[op]
                                                                                    : OP_SUM;
}

size_t check_count(check_t *check, const char *name, size_t count)
{
    return CHECK(check, count <= MOST_BYTES / check->element_bytes, "%s is too large: %zu", name,
                 count)
               ? count * check->element_bytes
               : 0;
}

static bool lies_in_memory(const buffer_t *buffer)
{
    return allocation_bytes_left(&buffer->memory, buffer->address, buffer->bytes) == buffer->bytes;
}

buffer_t check_buffer(check_t *check, const char *name, const void *pointer, size_t bytes)
{
    const stream_call_t *api = check->api;
    buffer_t buffer = {(uintptr_t)pointer, .bytes = bytes};
    if (bytes == 0 || !CHECK(check, pointer, "%s is null", name) ||
        !CHECK(check, buffer.address % check->element_bytes == 0,
               "%s is not aligned to its elements", name))
        return buffer;
    buffer.memory = pointer_query(buffer.address);
    /* What a graph allocates has an address before the driver knows of it. */
    if (api->capture && !memory_on_device(&buffer.memory) && !is_surely_host_memory(buffer.address))
        return buffer;
    if (CHECK(check, memory_on_device(&buffer.memory), "%s is not device memory", name) &&
        CHECK(check, buffer.memory.device == api->team->gpu->device,
              "%s is on another GPU than the team", name))
        (void)CHECK(check, lies_in_memory(&buffer), "%s, of %zu bytes, leaves its allocation", name,
                    bytes);
    return buffer;
}

void check_symmetric(check_t *check, const char *name, buffer_t *buffer, size_t bytes)
{
    const stream_call_t *api = check->api;
    if (!(api->options.flags & SHUNT_SYMMETRIC) || api->team->comm || bytes == 0)
        return;
    int slots[MAX_RANKS];
    buffer->memory.kind = MEMORY_PRIVATE; /* Even if this rank's own part of it is empty. */
    const segment_t *segment =
        symmetric_containing(&(buffer_t){buffer->address, bytes, buffer->memory});
    (void)CHECK(check, segment && segment_slots(segment, &api->team->team, slots),
                "with SHUNT_SYMMETRIC, %s must lie in the team's shunt_malloc memory", name);
}

void check_apart(check_t *check, const buffer_t *first, const buffer_t *second, size_t allowed)
{
    (void)CHECK(check,
                !buffer_overlaps(first, second->address, second->bytes) ||
                    (allowed != SIZE_MAX && first->address == second->address + allowed),
                "the buffers overlap, and not as a call in place does");
}

/* Two blocks that arrive in one place would race. */
static void check_place_is_free(check_t *check, int rank)
{
    const portion_t *portions = check->api->team->portions;
    extent_t own = portions[rank].output;
    for (int other = 0; other < rank && own.bytes > 0; other++) {
        extent_t taken = portions[other].output;
        (void)CHECK(check,
                    taken.bytes == 0 || taken.offset >= own.offset + own.bytes ||
                        own.offset >= taken.offset + taken.bytes,
                    "the blocks from ranks %d and %d overlap", other, rank);
    }
}

size_t check_blocks(check_t *check, const char *name, const size_t counts[],
                    const size_t displacements[], space_t space)
{
    size_t next = 0, span = 0;
    for (int rank = 0; rank < check->api->ranks && CHECK(check, counts, "%s is null", name);
         rank++) {
        portion_t *portion = &check->api->team->portions[rank];
        extent_t extent = {
            displacements ? check_count(check, "a displacement", displacements[rank]) : next,
            check_count(check, "a count", counts[rank]),
        };
        *(space == SPACE_INPUT ? &portion->input : &portion->output) = extent;
        if (displacements && space == SPACE_OUTPUT)
            check_place_is_free(check, rank);
        next = extent.offset + extent.bytes;
        span = max_size(span, extent.bytes ? next : 0);
    }
    return span;
}

call_t check_new_call(const check_t *check, collective_t collective, op_t op)
{
    const stream_call_t *api = check->api;
    if (collectives[collective].flows != ONE_FLOW)
        memset(api->team->portions, 0, (size_t)api->ranks * sizeof(portion_t));
    return (call_t){collective, op == OP_COPY ? ELEMENT_U8 : check->element,
                    op,         api->rank,
                    api->ranks, .portions = api->team->portions};
}
