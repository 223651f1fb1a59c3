/*
 * Fails each call site of the library in turn, in its whole life from set-up to shutdown. Every
 * case must give the right answers or clean errors, and leave nothing behind.
 *
 * Some cases rightly end the job. The file TEST_PROGRESS holds the next one, from which
 * tests/parts/sweep.sh has another job go on.
 */
#include "../faults/fallible.h"
#include "api.h"
#include "staged.h"
#include "tests/sim/machine.h"
#include "trial.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { EVERY_RANK = -1, MOST_SITES = 1000 };

typedef struct {
    int rank;
    bool lasts;
} victims_t;

/* Rank 0 makes the board, the multicast object and NCCL's id, and launches for those on its GPU. */
static const victims_t victims[] = {{0, false}, {1, true}, {EVERY_RANK, false}, {EVERY_RANK, true}};

static MPI_Comm ring_parent;
static bool is_rehearsal; /* Nothing fails. */
static memory_t pool;     /* It outlasts a reset. */

static int count_ranks(bool holds)
{
    int count = holds;
    PMPI_Allreduce(MPI_IN_PLACE, &count, 1, MPI_INT, MPI_SUM, comm);
    return count;
}

static bool victim_is_one_of(const char *const functions[])
{
    while (*functions && strcmp(*functions, sim->victim()) != 0)
        functions++;
    return count_ranks(*functions != NULL) > 0;
}

/* Any other failure comes before an output is written, and must lead to the next route. */
static bool may_be_an_error(void)
{
    static const char *const functions[] = {
        "kernel", "cuLaunchKernel", "cuStreamQuery", "cuEventRecord", "cuEventQuery",
        "cuMemcpyAsync", "cuMemcpy2DAsync", "ncclAsync", "ncclCommGetAsyncError", "ncclGroupStart",
        "ncclGroupEnd", "ncclAllReduce", "ncclReduceScatter", "ncclReduce", "ncclAllGather",
        "ncclBroadcast", "ncclSend", "ncclRecv",
        /* Of the thread that runs NCCL, and of a staged result. */
        "cuCtxPushCurrent", "cuDeviceGet", "cuDevicePrimaryCtxGetState", NULL};
    return victim_is_one_of(functions);
}

/* Returns whether all is still well. */
static bool expect_clean(int code, bool is_first)
{
    static const char *const allocators[] = {"malloc", "calloc", "reallocarray", NULL};
    bool is_staged = !is_offloaded(last_route()) && *last_reason() && !is_first;
    int failures = count_ranks(code != MPI_SUCCESS), staged = count_ranks(is_staged);
    if (failures == 0) {
        int offloaded = count_ranks(is_offloaded(last_route()));
        EXPECT(offloaded == 0 || offloaded == ranks);
        return true;
    }
    /* A communicator's state has to be allocated, and a staged result to be copied back. */
    if (!may_be_an_error() && !(victim_is_one_of(allocators) && (is_first || staged)))
        FAIL("%s failed, and so did the call: %s", sim->victim(), API(shunt_last_error)());
    EXPECT(failures == ranks || count_ranks(strcmp(last_route(), "staged") == 0) > 0);
    return false;
}

/* After a kernel's fault only a reset frees it. */
static void free_unless_faulted(memory_t memory)
{
    if (cuCtxSynchronize() == CUDA_SUCCESS)
        memory_free(memory);
}

static int make_strided_call(MPI_Comm team)
{
    const int mine[] = {rank, -1, rank + 5, -1, rank + 7}, roots[] = {0, -1, 5, -1, 7};
    memory_t buffer = memory_with(mine, sizeof mine);
    MPI_Datatype type;
    MPI_Type_vector(3, 1, 2, MPI_INT, &type);
    MPI_Type_commit(&type);
    int code = MPI_Bcast(buffer.bytes, 1, type, 0, team);
    if (code == MPI_SUCCESS)
        EXPECT_BYTES(buffer.bytes, roots, sizeof roots);
    MPI_Type_free(&type);
    free_unless_faulted(buffer);
    return code;
}

