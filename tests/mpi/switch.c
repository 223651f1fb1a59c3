/*
 * Multicast and the fabric: their limits and their failures. Each test needs the set-up it names.
 */
#include "api.h"
#include "tests/sim/machine.h"
#include "trial.h"

#include <stdlib.h>
#include <string.h>

static void expect_sum(MPI_Comm team, int count, const char *route, const char *reason)
{
    EXPECT(trial_try((trial_t){ALLREDUCE, .count = count, .comm = &team}) == MPI_SUCCESS);
    EXPECT_ROUTE(route, reason);
}

/* Returns how often the sum of 1e8, 1, -1e8 and 1 differed from the one in rank order. */
static int sum_rounded_values(void)
{
    const float values[] = {1e8F, 1, -1e8F, 1}, in_rank_order[] = {1, 0, 1, 0};
    int others = 0;
    for (int round = 0; round < 100; round++) {
        float mine[64], all[4][COUNT_OF(mine)];
        for (size_t i = 0; i < COUNT_OF(mine); i++)
            mine[i] = values[(rank + i) % 4];
        memory_t buffer = memory_with(mine, sizeof mine);
        MPI_Allreduce(MPI_IN_PLACE, buffer.bytes, COUNT_OF(mine), MPI_FLOAT, MPI_SUM, comm);
        EXPECT_OFFLOADED(MPI_FLOAT, MPI_SUM, "");
        copy(mine, buffer.bytes, sizeof mine);
        PMPI_Allgather(mine, sizeof mine, MPI_BYTE, all, sizeof mine, MPI_BYTE, comm);
        for (int r = 0; r < 4; r++)
            EXPECT_BYTES(buffer.bytes, all[r], sizeof mine);
        for (size_t i = 0; i < COUNT_OF(mine); i++)
            others += mine[i] != in_rank_order[i % 4];
        memory_free(buffer);
    }
    return others;
}

/* The simulated switch changes its order from call to call. */
static void same_bits_on_all_ranks(void)
{
    int others = sum_rounded_values();
    bool on_switch = strcmp(last_route(), "nvls") == 0;
    EXPECT(on_switch ? others > 0 || !sim : others == 0 || nccl_is_forced());
}

/* With two slots. Teams of the same GPUs share one, and those that find none say nothing. */
static void slots_run_out(void)
{
    MPI_Comm teams[4];
    MPI_Comm_split(comm, 0, -rank, &teams[0]);
    for (int i = 1; i < 4; i++)
        MPI_Comm_split(comm, rank == i ? MPI_UNDEFINED : 0, rank, &teams[i]);
    expect_sum(comm, 99, "nvls", HEAP);
    for (int i = 0; i < 4; i++) {
        if (teams[i] != MPI_COMM_NULL)
            expect_sum(teams[i], 99, i < 2 ? "nvls" : "peer", HEAP);
        MPI_Barrier(comm);
    }
    EXPECT(sim->live(SIM_BINDINGS) == (rank == 1 ? 1 : 2));
    for (int i = 0; i < 4; i++) {
        if (teams[i] != MPI_COMM_NULL)
            MPI_Comm_free(&teams[i]);
    }
}

/* Multicast is advertised, but its set-up fails. */
static void steps_down_to_peer(void)
{
    for (int round = 0; round < 3; round++) {
        MPI_Comm team;
        MPI_Comm_dup(comm, &team);
        for (int call = 0; call < 2; call++)
            expect_sum(team, 300000, "peer", HEAP);
        MPI_Comm_free(&team);
    }
    EXPECT(!sim || sim->live(SIM_BINDINGS) == 0);
}

/* Hosts that are not on one fabric, or whose memory cannot be shared. */
static void steps_down_to_nccl(void)
{
    for (int call = 0; call < 3; call++)
        expect_sum(comm, 300000, "nccl", "");
    EXPECT(sim->live(SIM_HANDLES) + sim->live(SIM_VMM_MAPPINGS) + sim->live(SIM_RESERVATIONS) == 0);
}

/* Hosts whose memory maps, but whose barriers do not work. */
static void fabric_is_not_trusted(void)
{
    for (int call = 0; call < 3; call++)
        expect_sum(comm, 300000, "nccl", "");
}

