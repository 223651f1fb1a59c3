#include "core/report.h"

#include "unit.h"

#include <stdlib.h>
#include <string.h>

static void expect_text(void (*write)(FILE *, const report_t *), const tally_t *tally,
                        const char *expected)
{
    char text[1024] = "";
    FILE *out = fmemopen(text, sizeof text, "w");
    CU_ASSERT_PTR_NOT_NULL_FATAL(out);
    write(out, &(report_t){tally, (const char *[]){"allreduce", "neighbor_alltoallw_init"}, 4});
    fclose(out);
    CU_ASSERT_STRING_EQUAL(text, expected);
}

static void both_forms(void)
{
    static tally_t tally;
    expect_text(report_json, &tally, "{\"ranks\": 4, \"calls\": [\n]}\n");
    expect_text(report_table, &tally, "Shunt report: no collective was intercepted\n");

    tally.cells[0][ROUTE_PEER][REASON_NONE] = (tally_cell_t){12, 4096, 3, 500001000};
    tally.cells[1][ROUTE_MPI][REASON_HOST_BUFFER] = (tally_cell_t){1, 5000000000, 0, 0};
    expect_text(report_json, &tally,
                "{\"ranks\": 4, \"calls\": [\n"
                "  {\"collective\": \"allreduce\", \"route\": \"peer\", \"reason\": \"\", "
                "\"count\": 12, \"bytes\": 4096, \"seconds\": 2.000004},\n"
                "  {\"collective\": \"neighbor_alltoallw_init\", \"route\": \"mpi\", \"reason\": "
                "\"host buffer\", "
                "\"count\": 1, \"bytes\": 5000000000, \"seconds\": null}\n]}\n");
    expect_text(
        report_table, &tally,
        "Shunt report: calls, bytes and time, summed over 4 ranks\n"
        "collective                 route          calls            bytes        seconds  reason\n"
        "allreduce                  peer              12             4096       2.000004\n"
        "neighbor_alltoallw_init    mpi                1       5000000000              -  host "
        "buffer\n");
}

static void every_reason_has_a_name_that_is_safe_in_json(void)
{
    for (reason_t reason = REASON_NONE + 1; reason < REASON_COUNT; reason++) {
        const char *name = reason_name(reason);
        CU_ASSERT(name && *name && !strpbrk(name, "\"\\\n"));
    }
}

CU_TestInfo report_tests[] = {
    TEST(both_forms),
    TEST(every_reason_has_a_name_that_is_safe_in_json),
    CU_TEST_INFO_NULL,
};
