/* Calls that are not offloaded still give the right answer. */
#include "trial.h"

/* Until a call has set the communicator up, no rank knows what its routes lack. */
static void set_up_routes(void)
{
    trial_run((trial_t){ALLREDUCE, .count = 100}, "");
}

static void host_buffers(void)
{
    set_up_routes();
    for (kind_t kind = PAGEABLE; kind <= PINNED; kind++) {
        trial_t trial = {.count = 100, .input_kind = kind, .output_kind = kind};
        trial_run_all(trial, "host buffer");
        trial.input_kind = trial.output_kind = rank == ranks - 1 ? kind : (kind_t)rank % (VMM + 1);
        trial.scattered = true;
        trial_run_all(trial, rank == ranks - 1 ? "host buffer" : OTHER_RANK);
        /* With one buffer on each side, only the larger calls fit no host slot. */
        for (int variant = 0; variant < 2 * COLLECTIVES; variant++) {
            const collective_t collective = variant / 2;
            const int count = variant % 2 && !spans_hosts(comm) ? 17000 : 100;
            trial = (trial_t){collective, .count = count, .output_kind = kind};
            bool has_output =
                collective == REDUCE ? rank == trial_root(trial) : collective != EXSCAN || rank > 0;
            trial_run(trial, has_output ? "host buffer" : OTHER_RANK);
            if (collective != BCAST)
                trial_run((trial_t){collective, .count = count, .input_kind = kind}, "host buffer");
        }
    }
}

/* Some ranks have nothing to send or to receive. */
static void uneven_and_large(void)
{
    kind_t kind = rank == 0 ? PAGEABLE : DEVICE;
    set_up_routes();
    for (int count = 5; count <= 500000; count *= 300)
        trial_run_all((trial_t){.count = count > 5 ? count / ranks : count,
                                .uneven = true,
                                .input_kind = kind,
                                .output_kind = kind,
                                .seed = count},
                      rank == 0 ? "host buffer" : OTHER_RANK);
}

/* Not commutative: writes the ranks' digits side by side. */
static void append_digits(void *in, void *inout, int *count, MPI_Datatype *type)
{
    (void)type;
    const int64_t *left = in;
    int64_t *right = inout;
    for (int i = 0; i < *count; i++) {
        int64_t scale = 1;
        while (scale <= right[i])
            scale *= 10;
        right[i] += left[i] * scale;
    }
}

static void user_operation(void)
{
    MPI_Op op;
    MPI_Op_create(append_digits, 0, &op);
    int64_t expected = 0;
    for (int r = 0; r < ranks; r++)
        expected = 10 * expected + r + 1;
    memory_t buffer = memory_with(&(int64_t){rank + 1}, sizeof expected);
    MPI_Allreduce(MPI_IN_PLACE, buffer.bytes, 1, MPI_INT64_T, op, comm);
    EXPECT_ROUTE(cpu_reduction_route(), "user operation");
    EXPECT_BYTES(buffer.bytes, &expected, sizeof expected);
    memory_free(buffer);
    MPI_Op_free(&op);
}

static void long_double(void)
{
    long double values[MAX_TEST_RANKS] = {0}, sum;
    int counts[MAX_TEST_RANKS];
    for (int r = 0; r < ranks; r++) {
        values[r] = r + 0x1p-55L;
        counts[r] = 1;
    }
    memory_t send = memory_with(values, sizeof values), recv = memory_new(DEVICE, sizeof sum);
    MPI_Reduce_scatter(send.bytes, recv.bytes, counts, MPI_LONG_DOUBLE, MPI_SUM, comm);
    EXPECT_ROUTE(cpu_reduction_route(), "no kernel for the datatype");
    copy(&sum, recv.bytes, sizeof sum);
    EXPECT(sum == ranks * values[rank]);
    memory_free(send);
    memory_free(recv);
}

static void expect_across(memory_t recv, const int expected[2], bool is_idle)
{
    EXPECT_ROUTE(is_idle ? "mpi" : fallback_route(), "intercommunicator");
    EXPECT_BYTES(recv.bytes, expected, 2 * sizeof(int));
    copy(recv.bytes, (int[]){0, 0}, 2 * sizeof(int));
}

