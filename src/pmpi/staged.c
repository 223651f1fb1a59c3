#include "pmpi/staged.h"

#include "kernels/module.h"

#include <limits.h>
#include <stdlib.h>

static size_t count_runs(const staged_block_t *block)
{
    return block->type ? layout_count_runs(&block->type->layout, block->extent, block->bytes)
                       : block->bytes > 0;
}

/* Copy engines are slow on short runs, and a launch costs as much as a few copies. */
bool staged_block_suits_kernel(const staged_block_t *block)
{
    enum { FEWEST_RUNS = 16, LONGEST_MEAN_RUN = 4096 };
    const size_t runs = count_runs(block);
    return runs >= FEWEST_RUNS && block->bytes / runs < LONGEST_MEAN_RUN;
}

static shunt_status_t list_blocks(staged_buffer_t *buffer, const operand_t *operand)
{
    const bool is_one_block = !operand->counts && !operand->neighbors;
    const int count = is_one_block ? 1 : operand->block_count;
    buffer->blocks =
        count > 1 ? calloc((size_t)count, sizeof *buffer->blocks) : &buffer->only_block;
    if (!buffer->blocks)
        return log_no_memory("a staged call's blocks");
    buffer->block_count = count;
    shunt_status_t status = SHUNT_OK;
    for (int i = 0; i < count && status == SHUNT_OK; i++) {
        block_t block = operand_block(operand, i);
        block.count *= is_one_block ? operand->block_count : 1;
        if (block_bytes(block) == 0)
            continue;
        buffer->blocks[i] = (staged_block_t){operand_origin(operand, block), block.type->extent,
                                             .bytes = block_bytes(block)};
        if (!datatype_is_dense(block.type))
            status = type_cache_get(block.type, &buffer->blocks[i].type);
    }
    return status;
}

/* `owner` is the operand whose context makes the transfers. */
static shunt_status_t open_buffer(staged_buffer_t *buffer, const operand_t *operand,
                                  const operand_t *owner)
{
    memory_t memory = owner->span.memory;
    context_scope_t scope;
    shunt_status_t status = context_find(&memory, owner->span.address);
    if (status == SHUNT_OK)
        status = context_enter(memory.context, &scope);
    if (status != SHUNT_OK)
        return status;
    if (module_get_gpu(memory.context, memory.device, &buffer->gpu) != SHUNT_OK)
        buffer->gpu = NULL;
    context_leave(&scope);
    buffer->context = memory.context;
    if (operand == owner && !operand->leaves_allocation)
        buffer->memory = memory;
    return list_blocks(buffer, operand);
}

/* Gives each block its offset in the packed data, and returns the size of that data. */
static size_t place_packed_blocks(staged_buffer_t *buffer, const operand_t *operand)
{
    size_t size = 0;
    for (int i = 0; i < buffer->block_count; i++) {
        staged_block_t *block = &buffer->blocks[i];
        block->offset = size;
        /* Without displacements, even a block of MPI_PROC_NULL takes its place. */
        if (!operand->counts && operand->neighbors)
            size += (size_t)(operand->block.count * operand->type->size);
        else
            size += operand->types ? round_up(block->bytes, sizeof(max_align_t)) : block->bytes;
    }
    return size;
}

static size_t displacement_unit(const operand_t *operand)
{
    return operand->types ? 1 : (size_t)operand->type->size;
}

static bool gains_by_packing(staged_buffer_t *buffer, const operand_t *operand)
{
    bool gains = operand->span.bytes / 2 > operand->data_bytes;
    for (int i = 0; i < buffer->block_count; i++) {
        const staged_block_t *block = &buffer->blocks[i];
        if (block->type && block->type->packed == MPI_DATATYPE_NULL)
            return false;
        gains |= count_runs(block) > 1;
    }
    return gains && (!operand->counts || operand->displacements->width > sizeof(int) ||
                     place_packed_blocks(buffer, operand) / displacement_unit(operand) <= INT_MAX);
}

