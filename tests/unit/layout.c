#include "pmpi/datatype/layout.h"

#include "unit.h"

#include <stdbool.h>

static bool has_run(const layout_t *layout, size_t index, int64_t offset, int64_t bytes)
{
    return index < layout->count && layout->runs[index].offset == offset &&
           layout->runs[index].bytes == bytes;
}

static void runs_merge_only_in_order(void)
{
    layout_t layout = {0};
    layout_add(&layout, 4, 4);
    layout_add(&layout, 100, 0);
    layout_add(&layout, 8, 2);
    layout_add(&layout, 0, 4);
    CU_ASSERT(layout.count == 2 && has_run(&layout, 0, 4, 6) && has_run(&layout, 1, 0, 4));
    layout_free(&layout);
}

static void repeats(void)
{
    layout_t item = {0}, dense = {0}, strided = {0};
    layout_add(&item, 2, 8);
    layout_repeat(&dense, &item, 10, (int64_t)1 << 40, 8);
    CU_ASSERT(dense.count == 1 && has_run(&dense, 0, 12, (int64_t)8 << 40));
    layout_repeat(&strided, &item, 0, 100, -16);
    CU_ASSERT(strided.count == 100 && has_run(&strided, 99, 2 - 99 * 16, 8));
    layout_free(&item);
    layout_free(&dense);
    layout_free(&strided);
}

static void failures_spread(void)
{
    layout_t item = {.status = SHUNT_ERROR_NO_MEMORY}, layout = {0};
    layout_repeat(&layout, &item, 0, 1, 0);
    layout_add(&layout, 0, 4);
    CU_ASSERT(layout.status == SHUNT_ERROR_NO_MEMORY && layout.count == 0);
    layout_free(&layout);
}

CU_TestInfo layout_tests[] = {
    TEST(runs_merge_only_in_order),
    TEST(repeats),
    TEST(failures_spread),
    CU_TEST_INFO_NULL,
};
