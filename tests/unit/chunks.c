#include "gemm/overlap.h"

#include "unit.h"

static void chunks_cover_each_column_once(void)
{
    uint64_t seed = 1;
    for (int round = 0; round < 2000; round++) {
        size_t widest = draw(&seed, draw(&seed, 2) ? 100000 : 300);
        size_t asked = draw(&seed, 2) ? 0 : draw(&seed, draw(&seed, 20) ? 12 : 300);
        chunking_t chunking = chunking_make((double)draw(&seed, 30) / 20, asked, widest);
        size_t columns = draw(&seed, 2) ? widest : draw(&seed, widest + 1), end = 0;
        for (size_t chunk = 0; chunk < chunking.chunks; chunk++) {
            extent_t extent = chunk_columns(chunking, columns, chunk);
            CU_ASSERT_FATAL(extent.offset == end && extent.bytes <= columns - end);
            end += extent.bytes;
        }
        CU_ASSERT_FATAL(end == columns);
    }
}

static void chunks_narrow_by_the_ratio(void)
{
    chunking_t chunking = chunking_make(0.49, 3, 7168);
    CU_ASSERT(chunk_columns(chunking, 7168, 0).bytes == 4096);
    CU_ASSERT(chunk_columns(chunking, 7168, 1).bytes == 2048);
    CU_ASSERT(chunk_columns(chunking, 7168, 2).bytes == 1024);
}

static void gathered_shards_share_gemms_once_they_have_arrived(void)
{
    CU_ASSERT(last_gathered_with(1, 8, 0.55) == 1);
    CU_ASSERT(last_gathered_with(2, 8, 0.55) == 3);
    CU_ASSERT(last_gathered_with(4, 8, 0.55) == 7);
    CU_ASSERT(last_gathered_with(1, 8, 0.01) == 7);
    for (int step = 1; step < 8; step++)
        CU_ASSERT(last_gathered_with(step, 8, 1) == step);
}

static void scattered_shards_share_gemms_while_the_rest_hide_them(void)
{
    CU_ASSERT(last_scattered_with(1, 8, 0.55) == 4);
    CU_ASSERT(last_scattered_with(5, 8, 0.55) == 6);
    CU_ASSERT(last_scattered_with(7, 8, 0.55) == 7);
    CU_ASSERT(last_scattered_with(1, 8, 0) == 7);
    CU_ASSERT(last_scattered_with(8, 8, 0) == 8);
    for (int step = 1; step <= 8; step++)
        CU_ASSERT(last_scattered_with(step, 8, 1) == step);
}

CU_TestInfo chunks_tests[] = {
    TEST(chunks_cover_each_column_once),
    TEST(chunks_narrow_by_the_ratio),
    TEST(gathered_shards_share_gemms_once_they_have_arrived),
    TEST(scattered_shards_share_gemms_while_the_rest_hide_them),
    CU_TEST_INFO_NULL,
};
