#include "kernels/launch.h"

#include <string.h>

#include "base/util.h"
#include "kernels/bulk.h"
#include "kernels/shape.h"

/* The batch is large, and only the moves and addresses in use are filled in. */
void launch_begin(launch_t *launch, const gpu_t *gpu, const kernel_variants_t *kernel,
                  bool crosses_gpus)
{
    launch->gpu = gpu;
    launch->stream = gpu->stream;
    launch->kernel = kernel;
    launch->mover = MOVER_BEST;
    launch->status = SHUNT_OK;
    launch->address_count = launch->blocks = launch->most_blocks = launch->kernels = 0;
    launch->batch.barrier.own = launch->batch.barrier.alarm = launch->batch.barrier.syncs = 0;
    launch->batch.header.flag = 0;
    launch->batch.header.counter = gpu->counter;
    launch->batch.header.crosses_gpus = crosses_gpus;
    launch->batch.header.move_count = 0;
}

void launch_in_lockstep(launch_t *launch, const barrier_t *barrier, unsigned blocks)
{
    launch->batch.barrier = *barrier;
    launch->blocks = blocks;
    launch->stream = launch->gpu->lockstep_stream;
    launch->batch.header.counter = launch->gpu->counter + sizeof(uint32_t);
}

void launch_on_stream(launch_t *launch, const barrier_t *barrier, CUstream stream, unsigned sms)
{
    launch->batch.barrier = *barrier;
    launch->stream = stream;
    launch->most_blocks = sms;
}

static bool shrink(const launch_t *launch, small_batch_t *small)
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

static shunt_status_t enqueue_plain(launch_t *launch)
{
    shape_t shape = shape_choose(launch);
    small_batch_t small;
    bool is_small = shrink(launch, &small);
    CUfunction function = is_small ? launch->kernel->small : launch->kernel->full;
    void *arguments[] = {is_small ? (void *)&small : &launch->batch};
    return CUDA_CALL(LaunchKernel, function, shape.blocks, 1, 1,
                     shape.warps_per_block * WARP_THREADS, 1, 1, 0, launch->stream, arguments,
                     NULL);
}

/* A block for each SM of the budget, in whole clusters. The blocks share out the moves. */
static shunt_status_t enqueue_bulk(launch_t *launch, mover_t mover)
{
    size_t sms = (size_t)launch->gpu->multiprocessors;
    if (launch->most_blocks)
        sms = min_size(sms, launch->most_blocks);
    unsigned blocks = (unsigned)round_down(sms, mover_members(mover));
    void *arguments[] = {&launch->batch};
    return CUDA_CALL(LaunchKernel, module_mover(launch->gpu, launch->kernel, mover), blocks, 1, 1,
                     BLOCK_THREADS, 1, 1, BULK_SHARED_BYTES, launch->stream, arguments, NULL);
}

static void flush(launch_t *launch)
{
    mover_t mover = launch->mover == MOVER_BEST ? mover_choose(launch) : launch->mover;
    if (launch->status == SHUNT_OK)
        launch->status = mover == MOVER_PLAIN ? enqueue_plain(launch) : enqueue_bulk(launch, mover);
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
    if (batch->header.move_count == BATCH_MOVES || launch->address_count + count > BATCH_ADDRESSES)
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

shunt_status_t launch_end(launch_t *launch, const launch_completion_t *ending)
{
    /* The stream runs batches in order, so the last one's ending speaks for all. */
    launch->batch.barrier.syncs = (uint8_t)ending->syncs;
    launch->batch.header.flag = ending->flag;
    launch->batch.header.flag_value = ending->flag_value;
    flush(launch);
    return launch->status;
}

/* The thresholds are where the times cross on an H100. docs/movers.md has the measurements. */

/* A bulk kernel takes 1.5 microseconds longer to start and end, which this much work wins back. */
#define LEAST_WORK_PER_SM (64 * KIB)

/* Ordinary loads hold up a copy less than a reduction, and still less the more it stores. */
static size_t work(const batch_move_t *move)
{
    return move->sources > 1 ? move->bytes : move->bytes / 4 / max_size(1, move->destinations);
}

static bool suits_bulk_loads(const batch_move_t *move)
{
    return move->kind == MOVE_UNICAST && move->alignment == VECTOR_BYTES &&
           move->sources <= BULK_SOURCES;
}

/*
 * With the whole GPU, memory is the bound and the movers tie. Lockstep needs all its blocks to run
 * at once, which an SM for each would put at risk. Clusters gain nothing: an SM's stores are the
 * bound, and a block on its own also loads a chunk only once.
 */
mover_t mover_choose(const launch_t *launch)
{
    if (!launch->most_blocks || launch->blocks)
        return MOVER_PLAIN;

    mover_t mover = MOVER_BULK;
    size_t total = 0;
    for (unsigned i = 0; i < launch->batch.header.move_count; i++) {
        const batch_move_t *move = &launch->batch.moves[i];
        if (!suits_bulk_loads(move))
            return MOVER_PLAIN;
        if (move->sources > 1)
            mover = MOVER_BULK_REDUCTION;
        total += work(move);
    }
    bool pays = total >= launch->most_blocks * LEAST_WORK_PER_SM;
    return pays && module_mover(launch->gpu, launch->kernel, mover) ? mover : MOVER_PLAIN;
}
