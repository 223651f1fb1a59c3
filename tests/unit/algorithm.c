#include "gemm/gemm.h"

#include "unit.h"

enum { SMALL_TILE = 20, LARGE_CLUSTER = 9, SMS = 64 };

/* A stand-in for cuBLASLt, whose algorithms hold their attributes as they are. */
static int get_attribute(const lt_algorithm_t *algorithm, int attribute, void *value, size_t bytes,
                         size_t *written)
{
    if (attribute == LT_TILE)
        *(uint32_t *)value = (uint32_t)algorithm->data[0];
    else
        *(uint16_t *)value = (uint16_t)algorithm->data[1];
    *written = bytes;
    return LT_SUCCESS;
}

static const lt_heuristic_t suggestions[] = {
    {.algorithm = {{LT_TILE_256X128, LT_CLUSTER_2X1}}, .status = LT_SUCCESS + 1},
    {.algorithm = {{LT_TILE_256X128, LARGE_CLUSTER}}},
    {.algorithm = {{SMALL_TILE, LT_CLUSTER_1X2}}},
    {.algorithm = {{LT_TILE_256X128, LT_NO_CLUSTER}}},
    {.algorithm = {{LT_TILE_256X128, LT_CLUSTER_2X1}}},
};

/* Of the first so many, for 8,192 rows. */
static bool chooses(int index, int count, size_t columns, size_t element_bytes, bool is_shared)
{
    cublaslt.MatmulAlgoConfigGetAttribute = get_attribute;
    const product_t product = {{.m = 8192, .n = columns}, .element_bytes = element_bytes};
    return algorithm_choose(suggestions, count, &product, (sm_budget_t){SMS, is_shared, false}) ==
           (index < 0 ? NULL : &suggestions[index].algorithm);
}

static void large_tiles_must_fill_their_waves(void)
{
    CU_ASSERT(chooses(4, 5, 256, 2, false));
    CU_ASSERT(chooses(4, 5, 896, 2, true));
    CU_ASSERT(chooses(1, 4, 256, 2, false));
    CU_ASSERT(chooses(1, 5, 384, 2, false));
    CU_ASSERT(chooses(1, 5, 130, 2, false));
    CU_ASSERT(chooses(1, 5, 256, 4, false));
}

static void large_clusters_come_last_beside_communication(void)
{
    CU_ASSERT(chooses(2, 5, 384, 2, true));
    CU_ASSERT(chooses(1, 2, 384, 2, true));
    CU_ASSERT(chooses(-1, 1, 256, 2, true));
}

static void a_part_of_a_gpu_takes_no_large_cluster(void)
{
    cublaslt.MatmulAlgoConfigGetAttribute = get_attribute;
    const product_t product = {{.m = 8, .n = 4116}, .element_bytes = 2};
    const sm_budget_t budget = {42, .may_be_partitioned = true};
    CU_ASSERT(algorithm_choose(suggestions, 3, &product, budget) == &suggestions[2].algorithm);
    CU_ASSERT(algorithm_choose(suggestions, 2, &product, budget) == NULL);
}

CU_TestInfo algorithm_tests[] = {
    TEST(a_part_of_a_gpu_takes_no_large_cluster),
    TEST(large_tiles_must_fill_their_waves),
    TEST(large_clusters_come_last_beside_communication),
    CU_TEST_INFO_NULL,
};
