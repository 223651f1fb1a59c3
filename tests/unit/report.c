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
        "buffer\n\nOffloaded: 100% of the time in calls on device memory.\n");
}

static void write_advice(FILE *out, const report_t *report)
{
    report_advise(out, report->tally);
}

static void advice_follows_the_time(void)
{
    static tally_t tally;
    tally.cells[0][ROUTE_MPI][REASON_HOST_BUFFER] = (tally_cell_t){9, 8, 9, 90000};
    expect_text(write_advice, &tally,
                "\nNo call had device memory. If the program copies its data to the host for a "
                "collective, pass the device pointer instead.\n");
    tally.cells[0][ROUTE_MPI][REASON_DISABLED] = (tally_cell_t){1, 0, 1, 5};
    expect_text(write_advice, &tally, "");

    /* Two functions' rows add up, and one rank of four has timed the first. */
    tally.cells[0][ROUTE_PEER][REASON_HEAP] = (tally_cell_t){4, 8, 1, 50};
    tally.cells[0][ROUTE_STAGED][REASON_USER_OPERATION] = (tally_cell_t){1, 8, 1, 150};
    tally.cells[1][ROUTE_MPI][REASON_USER_OPERATION] = (tally_cell_t){1, 8, 1, 100};
    tally.cells[1][ROUTE_STAGED][REASON_NCCL_LIMIT] = (tally_cell_t){1, 8, 1, 200};
    tally.cells[1][ROUTE_STAGED][REASON_OTHER_RANK] = (tally_cell_t){1, 8, 1, 350};
    expect_text(write_advice, &tally,
                "\nOffloaded: 20% of the time in calls on device memory.\n"
                "Most to gain: 25% is in \"user operation\". Use a predefined operation, if one "
                "will do.\n");
    tally.cells[0][ROUTE_PEER][REASON_NONE] = (tally_cell_t){1, 8, 1, 9000};
    expect_text(write_advice, &tally, "\nOffloaded: 92% of the time in calls on device memory.\n");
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
    TEST(advice_follows_the_time),
    TEST(every_reason_has_a_name_that_is_safe_in_json),
    CU_TEST_INFO_NULL,
};
