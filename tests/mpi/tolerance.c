/* Calls that MPIs let pass, erroneous or not. Each must end as it does without Shunt. */
#include "trial.h"

#include <stdlib.h>
#include <string.h>

enum { WORDS = 16 * MAX_TEST_RANKS };

/* Makes the call past Shunt on the host and through it on the device, and compares the two. */
static void expect_the_mpis_result(request_t request, const char *reason)
{
    int input[WORDS], expected[WORDS];
    for (int i = 0; i < WORDS; i++) {
        input[i] = 1000 * rank + i;
        expected[i] = request.collective == BCAST ? input[i] : -i;
    }
    memory_t send = memory_with(input, sizeof input), recv = memory_with(expected, sizeof expected);
    request.comm = comm;
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    request.send = input;
    request.recv = expected;
    bool succeeds = make_call(&request, true) == MPI_SUCCESS;
    request.send = send.bytes;
    request.recv = recv.bytes;
    EXPECT((make_call(&request, false) == MPI_SUCCESS) == succeeds);
    if (reason)
        EXPECT_ROUTE(fallback_route(), reason);
    if (succeeds)
        EXPECT_BYTES(recv.bytes, expected, sizeof expected);
    memory_free(send);
    memory_free(recv);
}

static request_t exchange_of(int sent, int own, int received)
{
    request_t request = {ALLTOALLV, .type = MPI_INT};
    for (int r = 0; r < ranks; r++) {
        request.sent.counts[r] = sent;
        request.received.counts[r] = r == rank ? own : received;
        request.sent.displacements[r] = request.received.displacements[r] = 16 * r;
    }
    return request;
}

#define DISAGREE "ranks disagree on the call"

static void roomy_receives(void)
{
    for (int round = 0; round < 3; round++) {
        expect_the_mpis_result(exchange_of(4, 8, 8), DISAGREE);
        expect_the_mpis_result(exchange_of(4, 4, 8), DISAGREE);
        expect_the_mpis_result(exchange_of(4, 4, rank == 1 ? 5 : 4), DISAGREE);
#if defined OPEN_MPI && OMPI_MAJOR_VERSION < 5 /* The others send nothing for a count of 0. */
        expect_the_mpis_result(exchange_of(0, 0, 4), DISAGREE);
#endif
        trial_run((trial_t){ALLTOALLV, .count = 4}, "");
    }
}

/* No vote tells rank 1 that its receives are larger than what comes. */
static void roomy_receives_beside_a_host_rank(void)
{
    int input[32], output[32];
    for (int i = 0; i < 32; i++) {
        input[i] = 100 * rank + i;
        output[i] = -1;
    }
    trial_run((trial_t){ALLGATHER, .count = 99, .input_kind = PAGEABLE}, "host buffer");
    memory_t send = memory_new(rank ? DEVICE : PAGEABLE, sizeof input);
    memory_t recv = memory_new(rank ? DEVICE : PAGEABLE, sizeof output);
    copy(send.bytes, input, sizeof input);
    copy(recv.bytes, output, sizeof output);
    request_t request = exchange_of(4, 4, 8);
    request.send = send.bytes;
    request.recv = recv.bytes;
    request.comm = comm;
    make_call(&request, false);
    for (int i = 0; i < 8; i++)
        output[i / 4 * 16 + i % 4] = 100 * (i / 4) + 16 * rank + i % 4;
    EXPECT_BYTES(recv.bytes, output, sizeof output);
    memory_free(send);
    memory_free(recv);
}

/* A root that only receives does all the combining. */
static void reductions_that_differ(void)
{
    request_t request = {REDUCE, .type = MPI_INT, .op = rank == 0 ? MPI_SUM : MPI_MAX};
    request.received.counts[rank] = 4;
    expect_the_mpis_result(request, DISAGREE);
    request = (request_t){ALLREDUCE, .type = rank == 0 ? MPI_INT : MPI_UNSIGNED, .op = MPI_MAX};
    request.received.counts[rank] = 4;
    expect_the_mpis_result(request, DISAGREE);
    trial_run((trial_t){ALLREDUCE, .count = 4}, "");
}

/* MPICH refuses it, and Open MPI adds the bytes. */
static void sum_of_bytes(void)
{
    request_t request = {ALLREDUCE, .type = MPI_BYTE, .op = MPI_SUM};
    request.received.counts[rank] = 64;
    for (int round = 0; round < 3; round++)
        expect_the_mpis_result(request, "operation is not defined for the datatype");
    trial_run((trial_t){ALLREDUCE, .count = 4}, "");
}

static void sum_of_bytes_on_the_host(void)
{
    char bytes[64] = {0};
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    MPI_Allreduce(MPI_IN_PLACE, bytes, sizeof bytes, MPI_BYTE, MPI_BOR, comm);
    MPI_Allreduce(MPI_IN_PLACE, bytes, sizeof bytes, MPI_BYTE, MPI_SUM, comm);
    EXPECT_ROUTE("mpi", "host buffer");
}

