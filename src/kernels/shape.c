/* Chooses the mover and the grid for a batch. docs/movers.md has the rules and the measurements. */
#include "base/log.h"
#include "base/util.h"
#include "kernels/launch.h"

/* The bytes that a warp moves with one vector for each thread. */
#define WARP_BYTES ((size_t)WARP_THREADS * VECTOR_BYTES)

/* A thread's index in a grid has 32 bits. */
#define MOST_WARPS (((size_t)1 << 31) / WARP_THREADS)

/*
 * A block stays resident until its last store completes, so a grid of many waves has small blocks.
 */
#define WAVE_BLOCK_WARPS 4

/* A byte that crosses the switch occupies a warp several times as long as a local one. */
static size_t traffic(const batch_move_t *move)
{
    return move->bytes *
           (move->kind == MOVE_UNICAST ? (size_t)move->sources + move->destinations : 16);
}

/*
 * Gives each move a warp for every WARP_BYTES, so that a small call takes one round trip to memory.
 * If the GPU cannot hold that many warps, the moves share them in proportion to their traffic, and
 * so finish together. Returns the number of warps.
 */
static size_t share_warps(batch_t *batch, size_t resident_warps)
{
    size_t wanted = 0, total_traffic = 0, end = 0;
    for (unsigned i = 0; i < batch->header.move_count; i++) {
        wanted += divide_up(batch->moves[i].bytes, WARP_BYTES);
        total_traffic += traffic(&batch->moves[i]);
    }
    /* Every move gets at least one warp. */
    size_t spare = max_size(resident_warps, batch->header.move_count) - batch->header.move_count;
    for (unsigned i = 0; i < batch->header.move_count; i++) {
        batch_move_t *move = &batch->moves[i];
        end += wanted <= resident_warps ? divide_up(move->bytes, WARP_BYTES)
                                        : 1 + spare * traffic(move) / total_traffic;
        move->end_warp = (uint32_t)end;
    }
    return max_size(1, end);
}

/*
 * A single block is the fastest for a few warps, because it need not count finished blocks. With
 * more warps the bandwidth of an SM is the limit, so they are spread over all SMs.
 */
static unsigned warps_per_block(size_t warps, size_t multiprocessors)
{
    if (warps <= BLOCK_WARPS)
        return (unsigned)warps;
    return (unsigned)min_size(BLOCK_WARPS, max_size(2, divide_up(warps, multiprocessors)));
}

/*
 * SMs differ in speed. With one wave of blocks the slowest sets the time, but with many waves the
 * faster ones take more blocks. The moves then run one after another, though, which would leave
 * links idle between GPUs.
 */
static bool runs_in_waves(const launch_t *launch, size_t resident_warps)
{
    const batch_t *batch = &launch->batch;
    size_t bytes = 0;
    for (unsigned i = 0; i < batch->header.move_count; i++)
        bytes += batch->moves[i].bytes;
    return !launch->sm_budget && !batch->header.crosses_gpus &&
           bytes >= resident_warps * WARP_TILE_BYTES;
}

/* A copy uses tiles only if every warp gets one, and aligning its ends may cost one tile. */
static size_t warps_in_waves(const batch_move_t *move, unsigned moves)
{
    size_t warps = move->sources > 1 ? divide_up(move->bytes, 2 * WARP_BYTES)
                                     : max_size(2, move->bytes / WARP_TILE_BYTES) - 1;
    return min_size(warps, MOST_WARPS / moves);
}

/* Each warp has a fixed amount of work, so the resident warps touch few pages at any size. */
static shape_t shape_in_waves(batch_t *batch)
{
    size_t end = 0;
    for (unsigned i = 0; i < batch->header.move_count; i++) {
        end += warps_in_waves(&batch->moves[i], batch->header.move_count);
        batch->moves[i].end_warp = (uint32_t)end;
    }
    return (shape_t){NULL, (unsigned)divide_up(end, WAVE_BLOCK_WARPS), WAVE_BLOCK_WARPS};
}

