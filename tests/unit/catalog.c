#include "kernels/catalog.h"

#include "unit.h"

#include <stdbool.h>

static bool is_meaningful(op_t op, element_t element)
{
    if (op == OP_COPY)
        return element == ELEMENT_U8 || element == ELEMENT_I8;
    if (op == OP_MINLOC || op == OP_MAXLOC)
        return element >= ELEMENT_I16_I32;
    if (op == OP_SUM || op == OP_PROD)
        return element <= ELEMENT_COMPLEX_F64;
    return element <= (op == OP_MIN || op == OP_MAX ? ELEMENT_F64 : ELEMENT_I64);
}

static void exactly_the_meaningful_pairs_have_kernels(void)
{
    for (op_t op = 0; op < OP_COUNT; op++) {
        for (element_t element = 0; element < ELEMENT_COUNT; element++)
            CU_ASSERT((kernel_for(op, element) != KERNEL_NONE) == is_meaningful(op, element));
    }
}

static void shared_kernels_keep_the_meaning(void)
{
    CU_ASSERT_STRING_EQUAL(kernel_name(kernel_for(OP_SUM, ELEMENT_I32)), "shunt_SUM_U32");
    CU_ASSERT_STRING_EQUAL(kernel_name(kernel_for(OP_MIN, ELEMENT_I32)), "shunt_MIN_I32");
    CU_ASSERT_STRING_EQUAL(kernel_name(kernel_for(OP_SUM, ELEMENT_COMPLEX_F64)), "shunt_SUM_F64");
    CU_ASSERT_STRING_EQUAL(kernel_name(kernel_for(OP_LAND, ELEMENT_I64)), "shunt_LAND_U64");
}

CU_TestInfo catalog_tests[] = {
    TEST(exactly_the_meaningful_pairs_have_kernels),
    TEST(shared_kernels_keep_the_meaning),
    CU_TEST_INFO_NULL,
};