static MPI_Datatype packed_type(const staged_block_t *block, MPI_Datatype otherwise)
{
    return block->type ? block->type->packed : otherwise;
}

static shunt_status_t make_packed_arguments(staged_buffer_t *buffer, const operand_t *operand)
{
    if (!operand->counts)
        return SHUNT_OK;
    const size_t count = (size_t)buffer->block_count, width = operand->displacements->width;
    void *displacements = calloc(count, width);
    buffer->displacements = (int_array_t){displacements, width};
    buffer->types = operand->types ? calloc(count, sizeof(MPI_Datatype)) : NULL;
    if (!displacements || (operand->types && !buffer->types))
        return log_no_memory("a staged call's arguments");
    for (size_t i = 0; i < count; i++) {
        const size_t displacement = buffer->blocks[i].offset / displacement_unit(operand);
        if (width == sizeof(int))
            ((int *)displacements)[i] = (int)displacement;
        else
            ((MPI_Aint *)displacements)[i] = (MPI_Aint)displacement;
        if (operand->types)
            buffer->types[i] = packed_type(&buffer->blocks[i], operand->types[i].handle);
    }
    return SHUNT_OK;
}

/* The layouts that do not fit in the kernel's argument follow the data. Returns the new size. */
static size_t place_tables(staged_buffer_t *buffer, size_t size)
{
    const staged_block_t *last = NULL;
    for (int i = 0; i < buffer->block_count; i++) {
        staged_block_t *block = &buffer->blocks[i];
        if (!staged_block_suits_kernel(block) ||
            block->type->layout.children.count <= PACKING_CHILDREN)
            continue;
        const bool is_shared = last && last->type == block->type;
        block->table_offset = is_shared ? last->table_offset : round_up(size, CACHE_LINE);
        if (!is_shared)
            size = block->table_offset + block->type->layout.children.count * sizeof(layout_node_t);
        last = block;
    }
    return size;
}

static void copy_tables(const staged_buffer_t *buffer)
{
    size_t last_offset = 0;
    for (int i = 0; i < buffer->block_count && buffer->is_pinned; i++) {
        const staged_block_t *block = &buffer->blocks[i];
        if (block->table_offset <= last_offset)
            continue;
        const node_list_t *children = &block->type->layout.children;
        last_offset = block->table_offset;
        memcpy((void *)(buffer->packed + last_offset), children->nodes,
               children->count * sizeof *children->nodes);
    }
}

void staged_block_visit(const staged_block_t *block, size_t bytes, run_visitor_t *visit,
                        void *context)
{
    if (block->type)
        layout_visit(&block->type->layout, block->origin, block->extent, bytes, visit, context);
    else if (bytes > 0)
        visit(context, block->origin, bytes);
}

/* Where a buffer lies in the staging memory. */
typedef struct {
    staged_buffer_t *buffer;
    const operand_t *operand;
    size_t offset, size;
    uintptr_t origin; /* The address that corresponds to `offset`, unless the buffer is packed. */
    size_t slack;     /* The buffer may still be moved up by this many bytes. */
    staging_t *staging;
} position_t;

static void mark_run(void *context, uintptr_t address, size_t bytes)
{
    const position_t *at = context;
    staging_mark(at->staging, at->offset + (address - at->origin), bytes + at->slack);
}

static shunt_status_t acquire(staged_call_t *staged, staging_mode_t mode, size_t size,
                              position_t at[2])
{
    staging_t *staging = &staged->staging;
    for (int i = 0; i < 2 && staging_is_sparse(size); i++) {
        const staged_buffer_t *buffer = at[i].buffer;
        at[i].staging = staging;
        if (buffer->is_packed)
            staging_mark(staging, at[i].offset, at[i].size);
        for (int k = 0; k < buffer->block_count && !buffer->is_packed; k++)
            staged_block_visit(&buffer->blocks[k], buffer->blocks[k].bytes, mark_run, &at[i]);
    }
    gpu_t *gpu = staged->input.gpu ? staged->input.gpu : staged->output.gpu;
    shunt_status_t status = staging_acquire(staging, mode == STAGE_PAGEABLE ? NULL : gpu, size);
    for (int i = 0; i < 2 && status == SHUNT_OK; i++) {
        staged_buffer_t *buffer = at[i].buffer;
        const uintptr_t start = (uintptr_t)staging->bytes + at[i].offset;
        buffer->is_pinned = staging->pool != NULL;
        if (buffer->is_packed) {
            buffer->packed = start;
            copy_tables(buffer);
        } else if (buffer->block_count > 0) {
            buffer->shift = start - at[i].origin;
        }
    }
    return status;
}