static shape_t plain_shape(launch_t *launch)
{
    batch_t *batch = &launch->batch;
    if (launch->blocks) {
        size_t warps = share_warps(batch, (size_t)launch->blocks * BLOCK_WARPS);
        return (shape_t){NULL, launch->blocks, (unsigned)divide_up(warps, launch->blocks)};
    }
    size_t multiprocessors = (size_t)launch->gpu->multiprocessors;
    size_t resident_blocks = multiprocessors * settings()->blocks_per_multiprocessor;
    if (launch->sm_budget)
        resident_blocks = multiprocessors = min_size(multiprocessors, launch->sm_budget);
    if (runs_in_waves(launch, resident_blocks * BLOCK_WARPS))
        return shape_in_waves(batch);
    size_t warps = share_warps(batch, resident_blocks * BLOCK_WARPS);
    unsigned width = warps_per_block(warps, multiprocessors);
    return (shape_t){NULL, (unsigned)divide_up(warps, width), width};
}

/* Returns the kernel with which a mover can run the batch, or NULL if it has none. */
static const bulk_kernel_t *bulk_kernel(const launch_t *launch, mover_t mover)
{
    const batch_t *batch = &launch->batch;
    bool reduces = false;
    for (unsigned i = 0; i < batch->header.move_count; i++) {
        const batch_move_t *move = &batch->moves[i];
        if (move->kind != MOVE_UNICAST || move->alignment < VECTOR_BYTES ||
            move->sources > BULK_SOURCES)
            return NULL;
        reduces |= move->sources > 1;
    }
    if (launch_is_empty(launch) || !launch->kernel->copies || (reduces && mover != MOVER_BULK))
        return NULL;
    const bulk_kernel_t *kernel =
        reduces ? &launch->kernel->bulk_reduction : &launch->kernel->copies[mover];
    return kernel->function ? kernel : NULL;
}

/* A bulk grid has a block for each SM that it may use, in whole clusters. */
static unsigned bulk_blocks(const launch_t *launch, unsigned cluster_size)
{
    size_t sms = (size_t)launch->gpu->multiprocessors;
    if (launch->sm_budget)
        sms = min_size(sms, launch->sm_budget);
    return (unsigned)round_down(sms, cluster_size);
}

/* Returns the grid with which a mover can run the batch without risk of deadlock, or 0 if none. */
static unsigned safe_blocks(const launch_t *launch, const bulk_kernel_t *kernel,
                            unsigned cluster_size)
{
    /*
     * Ranks may use different movers, so a block barrier keeps the grid that they agreed on. Its
     * blocks wait for each other, and so must all be resident.
     */
    if (launch->blocks)
        return launch->blocks % cluster_size == 0 && launch->blocks <= kernel->resident_blocks
                   ? launch->blocks
                   : 0;
    /* If the ranks share a GPU, each one that waits in a pairwise barrier can block a cluster. */
    const barrier_t *barrier = &launch->batch.barrier;
    if (barrier->own && !launch->batch.header.crosses_gpus &&
        kernel->resident_blocks < barrier->ranks * cluster_size)
        return 0;
    return bulk_blocks(launch, cluster_size);
}

/* On an H100 a bulk kernel takes 1.5 microseconds longer to start and end. This much repays it. */
#define LEAST_WORK_PER_SM (64 * KIB)

/*
 * Bulk loads help only under a budget of SMs, since the whole GPU is limited by memory bandwidth.
 * They help a copy less than a reduction, and still less if it has many destinations.
 */
static bool bulk_is_faster(const launch_t *launch)
{
    if (!launch->sm_budget || launch->blocks)
        return false;
    size_t work = 0;
    for (unsigned i = 0; i < launch->batch.header.move_count; i++) {
        const batch_move_t *move = &launch->batch.moves[i];
        work += move->sources > 1 ? move->bytes : move->bytes / 4 / max_size(1, move->destinations);
    }
    return work >= launch->sm_budget * LEAST_WORK_PER_SM;
}

shape_t shape_choose(launch_t *launch)
{
    const mover_t mover = settings()->mover;
    const bulk_kernel_t *kernel = mover >= MOVER_BULK ? bulk_kernel(launch, mover) : NULL;
    const unsigned blocks = kernel ? safe_blocks(launch, kernel, mover_cluster_size(mover)) : 0;
    if (blocks) {
        if (log_wants(LOG_INFO))
            log_once(LOG_INFO, "the %s mover is in use", mover_names[mover]);
        return (shape_t){kernel->function, blocks, BLOCK_WARPS};
    }
    /* This is the choice of `auto`. It takes no cluster, because an SM's stores are the limit. */
    kernel =
        mover != MOVER_PLAIN && bulk_is_faster(launch) ? bulk_kernel(launch, MOVER_BULK) : NULL;
    return kernel ? (shape_t){kernel->function, bulk_blocks(launch, 1), BLOCK_WARPS}
                  : plain_shape(launch);
}
