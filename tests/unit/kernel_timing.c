#include "routes/route.h"

#include "unit.h"

#define FAST (12 * MICROSECOND)
#define SLOW (149 * MICROSECOND)

/* Returns the calls for which the leader then asks for the host slots, and lets them pass. */
static unsigned after(kernel_timing_t *timing, int kernels, uint64_t ns)
{
    while (kernels-- > 0)
        kernel_timing_note(timing, ns);
    const unsigned calls = timing->calls_left;
    timing->calls_left = 0;
    return calls;
}

static void occasional_slow_kernels_change_nothing(void)
{
    kernel_timing_t timing = {0};
    for (int round = 0; round < 100; round++)
        CU_ASSERT_EQUAL(after(&timing, 2, SLOW) + after(&timing, 1, FAST), 0);
}

static void runs_grow_to_a_limit_and_are_forgotten(void)
{
    static const unsigned runs[] = {256, 1024, 2048, 2048};
    kernel_timing_t timing = {0};
    CU_ASSERT_EQUAL(after(&timing, 3, SLOW), 64);
    for (size_t i = 0; i < COUNT_OF(runs); i++)
        CU_ASSERT_EQUAL(after(&timing, 2, SLOW), runs[i]);
    CU_ASSERT_EQUAL(after(&timing, 1, FAST), 0);
    CU_ASSERT_EQUAL(after(&timing, 2, SLOW), 2048);
    CU_ASSERT_EQUAL(after(&timing, 1, SLOW) + after(&timing, 100, FAST), 0);
    CU_ASSERT_EQUAL(after(&timing, 2, SLOW), 0);
    CU_ASSERT_EQUAL(after(&timing, 1, SLOW), 64);
}

CU_TestInfo kernel_timing_tests[] = {
    TEST(occasional_slow_kernels_change_nothing),
    TEST(runs_grow_to_a_limit_and_are_forgotten),
    CU_TEST_INFO_NULL,
};