/* A staging buffer starts on a cache line, so that it is aligned like its operand. */
static shunt_status_t open_shared(staged_call_t *staged, staging_mode_t mode, position_t at[2])
{
    uintptr_t begin = UINTPTR_MAX, end = 0;
    for (int i = 0; i < 2; i++) {
        const buffer_t *span = &at[i].operand->span;
        if (at[i].buffer->block_count == 0)
            continue;
        begin = min_size(begin, round_down(span->address, CACHE_LINE));
        end = max_size(end, span->address + span->bytes);
    }
    at[0].origin = at[1].origin = begin;
    return acquire(staged, mode, round_up(end - begin, CACHE_LINE), at);
}

static uintptr_t pointer_for_mpi(const staged_buffer_t *buffer, const void *pointer)
{
    return buffer->is_packed ? buffer->packed : (uintptr_t)pointer + buffer->shift;
}

/*
 * With displacements, a buffer's pointer may lie far outside its staging buffer, and so equal the
 * other pointer by chance. MPICH then refuses the call as aliased. In a gather it also compares the
 * send pointer with the rank's own block, which it locates as if the type had no gaps.
 */
static bool seems_aliased(const staged_call_t *staged, const buffers_t *b)
{
    const uintptr_t send = pointer_for_mpi(&staged->input, b->input.base);
    const uintptr_t recv = pointer_for_mpi(&staged->output, b->output.base);
    if (b->info->input != HOLDS_OWN_BLOCK || staged->output.is_packed || !b->output.data_bytes ||
        b->rank >= b->output.block_count)
        return send == recv;
    const MPI_Count own = operand_block(&b->output, b->rank).displacement;
    return send == recv || send == recv + (uintptr_t)(own * b->output.type->size);
}

static shunt_status_t open_separate(staged_call_t *staged, const buffers_t *b, staging_mode_t mode,
                                    position_t at[2])
{
    size_t size = 0;
    position_t *movable = NULL;
    shunt_status_t status = SHUNT_OK;
    for (int i = 0; i < 2 && status == SHUNT_OK; i++) {
        staged_buffer_t *buffer = at[i].buffer;
        const buffer_t *span = &at[i].operand->span;
        if (buffer->is_packed) {
            at[i].size = place_tables(buffer, place_packed_blocks(buffer, at[i].operand));
            status = make_packed_arguments(buffer, at[i].operand);
        } else if (buffer->block_count > 0) {
            /* It can dodge each of the two comparisons by moving up one cache line. */
            movable = &at[i];
            at[i].slack = 2 * (size_t)CACHE_LINE;
            at[i].origin = round_down(span->address, CACHE_LINE);
            at[i].size = span->address + span->bytes - at[i].origin + at[i].slack;
        }
        at[i].offset = size;
        size += round_up(at[i].size, CACHE_LINE);
    }
    if (status == SHUNT_OK)
        status = acquire(staged, mode, size, at);
    for (; status == SHUNT_OK && movable && movable->slack > 0 && seems_aliased(staged, b);
         movable->slack -= CACHE_LINE)
        movable->buffer->shift += CACHE_LINE;
    return status;
}

/*
 * A reduction whose output differs from its input in shape is staged out of place, which each rank
 * may choose alone. In place, MPICH 4.0 aborts in a reduce-scatter if a large block overlaps its
 * destination, and in a Reduce if the root is not 0.
 */
