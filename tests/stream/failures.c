/* Launches that fail, and peers that never come. A team stays usable or is dead, and never hangs.
 */
#include "script.h"
#include "suite.h"

#include <string.h>

static const double short_timeout = 0.05;

static void expect_dead(rig_t *rig)
{
    EXPECT_ERROR(shunt_team_status(rig->team), SHUNT_ERROR_DEAD, "dead");
    for (call_t call = 0; call < CALLS; call++) {
        trial_t trial = trial_new(rig, small_case(call, SHUNT_FP32), 0);
        EXPECT_ERROR(trial_call(&trial, rig->streams[0]), SHUNT_ERROR_DEAD, "dead");
        trial_free(&trial);
    }
}

typedef enum { NOT_REACHED, SURVIVED, DIED } outcome_t;

/* If the team lives, the call has been made when this returns. */
static outcome_t call_with_fault(const trial_t *trial, const char *function, int nth)
{
    rig_t *rig = trial->rig;
    sim->fail(function, nth);
    shunt_status_t status = trial_call(trial, rig->streams[0]);
    bool is_reached = sim->failures() > 0;
    sim->fail(NULL, 0);
    if (!is_reached) {
        OK(status);
        return NOT_REACHED;
    }
    EXPECT(status == SHUNT_ERROR_DRIVER || status == SHUNT_ERROR_NO_MEMORY);
    EXPECT_ERROR(status, status, function);
    if (shunt_team_status(rig->team) != SHUNT_OK)
        return DIED;
    OK(trial_call(trial, rig->streams[0]));
    return SURVIVED;
}

/* Rank 0 calls first, so that the others need a short time limit only where it must run out. */
static outcome_t run_with_fault(rig_t *rig, case_t c, const char *function, int nth)
{
    trial_t trial = trial_new(rig, c, 1);
    trial_upload(&trial, 0, rig->streams[0]);
    MPI_Barrier(comm); /* No rank is still judging the last call when the team dies. */
    int outcome = rank == 0 ? (int)call_with_fault(&trial, function, nth) : 0;
    MPI_Bcast(&outcome, 1, MPI_INT, 0, comm);
    if (rank > 0 && outcome == DIED)
        OK(shunt_team_set_timeout(rig->team, short_timeout));
    shunt_status_t status = rank > 0 ? trial_call(&trial, rig->streams[0]) : SHUNT_OK;
    trial_download(&trial, 0, rig->streams[0]);
    shunt_status_t verdict = shunt_team_synchronize(rig->team, rig->streams[0]);
    if (outcome != DIED || (rank > 0 && verdict == SHUNT_OK)) {
        OK(status);
        OK(verdict);
        trial_verify(&trial, 0, function);
    } else {
        expect_dead(rig);
    }
    trial_free(&trial);
    rig_take_back(rig);
    return (outcome_t)outcome;
}

/* Fails the first call of the function, then the second, and so on. Returns how many there were. */
static int fail_at_each_point(case_t c, const char *function)
{
    rig_t rig = rig_open();
    for (int nth = 1;; nth++) {
        outcome_t outcome = run_with_fault(&rig, c, function, nth);
        if (outcome != SURVIVED)
            rig_close(&rig);
        if (outcome == NOT_REACHED)
            return nth - 1;
        if (outcome == DIED)
            rig = rig_open();
    }
}

static bool can_inject(void)
{
    if (!sim)
        skip("only the simulated driver fails on request");
    return sim != NULL;
}

static void a_launch_fails(void)
{
    if (!can_inject())
        return;
    const char *function = best_route_is("nccl") ? "ncclGroupEnd" : "cuLaunchKernel";
    EXPECT(fail_at_each_point(small_case(ALLREDUCE, SHUNT_FP32), function) > 0);
    for (call_t call = 0; call < CALLS; call++) {
        case_t c = large_case(call, SHUNT_FP64);
        c.options.chunks = 1;
        if (call != PAIRS && call != CHAIN)
            EXPECT(fail_at_each_point(c, function) > 0);
    }
}

static void a_copy_fails(void)
{
    if (!can_inject())
        return;
    for (call_t call = FIRST_GEMM; call < CALLS; call++)
        EXPECT(fail_at_each_point(small_case(call, SHUNT_FP32), "cuMemcpyAsync") > 0);
    for (call_t call = GEMM_REDUCE_SCATTER; call <= GEMM_ALLREDUCE; call++) {
        EXPECT(fail_at_each_point(whole_shards_case(call), "cuMemcpyAsync") > 0);
        EXPECT(fail_at_each_point(whole_shards_case(call), "cublasLtMatmul") > 0);
    }
}

static void a_gemm_fails(void)
{
    static const char *const functions[] = {"cublasLtCreate", "cublasLtMatmulAlgoGetHeuristic",
                                            "cuEventRecord", "cuStreamWaitEvent"};
    if (!can_inject())
        return;
    for (call_t call = FIRST_GEMM; call < CALLS; call++)
        EXPECT(fail_at_each_point(small_case(call, SHUNT_FP32), "cublasLtMatmul") > 0);
    case_t overlapped = small_case(GEMM_REDUCE_SCATTER, SHUNT_FP32);
    overlapped.options.chunks = 2;
    for (size_t i = 0; i < COUNT_OF(functions); i++)
        EXPECT(fail_at_each_point(overlapped, functions[i]) > 0);
}

