/* Ranks that are late or dead. tests/parts/reliability.sh gives each test its settings. */
#include "api.h"
#include "base/system.h"
#include "trial.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Standard error goes to the file TEST_LOG. */
static bool log_has(const char *text)
{
    char line[1024];
    bool has = false;
    FILE *log = fopen(getenv("TEST_LOG"), "r");
    EXPECT(log != NULL);
    while (!has && fgets(line, sizeof line, log))
        has = strstr(line, text) != NULL;
    fclose(log);
    return has;
}

/* A late rank stays away until the first has said so, and then long enough to be told again. */
static void come(bool is_late)
{
    MPI_Comm_set_name(comm, "the solver's");
    while (is_late && !log_has("shunt[0]: warning: MPI_Bcast on the solver's has waited"))
        usleep(10000);
    if (is_late)
        usleep(500000);
    trial_run((trial_t){BCAST, .count = 100000}, "");
}

static void late_in_a_later_call(void)
{
    trial_run((trial_t){ALLREDUCE, .count = 100000}, "");
    come(rank > 0);
}

/* In a tree, ranks that have come would wait behind these. */
static void late_in_the_first_call(void)
{
    PMPI_Barrier(comm);
    come(rank % 3 == 1);
}

static void late_to_start(void)
{
    MPI_Request request;
    memory_t buffer = memory_new(DEVICE, MIB);
    MPI_Comm_set_name(comm, "the solver's");
    while (rank > 0 && !log_has("shunt[0]: warning: MPI_Ibcast on the solver's has waited"))
        usleep(10000);
    MPI_Ibcast(buffer.bytes, MIB, MPI_BYTE, 0, comm, &request);
    EXPECT(MPI_Wait(&request, MPI_STATUS_IGNORE) == MPI_SUCCESS && is_offloaded(last_route()));
    memory_free(buffer);
}

/* With a slow upload. */
static void late_default_stream(void)
{
    memory_t buffer = memory_new(DEVICE, sizeof rank);
    trial_run((trial_t){ALLREDUCE, .count = 1, .input_kind = DEVICE}, "");
    CUDA(cuMemsetD32((CUdeviceptr)buffer.bytes, 0, 1));
    MPI_Barrier(comm);
    if (rank == 1) {
        setenv("SIM_COPY_DELAY_US", "4000000", 1);
        CUDA(cuMemcpyHtoD((CUdeviceptr)buffer.bytes, &rank, sizeof rank));
        unsetenv("SIM_COPY_DELAY_US");
    }
    MPI_Bcast(buffer.bytes, 1, MPI_INT, 1, comm);
    EXPECT_BYTES(buffer.bytes, &(int){1}, sizeof rank);
    memory_free(buffer);
}

static void expect_ended(int code, const char *cause)
{
    if (code == MPI_SUCCESS || !strstr(API(shunt_last_error)(), cause))
        FAIL("the call gave %d, \"%s\"; expected \"%s\"", code, API(shunt_last_error)(), cause);
    EXPECT(strcmp(last_reason(), "a rank died or gave up") == 0);
}

/* For when the MPI can no longer shut down. `others` are the ranks that are left. */
static void end_job(MPI_Comm others)
{
    PMPI_Barrier(others);
    if (rank == 0) {
        fprintf(stderr, "all is as expected\n");
        launcher_await_reading();
        MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    }
    pause();
}

static MPI_Comm all_but_the_last(void)
{
    MPI_Comm others;
    MPI_Comm_split(comm, rank == ranks - 1, rank, &others);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    return others;
}

