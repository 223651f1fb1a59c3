#include "base/layout.h"

#include "kernels/layouts.h"
#include "unit.h"

typedef struct {
    size_t count;
    int64_t offsets[8];
    size_t sizes[8];
} runs_t;

static void note_run(void *context, uintptr_t address, size_t bytes)
{
    runs_t *runs = context;
    if (runs->count < 8) {
        runs->offsets[runs->count] = (int64_t)address;
        runs->sizes[runs->count] = bytes;
    }
    runs->count++;
}

static bool has_run(const runs_t *runs, size_t index, int64_t offset, size_t bytes)
{
    return runs->offsets[index] == offset && runs->sizes[index] == bytes;
}

static runs_t runs_of(const layout_t *layout, int64_t extent, size_t bytes)
{
    runs_t runs = {0};
    layout_visit(layout, 0, extent, bytes, note_run, &runs);
    return runs;
}

static void runs_merge_only_in_order(void)
{
    layout_t layout = {0};
    node_list_t list = {0};
    layout_append(&layout, &list, layout_run(4, 4));
    layout_append(&layout, &list, layout_run(100, 0));
    layout_append(&layout, &list, layout_run(8, 2));
    layout_append(&layout, &list, layout_run(0, 4));
    layout.root = layout_join(&layout, &list);
    const runs_t runs = runs_of(&layout, 16, 13);
    CU_ASSERT(layout.root.runs == 2 && runs.count == 3);
    CU_ASSERT(has_run(&runs, 0, 4, 6) && has_run(&runs, 1, 0, 4) && has_run(&runs, 2, 20, 3));
    layout_set_root(&layout, layout.root);
    CU_ASSERT((layout.address_bits & 3) == 2);
    layout_free(&layout);
}

static void repeats_take_no_memory(void)
{
    layout_t layout = {0};
    const uint64_t many = (uint64_t)1 << 40;
    const layout_node_t dense = layout_repeat(&layout, layout_run(2, 8), 10, many, 8);
    CU_ASSERT(node_is_one_run(&dense) && dense.offset == 12 && dense.bytes == 8 * many);

    const layout_node_t row = layout_repeat(&layout, layout_run(2, 8), 0, 2, -16);
    const layout_node_t longer = layout_repeat(&layout, row, 0, many, -32);
    CU_ASSERT(longer.count == 2 * many && layout.children.count == 0);

    layout.root = layout_repeat(&layout, row, 1000, many, 100);
    const runs_t runs = runs_of(&layout, 0, 24);
    CU_ASSERT(layout.root.runs == 2 * many && layout.children.count == 1 && runs.count == 3);
    CU_ASSERT(has_run(&runs, 0, 1002, 8) && has_run(&runs, 1, 986, 8) &&
              has_run(&runs, 2, 1102, 8));
    layout_free(&layout);
}

static void a_regular_list_becomes_a_stride(void)
{
    layout_t layout = {0};
    node_list_t list = {0};
    for (int64_t i = 0; i < 1000; i++)
        layout_append(&layout, &list, layout_run(24 * i, 8));
    layout.root = layout_join(&layout, &list);
    CU_ASSERT(layout.children.count == 0 && layout.root.count == 1000 && layout.root.stride == 24);
    layout_free(&layout);
}

/* A reciprocal's error is greatest on either side of the last multiple. */
static bool divides_exactly(uint32_t n)
{
    const divisor_t divisor = divisor_of(n);
    const uint32_t most = UINT32_MAX - 1, multiple = most / n * n;
    const uint32_t cases[] = {0, n - 1, n, multiple - 1, multiple, most};
    bool is_exact = true;
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        const uint64_t product = (uint64_t)(cases[i] + divisor.increment) * divisor.multiplier;
        is_exact &= product >> (32 + divisor.shift) == cases[i] / n;
    }
    return is_exact;
}

static void multiplications_give_exact_quotients(void)
{
    bool are_exact = true;
    for (uint64_t n = 1; n < UINT32_MAX; n += 1 + n / 5000)
        are_exact &= divides_exactly((uint32_t)n);
    for (uint32_t power = 2; power != 0; power *= 2)
        are_exact &=
            divides_exactly(power - 1) && divides_exactly(power) && divides_exactly(power + 1);
    CU_ASSERT(are_exact && divides_exactly(UINT32_MAX - 1));
}

CU_TestInfo layout_tests[] = {
    TEST(multiplications_give_exact_quotients),
    TEST(runs_merge_only_in_order),
    TEST(repeats_take_no_memory),
    TEST(a_regular_list_becomes_a_stride),
    CU_TEST_INFO_NULL,
};
