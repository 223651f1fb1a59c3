/*
 * Gathers, scatters and neighbourhood collectives, where the MPI's own result is no reference.
 * staged_collectives.c compares all the rest with it.
 */
#include "api.h"
#include "expectation.h"
#include "pmpi/steering.h"
#include "staged.h"

#include <string.h>
#include <unistd.h>

enum { FACES = 4, FORMS = 3 };

/* Sends block s of `count` ints by Neighbor_alltoall, or by its v or w form. */
static void exchange(MPI_Comm topology, int form, memory_t send, memory_t recv, int count)
{
    int counts[FACES], places[FACES];
    MPI_Aint offsets[FACES];
    MPI_Datatype ints[FACES];
    for (int s = 0; s < FACES; s++) {
        counts[s] = count;
        places[s] = s * count;
        offsets[s] = places[s] * (MPI_Aint)sizeof(int);
        ints[s] = MPI_INT;
    }
    if (form == 0)
        MPI_Neighbor_alltoall(send.bytes, count, MPI_INT, recv.bytes, count, MPI_INT, topology);
    else if (form == 1)
        MPI_Neighbor_alltoallv(send.bytes, counts, places, MPI_INT, recv.bytes, counts, places,
                               MPI_INT, topology);
    else
        MPI_Neighbor_alltoallw(send.bytes, counts, offsets, ints, recv.bytes, counts, offsets, ints,
                               topology);
    EXPECT_COPY_OFFLOADED();
}

/* Block s comes from block `blocks[s]` of rank `sources[s]`. */
static void try_topology(MPI_Comm topology, const int sources[FACES], const int blocks[FACES])
{
    for (int variant = 0; variant <= FORMS; variant++) {
        const int count = variant == 1 ? 20001 : 3;
        memory_t send = ints_new(FACES * count, rank * FACES * count, 1);
        memory_t recv = ints_new(FACES * count, -1, 0);
        if (variant < FORMS) {
            exchange(topology, variant, send, recv, count);
        } else {
            MPI_Neighbor_allgather(send.bytes, count, MPI_INT, recv.bytes, count, MPI_INT,
                                   topology);
            EXPECT_COPY_OFFLOADED();
        }
        for (int s = 0; s < FACES; s++)
            EXPECT_INTS((int *)recv.bytes + (ptrdiff_t)s * count, count,
                        (sources[s] * FACES + (variant < FORMS ? blocks[s] : 0)) * count, 1);
        memory_free(send);
        memory_free(recv);
    }
    MPI_Comm_free(&topology);
}

/* On a periodic N x 1 grid each rank is its own neighbour twice, and with two ranks the other too.
 */
static void a_neighbor_twice_on_a_grid(void)
{
    MPI_Comm grid;
    MPI_Cart_create(comm, 2, (int[]){ranks, 1}, (int[]){1, 1}, 0, &grid);
    try_topology(grid, (int[]){(rank + ranks - 1) % ranks, (rank + 1) % ranks, rank, rank},
                 (int[]){1, 0, 3, 2});
}

/* The edges between two ranks match in their order. */
static void a_neighbor_twice_in_a_graph(void)
{
    MPI_Comm graph;
    const int before = (rank + ranks - 1) % ranks, next = (rank + 1) % ranks, ones[] = {1, 1, 1, 1};
    const int sources[] = {rank, before, before, before}, targets[] = {next, next, rank, next};
    MPI_Dist_graph_create_adjacent(comm, FACES, sources, ones, FACES, targets, ones, MPI_INFO_NULL,
                                   0, &graph);
    try_topology(graph, sources, ranks > 1 ? (int[]){2, 0, 1, 3} : (int[]){0, 1, 2, 3});
}

