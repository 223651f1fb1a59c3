/* A program on host buffers must not be able to tell that Shunt is there. */
#include "spy.h"
#include "trial.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static MPI_Comm by_dup(void)
{
    MPI_Comm made;
    MPI_Comm_dup(comm, &made);
    return made;
}

static MPI_Comm by_idup(void)
{
    MPI_Comm made;
    MPI_Request request;
    MPI_Comm_idup(comm, &made, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    return made;
}

/* The first duplicate is gone before it was ever used. */
static MPI_Comm by_two_dups(void)
{
    MPI_Comm first, second;
    MPI_Comm_dup(comm, &first);
    MPI_Comm_dup_with_info(first, MPI_INFO_NULL, &second);
    PMPI_Comm_free(&first);
    return second;
}

static MPI_Comm by_split(void)
{
    MPI_Comm made;
    MPI_Comm_split(comm, rank % 2, -rank, &made);
    return made;
}

static MPI_Comm by_split_type(void)
{
    MPI_Comm made;
    MPI_Comm_split_type(comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &made);
    return made;
}

static MPI_Comm from_group(bool by_parent)
{
    MPI_Comm made = MPI_COMM_NULL;
    MPI_Group all, rest;
    MPI_Comm_group(comm, &all);
    MPI_Group_excl(all, 1, (int[]){0}, &rest);
    if (by_parent)
        MPI_Comm_create(comm, rest, &made);
    else if (rank > 0)
        MPI_Comm_create_group(comm, rest, 7, &made);
    MPI_Group_free(&all);
    MPI_Group_free(&rest);
    return made;
}

static MPI_Comm by_create(void)
{
    return from_group(true);
}

static MPI_Comm by_create_group(void)
{
    return from_group(false);
}

static MPI_Comm by_cart_sub(void)
{
    MPI_Comm grid, row;
    MPI_Cart_create(comm, 2, (int[]){2, 2}, (int[]){0, 1}, 0, &grid);
    MPI_Cart_sub(grid, (int[]){0, 1}, &row);
    MPI_Comm_free(&grid);
    return row;
}

static MPI_Comm by_graph(void)
{
    MPI_Comm made;
    MPI_Graph_create(comm, 4, (int[]){1, 2, 3, 4}, (int[]){1, 0, 3, 2}, 0, &made);
    return made;
}

/*
 * The parent is new, since Open MPI 4.1 can hang here on one that has had about 24 nonblocking
 * collectives, its own constructors' included.
 */
static MPI_Comm by_dist_graph(void)
{
    MPI_Comm parent = by_dup(), made;
    MPI_Dist_graph_create(parent, 1, &rank, (int[]){1}, (int[]){rank ^ 1}, (int[]){1},
                          MPI_INFO_NULL, 0, &made);
    MPI_Comm_free(&parent);
    return made;
}

static MPI_Comm by_adjacent_graph(void)
{
    MPI_Comm made;
    const int partner[] = {rank ^ 1}, weight[] = {1};
    MPI_Dist_graph_create_adjacent(comm, 1, partner, weight, 1, partner, weight, MPI_INFO_NULL, 0,
                                   &made);
    return made;
}

static MPI_Comm by_merge(void)
{
    MPI_Comm half = by_split(), inter, made;
    MPI_Intercomm_create(half, 0, comm, rank % 2 ? 2 : 3, 5, &inter);
    MPI_Intercomm_merge(inter, rank % 2, &made);
    MPI_Comm_free(&inter);
    MPI_Comm_free(&half);
    return made;
}

/* Each for four ranks. */
static MPI_Comm (*const constructors[])(void) = {
    by_dup,          by_idup,     by_two_dups, by_split,      by_split_type,     by_create,
    by_create_group, by_cart_sub, by_graph,    by_dist_graph, by_adjacent_graph, by_merge};

/* The root leaves its broadcast before rank 1 has entered it, as every MPI lets a small one do. */
static void broadcast_then_send(MPI_Comm team)
{
    int member, value, message = 0;
    MPI_Comm_rank(team, &member);
    value = member == 0 ? 42 : 0;
    if (member == 1)
        MPI_Recv(&message, 1, MPI_INT, 0, 0, team, MPI_STATUS_IGNORE);
    MPI_Bcast(&value, 1, MPI_INT, 0, team);
    if (member == 0)
        MPI_Ssend(&message, 1, MPI_INT, 1, 0, team);
    EXPECT(value == 42);
    EXPECT_ROUTE("mpi", "host buffer");
}

static void first_calls_do_not_wait(void)
{
    for (size_t i = 0; i < COUNT_OF(constructors); i++) {
        MPI_Comm team = constructors[i]();
        if (team == MPI_COMM_NULL)
            continue;
        broadcast_then_send(team);
        trial_run((trial_t){BCAST, .count = 20000, .comm = &team}, "");
        MPI_Comm_free(&team);
    }
}

static void make_host_calls(MPI_Comm team, int count)
{
    for (collective_t collective = 0; collective < COLLECTIVES; collective++)
        EXPECT(trial_try((trial_t){collective, .count = count, .comm = &team,
                                   .input_kind = PAGEABLE, .output_kind = PAGEABLE}) ==
               MPI_SUCCESS);
}

static void host_calls_send_nothing(void)
{
    for (size_t i = 0; i < COUNT_OF(constructors); i++) {
        const bool agrees_on_key =
            constructors[i] == by_create_group || constructors[i] == by_merge;
        long before = spy()->count(SPY_ROUNDS);
        MPI_Comm team = constructors[i]();
        if (team == MPI_COMM_NULL)
            continue;
        EXPECT(spy()->count(SPY_ROUNDS) - before == agrees_on_key);
        make_host_calls(team, spans_hosts(team) ? 100 : 50000);
        MPI_Comm_free(&team);
        EXPECT(spy()->count(SPY_ROUNDS) - before == agrees_on_key);
    }
    EXPECT(spy()->count(SPY_ROUNDS) > 0); /* Those of start-up. */
    EXPECT(!sim || sim->live(SIM_STREAMS) + sim->live(SIM_REGISTRATIONS) == 0);
}

/* On one host, with more ranks than can pass offers on a board. */
static void many_ranks_send_nothing(void)
{
    long before = spy()->count(SPY_ROUNDS);
    broadcast_then_send(comm);
    trial_run((trial_t){ALLREDUCE, .count = 50000, .input_kind = PAGEABLE, .output_kind = PAGEABLE},
              "host buffer");
    EXPECT(spy()->count(SPY_ROUNDS) == before);
    EXPECT(trial_try((trial_t){ALLREDUCE, .count = 20000}) == MPI_SUCCESS);
    EXPECT_ROUTE("nccl", HEAP);
}

static long calls_when_disabled;

static void check_that_finalize_was_quiet(void)
{
    if (spy()->count(SPY_ROUNDS) != calls_when_disabled)
        _exit(EXIT_FAILURE);
}

/* SHUNT_DISABLE=1. */
static void disabled_does_nothing(void)
{
    long queries = spy()->count(SPY_QUERIES);
    calls_when_disabled = spy()->count(SPY_ROUNDS);
    for (size_t i = 0; i < COUNT_OF(constructors); i++) {
        MPI_Comm team = constructors[i]();
        if (team == MPI_COMM_NULL)
            continue;
        make_host_calls(team, 50000);
        EXPECT_ROUTE("mpi", "disabled");
        MPI_Comm_free(&team);
    }
    EXPECT(spy()->count(SPY_QUERIES) == queries && queries > 0);
    EXPECT(atexit(check_that_finalize_was_quiet) == 0);
}

/* A rank that declines has freed each communicator, and made others, before the last has looked. */
static void root_runs_ahead(void)
{
    enum { TEAMS = 8 };
    MPI_Comm teams[TEAMS], other;
    memory_t buffer = memory_new(rank == 0 ? PAGEABLE : DEVICE, sizeof(int));
    for (int i = 0; i < TEAMS; i++)
        teams[i] = by_dup();
    if (rank == 1)
        MPI_Recv(NULL, 0, MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE);
    for (int i = 0; i < TEAMS; i++) {
        copy(buffer.bytes, &(int){rank == 0 ? i : -1}, sizeof i);
        MPI_Bcast(buffer.bytes, 1, MPI_INT, 0, teams[i]);
        EXPECT_ROUTE(rank == 0 ? "mpi" : fallback_route(), rank == 0 ? "host buffer" : OTHER_RANK);
        EXPECT_BYTES(buffer.bytes, &i, sizeof i);
        MPI_Comm_free(&teams[i]);
        MPI_Comm_dup(MPI_COMM_SELF, &other);
        trial_run((trial_t){ALLREDUCE, .count = 1, .comm = &other}, "");
        MPI_Comm_free(&other);
    }
    if (rank == 0)
        MPI_Send(NULL, 0, MPI_INT, 1, 0, comm);
    memory_free(buffer);
}

/* It is offloaded from the first call that waits for all ranks anyway. */
static void hidden_constructor(void)
{
    MPI_Comm team;
    PMPI_Comm_split(comm, 0, rank, &team);
    broadcast_then_send(team);
    trial_run((trial_t){BCAST, .count = 9, .comm = &team},
              "communicator's constructor was not intercepted");
    trial_run((trial_t){ALLREDUCE, .count = 20000, .comm = &team}, "");
    trial_run((trial_t){BCAST, .count = 20000, .comm = &team}, "");
    MPI_Comm_free(&team);
}

/* Open MPI copies attributes in this constructor, as if it were a duplication. */
static void groups_are_no_duplicates(void)
{
    MPI_Group all, reversed, pair;
    MPI_Comm_group(comm, &all);
    MPI_Group_incl(all, 4, (int[]){3, 2, 1, 0}, &reversed);
    MPI_Group_incl(all, 2, (int[]){2, 1}, &pair);
    for (int round = 0; round < 4; round++) {
        MPI_Comm team;
        if (round < 2 || rank == 1 || rank == 2) {
            (round % 2 ? PMPI_Comm_create_group
                       : MPI_Comm_create_group)(comm, round < 2 ? reversed : pair, 3, &team);
            trial_run((trial_t){ALLGATHER, .count = 20000, .comm = &team}, "");
            MPI_Comm_free(&team);
        }
        team = by_dup();
        trial_run((trial_t){BCAST, .count = 20000, .comm = &team}, "");
        MPI_Comm_free(&team);
    }
    MPI_Group_free(&all);
    MPI_Group_free(&reversed);
    MPI_Group_free(&pair);
}

/* Across hosts it has no size by which all ranks could know that it is worth a vote. */
static void alltoallv_waits_for_a_device_call(void)
{
    MPI_Comm team = by_dup();
    trial_run((trial_t){ALLTOALLV, .count = 20000, .comm = &team},
              "no vote before an offloaded call");
    EXPECT(trial_try((trial_t){ALLREDUCE, .count = 20000, .comm = &team}) == MPI_SUCCESS);
    EXPECT(trial_try((trial_t){ALLTOALLV, .count = 20000, .comm = &team}) == MPI_SUCCESS);
    EXPECT_ROUTE("nccl", "");
    MPI_Comm_free(&team);
}

/* Ranks share their GPUs across hosts, so Shunt makes a communicator of its own. */
static void handlers_are_left_alone(void)
{
    long before = spy()->count(SPY_HANDLERS);
    trial_run((trial_t){ALLREDUCE, .count = 20000}, HEAP);
    EXPECT(spy()->count(SPY_HANDLERS) - before == 1); /* That of Shunt's own. */
}

/* TEST_CHILD is a program that merges with its parent and adds 100. TEST_CHILD_PRELOAD is its own.
 */
static void spawned_child(void)
{
    MPI_Comm inter, merged, duplicate, own;
    char preload[4096];
    snprintf(preload, sizeof preload, "LD_PRELOAD=%s", getenv("TEST_CHILD_PRELOAD"));
    char *arguments[] = {preload, getenv("TEST_CHILD"), NULL};
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    if (MPI_Comm_spawn("env", arguments, 1, MPI_INFO_NULL, 0, comm, &inter, MPI_ERRCODES_IGNORE) !=
        MPI_SUCCESS) {
        skip("this MPI cannot spawn");
        return;
    }
    MPI_Intercomm_merge(inter, 0, &merged);
    int sum = 1;
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, merged);
    EXPECT(sum == ranks + 100);

    MPI_Comm_dup(merged, &duplicate);
    memory_t buffer = memory_with(&(int){1}, sizeof sum);
    MPI_Allreduce(MPI_IN_PLACE, buffer.bytes, 1, MPI_INT, MPI_SUM, duplicate);
    EXPECT_ROUTE(fallback_route(), "communicator reaches another job");
    EXPECT_BYTES(buffer.bytes, &sum, sizeof sum);
    memory_free(buffer);

    MPI_Comm_split(merged, 0, 0, &own);
    trial_run((trial_t){BCAST, .count = 9, .comm = &own}, "");
    MPI_Comm_free(&own);
    MPI_Comm_free(&duplicate);
    MPI_Comm_free(&merged);
    MPI_Comm_disconnect(&inter);
}

const test_t host_call_tests[] = {
    {"first_calls_do_not_wait", first_calls_do_not_wait, .ranks = 4},
    {"hidden_constructor", hidden_constructor, .ranks = 2},
    {"groups_are_no_duplicates", groups_are_no_duplicates, .ranks = 4},
    {"alltoallv_waits_for_a_device_call", alltoallv_waits_for_a_device_call, 2, .by_name = true},
    {"root_runs_ahead", root_runs_ahead, .ranks = 2, .by_name = true},
    {"host_calls_send_nothing", host_calls_send_nothing, .ranks = 4, .by_name = true},
    {"many_ranks_send_nothing", many_ranks_send_nothing, .by_name = true},
    {"disabled_does_nothing", disabled_does_nothing, .ranks = 4, .by_name = true},
    {"handlers_are_left_alone", handlers_are_left_alone, .by_name = true},
    {"spawned_child", spawned_child, .by_name = true},
    {0},
};