/* Rank r sends r + 1 and 10 (r + 1). Rank 2 is the root, and rank 1 beside it takes no part. */
static void across_groups(MPI_Comm inter, memory_t send, memory_t recv)
{
    const int root = (int[]){1, MPI_PROC_NULL, MPI_ROOT}[rank];
    copy(recv.bytes, (int[]){0, 0}, 2 * sizeof(int));
    MPI_Reduce(send.bytes, recv.bytes, 2, MPI_INT, MPI_SUM, root, inter);
    expect_across(recv, (int[][2]){{0}, {0}, {1, 10}}[rank], rank == 1);
    MPI_Bcast(rank == 2 ? send.bytes : recv.bytes, 2, MPI_INT, root, inter);
    expect_across(recv, (int[][2]){{3, 30}, {0}, {0}}[rank], rank == 1);
    MPI_Allgather(send.bytes, 1, MPI_INT, recv.bytes, 1, MPI_INT, inter);
    expect_across(recv, (int[][2]){{2, 3}, {1}, {1}}[rank], false);
    MPI_Alltoall(send.bytes, 1, MPI_INT, recv.bytes, 1, MPI_INT, inter);
    expect_across(recv, (int[][2]){{2, 3}, {1}, {10}}[rank], false);
    MPI_Alltoallv(send.bytes, (int[]){1, 1}, (int[]){1, 0}, MPI_INT, recv.bytes, (int[]){1, 1},
                  (int[]){1, 0}, MPI_INT, inter);
    expect_across(recv, (int[][2]){{30, 20}, {0, 10}, {0, 1}}[rank], false);
    MPI_Reduce_scatter_block(send.bytes, recv.bytes, rank ? 1 : 2, MPI_INT, MPI_SUM, inter);
    expect_across(recv, (int[][2]){{5, 50}, {1}, {10}}[rank], false);
}

/* Rank 0 is one group, and ranks 1 and 2 are the other. */
static void intercommunicator(void)
{
    MPI_Comm group, inter;
    MPI_Comm_split(comm, rank > 0, rank, &group);
    MPI_Intercomm_create(group, 0, comm, rank == 0, 0, &inter);
    const int mine[] = {rank + 1, 10 * (rank + 1)}, blank[] = {0, 0};
    memory_t send = memory_with(mine, sizeof mine), recv = memory_with(blank, sizeof blank);

    MPI_Allgatherv(send.bytes, 1, MPI_INT, recv.bytes, (int[]){1, 1}, (int[]){1, 0}, MPI_INT,
                   inter);
    EXPECT_ROUTE(fallback_route(), "intercommunicator");
    EXPECT_BYTES(recv.bytes, (rank ? (int[]){0, 1} : (int[]){3, 2}), sizeof blank);
    MPI_Allreduce(send.bytes, recv.bytes, 2, MPI_INT, MPI_SUM, inter);
    EXPECT_ROUTE(fallback_route(), "intercommunicator");
    EXPECT_BYTES(recv.bytes, (rank ? (int[]){1, 10} : (int[]){5, 50}), sizeof blank);
    copy(recv.bytes, blank, sizeof blank);
    MPI_Reduce_scatter(send.bytes, recv.bytes, rank ? (int[]){1, 1} : (int[]){2}, MPI_INT, MPI_SUM,
                       inter);
    EXPECT_ROUTE(cpu_reduction_route(), "intercommunicator");
    EXPECT_BYTES(recv.bytes, ((int[][2]){{5, 50}, {1, 0}, {10, 0}})[rank], sizeof blank);

    across_groups(inter, send, recv);
    memory_free(send);
    memory_free(recv);
    MPI_Comm_free(&inter);
    MPI_Comm_free(&group);
}

/* Erroneous, but the MPIs let it pass, and so it must go on working. */
static void ranks_disagree_on_signedness(void)
{
    memory_t buffer = memory_with(&rank, sizeof rank);
    MPI_Allreduce(MPI_IN_PLACE, buffer.bytes, 1, rank ? MPI_INT : MPI_UNSIGNED, MPI_MAX, comm);
    EXPECT_ROUTE(fallback_route(), "ranks disagree on the call");
    EXPECT_BYTES(buffer.bytes, &(int){ranks - 1}, sizeof rank);
    memory_free(buffer);
    trial_run_all((trial_t){.count = 10}, "");
}

const test_t fallback_tests[] = {
    {"host_buffers", .run = host_buffers},
    {"uneven_and_large", .run = uneven_and_large},
    {"user_operation", .run = user_operation},
    {"long_double", .run = long_double},
    {"intercommunicator", intercommunicator, .ranks = 3},
    {"ranks_disagree_on_signedness", .run = ranks_disagree_on_signedness},
    {0},
};
