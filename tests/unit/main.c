#include "base/log.h"
#include "base/util.h"
#include "unit.h"

#include <CUnit/Basic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(void)
{
    CU_SuiteInfo suites[] = {
        {"settings", .pTests = settings_tests},
        {"config", .pTests = config_tests},
        {"fuzz", .pTests = fuzz_tests},
        {"comparison", .pTests = comparison_tests},
        {"crossover", .pTests = crossover_tests},
        {"layout", .pTests = layout_tests},
        {"catalog", .pTests = catalog_tests},
        {"host reduce", .pTests = host_reduce_tests},
        {"kernel timing", .pTests = kernel_timing_tests},
        {"plan", .pTests = plan_tests},
        {"chunking", .pTests = chunks_tests},
        {"shape", .pTests = shape_tests},
        {"algorithm", .pTests = algorithm_tests},
        {"report", .pTests = report_tests},
        {"log", .pTests = log_tests},
        {"vote", .pTests = vote_tests},
        {"mailbox", .pTests = mailbox_tests},
        {"host memory", .pTests = host_memory_tests},
        {"process", .pTests = process_tests},
        {"another user", .pTests = other_user_tests},
        CU_SUITE_INFO_NULL,
    };
    if (geteuid() != 0 || seteuid(NOBODY) != 0 || seteuid(0) != 0) {
        puts("skip another_user_is_refused: only root can pose as another user");
        suites[COUNT_OF(suites) - 2] = suites[COUNT_OF(suites) - 1];
    }
    if (CU_initialize_registry() != CUE_SUCCESS || CU_register_suites(suites) != CUE_SUCCESS)
        return EXIT_FAILURE;
    log_set_level(LOG_NONE);
    CU_basic_set_mode(CU_BRM_VERBOSE);
    bool passed = CU_basic_run_tests() == CUE_SUCCESS && CU_get_number_of_failures() == 0;
    CU_cleanup_registry();
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
