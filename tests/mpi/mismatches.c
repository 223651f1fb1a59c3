/* Erroneous calls that no MPI need catch: ranks that disagree, and counts that are too large. */
#include "api.h"
#include "trial.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    collective_t collective;
    int count;
    MPI_Datatype type;
    MPI_Op op;
    int root;
    int other, more; /* It counts so many more for that rank. */
} version_t;

static int make(const version_t *v, const memory_t *send, const memory_t *recv)
{
    request_t request = {v->collective, send->bytes, recv->bytes, v->type,
                         v->op,         v->root,     .comm = comm};
    for (int r = 0; r < ranks; r++) {
        request.sent.counts[r] = request.received.counts[r] = v->count;
        request.sent.displacements[r] = request.received.displacements[r] = 16 * r;
    }
    request.received.counts[v->other] += v->more;
    if (v->collective != ALLTOALLV)
        request.received.counts[v->other + 1] -= v->more; /* The total does not tell. */
    return make_call(&request, false);
}

/* The last of three ranks makes another call than the rest. */
static void ranks_disagree(void)
{
    const struct {
        version_t most, last;
        const char *cause;
    } mismatches[] = {
        {{ALLREDUCE, 4, MPI_INT, .op = MPI_SUM},
         {BCAST, 4, .type = MPI_INT},
         "rank 0 calls allreduce on 16 bytes of int32 with sum, but rank 2 calls bcast on 16 "
         "bytes, root 0"},
        {{ALLREDUCE, 4, MPI_INT, .op = MPI_SUM},
         {ALLREDUCE, 5, MPI_INT, .op = MPI_SUM},
         "on 16 bytes of int32 with sum, but rank 2 calls allreduce on 20 bytes"},
        {{ALLREDUCE, 4, MPI_INT, .op = MPI_SUM},
         {ALLREDUCE, 2, MPI_DOUBLE, .op = MPI_MAX},
         "int32 with sum, but rank 2 calls allreduce on 16 bytes of float64 with max"},
        {{REDUCE, 4, MPI_INT, MPI_SUM, .root = 1},
         {REDUCE, 4, MPI_INT, MPI_SUM, .root = 2},
         "root 1, but rank 2 calls reduce on 16 bytes of int32 with sum, root 2"},
        {{ALLGATHERV, 4, .type = MPI_INT},
         {ALLGATHERV, 4, MPI_INT, .more = 1},
         "rank 1 sends 16 bytes to rank 2, but rank 2 expects 12"},
        {{REDUCE_SCATTER, 4, MPI_INT, .op = MPI_SUM},
         {REDUCE_SCATTER, 4, MPI_INT, MPI_SUM, .other = 1, .more = -2},
         "rank 0 counts 16 bytes for rank 1, but rank 2 counts 8 bytes for rank 1"},
        {{ALLTOALL, 4, .type = MPI_INT},
         {ALLTOALL, 3, .type = MPI_INT},
         "rank 0 sends 16 bytes to rank 2, but rank 2 expects 12"},
        {{ALLTOALLV, 4, .type = MPI_INT},
         {ALLTOALLV, 4, MPI_INT, .other = 1, .more = -1},
         "rank 1 sends 16 bytes to rank 2, but rank 2 expects 12"},
#if !defined OPEN_MPI || OMPI_MAJOR_VERSION >= 5
        {{ALLTOALLV, 0, .type = MPI_INT},
         {ALLTOALLV, 0, MPI_INT, .other = 1, .more = 1},
         "rank 1 sends 0 bytes to rank 2, but rank 2 expects 4"},
#endif
        {{ALLTOALL, 4, .type = MPI_INT},
         {ALLGATHER, 4, .type = MPI_INT},
         "rank 0 calls alltoall, but rank 2 calls allgather on 48 bytes"},
    };
    int input[128] = {1, 2, 3}, output[128] = {4, 5, 6};
    memory_t send = memory_with(input, sizeof input), recv = memory_with(output, sizeof output);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    for (size_t i = 0; i < COUNT_OF(mismatches); i++) {
        int code = make(rank == 2 ? &mismatches[i].last : &mismatches[i].most, &send, &recv);
        expect_error(code, MPI_ERR_ARG, mismatches[i].cause);
        EXPECT_BYTES(recv.bytes, output, sizeof output);
        trial_run((trial_t){ALLREDUCE, .count = 3}, "");
    }
    memory_free(send);
    memory_free(recv);
}

