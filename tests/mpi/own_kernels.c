/*
 * Calls that are one kernel on each rank, and the graphs that launch them. The ranks have a GPU
 * each, or share one under MPS.
 */
#include "staged.h"
#include "trial.h"

#include <unistd.h>

/* Pool memory is never mapped. */
static trial_t in_pools(trial_t trial)
{
    trial.input_kind = trial.output_kind = POOL;
    return trial;
}

static void expect_sum(const memory_t *buffer, int count, int value)
{
    CUDA(cuMemsetD32Async((CUdeviceptr)buffer->bytes, (unsigned)value, (size_t)count, NULL));
    MPI_Allreduce(MPI_IN_PLACE, buffer->bytes, count, MPI_INT, MPI_SUM, comm);
    EXPECT_ROUTE("peer", HEAP);
    EXPECT_BYTES(buffer->bytes + (count - 1) * sizeof(int), &(int){ranks * value}, sizeof(int));
}

static void repeated_calls_replay_a_graph(void)
{
    enum { ROUNDS = 5, MORE_THAN_THE_GRAPHS = 40 };
    const int counts[] = {1, 3000, 100000};
    memory_t buffer = memory_new(POOL, MIB);
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        expect_sum(&buffer, counts[i], 1);
    const long launches = sim ? sim->graph_launches() : 0, updates = sim ? sim->graph_updates() : 0;
    for (int call = 0; call < ROUNDS * (int)COUNT_OF(counts); call++)
        expect_sum(&buffer, counts[call % COUNT_OF(counts)], call);
    EXPECT(!sim || sim->graph_launches() - launches >= ROUNDS * (long)COUNT_OF(counts));
    EXPECT(!sim || sim->graph_updates() == updates);

    /* Calls that are never repeated rewrite the graphs, and make no more of them. */
    for (int call = 0; call < MORE_THAN_THE_GRAPHS; call++)
        expect_sum(&buffer, 2 + call, call);
    const long graphs = sim ? sim->live(SIM_GRAPHS) : 0;
    for (int call = 0; call < MORE_THAN_THE_GRAPHS; call++)
        expect_sum(&buffer, 600 + 1000 * call, call);
    EXPECT(!sim || (sim->live(SIM_GRAPHS) == graphs && sim->graph_updates() > updates));
    memory_free(buffer);
}

/*
 * More calls than there are graphs, for a run in which one of the graphs' functions fails. The
 * context outlives MPI_Finalize, which so has to destroy them.
 */
static void calls_that_never_repeat(void)
{
    CUDA(cuDevicePrimaryCtxRetain(&context, device));
    memory_t buffer = memory_new(POOL, KIB);
    for (int count = 1; count <= 40; count++)
        expect_sum(&buffer, count, count);
    memory_free(buffer);
}

/* The first rank's packets pause, since the last rank's default stream is busy for 2.5 seconds. */
static void packets_outwait_a_default_stream(void)
{
    memory_t buffer = memory_new(POOL, sizeof(int));
    memory_t words = memory_with((int[]){-2500, 0, 0}, 3 * sizeof(int));
    expect_sum(&buffer, 1, 1);
    const long launches = sim ? sim->launches() : 0;
    if (rank == ranks - 1)
        gpu_launch("test_wait", 1, NULL, (void *[]){&words.bytes});
    expect_sum(&buffer, 1, 7);
    EXPECT(!sim || rank > 0 || sim->launches() > launches + 1);
    expect_sum(&buffer, 1, 9);
    memory_free(buffer);
    memory_free(words);
}

/* The others' lanes pause in their first barrier, since one kernel starts four seconds late. */
static void a_pipeline_resumes(void)
{
    const trial_t trial = in_pools((trial_t){ALLREDUCE, .count = 300000, .in_place = true});
    trial_run(trial, HEAP);
    const long launches = sim->launches();
    sim->fail(rank == 1 ? "punctuality" : NULL, 1);
    trial_run(trial, HEAP);
    EXPECT(rank == 1 || sim->launches() > launches + 1);
    /* These processes now pause after 1 ms, which on the simulated driver is in any barrier. */
    trial_run_all(in_pools((trial_t){.count = 30000}), HEAP);
}

/* With SHUNT_LATE_IS_ERROR. The kernel that was queued runs after its call, and writes nothing. */
static void a_stuck_default_stream_is_given_up(void)
{
    memory_t buffer = memory_new(POOL, sizeof(int));
    memory_t words = memory_with((int[]){-4000, 0, 0}, 3 * sizeof(int));
    MPI_Comm team;
    MPI_Comm_dup(comm, &team);
    MPI_Comm_set_errhandler(team, MPI_ERRORS_RETURN);
    CUDA(cuMemsetD32Async((CUdeviceptr)buffer.bytes, 1, 1, NULL));
    EXPECT(MPI_Allreduce(MPI_IN_PLACE, buffer.bytes, 1, MPI_INT, MPI_SUM, team) == MPI_SUCCESS);
    if (rank == 1)
        gpu_launch("test_wait", 1, NULL, (void *[]){&words.bytes});
    EXPECT(MPI_Allreduce(MPI_IN_PLACE, buffer.bytes, 1, MPI_INT, MPI_SUM, team) != MPI_SUCCESS);
    EXPECT(rank != 1 || cuStreamQuery(NULL) == CUDA_ERROR_NOT_READY);
    CUDA(cuCtxSynchronize());
    EXPECT_BYTES(buffer.bytes, &ranks, sizeof ranks);
    MPI_Barrier(comm);
    MPI_Comm_free(&team);
    memory_free(buffer);
    memory_free(words);
}

