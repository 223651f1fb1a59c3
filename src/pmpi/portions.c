#include "pmpi/portions.h"

#include "base/log.h"

#include <stdlib.h>

/* The kernels walk a datatype's layout for each word, so a deeper one is left to the MPI. */
enum { DEEPEST_DATATYPE = 32 };

/* One buffer of the call. */
typedef struct {
    const call_t *call;
    const buffers_t *buffers;
    space_t space;
    const operand_t *operand;
    holds_t holds;
    portion_t *portions;
} buffer_side_t;

static int edge_count(const buffer_side_t *side)
{
    const neighbors_t *neighbors = side->buffers->neighbors;
    return neighbors ? neighbors->edge_counts[side->space] : side->operand->block_count;
}

/* The peer is WHOLE_BUFFER if no portion describes the block. */
static edge_t edge_at(const buffer_side_t *side, int index)
{
    const neighbors_t *neighbors = side->buffers->neighbors;
    if (neighbors) {
        const edge_t edge = neighbors->edges[side->space][index];
        return (edge_t){edge.peer, holds_blocks(side->holds) ? edge.block : 0};
    }
    if (side->holds == HOLDS_BLOCK_OF_EACH_RANK || side->holds == HOLDS_BLOCKS_AT_ROOT)
        return (edge_t){index, index};
    return (edge_t){call_is_pairwise(side->call) ? side->call->root : WHOLE_BUFFER, 0};
}

static block_t block_at(const buffer_side_t *side, edge_t edge)
{
    const bool stays = side->buffers->keeps_own_block && edge.peer == side->call->rank;
    return stays ? (block_t){0} : operand_block(side->operand, edge.block);
}

static void clear_portions(const buffer_side_t *side)
{
    const int count = call_has_one_flow(side->call) ? 0 : call_partner_count(side->call);
    for (int i = 0; i < count; i++)
        *portion_extent(&side->portions[call_partner(side->call, i)], side->space) = (extent_t){0};
}

/* Returns false if the peer has bytes already, and these do not follow them. */
static bool add_to_portion(const buffer_side_t *side, int peer, size_t offset, size_t bytes)
{
    if (peer == WHOLE_BUFFER)
        return true;
    extent_t *extent = portion_extent(&side->portions[peer], side->space);
    if (extent->bytes == 0)
        extent->offset = offset;
    extent->bytes += bytes;
    return extent->offset + extent->bytes == offset + bytes;
}

/* Each block must be one run of bytes. Returns whether each peer's blocks together are one too. */
static bool list_runs(const buffer_side_t *side)
{
    const operand_t *operand = side->operand;
    bool are_runs = true;
    clear_portions(side);
    for (int i = 0; i < edge_count(side) && are_runs; i++) {
        const edge_t edge = edge_at(side, i);
        const block_t block = block_at(side, edge);
        if (block_bytes(block) == 0)
            continue;
        const uintptr_t address = operand_origin(operand, block) + (uintptr_t)block.type->true_lb;
        are_runs =
            add_to_portion(side, edge.peer, address - operand->span.address, block_bytes(block));
    }
    return are_runs;
}

static reason_t add_block(const buffer_side_t *side, block_t block, size_t start,
                          layout_storage_t *storage)
{
    cached_type_t *type = NULL;
    const shunt_status_t status =
        datatype_is_dense(block.type) ? SHUNT_OK : type_cache_get(block.type, &type);
    if (status != SHUNT_OK)
        return status == SHUNT_ERROR_ARGUMENT ? REASON_LAYOUT : REASON_FAILURE;
    storage->types[storage->list.count] = type;
    storage->list.blocks[storage->list.count++] =
        (layout_block_t){operand_origin(side->operand, block), block.type->extent, start,
                         block_bytes(block), type ? &type->layout : NULL};
    return REASON_NONE;
}

