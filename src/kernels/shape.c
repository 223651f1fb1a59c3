#include "kernels/shape.h"

#include "base/util.h"
#include "config/settings.h"

/* What a warp moves with one vector for each thread. */
#define WARP_BYTES ((size_t)WARP_THREADS * VECTOR_BYTES)

/* A thread's index in a grid has 32 bits. */
#define MOST_WARPS_IN_A_MOVE (((size_t)1 << 31) / WARP_THREADS / BATCH_MOVES)

/* A block keeps its place until its last store has landed, so blocks in waves are narrow. */
#define WAVE_BLOCK_WARPS 4

/* A byte through the switch keeps a warp several times as long as one to the GPU's own memory. */
static size_t traffic(const batch_move_t *move)
{
    return move->bytes *
           (move->kind == MOVE_UNICAST ? (size_t)move->sources + move->destinations : 16);
}

/*
 * Gives each move a warp for every WARP_BYTES, so that a small call takes one trip to memory. When
 * the GPU cannot hold that many at once, the moves share its warps in proportion to their traffic,
 * and so end together. Returns the number of warps.
 */
static size_t share_warps(batch_t *batch, size_t resident_warps)
{
    size_t wanted = 0, total_traffic = 0, end = 0;
    for (unsigned i = 0; i < batch->header.move_count; i++) {
        wanted += divide_up(batch->moves[i].bytes, WARP_BYTES);
        total_traffic += traffic(&batch->moves[i]);
    }
    /* Each move has one warp for certain. */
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
 * One block need not count blocks at its end, which makes it the fastest for a few warps. Beyond
 * that a multiprocessor's own bandwidth is the bound, so the warps are spread over all of them.
 */
static unsigned warps_per_block(size_t warps, size_t multiprocessors)
{
    if (warps <= BLOCK_WARPS)
        return (unsigned)warps;
    return (unsigned)min_size(BLOCK_WARPS, max_size(2, divide_up(warps, multiprocessors)));
}

/*
 * Multiprocessors differ in speed, and with one wave of blocks the slowest sets the time. In many
 * waves the faster ones take more blocks. But the moves then run one after another, and between
 * GPUs they must use all links at once.
 */
static bool runs_in_waves(const launch_t *launch, size_t resident_warps)
{
    const batch_t *batch = &launch->batch;
    size_t bytes = 0;
    for (unsigned i = 0; i < batch->header.move_count; i++)
        bytes += batch->moves[i].bytes;
    return !launch->most_blocks && !batch->header.crosses_gpus &&
           bytes >= resident_warps * WARP_TILE_BYTES;
}

/* A copy goes in tiles only if every warp has one, and its unaligned ends may cost it a tile. */
static size_t warps_in_waves(const batch_move_t *move)
{
    size_t warps = move->sources > 1 ? divide_up(move->bytes, 2 * WARP_BYTES)
                                     : max_size(2, move->bytes / WARP_TILE_BYTES) - 1;
    return min_size(warps, MOST_WARPS_IN_A_MOVE);
}

/*
 * A warp's work does not grow with the move, so the warps that run together touch few pages at any
 * size.
 */
static shape_t shape_in_waves(batch_t *batch)
{
    size_t end = 0;
    for (unsigned i = 0; i < batch->header.move_count; i++) {
        end += warps_in_waves(&batch->moves[i]);
        batch->moves[i].end_warp = (uint32_t)end;
    }
    return (shape_t){(unsigned)divide_up(end, WAVE_BLOCK_WARPS), WAVE_BLOCK_WARPS};
}

shape_t shape_choose(launch_t *launch)
{
    batch_t *batch = &launch->batch;
    if (launch->blocks) {
        size_t warps = share_warps(batch, (size_t)launch->blocks * BLOCK_WARPS);
        return (shape_t){launch->blocks, (unsigned)divide_up(warps, launch->blocks)};
    }
    size_t multiprocessors = (size_t)launch->gpu->multiprocessors;
    size_t room = multiprocessors * settings()->blocks_per_multiprocessor;
    if (launch->most_blocks)
        room = multiprocessors = min_size(multiprocessors, launch->most_blocks);
    if (runs_in_waves(launch, room * BLOCK_WARPS))
        return shape_in_waves(batch);
    size_t warps = share_warps(batch, room * BLOCK_WARPS);
    unsigned width = warps_per_block(warps, multiprocessors);
    return (shape_t){(unsigned)divide_up(warps, width), width};
}