/* One array holds both the faces that are sent and the ghost cells, here as columns. */
static void halos_in_one_array(void)
{
    enum { ROWS = 3000, COLUMNS = 6 };
    MPI_Comm line;
    MPI_Datatype column;
    MPI_Cart_create(comm, 1, &ranks, &(int){0}, 0, &line);
    MPI_Type_vector(ROWS, 1, COLUMNS, MPI_INT, &column);
    MPI_Type_commit(&column);
    const int cells = ROWS * COLUMNS, ones[] = {1, 1};
    const MPI_Datatype both[] = {column, column};
    memory_t array = ints_new(cells, rank * cells, 1);
    MPI_Neighbor_alltoallw(array.bytes, ones, (MPI_Aint[]){sizeof(int), 4 * sizeof(int)}, both,
                           array.bytes, ones, (MPI_Aint[]){0, 5 * sizeof(int)}, both, line);
    EXPECT_COPY_OFFLOADED();
    int *expected = allocate(cells * sizeof *expected);
    for (int i = 0; i < cells; i++) {
        const bool is_left = i % COLUMNS == 0 && rank > 0,
                   is_right = i % COLUMNS == 5 && rank < ranks - 1;
        expected[i] = rank * cells + i + (is_left ? 4 - cells : is_right ? cells - 4 : 0);
    }
    EXPECT_BYTES(array.bytes, expected, cells * sizeof *expected);
    free(expected);
    memory_free(array);
    MPI_Type_free(&column);
    MPI_Comm_free(&line);
}

static void expect_disagreement(int code, const char *cause)
{
    expect_error(code, MPI_ERR_ARG, cause);
}

static void sparse_calls_that_disagree(void)
{
    MPI_Comm line;
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    MPI_Cart_create(comm, 1, &ranks, &(int){0}, 0, &line);
    memory_t send = ints_new(16, 0, 1), recv = ints_new(16, -1, 0);
    expect_disagreement(MPI_Gather(send.bytes, 1, MPI_INT, recv.bytes, 1, MPI_INT, rank, comm),
                        "root 1");
    expect_disagreement(MPI_Gatherv(send.bytes, 2 + rank, MPI_INT, recv.bytes, (int[]){2, 2},
                                    (int[]){0, 2}, MPI_INT, 0, comm),
                        "rank 1 sends 12 bytes to rank 0");
    expect_disagreement(MPI_Scatter(send.bytes, 2, MPI_INT, recv.bytes, 2 - rank, MPI_INT, 0, comm),
                        "rank 0 sends 8 bytes to rank 1");
    expect_disagreement(
        MPI_Neighbor_alltoall(send.bytes, 1 + rank, MPI_INT, recv.bytes, 1, MPI_INT, line),
        "rank 1 sends 8 bytes to rank 0");
    expect_disagreement(rank ? MPI_Scan(send.bytes, recv.bytes, 1, MPI_INT, MPI_SUM, comm)
                             : MPI_Exscan(send.bytes, recv.bytes, 1, MPI_INT, MPI_SUM, comm),
                        "calls exscan");
    expect_error(MPI_Gather(send.bytes, 1 << 24, MPI_INT, recv.bytes, 1 << 24, MPI_INT, 0, comm),
                 MPI_ERR_ARG, "too small");
    EXPECT_INTS(recv.bytes, 16, -1, 0);
    memory_free(send);
    memory_free(recv);
    MPI_Comm_free(&line);
}

/* Each call would hang if its sender, rank 0, waited for rank 1. */
static void sparse_senders_leave_first(void)
{
    memory_t send = ints_new(2, 10 * rank, 1), recv = ints_new(2, -1, 0);
    const int firsts[] = {0, 1, 10}, steps[] = {10, 9, 0};
    for (int round = 0; round < 24; round++) {
        if (rank == 1)
            MPI_Recv(NULL, 0, MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE);
        if (round % 3 == 0)
            MPI_Gather(send.bytes, 1, MPI_INT, recv.bytes, 1, MPI_INT, 1, comm);
        else if (round % 3 == 1)
            MPI_Scatter(send.bytes, 1, MPI_INT, recv.bytes, 1, MPI_INT, 0, comm);
        else
            MPI_Gatherv(send.bytes, rank, MPI_INT, recv.bytes, (int[]){0, 1}, (int[]){0, 0},
                        MPI_INT, 1, comm);
        EXPECT(!is_offloaded(last_route()) && strcmp(last_reason(), "a sender did not wait") == 0);
        if (rank == 0)
            MPI_Ssend(NULL, 0, MPI_INT, 1, 0, comm);
        else
            EXPECT_INTS(recv.bytes, 2, firsts[round % 3], steps[round % 3]);
        PMPI_Barrier(comm);
    }
    memory_free(send);
    memory_free(recv);
}

