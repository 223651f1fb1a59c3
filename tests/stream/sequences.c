/* Calls that follow each other with no wait between them, and calls that come first. */
#include "script.h"
#include "suite.h"

#include <string.h>
#include <unistd.h>

/* Every call, small and large, with one-way messages between the collectives. */
static void run_medley(rig_t *rig, const char *script)
{
    const case_t cases[] = {
        small_case(CHAIN, SHUNT_INT32),
        small_case(ALLREDUCE, SHUNT_FP32),
        large_case(CHAIN, SHUNT_FP64),
        large_case(ALLREDUCE, SHUNT_BF16),
        small_case(PAIRS, SHUNT_INT8),
        symmetric(large_case(ALLGATHERV, SHUNT_FP32)),
        small_case(GEMM_REDUCE_SCATTER, SHUNT_FP16),
        large_case(RING, SHUNT_INT64),
        small_case(ALLGATHERV, SHUNT_UINT8),
        small_case(ALLGATHER_GEMM, SHUNT_BF16),
        large_case(PIPELINED, SHUNT_FP32),
        symmetric(large_case(CHAIN, SHUNT_FP32)),
        large_case(REDUCE_SCATTER, SHUNT_INT32),
        small_case(GEMM_OVERLAP, SHUNT_FP32),
        small_case(GEMM_ALLREDUCE, SHUNT_FP64),
        large_case(ALLTOALLV, SHUNT_FP16),
        small_case(REDUCE_SCATTER, SHUNT_FP64),
    };
    run_script(rig, cases, COUNT_OF(cases), script, (int)strlen(script));
}

static void eager_calls_between_replays(void)
{
    rig_t rig = rig_open();
    run_medley(&rig, "eglgg");
    rig_close(&rig);
}

static void alternating_streams(void)
{
    rig_t rig = rig_open();
    run_medley(&rig, "aAaA");
    rig_close(&rig);
}

/* A team's counts start 20 short of their wrap. Each call has a team, and all of these rounds. */
static void counts_wrap(void)
{
    enum { ROUNDS = 25 };
    const case_t cases[] = {
        small_case(ALLREDUCE, SHUNT_FP32),
        small_case(CHAIN, SHUNT_INT32),
        large_case(ALLREDUCE, SHUNT_FP32),
        large_case(CHAIN, SHUNT_INT32),
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        rig_t rig = rig_open();
        run_script(&rig, &cases[i], 1, "eg", ROUNDS);
        rig_close(&rig);
    }
}

/* Whatever a call sets up at its first use must not disturb a capture, or end up in the graph. */
static void first_calls_are_captured(void)
{
    for (call_t call = 0; call < CALLS; call++) {
        if (call == PAIRS || call == CHAIN)
            continue;
        const case_t cases[] = {large_case(call, SHUNT_FP32), small_case(call, SHUNT_FP16)};
        rig_t rig = rig_open();
        EXPECT(strcmp(shunt_team_route(rig.team), "") == 0);
        run_script(&rig, cases, COUNT_OF(cases), "geg", 3);
        rig_close(&rig);
    }
}

/* A sender that needs no answer must still not overwrite what its neighbour has yet to read. */
static void a_sender_runs_ahead(void)
{
    rig_t rig = rig_open();
    case_t cases[12];
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        cases[i] = i % 6 == 5 ? large_case(CHAIN, SHUNT_FP32) : small_case(CHAIN, SHUNT_FP32);
    if (rank == ranks - 1)
        usleep(100000);
    run_script(&rig, cases, COUNT_OF(cases), "egg", 3);
    rig_close(&rig);
}

/* Rank 1 enqueues its call only once rank 0 has returned from its own. */
static void calls_do_not_wait(void)
{
    rig_t rig = rig_open();
    for (call_t call = 0; call < CALLS; call++) {
        case_t c = large_case(call, SHUNT_FP32);
        check_eagerly(&rig, c); /* A library may wait for the GPU as it loads a kernel. */
        trial_t trial = trial_new(&rig, c, 1);
        trial_upload(&trial, 0, rig.streams[0]);
        if (rank > 0)
            MPI_Recv(NULL, 0, MPI_INT, rank - 1, 0, comm, MPI_STATUS_IGNORE);
        OK(trial_call(&trial, rig.streams[0]));
        if (rank < ranks - 1)
            MPI_Send(NULL, 0, MPI_INT, rank + 1, 0, comm);
        trial_download(&trial, 0, rig.streams[0]);
        OK(shunt_team_synchronize(rig.team, rig.streams[0]));
        trial_verify(&trial, 0, "rank by rank");
        trial_free(&trial);
        rig_take_back(&rig);
    }
    rig_close(&rig);
}