enum { WORDS = 2 * MIB / sizeof(int) };

enum { NEIGHBOURS = 8 };

/* The first of two. A real driver may put them back to back, and the simulated one does so on
 * request. */
static int find_neighbours(const memory_t memories[])
{
    for (int i = 0; i + 1 < NEIGHBOURS; i++) {
        if (memories[i].bytes + memories[i].size == memories[i + 1].bytes)
            return i;
    }
    EXPECT(!getenv("SIM_ADJACENT"));
    return 0;
}

/* Rank 1 alone is wrong. */
static void expect_overrun(int code, const char *cause)
{
    expect_error(code, rank == 1 ? MPI_ERR_ARG : MPI_ERR_OTHER, cause);
    if (rank == 1)
        EXPECT(strcmp(last_reason(), "count too large for the buffer") == 0);
    else
        EXPECT(strstr(API(shunt_last_error)(), "failed on rank 1") != NULL);
}

static void overrun(void *small, void *large)
{
    void *wrong = rank == 1 ? small : large;
    MPI_Datatype strided, whole;
    MPI_Type_create_hvector(WORDS / 2 + 1, 1, 2 * sizeof(int), MPI_INT, &strided);
    MPI_Type_contiguous(WORDS + 1, MPI_INT, &whole);
    MPI_Type_commit(&strided);
    MPI_Type_commit(&whole);
    const char *cause = "takes 2097156 bytes where its device allocation has 2097152 left";
    expect_overrun(MPI_Allreduce(MPI_IN_PLACE, wrong, WORDS + 1, MPI_INT, MPI_SUM, comm), cause);
    expect_overrun(MPI_Bcast(wrong, WORDS + 1, MPI_INT, 1, comm), "the send buffer is too small");
    expect_overrun(MPI_Bcast(wrong, 1, whole, 0, comm), "the receive buffer is too small");
    expect_overrun(MPI_Bcast(wrong, 1, rank == 1 ? strided : whole, 0, comm), cause);
    /* The second block starts where the allocation ends. */
    expect_overrun(MPI_Allgather(MPI_IN_PLACE, 0, MPI_INT, wrong, WORDS, MPI_INT, comm),
                   "takes 4194304");
    expect_overrun(MPI_Allgatherv(MPI_IN_PLACE, 0, MPI_INT, wrong, (int[]){WORDS - 1, 9},
                                  (int[]){0, WORDS - 1}, MPI_INT, comm),
                   "takes 36 bytes");
    MPI_Type_free(&strided);
    MPI_Type_free(&whole);
}

static void count_beyond_the_buffer(void)
{
    char *zeros = allocate(2 * MIB);
    memory_t large = memory_new(DEVICE, 8 * MIB), small[NEIGHBOURS];
    CUDA(cuMemsetD8((CUdeviceptr)large.bytes, 1, large.size));
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    for (kind_t kind = DEVICE; kind <= MANAGED; kind++) {
        for (int i = 0; i < NEIGHBOURS; i++) {
            small[i] = memory_new(kind, 2 * MIB);
            copy(small[i].bytes, zeros, 2 * MIB);
        }
        overrun(small[find_neighbours(small)].bytes, large.bytes);
        for (int i = 0; i < NEIGHBOURS; i++) {
            EXPECT_BYTES(small[i].bytes, zeros, 2 * MIB);
            memory_free(small[i]);
        }
        trial_run((trial_t){ALLREDUCE, .count = 3}, "");
    }
    memory_free(large);
    free(zeros);
}