/* An irregular type, which is too long for the packing kernel's argument. Its ints are 0, 1, 3...
 */
static MPI_Datatype triangular_type(int count)
{
    int places[32];
    MPI_Datatype type;
    for (int i = 0; i < count; i++)
        places[i] = i * (i + 1) / 2;
    MPI_Type_create_indexed_block(count, 1, places, MPI_INT, &type);
    MPI_Type_commit(&type);
    return type;
}

/* Each rank sends the type's ints to the next, and gets them in a row. */
static int make_neighbor_call(MPI_Comm ring)
{
    enum { INTS = 4 };
    const int before = (rank + ranks - 1) % ranks;
    memory_t send = ints_new(INTS * INTS, 10 * rank, 1), recv = ints_new(INTS, -1, 0);
    MPI_Datatype type = triangular_type(INTS);
    const int code = MPI_Neighbor_allgather(send.bytes, 1, type, recv.bytes, INTS, MPI_INT, ring);
    const int first = 10 * before;
    if (code == MPI_SUCCESS)
        EXPECT_BYTES(recv.bytes, ((int[]){first, first + 1, first + 3, first + 6}),
                     sizeof(int[INTS]));
    MPI_Type_free(&type);
    free_unless_faulted(send);
    free_unless_faulted(recv);
    return code;
}

static bool has_succeeded(int code)
{
    EXPECT(code == MPI_SUCCESS || sim->failures() > 0);
    return code == MPI_SUCCESS;
}

enum { COUNT = 30, SPAN = COUNT * COUNT };

/* A rank sends to itself, since after a failure no other rank could know whether to go on. */
static void make_staged_messages(MPI_Comm team, const int *from, int *to)
{
    MPI_Datatype type = triangular_type(COUNT);
    MPI_Request requests[] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
    MPI_Status statuses[2];
    if (has_succeeded(MPI_Irecv(to, COUNT, MPI_INT, rank, 0, team, &requests[0]))) {
        const bool is_sent =
            has_succeeded(MPI_Send_init(from, 1, type, rank, 0, team, &requests[1])) &&
            has_succeeded(MPI_Start(&requests[1]));
        if (!is_sent)
            MPI_Cancel(&requests[0]);
        if (has_succeeded(MPI_Waitall(2, requests, statuses)) && is_sent)
            EXPECT_INTS(to + COUNT - 1, 1, COUNT * (COUNT - 1) / 2, 0);
    }
    if (requests[1] != MPI_REQUEST_NULL)
        MPI_Request_free(&requests[1]);
    MPI_Type_free(&type);
}

static void make_staged_collective(MPI_Comm line, const int *from, int *to)
{
    const int ones[] = {1, 1};
    const MPI_Aint places[] = {0, sizeof(int)};
    const MPI_Datatype ints[] = {MPI_INT, MPI_INT};
    MPI_Request request;
    const int code =
        MPI_Ineighbor_alltoallw(from, ones, places, ints, to, ones, places, ints, line, &request);
    if (has_succeeded(code) && has_succeeded(MPI_Wait(&request, MPI_STATUS_IGNORE)))
        EXPECT_INTS(to, 1, rank ? 1 : -1, 0);
}