static reason_t list_blocks(const buffer_side_t *side, layout_storage_t *storage, size_t *bytes)
{
    storage->list.blocks = calloc((size_t)edge_count(side) + 1, sizeof(layout_block_t));
    storage->types = calloc((size_t)edge_count(side) + 1, sizeof(cached_type_t *));
    if (!storage->list.blocks || !storage->types) {
        log_no_memory("a call's blocks");
        return REASON_FAILURE;
    }
    reason_t reason = REASON_NONE;
    *bytes = 0;
    clear_portions(side);
    for (int i = 0; i < edge_count(side) && reason == REASON_NONE; i++) {
        const edge_t edge = edge_at(side, i);
        const block_t block = block_at(side, edge);
        if (block_bytes(block) == 0)
            continue;
        reason = add_block(side, block, *bytes, storage);
        add_to_portion(side, edge.peer, *bytes, block_bytes(block));
        *bytes += block_bytes(block);
    }
    return reason;
}

static reason_t describe_side(call_t *call, const buffer_side_t *side, layout_storage_t *storage)
{
    buffer_t *buffer = side->space == SPACE_INPUT ? &call->input : &call->output;
    if (side->buffers->keeps_own_block && side->holds == HOLDS_OWN_BLOCK)
        buffer->bytes = 0;
    if (operand_is_contiguous(side->operand) && list_runs(side))
        return REASON_NONE;
    const reason_t reason = list_blocks(side, storage, &buffer->bytes);
    call->layouts[side->space] = storage->list.count > 0 ? &storage->list : NULL;
    if (reason == REASON_FAILURE)
        log_fallback("the call goes to the MPI");
    return reason;
}

reason_t portions_find(call_t *call, const buffers_t *b, portion_t portions[],
                       layout_storage_t storage[2])
{
    if (b->neighbors) {
        portions = b->neighbors->portions;
        call->partners = b->neighbors->partners;
        call->partner_count = b->neighbors->partner_count;
    }
    call->portions = portions;
    call->in_place &= !b->keeps_own_block;
    const buffer_side_t sides[] = {{call, b, SPACE_INPUT, &b->input, b->info->input, portions},
                                   {call, b, SPACE_OUTPUT, &b->output, b->info->output, portions}};
    if (has_one_buffer(b->info)) {
        const space_t space = call->rank == call->root ? SPACE_INPUT : SPACE_OUTPUT;
        const reason_t reason = describe_side(call, &sides[space], storage);
        call->input = call->output = *call_buffer(call, space);
        call->layouts[!space] = call->layouts[space];
        return reason;
    }
    const reason_t reason = describe_side(call, &sides[SPACE_INPUT], &storage[SPACE_INPUT]);
    return reason == REASON_NONE ? describe_side(call, &sides[SPACE_OUTPUT], &storage[SPACE_OUTPUT])
                                 : reason;
}

void portions_release(layout_storage_t *storage)
{
    for (int i = 0; i < storage->list.count; i++)
        type_cache_release(storage->types[i]);
    free(storage->list.blocks);
    free(storage->types);
}

bool portions_are_too_deep(const call_t *call)
{
    bool are = false;
    for (space_t space = SPACE_INPUT; space <= SPACE_OUTPUT; space++) {
        const block_list_t *list = call->layouts[space];
        for (int i = 0; list && i < list->count; i++)
            are |= list->blocks[i].layout && list->blocks[i].layout->depth > DEEPEST_DATATYPE;
    }
    return are;
}

static bool overlaps_output(const call_t *call, extent_t input)
{
    const buffer_t sent = {call->input.address + input.offset, .bytes = input.bytes};
    for (int i = 0; i < call_partner_count(call) && sent.bytes > 0; i++) {
        const extent_t output = call->portions[call_partner(call, i)].output;
        if (buffer_overlaps(&sent, call->output.address + output.offset, output.bytes))
            return true;
    }
    return false;
}

/*
 * The blocks of the two buffers may be interleaved, so overlapping spans prove nothing. If there
 * are too many blocks to compare in pairs, they are taken to overlap.
 */
bool portions_overlap(const call_t *call)
{
    enum { MOST_BLOCKS = 512 };
    if (call->in_place || call_has_layouts(call) ||
        !buffer_overlaps(&call->input, call->output.address, call->output.bytes))
        return false;
    if (!call_is_pairwise(call))
        return overlaps_output(call, (extent_t){0, call->input.bytes});
    bool overlaps = call_partner_count(call) > MOST_BLOCKS;
    for (int i = 0; i < call_partner_count(call) && !overlaps; i++)
        overlaps = overlaps_output(call, call->portions[call_partner(call, i)].input);
    return overlaps;
}