static void count_beyond_symmetric_memory(void)
{
    shunt_team_t *team;
    void *small;
    memory_t large = memory_new(DEVICE, 8 * MIB);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    MPI_Comm reversed; /* So that rank 1's memory is not the last of its range. */
    MPI_Comm_split(comm, 0, -rank, &reversed);
    EXPECT(API(shunt_team_create)(reversed, &team) == SHUNT_OK);
    EXPECT(API(shunt_malloc)(team, 2 * MIB, &small) == SHUNT_OK);
    overrun(small, large.bytes);
    API(shunt_team_destroy)(team);
    MPI_Comm_free(&reversed);
    memory_free(large);
}

/* The root has gone to the MPI, where rank 1's next broadcast would get this one's data. */
static void overrun_that_nobody_hears_of(void)
{
    memory_t buffer = memory_new(rank == 0 ? PAGEABLE : DEVICE, 2 * MIB);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    MPI_Bcast(buffer.bytes + (rank == 0 ? 0 : buffer.size - 1), 2, MPI_BYTE, 0, comm);
    EXPECT(rank == 0);
    memory_free(buffer);
}

/* Both ends are mapped, and a chunk between them is not. */
static void hole_in_mapped_memory(void)
{
    memory_t buffer = memory_new(VMM, 3 * VMM_CHUNK);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    if (rank == 1)
        CUDA(cuMemUnmap((CUdeviceptr)buffer.bytes + VMM_CHUNK, VMM_CHUNK));
    expect_overrun(MPI_Bcast(buffer.bytes, (int)buffer.size, MPI_BYTE, 0, comm),
                   "has 2097152 left");
    for (size_t chunk = 0; chunk < 3; chunk += 1 + (rank == 1))
        CUDA(cuMemUnmap((CUdeviceptr)buffer.bytes + chunk * VMM_CHUNK, VMM_CHUNK));
    CUDA(cuMemAddressFree((CUdeviceptr)buffer.bytes, buffer.size));
}

/* This is legal: the fields lie in allocations of their own, even if these are neighbours. */
static void fields_in_neighbouring_allocations(void)
{
    if (strcmp(fallback_route(), "staged") != 0) {
        skip("a CUDA-aware MPI gets this call as it is");
        return;
    }
    char *filled = memset(allocate(2 * MIB), 7, 2 * MIB);
    memory_t fields[NEIGHBOURS];
    MPI_Aint addresses[NEIGHBOURS];
    MPI_Datatype type;
    for (int i = 0; i < NEIGHBOURS; i++) {
        fields[i] = memory_new(DEVICE, 2 * MIB);
        CUDA(cuMemsetD8((CUdeviceptr)fields[i].bytes, rank == 0 ? 7 : 0, 2 * MIB));
        MPI_Get_address(fields[i].bytes, &addresses[i]);
    }
    find_neighbours(fields);
    MPI_Type_create_hindexed_block(NEIGHBOURS, WORDS, addresses, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Bcast(MPI_BOTTOM, 1, type, 0, comm);
    EXPECT_ROUTE("staged", "buffer leaves its allocation");
    for (int i = 0; i < NEIGHBOURS; i++) {
        EXPECT_BYTES(fields[i].bytes, filled, 2 * MIB);
        memory_free(fields[i]);
    }
    MPI_Type_free(&type);
    free(filled);
}

const test_t mismatch_tests[] = {
    {"ranks_disagree", ranks_disagree, .ranks = 3},
    {"count_beyond_the_buffer", count_beyond_the_buffer, .ranks = 2},
    {"count_beyond_symmetric_memory", count_beyond_symmetric_memory, .ranks = 2},
    {"overrun_that_nobody_hears_of", overrun_that_nobody_hears_of, .ranks = 2, .by_name = true},
    {"hole_in_mapped_memory", hole_in_mapped_memory, .ranks = 2},
    {"fields_in_neighbouring_allocations", fields_in_neighbouring_allocations, .ranks = 2},
    {0},
};