/* The second call has a rank with host memory. */
static void make_open_calls(void)
{
    MPI_Comm team;
    const trial_t trials[] = {
        {ALLREDUCE, .count = 999, .comm = &team, .is_nonblocking = true},
        {ALLGATHER, .count = 99, .comm = &team, .is_nonblocking = true,
         .input_kind = rank ? PAGEABLE : DEVICE, .output_kind = rank ? PAGEABLE : DEVICE},
    };
    MPI_Comm_dup(comm, &team);
    MPI_Comm_set_errhandler(team, MPI_ERRORS_RETURN);
    bool is_well = true;
    for (size_t i = 0; i < COUNT_OF(trials) && is_well; i++) {
        const int failures = count_ranks(trial_try(trials[i]) != MPI_SUCCESS);
        is_well = failures == 0;
        EXPECT(is_well || count_ranks(sim->failures() > 0) > 0);
        EXPECT(is_well || failures == ranks || count_ranks(!is_offloaded(last_route())) == ranks);
    }
    MPI_Request request;
    if (is_well &&
        has_succeeded(PERSISTENT(Allreduce_init)(MPI_IN_PLACE, pool.bytes, 1, MPI_INT, MPI_MAX,
                                                 team, MPI_INFO_NULL, &request))) {
        copy(pool.bytes, &rank, sizeof rank);
        if (has_succeeded(MPI_Start(&request)) &&
            MPI_Wait(&request, MPI_STATUS_IGNORE) == MPI_SUCCESS)
            EXPECT_INTS(pool.bytes, 1, ranks - 1, 0);
        MPI_Request_free(&request);
    }
    MPI_Comm_free(&team);
}

static void make_staged_calls(void)
{
    int values[SPAN + COUNT + 2], *on_device = (int *)pool.bytes;
    for (int i = 0; i < (int)COUNT_OF(values); i++)
        values[i] = i < SPAN ? i : -1;
    copy(on_device, values, sizeof values);
    MPI_Comm line;
    PMPI_Cart_create(comm, 1, &ranks, &(int){0}, 0, &line);
    MPI_Comm_set_errhandler(line, MPI_ERRORS_RETURN);
    make_staged_messages(line, on_device, on_device + SPAN);
    if (count_ranks(cuCtxSynchronize() != CUDA_SUCCESS) == 0)
        make_staged_collective(line, on_device, on_device + SPAN + COUNT);
    MPI_Comm_free(&line);
}

static void make_mpi_calls(void)
{
    MPI_Comm team;
    const trial_t trials[] = {
        {ALLREDUCE, .count = 999, .comm = &team},
        {ALLGATHER, .count = 99, .comm = &team, .in_place = true, .output_arena = pool.bytes},
        {ALLTOALL, .count = 99, .comm = &team},
        {REDUCE_SCATTER_BLOCK, .count = 99, .comm = &team, .input_shift = 1},
        {REDUCE_SCATTER_BLOCK, .count = 99, .comm = &team},
        {REDUCE, .count = 99, .comm = &team},
        {BCAST, .count = 99, .comm = &team},
    };
    MPI_Comm_dup(ring_parent, &team);
    MPI_Comm_set_errhandler(team, MPI_ERRORS_RETURN);
    bool is_well = true;
    for (size_t i = 0; i < COUNT_OF(trials) && is_well; i++)
        is_well = expect_clean(trial_try(trials[i]), i == 0);
    if (is_well && getenv("TEST_DATATYPES") && expect_clean(make_strided_call(team), false))
        expect_clean(make_neighbor_call(team), false);
    MPI_Comm_free(&team);
}

static bool all_succeed(shunt_status_t status)
{
    int failures = count_ranks(status != SHUNT_OK);
    if (failures != 0 && (failures != ranks || is_rehearsal))
        FAIL("%d ranks failed: %s", failures, API(shunt_last_error)());
    return failures == 0;
}

/* A stream call fails on its own rank, and on the others by the time limit. */
static void make_stream_calls(shunt_team_t *team, int *memory)
{
    int sum = ranks * (ranks - 1) / 2;
    copy(memory, &rank, sizeof rank);
    API(shunt_team_set_timeout)(team, is_rehearsal ? 60 : 0.2);
    shunt_status_t status = SHUNT_OK;
    for (int i = 0; i < 2 && status == SHUNT_OK; i++)
        status =
            API(shunt_allreduce)(team, memory, memory + 4, 1, SHUNT_INT32, SHUNT_SUM, NULL, NULL);
    bool has_succeeded = API(shunt_team_synchronize)(team, NULL) == SHUNT_OK && status == SHUNT_OK;
    EXPECT(has_succeeded || !is_rehearsal);
    if (has_succeeded)
        EXPECT_BYTES(memory + 4, &sum, sizeof sum);
}

