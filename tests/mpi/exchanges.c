/* What only all-to-all and the rooted collectives can get wrong. */
#include "staged.h"
#include "trial.h"

static void expect_exchanged(const char *reason)
{
    check_offloaded(expect_collective(comm, ALLTOALLV, MPI_INT, MPI_OP_NULL, reason), __FILE__,
                    __LINE__);
}

/*
 * Ranks 0 and 1 swap a word. Rank 2 finds its GPU by a pointer or by the team's last call. A host
 * pointer outweighs the latter.
 */
static void a_rank_with_no_data_goes_along(void)
{
    MPI_Comm own = comm;
    memory_t spare = memory_new(DEVICE, KIB);
    for (int clue = 0; clue < 3; clue++) {
#ifdef MPICH
        if (clue == 1)
            continue; /* It takes two null pointers for overlapping buffers. */
#endif
        MPI_Comm_dup(own, &comm);
        if (clue > 0)
            trial_run((trial_t){ALLREDUCE, .count = 1}, "");
        memory_t buffer = memory_with((int[]){rank + 1, 0}, 2 * sizeof(int));
        const int counts[] = {rank == 1, rank == 0, 0}, displacements[] = {0, 0, 0};
        int *words = (int *)buffer.bytes;
        void *recv = rank < 2 ? (void *)(words + 1) : clue == 0 ? spare.bytes : NULL;
        CUDA(cuCtxSetCurrent(rank == 2 && clue != 2 ? NULL : context));
        MPI_Alltoallv(rank < 2    ? words
                      : clue != 1 ? &clue
                                  : NULL,
                      counts, displacements, MPI_INT, recv, counts, displacements, MPI_INT, comm);
        CUDA(cuCtxSetCurrent(context));
        if (clue < 2)
            expect_exchanged("");
        else
            EXPECT_ROUTE(rank == 2 ? "mpi" : fallback_route(), rank == 2 ? "no data" : OTHER_RANK);
        EXPECT_BYTES(words, ((int[]){rank + 1, 2 - rank}), 2 * sizeof(int));
        memory_free(buffer);
        MPI_Comm_free(&comm);
    }
    comm = own;
    memory_free(spare);
}

/* What is sent and what is received lie between each other, and one word is sent to both ranks. */
static void interleaved_blocks(void)
{
    const int before[] = {-1, rank + 1, -1}, ones[] = {1, 1};
    memory_t buffer = memory_with(before, sizeof before);
    int *words = (int *)buffer.bytes;
    MPI_Alltoallv(words + 1, ones, (int[]){0, 0}, MPI_INT, words, ones, (int[]){2, 0}, MPI_INT,
                  comm);
    expect_exchanged("");
    EXPECT_BYTES(words, ((int[]){2, rank + 1, 1}), sizeof before);
    memory_free(buffer);
}

/* A transpose by datatypes: one column goes to each rank. */
static void columns_of_a_matrix(void)
{
    MPI_Datatype strided, column;
    MPI_Type_vector(2, 1, 2, MPI_INT, &strided);
    MPI_Type_create_resized(strided, 0, sizeof(int), &column);
    MPI_Type_commit(&column);
    const int rows[] = {4 * rank, 4 * rank + 1, 4 * rank + 2, 4 * rank + 3};
    memory_t send = memory_with(rows, sizeof rows), recv = memory_new(DEVICE, sizeof rows);
    MPI_Alltoall(send.bytes, 1, column, recv.bytes, 2, MPI_INT, comm);
    EXPECT_COPY_OFFLOADED();
    EXPECT_BYTES(recv.bytes, ((int[]){rank, rank + 2, rank + 4, rank + 6}), sizeof rows);
    MPI_Bcast(send.bytes, 1, column, 1, comm);
    EXPECT_COPY_OFFLOADED();
    EXPECT_BYTES(send.bytes, ((int[]){4, rows[1], 6, rows[3]}), sizeof rows);
    MPI_Type_free(&column);
    MPI_Type_free(&strided);
    memory_free(send);
    memory_free(recv);
}

/* A root on the host need wait for no one, and is many votes ahead when the others count theirs. */
static void a_declining_root_runs_ahead(void)
{
    enum { CALLS = 200 };
    int numbers[CALLS];
    for (int i = 0; i < CALLS; i++)
        numbers[i] = i * i;
    memory_t buffer = memory_new(DEVICE, sizeof numbers);
    int *words = (int *)buffer.bytes;
    for (int i = 0; i < CALLS; i++) {
        MPI_Bcast(rank == 0 ? &numbers[i] : words + i, 1, MPI_INT, 0, comm);
        EXPECT_ROUTE(rank == 0 ? "mpi" : fallback_route(), rank == 0 ? "host buffer" : OTHER_RANK);
    }
    if (rank > 0)
        EXPECT_BYTES(words, numbers, sizeof numbers);
    trial_run((trial_t){BCAST, .count = 5}, "");
    memory_free(buffer);
}

/* Away from the root, the output buffer is not significant, wherever it is. */
static void only_the_root_has_an_output(void)
{
    int on_host = -1, root = ranks - 1;
    memory_t buffer = memory_with((int[]){rank + 1, -1}, 2 * sizeof(int));
    int *words = (int *)buffer.bytes;
    int *recv = rank == root ? words + 1 : rank % 2 ? words : &on_host;
    MPI_Reduce(words, recv, 1, MPI_INT, MPI_SUM, root, comm);
    EXPECT_OFFLOADED(MPI_INT, MPI_SUM, "");
    EXPECT_BYTES(words, ((int[]){rank + 1, rank == root ? ranks * (ranks + 1) / 2 : -1}),
                 2 * sizeof(int));
    EXPECT(on_host == -1);
    memory_free(buffer);
}

/* They take no part in the vote, and so the blocking calls around them stay in step. */
static void host_requests_between_calls(void)
{
    int sum = 1;
    MPI_Request request;
    trial_run((trial_t){BCAST, .count = 5}, "");
    MPI_Iallreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comm, &request);
    EXPECT_ROUTE("mpi", "host buffer");
    trial_run((trial_t){ALLTOALL, .count = 5}, "");
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT(sum == ranks);
#if MPI_VERSION >= 4
    MPI_Request persistent;
    MPI_Allreduce_init(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comm, MPI_INFO_NULL, &persistent);
    MPI_Start(&persistent);
    for (int is_done = 0; !is_done;)
        MPI_Test(&persistent, &is_done, MPI_STATUS_IGNORE);
    MPI_Request_free(&persistent);
    EXPECT_ROUTE("mpi", "host buffer");
    EXPECT(sum == ranks * ranks);
#endif
}

const test_t exchange_tests[] = {
    {"a_rank_with_no_data_goes_along", a_rank_with_no_data_goes_along, .ranks = 3},
    {"interleaved_blocks", interleaved_blocks, .ranks = 2},
    {"columns_of_a_matrix", columns_of_a_matrix, .ranks = 2},
    {"a_declining_root_runs_ahead", .run = a_declining_root_runs_ahead},
    {"only_the_root_has_an_output", .run = only_the_root_has_an_output},
    {"host_requests_between_calls", .run = host_requests_between_calls},
    {0},
};
