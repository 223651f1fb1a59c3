/* Moves a staged call's data. Only the bytes that a datatype names move, never the gaps. */
#include "pmpi/awareness.h"
#include "pmpi/error.h"
#include "pmpi/staged.h"
#include "team/control_block.h"

typedef struct {
    transfer_t transfer;
    const staged_buffer_t *buffer;
    uintptr_t next_packed;
} copier_t;

static void copy_run(void *context, uintptr_t address, size_t bytes)
{
    copier_t *copier = context;
    const staged_buffer_t *buffer = copier->buffer;
    transfer_add(&copier->transfer, address,
                 buffer->is_packed ? copier->next_packed : address + buffer->shift, bytes);
    copier->next_packed += bytes;
}

static bool launch_kernel(const copier_t *copier, const staged_block_t *block, size_t bytes)
{
    const staged_buffer_t *buffer = copier->buffer;
    if (!buffer->is_packed || !buffer->is_pinned || !buffer->gpu || !buffer->memory.size ||
        !staged_block_suits_kernel(block))
        return false;
    packing_t packing = {block->origin, block->extent, copier->next_packed, bytes,
                         .table = block->table_offset ? buffer->packed + block->table_offset : 0};
    return transfer_by_kernel(&copier->transfer, buffer->gpu, &packing, &block->type->layout);
}

static shunt_status_t create_stream(const gpu_t *gpu, void *stream)
{
    (void)gpu;
    return gpu_create_stream(stream, CU_STREAM_NON_BLOCKING);
}

static void destroy_stream(void *stream, bool alive)
{
    if (alive && *(CUstream *)stream)
        CUDA_RELEASE(StreamDestroy, *(CUstream *)stream);
}

/*
 * The GPU's blocking stream follows all that the default stream has now. After a mark, a stream
 * that follows only the mark serves, so that a kernel launched since then delays no Wait or Test.
 */
static void choose_stream(staged_buffer_t *buffer, direction_t direction)
{
    static const gpu_resource_t kind = {sizeof(CUstream), create_stream, .destroy = destroy_stream};
    gpu_t *gpu = buffer->gpu;
    const CUstream *own =
        buffer->has_mark && direction == FROM_STAGING ? gpu_resource(gpu, &kind) : NULL;
    if (own && CUDA_CALL(StreamWaitEvent, *own, gpu->default_stream_event, 0) == SHUNT_OK)
        buffer->stream = *own;
    else
        buffer->stream = gpu ? gpu->stream : CU_STREAM_LEGACY;
}

/* Where the GPU is not time-sliced, a plain small upload is 3 microseconds faster than a 2-D one.
 */
static bool is_concurrent(const gpu_t *gpu)
{
    if (!gpu || gpu->has_mps)
        return gpu != NULL;
    control_block_t *block = control_block_of_host();
    return block && control_block_share_gpu(block, gpu) == 1;
}

/* Enqueues the transfer of the buffer's first `bytes`, or of all that it has. */
static shunt_status_t enqueue(staged_buffer_t *buffer, direction_t direction, size_t bytes)
{
    context_scope_t scope;
    if (buffer->block_count == 0 || bytes == 0)
        return SHUNT_OK;
    shunt_status_t status = context_enter(buffer->context, &scope);
    if (status != SHUNT_OK)
        return status;
    choose_stream(buffer, direction);
    copier_t copier = {
        {buffer->stream, &buffer->memory, direction, .is_concurrent = is_concurrent(buffer->gpu)},
        .buffer = buffer};
    for (int i = 0; i < buffer->block_count && bytes > 0; i++) {
        const staged_block_t *block = &buffer->blocks[i];
        const size_t part = min_size(block->bytes, bytes);
        copier.next_packed = buffer->packed + block->offset;
        if (!launch_kernel(&copier, block, part))
            staged_block_visit(block, part, copy_run, &copier);
        bytes -= part;
    }
    status = transfer_end(&copier.transfer);
    context_leave(&scope);
    return status;
}

static shunt_status_t await(staged_buffer_t *buffer, shunt_status_t before)
{
    static const progress_t progress = {.drive = bootstrap_drive_mpi};
    context_scope_t scope;
    CUstream stream = buffer->stream;
    if (!stream)
        return before;
    buffer->stream = NULL;
    shunt_status_t status = context_enter(buffer->context, &scope);
    if (status == SHUNT_OK) {
        status = context_wait(stream, &progress);
        context_leave(&scope);
    }
    return before != SHUNT_OK ? before : status;
}

void staged_mark_default_stream(staged_call_t *staged)
{
    staged_buffer_t *output = &staged->output;
    context_scope_t scope;
    output->has_mark = false;
    if (!output->gpu || context_enter(output->context, &scope) != SHUNT_OK)
        return;
    output->has_mark =
        cuda_check(gpu_mark_default_stream(output->gpu), "cuEventRecord") == SHUNT_OK;
    context_leave(&scope);
}

shunt_status_t staged_load(staged_call_t *staged)
{
    shunt_status_t status = enqueue(&staged->input, TO_STAGING, SIZE_MAX);
    return status == SHUNT_OK && staged->loads_output
               ? enqueue(&staged->output, TO_STAGING, SIZE_MAX)
               : status;
}

/* Of a message that is too long, Open MPI keeps what fits. MPICH may keep none, and miscount it. */
bool staged_has_output(const staged_call_t *staged, int code)
{
    if (staged->output.block_count == 0 || code == MPI_SUCCESS)
        return staged->output.block_count > 0;
    return (staged->loads_output || (staged->stores_message && is_open_mpi())) &&
           error_is_truncation(code);
}

shunt_status_t staged_store(staged_call_t *staged, const MPI_Status *status)
{
    MPI_Count bytes = 0;
    int is_cancelled = 0;
    if (!staged->stores_message || staged->output.block_count == 0)
        return enqueue(&staged->output, FROM_STAGING, SIZE_MAX);
    shunt_status_t result = MPI_CALL(Test_cancelled, status, &is_cancelled);
    if (result == SHUNT_OK && !is_cancelled)
        result = MPI_CALL(Get_elements_x, status, MPI_BYTE, &bytes);
    return result == SHUNT_OK && bytes > 0 ? enqueue(&staged->output, FROM_STAGING, (size_t)bytes)
                                           : result;
}

shunt_status_t staged_await(staged_call_t *staged, shunt_status_t enqueued)
{
    if (staged->input.stream == staged->output.stream &&
        staged->input.context == staged->output.context)
        staged->input.stream = NULL;
    return await(&staged->input, await(&staged->output, enqueued));
}

shunt_status_t staged_copy(staged_buffer_t *buffer, direction_t direction)
{
    return await(buffer, enqueue(buffer, direction, SIZE_MAX));
}
