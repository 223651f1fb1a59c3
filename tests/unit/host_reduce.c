/* The edges of host_reduce(). The suite tries every type and operation through the host slots. */
#include "kernels/host_reduce.h"

#include "unit.h"

#include <fenv.h>
#include <float.h>
#include <math.h>
#include <string.h>

static uint16_t of_three(op_t op, element_t element, uint16_t a, uint16_t b, uint16_t c)
{
    host_reduce(op, element, &a, (const void *[]){&a, &b, &c}, 3, sizeof a);
    return a;
}

static float of_two(op_t op, float a, float b)
{
    host_reduce(op, ELEMENT_F32, &b, (const void *[]){&a, &b}, 2, sizeof a);
    return b;
}

static void halves_are_rounded_once_to_even(void)
{
    /* 0x1000 is half of the last bit of 1.0, which is 0x3c00. In BF16 they are 0x3b80 and 0x3f80.
     */
    CU_ASSERT_EQUAL(of_three(OP_SUM, ELEMENT_F16, 0x3c00, 0x1000, 0x1000), 0x3c01);
    CU_ASSERT_EQUAL(of_three(OP_SUM, ELEMENT_F16, 0x3c00, 0x1000, 0), 0x3c00);
    CU_ASSERT_EQUAL(of_three(OP_SUM, ELEMENT_F16, 0x3c01, 0x1000, 0), 0x3c02);
    CU_ASSERT_EQUAL(of_three(OP_SUM, ELEMENT_BF16, 0x3f80, 0x3b80, 0x3b80), 0x3f81);
    CU_ASSERT_EQUAL(of_three(OP_SUM, ELEMENT_BF16, 0x3f81, 0x3b80, 0), 0x3f82);
    CU_ASSERT_EQUAL(of_three(OP_PROD, ELEMENT_F16, 3, 0x3800, 0x3c00), 2);
    CU_ASSERT_EQUAL(of_three(OP_SUM, ELEMENT_F16, 0x7bff, 0x7bff, 0xfbff), 0x7bff);
    CU_ASSERT_EQUAL(of_three(OP_SUM, ELEMENT_F16, 0x7bff, 0x4c00, 0), 0x7c00);
}

static void every_half_survives_a_sum_with_zero(void)
{
    int wrong = 0;
    for (unsigned bits = 0; bits <= UINT16_MAX; bits++)
        wrong += of_three(OP_SUM, ELEMENT_F16, (uint16_t)bits, 0x8000, 0x8000) !=
                 ((bits & 0x7fff) > 0x7c00 ? 0x7fff : bits);
    CU_ASSERT_EQUAL(wrong, 0);
}

static void a_nan_loses_and_zeros_are_ordered(void)
{
    CU_ASSERT(of_two(OP_MIN, NAN, 2) == 2 && of_two(OP_MAX, 2, NAN) == 2);
    CU_ASSERT(signbit(of_two(OP_MIN, 0.0F, -0.0F)) && signbit(of_two(OP_MIN, -0.0F, 0.0F)));
    CU_ASSERT(!signbit(of_two(OP_MAX, 0.0F, -0.0F)) && !signbit(of_two(OP_MAX, -0.0F, 0.0F)));
}

static void the_programs_rounding_mode_is_ignored_and_kept(void)
{
    CU_ASSERT_EQUAL_FATAL(fesetround(FE_UPWARD), 0);
    volatile float tiny = FLT_MIN;
    const float reduced = of_two(OP_SUM, 1, tiny);
    volatile float own = 1 + tiny;
    CU_ASSERT_EQUAL_FATAL(fesetround(FE_TONEAREST), 0);
    CU_ASSERT(reduced == 1 && own > 1);
}

static void unaligned_pairs_keep_their_padding(void)
{
    enum { PAIRS = 70, BYTES = PAIRS * 16 };
    char inputs[2][BYTES + 1], result[BYTES + 1], expected[BYTES + 1];
    memset(inputs, 1, sizeof inputs);
    memset(result, 2, sizeof result);
    memset(expected, 2, sizeof expected);
    for (size_t i = 0; i < PAIRS; i++) {
        for (int32_t rank = 0; rank < 2; rank++) {
            const double value = rank ? (double)(i % 3) : 1;
            memcpy(&inputs[rank][1 + 16 * i], &value, sizeof value);
            memcpy(&inputs[rank][9 + 16 * i], &rank, sizeof rank);
        }
        memcpy(&expected[1 + 16 * i], &inputs[i % 3 == 2][1 + 16 * i], 12);
    }
    host_reduce(OP_MAXLOC, ELEMENT_F64_I32, result + 1,
                (const void *[]){inputs[1] + 1, inputs[0] + 1}, 2, BYTES - 4);
    CU_ASSERT(memcmp(result, expected, sizeof result) == 0);
}

CU_TestInfo host_reduce_tests[] = {
    TEST(halves_are_rounded_once_to_even),    TEST(every_half_survives_a_sum_with_zero),
    TEST(a_nan_loses_and_zeros_are_ordered),  TEST(the_programs_rounding_mode_is_ignored_and_kept),
    TEST(unaligned_pairs_keep_their_padding), CU_TEST_INFO_NULL,
};
