/* The nccl route: when it is taken, how it uses NCCL, and its failures. Each needs its set-up. */
#include "trial.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

/* Enough for a vote across hosts. */
enum { VOTED = 64 * KIB / sizeof(float) };

static void expect_trial(trial_t trial, const char *route, const char *reason)
{
    EXPECT(trial_try(trial) == MPI_SUCCESS);
    check_offloaded((expectation_t){route, .reason = reason}, name_of(trial.collective), 0);
}

static void expect_sum(MPI_Comm team, const char *route, const char *reason)
{
    expect_trial((trial_t){ALLREDUCE, .count = VOTED, .comm = &team}, route, reason);
}

/* Two hosts of two ranks, with a GPU each and default settings. */
static void across_hosts_by_default(void)
{
    MPI_Comm host;
    MPI_Comm_split(comm, rank / 2, rank, &host);
    trial_run_all((trial_t){.count = 500, .comm = &host}, "");
    expect_trial((trial_t){ALLREDUCE, .count = 500}, "staged", "too small for a vote across hosts");
    trial_run((trial_t){ALLREDUCE, .count = VOTED, .input_kind = PAGEABLE}, "host buffer");
    EXPECT(sim->nccl_calls("ncclCommInitRankConfig") == 0);
    for (collective_t collective = 0; collective < WITHOUT_SCANS; collective++)
        expect_trial((trial_t){collective, .count = VOTED}, "nccl", "");
    /* No rank can tell that it is small. */
    expect_trial((trial_t){ALLTOALLV, .count = 1, .uneven = true}, "nccl", "");
    EXPECT(sim->nccl_calls("ncclCommInitRankConfig") == 1);
    MPI_Comm_free(&host);
}

/* GPUs of one host that cannot map each other's memory. */
static void without_peer_access(void)
{
    for (collective_t collective = 0; collective < WITHOUT_SCANS; collective++)
        expect_trial((trial_t){collective, .count = 500}, "nccl", "");
}

static void expect_calls(trial_t trial, const char *function, long count)
{
    long before = sim->nccl_calls(function);
    trial_run(trial, "");
    EXPECT(sim->nccl_calls(function) - before == count);
}

/* A GPU for each rank. */
static void nccl_gets_the_plainest_call(void)
{
    trial_run((trial_t){ALLREDUCE, .count = 1}, "");
    long launches = sim->launches();
    expect_calls((trial_t){ALLGATHER, .count = 99}, "ncclAllGather", 1);
    expect_calls((trial_t){ALLGATHERV, .count = 99, .in_place = true}, "ncclAllGather", 1);
    expect_calls((trial_t){ALLGATHERV, .count = 99, .scattered = rank == 1}, "ncclBroadcast",
                 ranks);
    expect_calls((trial_t){REDUCE_SCATTER, .count = 99}, "ncclReduceScatter", 1);
    expect_calls((trial_t){REDUCE_SCATTER, .count = 99, .uneven = true}, "ncclReduceScatter", 0);
    expect_calls((trial_t){ALLTOALL, .count = 99}, "ncclSend", ranks - 1);
    EXPECT(sim->launches() == launches);
}

/* Two hosts of two ranks, with one GPU a host. */
static void one_rank_of_a_gpu_runs_nccl(void)
{
    trial_run_all((trial_t){.count = 999, .uneven = true}, "");
    EXPECT(sim->live(SIM_NCCL_COMMUNICATORS) == (rank % 2 == 0));
    expect_calls((trial_t){ALLGATHER, .count = 99}, "ncclBroadcast", rank % 2 ? 0 : 2);
}

/* With SHUNT_NCCL_COMMUNICATORS=2, on four ranks. */
static void communicators_are_shared_and_bounded(void)
{
    for (int round = 0; round < 50; round++) {
        MPI_Comm duplicate;
        MPI_Comm_dup(comm, &duplicate);
        trial_run((trial_t){ALLTOALL, .count = 9, .in_place = round % 2, .comm = &duplicate}, "");
        MPI_Comm_free(&duplicate);
    }
    EXPECT(sim->nccl_calls("ncclCommInitRankConfig") == 1);
    MPI_Comm reversed, rotated;
    MPI_Comm_split(comm, 0, -rank, &reversed);
    MPI_Comm_split(comm, 0, (rank + 1) % ranks, &rotated);
    expect_sum(reversed, "nccl", "");
    expect_sum(rotated, "staged", "too many NCCL communicators");
    expect_sum(comm, "nccl", "");
    EXPECT(sim->live(SIM_NCCL_COMMUNICATORS) == 2);
    MPI_Comm_free(&reversed);
    MPI_Comm_free(&rotated);
}

static void expect_lasting(const char *reason)
{
    for (int round = 0; round < 2; round++) {
        MPI_Comm team;
        MPI_Comm_dup(comm, &team);
        for (int call = 0; call < 2; call++)
            expect_sum(team, fallback_route(), reason);
        MPI_Comm_free(&team);
    }
    EXPECT(!sim || sim->live(SIM_NCCL_COMMUNICATORS) == 0);
}

static void nccl_has_two_versions(void)
{
    expect_lasting("NCCL's versions differ");
}

/* Some rank has no NCCL, or one that is too old. */
static void nccl_is_not_available(void)
{
    expect_lasting("NCCL is not available");
}

/* Making the communicator fails, or takes too long. */
static void nccl_cannot_start(void)
{
    expect_lasting("set-up failed");
}