/* The last rank comes when the others have given up, and must not then write to their buffers. */
static void lateness_is_an_error(void)
{
    enum { COUNT = 100000 };
    int *ones = allocate(COUNT * sizeof(int));
    memory_t buffer = memory_with(memset(ones, 1, COUNT * sizeof(int)), COUNT * sizeof(int));
    MPI_Comm others = all_but_the_last(), everyone;
    MPI_Comm_dup(comm, &everyone);
    if (!getenv("TEST_FIRST_CALL"))
        trial_run((trial_t){ALLREDUCE, .count = COUNT}, "");
    if (rank == ranks - 1)
        PMPI_Barrier(everyone);
    expect_ended(MPI_Allreduce(MPI_IN_PLACE, buffer.bytes, COUNT, MPI_INT, MPI_SUM, comm),
                 "has waited");
    if (rank < ranks - 1)
        PMPI_Barrier(everyone);
    PMPI_Barrier(everyone);
    if (!spans_hosts(comm))
        EXPECT_BYTES(buffer.bytes, ones, COUNT * sizeof(int));
    expect_ended(MPI_Bcast(ones, 1, MPI_INT, 0, comm), "has waited");
    MPI_Comm_free(&others);
    end_job(everyone);
}

static void die(void)
{
    raise(SIGKILL);
}

/* TEST_DEATH names the driver call in which the last rank dies. Without it, it dies before the
 * call. */
static void a_rank_dies(void)
{
    const trial_t trial = {ALLREDUCE, .count = 100000};
    MPI_Comm others = all_but_the_last();
    char cause[32];
    snprintf(cause, sizeof cause, "rank %d (process", ranks - 1);
    trial_run(trial, "");
    PMPI_Barrier(comm);
    if (rank == ranks - 1 && !getenv("TEST_DEATH"))
        die();
    if (rank == ranks - 1)
        sim->fail_by(getenv("TEST_DEATH"), die);
    expect_ended(trial_try(trial), cause);
    expect_ended(trial_try(trial), cause);
    end_job(others);
}

/* Without TEST_DEATH the last rank has started no call at all. */
static void a_rank_dies_before_a_start(void)
{
    MPI_Comm others = all_but_the_last();
    memory_t buffer = memory_new(DEVICE, MIB);
    char cause[32];
    snprintf(cause, sizeof cause, "rank %d (process", ranks - 1);
    PMPI_Barrier(comm);
    if (rank == ranks - 1 && !getenv("TEST_DEATH"))
        die();
    if (rank == ranks - 1)
        sim->fail_by(getenv("TEST_DEATH"), die);
    for (int i = 0; i < 2; i++) {
        MPI_Request request;
        EXPECT(MPI_Iallreduce(MPI_IN_PLACE, buffer.bytes, MIB / sizeof(int), MPI_INT, MPI_MAX, comm,
                              &request) == MPI_SUCCESS);
        expect_error(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_OTHER, cause);
    }
    end_job(others);
}

static void a_rank_of_a_stream_team_dies(void)
{
    shunt_team_t *team;
    memory_t buffer = memory_new(DEVICE, KIB);
    MPI_Comm others = all_but_the_last();
    EXPECT(API(shunt_team_create)(comm, &team) == SHUNT_OK);
    PMPI_Barrier(comm);
    if (rank == ranks - 1)
        die();
    EXPECT(API(shunt_allreduce)(team, buffer.bytes, buffer.bytes, 1, SHUNT_INT32, SHUNT_SUM, NULL,
                                NULL) == SHUNT_OK);
    EXPECT(API(shunt_team_synchronize)(team, NULL) == SHUNT_ERROR_DEAD);
    end_job(others);
}

const test_t absence_tests[] = {
    {"late_in_the_first_call", late_in_the_first_call, .by_name = true},
    {"late_in_a_later_call", late_in_a_later_call, .by_name = true},
    {"late_default_stream", late_default_stream, .by_name = true},
    {"lateness_is_an_error", lateness_is_an_error, .by_name = true},
    {"late_to_start", late_to_start, .by_name = true},
    {"a_rank_dies_before_a_start", a_rank_dies_before_a_start, .by_name = true},
    {"a_rank_dies", a_rank_dies, .by_name = true},
    {"a_rank_of_a_stream_team_dies", a_rank_of_a_stream_team_dies, .by_name = true},
    {0},
};