/* Kernels on one GPU cannot wait for each other, as those across a fabric must. */
static void shared_gpus_take_nccl(void)
{
    expect_sum(comm, 99, "nccl", HEAP);
}

/* SHUNT_ROUTES=nvls, with multicast. */
static void nvls_or_nothing(void)
{
    expect_sum(comm, 99, "nvls", HEAP);
    trial_run((trial_t){ALLREDUCE, .operation = &operations[1], .count = 99}, "no allowed route");
}

/* Across hosts, with default settings. */
static void small_and_host_calls_skip_the_vote(void)
{
    enum { LEAST = 64 * KIB / sizeof(float) };
    bool on_fabric = sim_option("SIM_FABRIC", 0);
    const char *route = on_fabric ? "peer" : "nccl", *reason = on_fabric ? HEAP : "";
    expect_sum(comm, LEAST - 1, "staged", "too small for a vote across hosts");
    expect_sum(comm, LEAST, route, reason);
    for (int call = 0; call < 4; call++)
        trial_run((trial_t){ALLREDUCE, .count = LEAST, .input_kind = PAGEABLE}, "host buffer");
    for (int call = 0; call < 64; call++)
        expect_sum(comm, LEAST, "staged", "no vote after a run of host calls");
    expect_sum(comm, LEAST, route, reason);
    /* In a loop of 65 calls, the one that is voted on while skipping is always a host call. */
    for (int round = 0; round < 6; round++) {
        for (int call = 0; call < 64; call++)
            trial_run((trial_t){ALLTOALLV, .count = 1, .input_kind = PAGEABLE}, "host buffer");
        EXPECT(trial_try((trial_t){ALLREDUCE, .count = LEAST}) == MPI_SUCCESS);
    }
    EXPECT_ROUTE(route, reason);
}

/* With a short SHUNT_BARRIER_TIMEOUT. One rank's kernel never starts. */
static void barrier_has_a_time_limit(void)
{
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    expect_sum(comm, 99, "nvls", HEAP);
    sim->fail(rank == 1 ? "cuLaunchKernel" : NULL, 1);
    EXPECT(trial_try((trial_t){ALLREDUCE, .count = 999999}) != MPI_SUCCESS);
    /* The heap is not trusted again. */
    expect_sum(comm, 99, "staged", "set-up failed");
}

/* Rank 1 gives up and reuses its buffer, which rank 0 must then not take for its input. */
static void late_kernel_is_no_success(void)
{
    shunt_team_t *team;
    char *arena;
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    EXPECT(API(shunt_team_create)(comm, &team) == SHUNT_OK);
    EXPECT(API(shunt_malloc)(team, MIB, (void **)&arena) == SHUNT_OK);
    trial_t trial = {ALLREDUCE, .count = 999, .in_place = true, .output_arena = arena};
    EXPECT(trial_try(trial) == MPI_SUCCESS);
    EXPECT_ROUTE("nvls", "");
    sim->fail(rank == 0 ? "punctuality" : NULL, 1);
    EXPECT(trial_try(trial) != MPI_SUCCESS);
    API(shunt_team_destroy)(team);
}

const test_t switch_tests[] = {
    {"same_bits_on_all_ranks", same_bits_on_all_ranks, .ranks = 4},
    {"slots_run_out", slots_run_out, 4, .by_name = true},
    {"steps_down_to_peer", steps_down_to_peer, .by_name = true},
    {"steps_down_to_nccl", steps_down_to_nccl, .by_name = true},
    {"shared_gpus_take_nccl", shared_gpus_take_nccl, .by_name = true},
    {"nvls_or_nothing", nvls_or_nothing, .by_name = true},
    {"small_and_host_calls_skip_the_vote", small_and_host_calls_skip_the_vote, .by_name = true},
    {"barrier_has_a_time_limit", barrier_has_a_time_limit, .by_name = true},
    {"late_kernel_is_no_success", late_kernel_is_no_success, .by_name = true},
    {"fabric_is_not_trusted", fabric_is_not_trusted, .by_name = true},
    {0},
};