/*
 * Rank 2 has no data, and is early. It leaves the first call, which the others begin only then. Any
 * later one may find a rank descheduled for longer than rank 2 waits, so it is enough if one does
 * not.
 */
static void an_idle_rank_waits_for_large_blocks(void)
{
    enum { COUNT = 30000, MOST_CALLS = 200 };
    memory_t send = ints_new(COUNT, rank * COUNT, 1), recv = ints_new(2 * COUNT, -1, 0);
    for (int call = 0; call == 0 || !is_offloaded(last_route()); call++) {
        EXPECT(call < MOST_CALLS);
        if (rank < 2) {
            MPI_Recv(NULL, 0, MPI_INT, 2, 0, comm, MPI_STATUS_IGNORE);
            usleep(3000);
        }
        for (int other = 0; other < 2 && rank == 2 && call > 0; other++)
            MPI_Send(NULL, 0, MPI_INT, other, 0, comm);
        MPI_Gatherv(send.bytes, rank < 2 ? COUNT : 0, MPI_INT, recv.bytes, (int[]){COUNT, COUNT, 0},
                    (int[]){0, COUNT, 0}, MPI_INT, 0, comm);
        const bool was_offloaded = is_offloaded(last_route());
        for (int other = 0; other < 2 && rank == 2 && call == 0; other++)
            MPI_Send(NULL, 0, MPI_INT, other, 0, comm);
        EXPECT(call > 0 || !was_offloaded);
        PMPI_Barrier(comm);
    }
    if (rank == 0)
        EXPECT_INTS(recv.bytes, 2 * COUNT, 0, 1);
    memory_free(send);
    memory_free(recv);
}

/* Across hosts, by default. */
static void sparse_calls_need_named_routes(void)
{
    enum { COUNT = 1 << 15 };
    MPI_Comm line;
    MPI_Cart_create(comm, 1, &ranks, &(int){0}, 0, &line);
    memory_t send = ints_new(2 * COUNT, rank, 0), recv = ints_new(2 * COUNT, -1, 0);
    MPI_Gather(send.bytes, COUNT, MPI_INT, recv.bytes, COUNT, MPI_INT, 0, line);
    EXPECT_ROUTE("nccl", "");
    MPI_Gather(send.bytes, COUNT / 4, MPI_INT, recv.bytes, COUNT / 4, MPI_INT, 0, line);
    EXPECT_ROUTE(fallback_route(), "too small for a vote across hosts");
    MPI_Neighbor_alltoall(send.bytes, COUNT, MPI_INT, recv.bytes, COUNT, MPI_INT, line);
    EXPECT_ROUTE(fallback_route(), "no vote across hosts unless routes is set");
    EXPECT(API(shunt_comm_set_routes)(line, "nccl") == SHUNT_OK);
    MPI_Neighbor_alltoall(send.bytes, COUNT, MPI_INT, recv.bytes, COUNT, MPI_INT, line);
    EXPECT_ROUTE("nccl", "");
    EXPECT_INTS((int *)recv.bytes + (rank ? 0 : COUNT), COUNT, !rank, 0);
    memory_free(send);
    memory_free(recv);
    MPI_Comm_free(&line);
}

const test_t sparse_tests[] = {
    {"a_neighbor_twice_on_a_grid", .run = a_neighbor_twice_on_a_grid},
    {"a_neighbor_twice_of_two_ranks", a_neighbor_twice_on_a_grid, .ranks = 2},
    {"a_neighbor_twice_in_a_graph", .run = a_neighbor_twice_in_a_graph},
    {"halos_in_one_array", halos_in_one_array, .ranks = 3},
    {"sparse_calls_that_disagree", sparse_calls_that_disagree, .ranks = 2},
    {"sparse_senders_leave_first", sparse_senders_leave_first, 2, .by_name = true},
    {"an_idle_rank_waits_for_large_blocks", an_idle_rank_waits_for_large_blocks, 3,
     .by_name = true},
    {"sparse_calls_need_named_routes", sparse_calls_need_named_routes, 2, .by_name = true},
    {0},
};