static void broadcast_two_arrays(const memory_t arrays[2], MPI_Datatype type, int count)
{
    const size_t bytes = arrays[0].size;
    char *expected = memset(allocate(bytes), 7, bytes);
    for (int i = 0; i < 2; i++)
        CUDA(cuMemsetD8((CUdeviceptr)arrays[i].bytes, rank == 0 ? 7 : 0, bytes));
    MPI_Type_commit(&type);
    MPI_Bcast(arrays[0].bytes, count, type, 0, comm);
    EXPECT_ROUTE(fallback_route(), "buffer leaves its allocation");
    for (int i = 0; i < 2; i++)
        EXPECT_BYTES(arrays[i].bytes, expected, bytes);
    MPI_Type_free(&type);
    free(expected);
}

/* The distance between two allocations can be a stride, an extent or a displacement. */
static void types_that_span_allocations(void)
{
    enum { COUNT = 2 * MIB / sizeof(int) };
    const memory_t arrays[] = {memory_new(DEVICE, 2 * MIB), memory_new(DEVICE, 2 * MIB)};
    const MPI_Aint distance = (MPI_Aint)((uintptr_t)arrays[1].bytes - (uintptr_t)arrays[0].bytes);
    const int items = (int)(distance / (MPI_Aint)sizeof(int));
    MPI_Datatype type, array;
    MPI_Type_create_hvector(2, COUNT, distance, MPI_INT, &type);
    broadcast_two_arrays(arrays, type, 1);
    MPI_Type_contiguous(COUNT, MPI_INT, &array);
    MPI_Type_create_resized(array, 0, distance, &type);
    broadcast_two_arrays(arrays, type, 2);
    MPI_Type_free(&array);
    if (on_all_ranks(items * (MPI_Aint)sizeof(int) == distance)) {
        MPI_Type_vector(2, COUNT, items, MPI_INT, &type);
        broadcast_two_arrays(arrays, type, 1);
        MPI_Type_create_indexed_block(2, COUNT, (int[]){0, items}, MPI_INT, &type);
        broadcast_two_arrays(arrays, type, 1);
    }
    memory_free(arrays[0]);
    memory_free(arrays[1]);
}

/* The root alone is refused, and repeats its call. The other has either finished or is waiting. */
static void repeat_a_refused_reduce(kind_t kind, int count, MPI_Op op)
{
    MPI_Comm team;
    const size_t bytes = (size_t)count * sizeof(int);
    memory_t send = memory_new(kind, bytes), recv = memory_new(kind, bytes);
    copy(send.bytes, &(int){1}, sizeof(int));
    MPI_Comm_dup(comm, &team);
    MPI_Comm_set_errhandler(team, MPI_ERRORS_RETURN);
    if (rank == 0)
        EXPECT(MPI_Reduce(send.bytes, op == MPI_SUM ? send.bytes : recv.bytes, count, MPI_INT, op,
                          0, team) != MPI_SUCCESS);
    EXPECT(MPI_Reduce(send.bytes, recv.bytes, count, MPI_INT, MPI_SUM, 0, team) == MPI_SUCCESS);
    if (rank == 0)
        EXPECT_BYTES(recv.bytes, &ranks, sizeof ranks);
    for (int round = 0; round < 3; round++)
        EXPECT(trial_try((trial_t){ALLREDUCE, .count = 20000, .comm = &team}) == MPI_SUCCESS);
    MPI_Comm_free(&team);
    memory_free(send);
    memory_free(recv);
}

static void refused_call_is_repeated(void)
{
    const MPI_Op ops[] = {MPI_SUM /* With one buffer for both. */, MPI_MAXLOC};
    for (size_t i = 0; i < COUNT_OF(ops); i++) {
        repeat_a_refused_reduce(DEVICE, 1, ops[i]);
        repeat_a_refused_reduce(DEVICE, 1 << 20, ops[i]);
        repeat_a_refused_reduce(PAGEABLE, 1 << 20, ops[i]);
    }
}

/* Each warns, so the runs name them one by one. */
const test_t tolerance_tests[] = {
    {"roomy_receives", roomy_receives, .by_name = true},
    {"roomy_receives_beside_a_host_rank", roomy_receives_beside_a_host_rank, 2, .by_name = true},
    {"reductions_that_differ", reductions_that_differ, 2, .by_name = true},
    {"sum_of_bytes", sum_of_bytes, .by_name = true},
    {"sum_of_bytes_on_the_host", sum_of_bytes_on_the_host, .by_name = true},
    {"types_that_span_allocations", types_that_span_allocations, 2, .by_name = true},
    {"refused_call_is_repeated", refused_call_is_repeated, 2, .by_name = true},
    {0},
};