/* The CUDA runtime, and so NCCL, would work in another context than the buffers'. */
static void nccl_needs_the_primary_context(void)
{
    CUcontext own = gpu_create_context();
    expect_lasting("NCCL needs the primary context");
    CUDA(cuCtxDestroy(own));
}

/* Without the heap, what NCCL can do on the buffers goes on. */
static void relay_cannot_start(void)
{
    sim->fail(rank == 1 ? "cuMemCreate" : NULL, 0);
    for (int round = 0; round < 2; round++) {
        trial_t trial = {ALLTOALL, .count = 99, .in_place = true};
        expect_trial(trial, "staged", "set-up failed");
        expect_sum(comm, "nccl", "");
    }
}

/* TEST_FAILURE names what fails on rank 0, in a call that every rank needs that rank for. */
static void a_failed_call_is_an_error_everywhere(void)
{
    MPI_Comm other;
    MPI_Comm_dup(comm, &other);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    trial_run((trial_t){ALLREDUCE, .count = 99, .comm = &other}, "");
    trial_run((trial_t){ALLREDUCE, .count = 99}, "");
    sim->fail(rank == 0 ? getenv("TEST_FAILURE") : NULL, 1);
    EXPECT(trial_try((trial_t){ALLREDUCE, .count = 99}) != MPI_SUCCESS);
    EXPECT(sim->live(SIM_NCCL_COMMUNICATORS) == 0);
    expect_sum(comm, "staged", "set-up failed");
    EXPECT(trial_try((trial_t){ALLREDUCE, .count = 99, .comm = &other}) == MPI_SUCCESS);
    EXPECT(strcmp(last_route(), "staged") == 0);
    MPI_Comm_free(&other);
}

static void call_nccl(const char *function)
{
    void *library = dlopen("libnccl.so.2", RTLD_NOW);
    int (*call)(void);
    *(void **)&call = library ? dlsym(library, function) : NULL;
    EXPECT(call && call() == 0);
}

/* The program's group holds back neither the set-up nor a call. */
static void inside_the_programs_nccl_group(void)
{
    call_nccl("ncclGroupStart");
    trial_run_all((trial_t){.count = 99}, "");
    call_nccl("ncclGroupEnd");
}

/* Where GPUs are shared, each of the first 32 communicators costs the MPI another. */
static void hidden_communicators_are_bounded(void)
{
    enum { MOST = 32 };
    MPI_Comm teams[MOST + 1];
    for (int i = 0; i <= MOST; i++) {
        MPI_Comm_dup(comm, &teams[i]);
        expect_sum(teams[i], i < MOST ? "nccl" : "staged", i < MOST ? HEAP : "set-up failed");
    }
    for (int i = 0; i <= MOST; i++)
        MPI_Comm_free(&teams[i]);
    expect_sum(comm, "nccl", HEAP);
}

/* Four ranks, each alone on its host, whose control block has room for 1,024 of their boards. */
static void more_boards_than_a_host_has(void)
{
    MPI_Comm teams[1030];
    for (size_t i = 0; i < COUNT_OF(teams); i++) {
        MPI_Comm_dup(comm, &teams[i]);
        trial_run((trial_t){ALLREDUCE, .count = 1, .comm = &teams[i]}, "");
    }
    for (size_t i = 0; i < COUNT_OF(teams); i++)
        MPI_Comm_free(&teams[i]);
}

/* More ranks than one move can name, with default settings, and so an exchange in two batches. */
static void more_than_72_ranks(void)
{
    for (collective_t collective = 0; collective < WITHOUT_SCANS; collective++) {
        bool is_one_vector = collective == ALLREDUCE || collective == REDUCE || collective == BCAST;
        trial_t trial = {collective, .count = is_one_vector ? VOTED : 400, .uneven = true,
                         .in_place = collective == ALLTOALL, .scattered = rank % 2};
        expect_trial(trial, "nccl", HEAP);
    }
}

const test_t nccl_tests[] = {
    {"across_hosts_by_default", across_hosts_by_default, 4, .by_name = true},
    {"without_peer_access", without_peer_access, .by_name = true},
    {"nccl_gets_the_plainest_call", nccl_gets_the_plainest_call, .by_name = true},
    {"one_rank_of_a_gpu_runs_nccl", one_rank_of_a_gpu_runs_nccl, 4, .by_name = true},
    {"communicators_are_shared_and_bounded", communicators_are_shared_and_bounded, 4,
     .by_name = true},
    {"nccl_is_not_available", nccl_is_not_available, .by_name = true},
    {"nccl_has_two_versions", nccl_has_two_versions, .by_name = true},
    {"nccl_cannot_start", nccl_cannot_start, .by_name = true},
    {"nccl_needs_the_primary_context", nccl_needs_the_primary_context, .by_name = true},
    {"relay_cannot_start", relay_cannot_start, .by_name = true},
    {"a_failed_call_is_an_error_everywhere", a_failed_call_is_an_error_everywhere, .by_name = true},
    {"inside_the_programs_nccl_group", inside_the_programs_nccl_group, .by_name = true},
    {"hidden_communicators_are_bounded", hidden_communicators_are_bounded, 4, .by_name = true},
    {"more_boards_than_a_host_has", more_boards_than_a_host_has, 4, .by_name = true},
    {"more_than_72_ranks", more_than_72_ranks, .by_name = true},
    {0},
};