/* A result that is longer than the first rank's would overwrite input that is yet to be read. */
static void long_results_in_place(void)
{
    for (uint64_t seed = 0; seed < 12; seed++)
        trial_run(in_pools((trial_t){REDUCE_SCATTER, .count = seed % 2 ? 1500 : 300000,
                                     .uneven = true, .in_place = true, .seed = seed}),
                  HEAP);
}

/* In place, the call could not be repeated if any rank's kernel had written its output. */
static void fail_to_launch(trial_t trial)
{
    trial.in_place = true;
    trial_run(in_pools(trial), HEAP);
    sim->fail(rank == 1 ? "cuLaunchKernel" : NULL, 1);
    EXPECT(trial_try(in_pools(trial)) == MPI_SUCCESS);
    EXPECT_ROUTE("staged", "set-up failed");
    EXPECT(sim->failures() == (rank == 1));
}

/* Each of these two needs a process of its own, which uses its heap no more. */
static void unlaunched_packets_step_down(void)
{
    fail_to_launch((trial_t){ALLTOALL, .count = 9});
}

static void an_unlaunched_pipeline_steps_down(void)
{
    fail_to_launch((trial_t){ALLTOALL, .count = 99999});
}

/* With aware.c, and one GPU that is shared without MPS. An arena this large is never mapped. */
static void the_mpi_takes_large_exchanges(void)
{
    enum { MEBI = MIB / sizeof(float) };
    size_t memory;
    CUDA(cuDeviceTotalMem(&memory, device));
    memory_t arena = memory_new(DEVICE, memory / 32);
    trial_t trial = {ALLTOALL, .count = 3 * MEBI / 2, .input_arena = arena.bytes,
                     .output_arena = arena.bytes + 8 * MIB};
    EXPECT(trial_try(trial) == MPI_SUCCESS);
    EXPECT_ROUTE("mpi", "the MPI is faster");
    trial_expect(in_pools((trial_t){ALLTOALL, .count = trial.count}), "peer", HEAP);
    trial.collective = ALLREDUCE;
    trial_expect(trial, "peer", HEAP);
    trial.collective = ALLTOALL;
    trial.count = MEBI / 2;
    trial_expect(trial, "peer", HEAP);
    memory_free(arena);
}

/* The same machine. A rank that moves to other memory is noticed at the next vote. */
static void repeats_that_the_mpi_takes_skip_the_vote(void)
{
    enum { COUNT = 20000, MOVES = 40, NEXT_VOTE = 64 };
    size_t memory;
    CUDA(cuDeviceTotalMem(&memory, device));
    memory_t arena = memory_new(DEVICE, memory / 32), pool = memory_new(POOL, COUNT * sizeof(int));
    memory_t send = ints_new(ranks * COUNT, 7, 0);
    for (int call = 0; call < NEXT_VOTE + 2; call++) {
        const bool has_moved = rank == 1 && call >= MOVES;
        void *recv = has_moved ? pool.bytes : arena.bytes;
        fill_randomly(recv, pool.size, 1);
        MPI_Scatter(send.bytes, COUNT, MPI_FLOAT, recv, COUNT, MPI_FLOAT, 0, comm);
        if (call < NEXT_VOTE)
            EXPECT_ROUTE("mpi", has_moved ? OTHER_RANK : "the MPI is faster");
        else
            EXPECT_ROUTE("peer", HEAP);
        EXPECT_INTS(recv, COUNT, 7, 0);
    }
    memory_free(send);
    memory_free(pool);
    memory_free(arena);
}

/* The same on nine ranks, whose blocks are small. In the last call the receivers are late. */
static void a_sender_never_skips_the_vote(void)
{
    enum { COUNT = 2048, REPEATS = 40, MOST_CALLS = 1000 };
    size_t memory;
    CUDA(cuDeviceTotalMem(&memory, device));
    memory_t arena = memory_new(DEVICE, memory / 32), send = ints_new(ranks * COUNT, 7, 0);
    /* A call in which a receiver happens to be late has no vote, and does not count. */
    for (int votes = 0, calls = 0; votes <= REPEATS; calls++) {
        const bool is_last = votes == REPEATS;
        if (is_last && rank > 0)
            usleep(500000);
        MPI_Scatter(send.bytes, COUNT, MPI_FLOAT, arena.bytes, COUNT, MPI_FLOAT, 0, comm);
        if (is_last && rank == 0)
            EXPECT_ROUTE("staged", "a sender did not wait");
        votes += on_all_ranks(is_last || calls > MOST_CALLS || rank > 0 ||
                              took_route("mpi", "the MPI is faster"));
        EXPECT_INTS(arena.bytes, COUNT, 7, 0);
    }
    memory_free(send);
    memory_free(arena);
}

const test_t own_kernel_tests[] = {
    {"repeated_calls_replay_a_graph", .run = repeated_calls_replay_a_graph},
    {"packets_outwait_a_default_stream", .run = packets_outwait_a_default_stream},
    {"long_results_in_place", .run = long_results_in_place},
    {"calls_that_never_repeat", calls_that_never_repeat, .by_name = true},
    {"a_pipeline_resumes", a_pipeline_resumes, .by_name = true},
    {"a_stuck_default_stream_is_given_up", a_stuck_default_stream_is_given_up, .by_name = true},
    {"unlaunched_packets_step_down", unlaunched_packets_step_down, .by_name = true},
    {"an_unlaunched_pipeline_steps_down", an_unlaunched_pipeline_steps_down, .by_name = true},
    {"repeats_that_the_mpi_takes_skip_the_vote", repeats_that_the_mpi_takes_skip_the_vote, 2,
     .by_name = true},
    {"a_sender_never_skips_the_vote", a_sender_never_skips_the_vote, 9, .by_name = true},
    {"the_mpi_takes_large_exchanges", the_mpi_takes_large_exchanges, 2, .by_name = true},
    {0},
};
