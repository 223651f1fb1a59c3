/* Each file's tests, and a seeded generator for the property tests. */
#ifndef TESTS_UNIT_H
#define TESTS_UNIT_H

#include <CUnit/CUnit.h>
#include <stddef.h>
#include <stdint.h>

extern CU_TestInfo settings_tests[], layout_tests[], catalog_tests[], plan_tests[], report_tests[],
    vote_tests[], mailbox_tests[], host_memory_tests[], config_tests[], fuzz_tests[],
    comparison_tests[], crossover_tests[], chunks_tests[], algorithm_tests[], shape_tests[],
    other_user_tests[], process_tests[], host_reduce_tests[], kernel_timing_tests[], log_tests[];

enum { NOBODY = 65534 }; /* A user that the tests pose as. */

// clang-format off
#define TEST(function) {#function, function}
// clang-format on

/* A number below `bound`. */
static inline size_t draw(uint64_t *seed, size_t bound)
{
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (size_t)(*seed >> 33) % bound;
}

#endif
