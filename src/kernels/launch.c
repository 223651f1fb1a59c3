#include "kernels/launch.h"

#include "base/util.h"

#include <string.h>

/* The batch is zeroed, so that grid_replay() finds equal launches to have equal bytes. */
void launch_begin(launch_t *launch, gpu_t *gpu, const kernel_variants_t *kernel, bool crosses_gpus)
{
    launch->gpu = gpu;
    launch->stream = gpu->stream;
    launch->kernel = kernel;
    launch->status = SHUNT_OK;
    launch->address_count = launch->blocks = launch->sm_budget = launch->kernels = 0;
    memset(&launch->batch, 0, sizeof launch->batch);
    launch->batch.header.counter = gpu->counter;
    launch->batch.header.crosses_gpus = crosses_gpus;
}

void launch_with_block_barrier(launch_t *launch, const barrier_t *barrier, unsigned blocks)
{
    launch->batch.barrier = *barrier;
    launch->blocks = blocks;
    launch->stream = launch->gpu->barrier_stream;
    launch->batch.header.counter = gpu_barrier_counter(launch->gpu);
}

void launch_on_stream(launch_t *launch, const barrier_t *barrier, CUstream stream, unsigned sms)
{
    launch->batch.barrier = *barrier;
    launch->stream = stream;
    launch->sm_budget = sms;
}

static bool to_small_batch(const launch_t *launch, small_batch_t *small)
{
    const batch_t *batch = &launch->batch;
    if (batch->barrier.own || batch->header.move_count > SMALL_BATCH_MOVES ||
        launch->address_count > SMALL_BATCH_ADDRESSES)
        return false;
    small->header = batch->header;
    memcpy(small->moves, batch->moves, sizeof small->moves);
    memcpy(small->addresses, batch->addresses, sizeof small->addresses);
    return true;
}

/* Launches the batch, unless an earlier one has failed, and empties it. */
static void flush(launch_t *launch)
{
    if (launch->status == SHUNT_OK) {
        const shape_t shape = shape_choose(launch);
        small_batch_t small;
        const bool is_small = !shape.bulk && to_small_batch(launch, &small);
        CUfunction plain = is_small ? launch->kernel->small : launch->kernel->full;
        const grid_t grid = {shape.bulk ? shape.bulk : plain, shape.blocks,
                             shape.warps_per_block * WARP_THREADS,
                             is_small ? (void *)&small : &launch->batch,
                             is_small ? sizeof small : sizeof launch->batch};
        launch->status =
            launch->batch.header.flag && !shape.bulk
                ? grid_replay(launch->gpu, &grid, launch->stream)
                : grid_launch(&grid, shape.bulk ? BULK_SHARED_BYTES : 0, launch->stream);
    }
    launch->kernels += launch->status == SHUNT_OK;
    launch->batch.header.move_count = 0;
    launch->address_count = 0;
}

static uint8_t common_alignment(const uint64_t *addresses, unsigned count)
{
    uint64_t differences = VECTOR_BYTES;
    for (unsigned i = 1; i < count; i++)
        differences |= addresses[i] ^ addresses[0];
    return (uint8_t)(differences & -differences);
}

void launch_add(launch_t *launch, size_t bytes, const uint64_t *addresses, int sources,
                int destinations)
{
    batch_t *batch = &launch->batch;
    unsigned count = (unsigned)(sources + destinations);
    /* Every move needs a warp, and the grid of a block barrier is fixed. */
    const size_t most_moves =
        launch->blocks ? min_size(BATCH_MOVES, (size_t)launch->blocks * BLOCK_WARPS) : BATCH_MOVES;
    if (batch->header.move_count == most_moves || launch->address_count + count > BATCH_ADDRESSES)
        flush(launch);

    batch->moves[batch->header.move_count++] = (batch_move_t){
        .bytes = bytes,
        .first = (uint8_t)launch->address_count,
        .sources = (uint8_t)sources,
        .destinations = (uint8_t)destinations,
        .alignment = common_alignment(addresses, count),
    };
    memcpy(batch->addresses + launch->address_count, addresses, count * sizeof *addresses);
    launch->address_count += count;
}

void launch_add_multicast(launch_t *launch, size_t bytes, uint64_t source, uint64_t destination,
                          move_kind_t kind)
{
    launch_add(launch, bytes, (uint64_t[]){source, destination}, 1, 1);
    launch->batch.moves[launch->batch.header.move_count - 1].kind = (uint8_t)kind;
}

shunt_status_t launch_end(launch_t *launch, const launch_completion_t *completion)
{
    /* The stream runs batches in order, so only the last one needs to signal completion. */
    launch->batch.barrier.syncs = (uint8_t)completion->syncs;
    launch->batch.header.flag = completion->flag;
    launch->batch.header.flag_value = completion->flag_value;
    const bool has_work = launch->batch.header.move_count > 0 || launch->kernels == 0 ||
                          completion->flag || completion->syncs != SYNC_NONE;
    if (has_work)
        flush(launch);
    return launch->status;
}

/* The counts start just before they wrap, so that every job exercises the wrap early. */
void barrier_state_init(barrier_state_t *state)
{
    *state = (barrier_state_t){0};
    for (int block = 0; block < BARRIER_BLOCKS; block++)
        state->slots[block].arrived = state->slots[block].expected = UINT32_MAX - 100;
}

void barrier_enqueue_break(const barrier_t *barrier, CUstream stream)
{
    for (unsigned rank = 0; rank < barrier->ranks; rank++)
        CUDA_RELEASE(MemsetD8Async,
                     barrier->first + rank * barrier->stride + offsetof(barrier_state_t, broken), 1,
                     sizeof(uint32_t), stream);
}