/* Short enough for ranks that take turns on one GPU. */
static void a_few_calls(void)
{
    const case_t cases[] = {small_case(ALLREDUCE, SHUNT_FP32), large_case(ALLGATHERV, SHUNT_BF16),
                            small_case(RING, SHUNT_INT32), small_case(GEMM_ALLREDUCE, SHUNT_BF16)};
    for (int team = 0; team < 2; team++) {
        rig_t rig = rig_open();
        run_script(&rig, cases, COUNT_OF(cases), "eg", 2);
        rig_close(&rig);
    }
}

static void expect_lanes_taken(rig_t *rig, const trial_t trials[], size_t count)
{
    for (size_t i = 0; i < count; i++)
        EXPECT_ERROR(trial_call(&trials[i], rig->streams[0]), SHUNT_ERROR_ARGUMENT, "capture");
}

/* The team's own streams stay in a capture until it ends. No call from outside may spoil it. */
static void lanes_are_in_a_capture(void)
{
    rig_t rig = rig_open();
    CUstream stream = rig.streams[1];
    case_t overlapped = small_case(GEMM_ALLREDUCE, SHUNT_FP32);
    overlapped.options.chunks = 2;
    trial_t trials[] = {trial_new(&rig, overlapped, 1),
                        trial_new(&rig, small_case(PIPELINED, SHUNT_FP32), 0)};
    CUDA(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED));
    OK(trial_call(&trials[0], stream));
    expect_lanes_taken(&rig, trials, COUNT_OF(trials));
    CUDA(cuStreamBeginCapture(rig.streams[0], CU_STREAM_CAPTURE_MODE_RELAXED));
    expect_lanes_taken(&rig, trials, COUNT_OF(trials));
    CUDA(cuGraphExecDestroy(finish_capture(rig.streams[0])));
    CUgraphExec graph = finish_capture(stream);

    trial_upload(&trials[0], 0, stream);
    CUDA(cuGraphLaunch(graph, stream));
    trial_download(&trials[0], 0, stream);
    OK(shunt_team_synchronize(rig.team, stream));
    trial_verify(&trials[0], 0, "after refused calls");
    CUDA(cuGraphExecDestroy(graph));
    for (size_t i = 0; i < COUNT_OF(trials); i++)
        trial_free(&trials[i]);
    check_eagerly(&rig, small_case(GEMM_ALLREDUCE, SHUNT_FP32));
    rig_close(&rig);
}

/*
 * Rank 1 relays in one call, which links a call of rank 0 to one of rank 2. The message from 0 to 2
 * comes after that on both. Each is longer than the scratch.
 */
static void linked_messages_in_one_order(void)
{
    static const struct {
        int to, from;
    } calls[][2] = {{{1, SHUNT_NO_RANK}, {2, SHUNT_NO_RANK}},
                    {{2, 0}, {SHUNT_NO_RANK, SHUNT_NO_RANK}},
                    {{SHUNT_NO_RANK, 1}, {SHUNT_NO_RANK, 0}}};
    const size_t bytes = 3 * MIB;
    rig_t rig = rig_open();
    CUstream stream = rig.streams[0];
    char *send = rig_lend(&rig, IN_DEVICE, bytes), *recv = rig_lend(&rig, IN_DEVICE, bytes);
    char *found = rig_lend(&rig, IN_PINNED, 2 * bytes);
    CUDA(cuMemsetD8Async((CUdeviceptr)send, (unsigned char)(rank + 1), bytes, stream));
    for (size_t i = 0; i < 2; i++) {
        OK(shunt_sendrecv(rig.team, send, bytes, calls[rank][i].to, recv, bytes,
                          calls[rank][i].from, SHUNT_UINT8, NULL, stream));
        CUDA(cuMemcpyDtoHAsync(found + i * bytes, (CUdeviceptr)recv, bytes, stream));
    }
    OK(shunt_team_synchronize(rig.team, stream));
    for (size_t byte = 0; byte < 2 * bytes; byte++) {
        int from = calls[rank][byte / bytes].from;
        EXPECT(from == SHUNT_NO_RANK || found[byte] == from + 1);
    }
    rig_close(&rig);
}

const test_t sequence_cases[] = {
    {"first_calls_are_captured", .run = first_calls_are_captured},
    {"eager_calls_between_replays", .run = eager_calls_between_replays},
    {"alternating_streams", .run = alternating_streams},
    {"counts_wrap", .run = counts_wrap},
    {"a_sender_runs_ahead", .run = a_sender_runs_ahead},
    {"calls_do_not_wait", .run = calls_do_not_wait},
    {"a_few_calls", a_few_calls, .by_name = true},
    {"lanes_are_in_a_capture", .run = lanes_are_in_a_capture},
    {"linked_messages_in_one_order", linked_messages_in_one_order, .ranks = 3, .by_name = true},
    {0},
};
