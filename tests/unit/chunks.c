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

CU_TestInfo chunks_tests[] = {
    TEST(chunks_cover_each_column_once),
    TEST(chunks_narrow_by_the_ratio),
    CU_TEST_INFO_NULL,
};
