#include "kernels/launch.h"

#include "base/util.h"
#include "unit.h"

enum { SMS = 132 };

static gpu_t gpu = {.multiprocessors = SMS};
static launch_t launch;

static shape_t shape_of(size_t bytes, int moves, int sources, bool crosses_gpus)
{
    const uint64_t addresses[8] = {0};
    launch_begin(&launch, &gpu, NULL, crosses_gpus);
    for (int i = 0; i < moves; i++)
        launch_add(&launch, i == 1 ? 1 : bytes, addresses, sources, 1);
    return shape_choose(&launch);
}

static void every_move_has_warps_in_the_grid(void)
{
    for (size_t bytes = 1; bytes <= MIB * MIB; bytes = bytes * 3 + 1) {
        for (int variant = 0; variant < 4; variant++) {
            const int sources = variant & 1 ? 4 : 1,
                      moves = (int)min_size(BATCH_MOVES, BATCH_ADDRESSES / (size_t)(sources + 1));
            shape_t shape = shape_of(bytes, moves, sources, variant & 2);
            size_t end = 0, warps = (size_t)shape.blocks * shape.warps_per_block;
            for (int i = 0; i < moves; end = launch.batch.moves[i++].end_warp)
                CU_ASSERT_FATAL(launch.batch.moves[i].end_warp > end);
            CU_ASSERT(end <= warps && warps * WARP_THREADS <= UINT32_MAX);
            CU_ASSERT(shape.warps_per_block <= BLOCK_WARPS);
        }
    }
}

/* A warp that strides through a long move meets a new page at every step. */
static void a_warps_work_does_not_grow_on_one_gpu(void)
{
    for (size_t bytes = 16 * MIB; bytes <= 2048 * MIB; bytes *= 2) {
        for (int sources = 1; sources <= 4; sources += 3) {
            shape_of(bytes, 1, sources, false);
            CU_ASSERT(bytes / launch.batch.moves[0].end_warp <= WARP_TILE_BYTES);
        }
    }
}

static void moves_between_gpus_all_run_at_once(void)
{
    CU_ASSERT(shape_of(2048 * MIB, 8, 1, true).blocks <= SMS * BLOCKS_PER_MULTIPROCESSOR);
}

CU_TestInfo shape_tests[] = {
    TEST(every_move_has_warps_in_the_grid),
    TEST(a_warps_work_does_not_grow_on_one_gpu),
    TEST(moves_between_gpus_all_run_at_once),
    CU_TEST_INFO_NULL,
};