static bool stays_in_place(const buffers_t *b)
{
    return b->in_place && (!b->info->reduces || input_is_output(b));
}

static void choose_transfers(staged_call_t *staged, const arguments_t *a, const buffers_t *b)
{
    const function_info_t *function = &functions[a->id];
    /* MPICH 4.0 leaves the status of MPI_Isendrecv empty. */
    staged->stores_message =
        b->info->output == HOLDS_MESSAGE &&
        !(b->info->input == HOLDS_MESSAGE && function->form == FORM_NONBLOCKING);
    /* In a collective too, a message may be shorter than its receive. No rank can rule that out. */
    staged->loads_output =
        !staged->stores_message && (!b->info->reduces || function->kind == KIND_LOCAL);
}

shunt_status_t staged_open(staged_call_t *staged, const arguments_t *a, const buffers_t *b,
                           staging_mode_t mode)
{
    *staged = (staged_call_t){0};
    if (!buffers_on_device(b))
        return SHUNT_OK;
    staged->in_place = stays_in_place(b);
    choose_transfers(staged, a, b);

    /* Buffers that overlap share their staging memory, so the MPI sees that a call is aliased. */
    const bool shares =
        staged->in_place || (!b->in_place && buffer_overlaps(&b->input.span, b->output.span.address,
                                                             b->output.span.bytes));
    const operand_t *on_device = operand_on_device(&b->input) ? &b->input : &b->output;
    position_t at[] = {{&staged->input, .operand = &b->input},
                       {&staged->output, .operand = &b->output}};
    const bool may_pack = mode == STAGE_PACKED && !b->info->reduces && !a->datarep;
    bool packs = false;
    for (int i = 1; i >= 0; i--) {
        const operand_t *operand = at[i].operand;
        const bool is_in_output = i == 0 && may_pack && staged->in_place && b->output.data_bytes;
        if (operand->data_bytes == 0 || is_in_output || !(shares || operand_on_device(operand)))
            continue;
        shunt_status_t status =
            open_buffer(at[i].buffer, operand, operand_on_device(operand) ? operand : on_device);
        if (status != SHUNT_OK)
            return status;
        at[i].buffer->is_packed = may_pack && gains_by_packing(at[i].buffer, operand);
        packs |= at[i].buffer->is_packed;
    }
    return shares && !packs ? open_shared(staged, mode, at) : open_separate(staged, b, mode, at);
}

static void close_buffer(staged_buffer_t *buffer)
{
    for (int i = 0; i < buffer->block_count; i++)
        type_cache_release(buffer->blocks[i].type);
    if (buffer->block_count > 1)
        free(buffer->blocks);
    free((void *)buffer->displacements.values);
    free(buffer->types);
}

void staged_close(staged_call_t *staged)
{
    staging_release(&staged->staging);
    close_buffer(&staged->input);
    close_buffer(&staged->output);
}

static void redirect(side_t *side, const staged_buffer_t *buffer)
{
    side->buffer = (void *)pointer_for_mpi(buffer, side->buffer);
    if (!buffer->is_packed)
        return;
    if (buffer->displacements.values)
        side->displacements = &buffer->displacements;
    if (buffer->types)
        side->types = (const MPI_Datatype *const *)&buffer->types;
    for (int i = 0; i < buffer->block_count && !buffer->types; i++)
        side->type = packed_type(&buffer->blocks[i], side->type);
}

int staged_forward(const staged_call_t *staged, const arguments_t *a)
{
    arguments_t redirected = *a;
    if (!staged->staging.bytes)
        return a->forward(a);
    if (staged->in_place) {
        redirect(&redirected.recv, staged->output.block_count ? &staged->output : &staged->input);
        return a->forward(&redirected);
    }
    if (a->send.buffer == MPI_IN_PLACE && staged->input.block_count > 0)
        redirected.send.buffer = a->recv.buffer;
    redirect(&redirected.send, &staged->input);
    redirect(&redirected.recv, &staged->output);
    return a->forward(&redirected);
}