/* The last rank comes only when the others have given up, and what they left must not fool it. */
static void wait_in_vain(case_t c, bool in_graph)
{
    rig_t rig = rig_open();
    CUstream stream = rig.streams[0];
    CUgraphExec graph = NULL;
    check_eagerly(&rig, c);
    MPI_Barrier(comm);
    trial_t trial = trial_new(&rig, c, 0);
    OK(shunt_team_set_timeout(rig.team, short_timeout));
    if (rank == ranks - 1)
        MPI_Barrier(comm);
    if (in_graph)
        CUDA(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    for (int i = 0; i < 3; i++) { /* All but the very first may find the team dead already. */
        if (trial_call(&trial, stream) != SHUNT_OK)
            EXPECT((i > 0 || rank == ranks - 1) && shunt_team_status(rig.team) == SHUNT_ERROR_DEAD);
    }
    if (in_graph)
        graph = finish_capture(stream);
    for (int i = 0; i < 3 && in_graph; i++)
        CUDA(cuGraphLaunch(graph, stream));
    EXPECT_ERROR(shunt_team_synchronize(rig.team, stream), SHUNT_ERROR_DEAD, "dead");
    if (rank < ranks - 1)
        MPI_Barrier(comm);
    expect_dead(&rig);
    if (in_graph)
        CUDA(cuGraphExecDestroy(graph));
    trial_free(&trial);
    rig_close(&rig);
}

static void a_peer_never_comes(void)
{
    wait_in_vain(small_case(ALLREDUCE, SHUNT_FP32), false);
    wait_in_vain(small_case(ALLGATHERV, SHUNT_FP32), true);
    wait_in_vain(large_case(ALLREDUCE, SHUNT_FP32), true);
    wait_in_vain(symmetric(large_case(ALLTOALLV, SHUNT_FP32)), false);
    wait_in_vain(large_case(GEMM_REDUCE_SCATTER, SHUNT_BF16), true);
    wait_in_vain(symmetric(large_case(ALLGATHER_GEMM, SHUNT_BF16)), true);
    wait_in_vain(large_case(GEMM_ALLREDUCE, SHUNT_BF16), false);
    wait_in_vain(whole_shards_case(GEMM_REDUCE_SCATTER), false);
    wait_in_vain(whole_shards_case(GEMM_ALLREDUCE), true);
}

static int refuse_block(void *state, int from, const void *block, size_t count, CUstream stream)
{
    (void)state, (void)from, (void)block, (void)count, (void)stream;
    return -1;
}

static void fail_to_unpack(rig_t *rig)
{
    size_t counts[MAX_RANKS], bytes;
    for (int r = 0; r < ranks; r++)
        counts[r] = 100;
    OK(shunt_alltoallv_scratch(rig->team, counts, SHUNT_INT8, &bytes));
    shunt_status_t status = shunt_alltoallv_pipelined(
        rig->team, rig_lend(rig, IN_DEVICE, KIB), counts, NULL, counts, SHUNT_INT8,
        rig_lend(rig, IN_DEVICE, bytes), bytes, refuse_block, NULL, NULL, rig->streams[0]);
    EXPECT(status != SHUNT_OK && strstr(shunt_last_error(), "unpack"));
    expect_dead(rig);
}

/* The others never make the call, so the team is destroyed only if its queued work gives up. */
static void unpacking_fails(void)
{
    rig_t rig = rig_open();
    check_eagerly(&rig, small_case(PIPELINED, SHUNT_INT8));
    MPI_Barrier(comm);
    if (rank == 0)
        fail_to_unpack(&rig);
    rig_close(&rig);
}

/* With nothing to transfer, and with the word of it lost on its way to rank 1. */
static void die_unnoticed(rig_t *rig)
{
    const size_t counts[] = {100, 0};
    sim->fail("cuMemsetD8Async", 2);
    EXPECT_ERROR(shunt_alltoallv_pipelined(rig->team, rig_lend(rig, IN_DEVICE, KIB), counts, NULL,
                                           counts, SHUNT_INT8, NULL, 0, refuse_block, NULL, NULL,
                                           rig->streams[0]),
                 SHUNT_ERROR_BOOTSTRAP, "");
    EXPECT(sim->failures() == 1);
    sim->fail(NULL, 0);
    CUDA(cuCtxSynchronize());
}

/* Its inputs are undefined, so a peer that has yet to hear of the death must not get a result. */
static void a_dead_rank_sends_nothing(void)
{
    if (!can_inject())
        return;
    rig_t rig = rig_open();
    CUstream stream = rig.streams[0];
    trial_t trial = trial_new(&rig, small_case(ALLREDUCE, SHUNT_FP32), 0);
    OK(shunt_team_set_timeout(rig.team, short_timeout));
    CUDA(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    OK(trial_call(&trial, stream));
    CUgraphExec graph = finish_capture(stream);
    if (rank == 0)
        die_unnoticed(&rig);
    else
        MPI_Barrier(comm);
    CUDA(cuGraphLaunch(graph, stream));
    EXPECT_ERROR(shunt_team_synchronize(rig.team, stream), SHUNT_ERROR_DEAD, "dead");
    if (rank == 0)
        MPI_Barrier(comm);
    CUDA(cuGraphExecDestroy(graph));
    trial_free(&trial);
    rig_close(&rig);
}

const test_t failure_cases[] = {
    {"a_launch_fails", .run = a_launch_fails},
    {"a_gemm_fails", .run = a_gemm_fails},
    {"a_peer_never_comes", .run = a_peer_never_comes},
    {"unpacking_fails", .run = unpacking_fails},
    {"a_copy_fails", a_copy_fails, .by_name = true},
    {"a_dead_rank_sends_nothing", a_dead_rank_sends_nothing, .ranks = 2, .by_name = true},
    {0},
};