static void use_the_api(void)
{
    shunt_team_t *team = NULL;
    void *memory;
    if (!all_succeed(API(shunt_team_create)(comm, &team)))
        return;
    if (all_succeed(API(shunt_malloc)(team, KIB, &memory)))
        make_stream_calls(team, memory);
    API(shunt_team_destroy)(team);
}

enum { HOLDINGS = SIM_OBJECT_KINDS, DESCRIPTORS, KINDS };

static void take_stock(long stock[])
{
    for (sim_object_t kind = 0; kind < SIM_OBJECT_KINDS; kind++)
        stock[kind] = sim->live(kind);
    stock[HOLDINGS] = API(shunt_fallible_holdings)();
    stock[DESCRIPTORS] = open_descriptors();
}

/* Returns whether the site was reached. */
static bool run_case(victims_t who, sim_site_t site)
{
    long before[KINDS], after[KINDS];
    take_stock(before);
    sim->fail_at(who.rank == EVERY_RANK || who.rank == rank ? site : (sim_site_t){0});
    (getenv("TEST_API")          ? use_the_api
     : getenv("TEST_REQUESTS")   ? make_staged_calls
     : getenv("TEST_OPEN_CALLS") ? make_open_calls
                                 : make_mpi_calls)();
    PMPI_Barrier(comm);
    bool has_faulted = cuCtxSynchronize() != CUDA_SUCCESS;
    if (has_faulted) {
        gpu_reset();
        gpu_open();
    }
    API(shunt_fallible_restart)();
    take_stock(after);
    /* A context that has faulted releases no registration, so a board had to keep its address. */
    before[HOLDINGS] += has_faulted && after[HOLDINGS] > before[HOLDINGS];
    for (int kind = 0; kind < KINDS && !site.releases; kind++) {
        if (after[kind] != before[kind])
            FAIL("%s failed, and %ld objects of kind %d are left", sim->victim(),
                 after[kind] - before[kind], kind);
    }
    return count_ranks(sim->failures() > 0) > 0;
}

static void note_progress(int next)
{
    FILE *file = rank == 0 ? fopen(getenv("TEST_PROGRESS"), "w") : NULL;
    EXPECT(rank > 0 || (file && fprintf(file, "%d\n", next) > 0 && fclose(file) == 0));
    PMPI_Barrier(comm);
}

static void every_call_site(void)
{
    int next = sim_option("TEST_FROM", 0);
    bool releases = getenv("TEST_RELEASES") != NULL;
    pool = memory_new(POOL, MIB);
    const int before = (rank + ranks - 1) % ranks, after = (rank + 1) % ranks, one = 1;
    MPI_Dist_graph_create_adjacent(comm, 1, &before, &one, 1, &after, &one, MPI_INFO_NULL, 0,
                                   &ring_parent);
    is_rehearsal = true; /* In which the MPI also opens what it keeps. */
    run_case(victims[0], (sim_site_t){.releases = true});
    is_rehearsal = false;
    while (next < (int)COUNT_OF(victims) * MOST_SITES) {
        victims_t who = victims[next / MOST_SITES];
        sim_site_t site = {next % MOST_SITES + 1, who.lasts, releases};
        note_progress(++next);
        if (!run_case(who, site))
            next += MOST_SITES - site.number;
    }
    sim->fail(NULL, 0);
    MPI_Comm_free(&ring_parent);
    memory_free(pool);
}

const test_t sweep_tests[] = {
    {"every_call_site", every_call_site, .by_name = true},
    {0},
};
