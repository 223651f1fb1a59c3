/* A rank that only sends a small device buffer returns before the other ranks have come. */
#include "api.h"
#include "staged.h"
#include "tests/sim/machine.h"
#include "trial.h"

#include <string.h>

enum { MOST_INTS = 8 * KIB / sizeof(int), RING_LENGTH = 8 };

/* The ranks take turns, starting with `first`. Each begins when the one before it has ended. */
static void begin_turn(int first)
{
    if (rank != first)
        MPI_Recv(NULL, 0, MPI_INT, (rank + ranks - 1) % ranks, 0, comm, MPI_STATUS_IGNORE);
}

static void end_turn(int first)
{
    if ((rank + 1) % ranks != first)
        MPI_Ssend(NULL, 0, MPI_INT, (rank + 1) % ranks, 0, comm);
    PMPI_Barrier(comm);
}

/* A broadcast's root goes first, on device memory, and a reduction's root goes last. A scan goes in
 * rank order. */
static void take_turns(trial_t trial, kind_t input_kind, kind_t output_kind)
{
    const int first =
        scans(trial.collective) ? 0 : (trial_root(trial) + (trial.collective == REDUCE)) % ranks;
    trial.input_kind = rank == first ? DEVICE : input_kind;
    trial.output_kind = rank == first ? DEVICE : output_kind;
    begin_turn(first);
    EXPECT(trial_try(trial) == MPI_SUCCESS);
    EXPECT_ROUTE("peer", HOST_SLOTS);
    end_turn(first);
}

static void senders_leave_first(void)
{
    for (int variant = 0; variant < 4 * MEMORY_KINDS; variant++) {
        MPI_Comm team;
        MPI_Comm_dup(comm, &team);
        const kind_t kind = variant / 4;
        trial_t trial = {variant % 2 ? REDUCE : BCAST, .count = variant & 2 ? MOST_INTS : 1,
                         .seed = (uint64_t)variant, .comm = &team};
        take_turns(trial, kind, kind);
        EXPECT(trial_try((trial_t){ALLREDUCE, .count = 3, .comm = &team}) == MPI_SUCCESS);
        EXPECT(is_offloaded(last_route()));
        trial.seed += 100;
        take_turns(trial, DEVICE, kind);
        trial.in_place = true;
        take_turns(trial, kind, kind);
        MPI_Comm_free(&team);
    }
}

/* Pairs have padding, which the guards around the output and its image show to be untouched. */
static void eager_reductions(void)
{
    const struct {
        MPI_Datatype type;
        MPI_Op op;
    } kinds[] = {{MPI_DOUBLE_INT, MPI_MAXLOC},
                 {MPI_SHORT_INT, MPI_MINLOC},
                 {MPI_DOUBLE, MPI_PROD},
                 {MPI_UNSIGNED_CHAR, MPI_BXOR},
                 {MPI_C_FLOAT_COMPLEX, MPI_SUM}};
    for (size_t i = 0; i < 2 * COUNT_OF(kinds); i++) {
        trial_t trial = {REDUCE,    type_of(kinds[i / 2].type), operations, .count = 511,
                         .seed = i, .input_shift = i % 3};
        while (trial.operation->handle != kinds[i / 2].op)
            trial.operation++;
        take_turns(trial, DEVICE, i % 2 ? PAGEABLE : DEVICE);
    }
}

static void eager_scans(void)
{
    for (int variant = 0; variant < 8; variant++) {
        const trial_t trial = {variant % 2 ? SCAN : EXSCAN, .count = 100, .in_place = variant & 2,
                               .seed = (uint64_t)variant};
        take_turns(trial, DEVICE, variant & 4 ? PAGEABLE : DEVICE);
    }
}

static void a_strided_sender(void)
{
    MPI_Datatype type;
    MPI_Type_vector(50, 1, 2, MPI_INT, &type);
    MPI_Type_commit(&type);
    memory_t buffer = ints_new(100, 0, rank == 0);
    begin_turn(0);
    MPI_Bcast(buffer.bytes, rank ? 50 : 1, rank ? MPI_INT : type, 0, comm);
    EXPECT_ROUTE("peer", HOST_SLOTS);
    end_turn(0);
    EXPECT_INTS(buffer.bytes, 50, 0, rank ? 2 : 1);
    memory_free(buffer);
    MPI_Type_free(&type);
}

/* The receivers' type takes every other int, from the last to the first. */
static void strided_receivers(void)
{
    int sent[MOST_INTS], blank[2 * MOST_INTS], expected[2 * MOST_INTS];
    for (int i = 0; i < 2 * MOST_INTS; i++) {
        sent[i / 2] = i / 2;
        blank[i] = -1;
        expected[i] = i % 2 ? MOST_INTS - 1 - i / 2 : -1;
    }
    MPI_Datatype type;
    MPI_Type_vector(MOST_INTS, 1, -2, MPI_INT, &type);
    MPI_Type_commit(&type);
    memory_t buffer = memory_new(rank == 1 ? PAGEABLE : DEVICE, sizeof blank);
    copy(buffer.bytes, rank == 0 ? sent : blank, rank == 0 ? sizeof sent : sizeof blank);
    begin_turn(0);
    if (rank == 0)
        MPI_Bcast(buffer.bytes, MOST_INTS, MPI_INT, 0, comm);
    else
        MPI_Bcast(buffer.bytes + sizeof blank - sizeof(int), 1, type, 0, comm);
    EXPECT_ROUTE("peer", HOST_SLOTS);
    end_turn(0);
    if (rank > 0)
        EXPECT_BYTES(buffer.bytes, expected, sizeof expected);
    memory_free(buffer);
    MPI_Type_free(&type);
}

/* A second call finds whether the receiver's page has stayed on the host. */
static void managed_receivers_stay_on_the_host(void)
{
    memory_t buffer =
        rank == 0 ? memory_with(&(int){7}, sizeof(int)) : memory_new(MANAGED, sizeof(int));
    if (rank > 0)
        *(int *)buffer.bytes = 0;
    begin_turn(0);
    MPI_Bcast(buffer.bytes, 1, MPI_INT, 0, comm);
    EXPECT_ROUTE("peer", HOST_SLOTS);
    end_turn(0);
    MPI_Allreduce(MPI_IN_PLACE, buffer.bytes, 1, MPI_INT, MPI_SUM, comm);
    EXPECT(rank == 0 || took_route("mpi", "host buffer"));
    EXPECT_BYTES(buffer.bytes, &(int){7 * ranks}, sizeof(int));
    memory_free(buffer);
}

/* Rank 1's buffer is on its stack, where a call has the shortest way to the MPI. */
static void broadcast_int(MPI_Comm team, const memory_t *buffer, int value)
{
    int on_stack = rank == 0 ? value : -1;
    copy(buffer->bytes, &on_stack, sizeof on_stack);
    MPI_Bcast(rank == 1 ? (void *)&on_stack : buffer->bytes, 1, MPI_INT, 0, team);
    EXPECT_BYTES(rank == 1 ? (void *)&on_stack : buffer->bytes, &value, sizeof value);
}

static void expect_eager_or_fallback(bool is_eager, const char *reason)
{
    if (is_eager)
        EXPECT_ROUTE("peer", HOST_SLOTS);
    else if (rank == 0)
        EXPECT_ROUTE("staged", reason);
    else
        EXPECT(!is_offloaded(last_route()));
}

/* The root has freed the communicator before any other rank makes its first call. */
static void root_is_hundreds_ahead(void)
{
    MPI_Comm team;
    MPI_Comm_dup(comm, &team);
    const bool stages = rank == 0 || strcmp(fallback_route(), "staged") == 0;
    memory_t buffer = memory_new(stages ? DEVICE : PAGEABLE, sizeof(int));
    if (rank > 0)
        MPI_Recv(NULL, 0, MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE);
    for (int call = 0; call < 300; call++) {
        broadcast_int(team, &buffer, call);
        expect_eager_or_fallback(call < RING_LENGTH, "no room for an eager call");
    }
    MPI_Comm_free(&team);
    for (int other = 1; rank == 0 && other < ranks; other++)
        MPI_Send(NULL, 0, MPI_INT, other, 0, comm);
    memory_free(buffer);
}

/* A host has rings for 256 communicators of each rank, and gets them back when those are freed. */
static void rings_run_out(void)
{
    enum { TEAMS = 260, WITH_RINGS = 256 };
    MPI_Comm teams[TEAMS];
    memory_t buffer = memory_new(DEVICE, sizeof(int));
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < TEAMS; i++)
            MPI_Comm_dup(comm, &teams[i]);
        begin_turn(0);
        for (int i = 0; i < TEAMS; i++) {
            broadcast_int(teams[i], &buffer, round * TEAMS + i);
            expect_eager_or_fallback(i < WITH_RINGS, "too many communicators for eager calls");
        }
        end_turn(0);
        for (int i = 0; i < TEAMS; i++)
            MPI_Comm_free(&teams[i]);
    }
    memory_free(buffer);
}

/* Rank 1 has gone to the MPI. Rank 2 follows it at once, on host memory, though the root is late.
 */
static void a_rank_declines_first(void)
{
    memory_t buffer = memory_new(rank == 2 ? DEVICE : PAGEABLE, 2 * sizeof(int));
    copy(buffer.bytes, &(int){1}, sizeof(int));
    begin_turn(1);
    MPI_Reduce(buffer.bytes, buffer.bytes + sizeof(int), 1, MPI_INT, MPI_SUM, 0, comm);
    if (rank == 2)
        EXPECT_ROUTE("staged", OTHER_RANK);
    end_turn(1);
    if (rank == 0)
        EXPECT_BYTES(buffer.bytes + sizeof(int), &ranks, sizeof ranks);
    memory_free(buffer);
}

static bool broadcast_is_eager(int count, bool root_is_late)
{
    trial_t trial = {BCAST, .count = count};
    PMPI_Barrier(comm);
    trial.delay_us = (rank == trial_root(trial)) == root_is_late ? 20000 : 0;
    EXPECT(trial_try(trial) == MPI_SUCCESS);
    return !on_all_ranks(!took_route("peer", HOST_SLOTS));
}

/* These two need a GPU for each rank, since only an eager call then goes through host memory. */
static void kernels_serve_ranks_that_are_there(void)
{
    for (int tries = 0; broadcast_is_eager(1, true); tries++)
        EXPECT(tries < 500);
    EXPECT(is_offloaded(last_route()));
}

/* TEST_INTS is more than the settings let a sender leave with. */
static void senders_wait(void)
{
    for (int round = 0; round < 3; round++)
        EXPECT(!broadcast_is_eager(sim_option("TEST_INTS", 1), false));
}

static const int numbers[8] = {1, 2, 3, 4, 5, 6, 7, 8}, zeros[8];

/* Rank 0 has left its call when rank 1 makes another. */
static void late_rank_disagrees(void)
{
    const struct {
        collective_t sent, made;
        int count, root;
        const char *cause;
    } mismatches[] = {
        {BCAST, BCAST, 3, 0, "bcast on 16 bytes, root 0, but rank 1 calls bcast on 12 bytes"},
        {BCAST, BCAST, 4, 1, "root 0, but rank 1 calls bcast on 16 bytes, root 1"},
        {BCAST, ALLREDUCE, 4, 0, "but rank 1 calls allreduce"},
        {BCAST, REDUCE, 4, 1, "but rank 1 calls reduce"},
        {REDUCE, REDUCE, 5, 1, "but rank 1 calls reduce on 20 bytes"},
        {REDUCE, REDUCE, 4, 0,
         "root 1, but rank 1 calls reduce on 16 bytes of int32 with sum, root 0"},
    };
    memory_t send = memory_with(numbers, sizeof numbers), recv = memory_with(zeros, sizeof zeros);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    for (size_t i = 0; i < COUNT_OF(mismatches); i++) {
        request_t request = {rank == 0 ? mismatches[i].sent : mismatches[i].made,
                             send.bytes,
                             rank == 0 ? send.bytes : recv.bytes,
                             MPI_INT,
                             MPI_SUM,
                             rank == 0 ? mismatches[i].sent == REDUCE : mismatches[i].root,
                             .comm = comm};
        request.received.counts[rank] = rank == 0 ? 4 : mismatches[i].count;
        begin_turn(0);
        const int code = make_call(&request, false);
        if (rank == 0)
            EXPECT(code == MPI_SUCCESS);
        else
            expect_error(code, MPI_ERR_ARG, mismatches[i].cause);
        end_turn(0);
        EXPECT_BYTES(recv.bytes, zeros, sizeof zeros);
        take_turns((trial_t){BCAST, .count = 3, .seed = i}, DEVICE, DEVICE);
    }
    memory_free(send);
    memory_free(recv);
}

/* The receives are larger than any eager message. */
static void late_receive_is_roomy(void)
{
    static int expected[2 * MOST_INTS];
    memset(expected, rank, sizeof expected);
    memory_t buffer = memory_new(rank == 1 ? PAGEABLE : DEVICE, sizeof expected);
    copy(buffer.bytes, expected, sizeof expected);
    memcpy(expected, numbers, sizeof numbers);
    if (rank == 0)
        copy(buffer.bytes, numbers, sizeof numbers);
    begin_turn(0);
    MPI_Bcast(buffer.bytes, rank == 0 ? (int)COUNT_OF(numbers) : 2 * MOST_INTS, MPI_INT, 0, comm);
    EXPECT_ROUTE("peer", HOST_SLOTS);
    end_turn(0);
    EXPECT_BYTES(buffer.bytes, expected, sizeof expected);
    memory_free(buffer);
}

static void late_reduction_differs(void)
{
    memory_t send = memory_with(numbers, sizeof numbers), recv = memory_with(zeros, sizeof zeros);
    begin_turn(1);
    MPI_Reduce(send.bytes, recv.bytes, 1, MPI_INT, rank == 0 ? MPI_SUM : MPI_MAX, 0, comm);
    EXPECT_ROUTE("peer", HOST_SLOTS);
    end_turn(1);
    EXPECT_BYTES(recv.bytes, rank == 0 ? &ranks : zeros, sizeof(int));
    memory_free(send);
    memory_free(recv);
}

/* The sender has left two reductions. The root's first is refused in four ways, and repeated. */
static void late_root_repeats_its_call(void)
{
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    for (int on_host = 0; on_host < 2; on_host++) {
        int on_stack[8];
        memory_t buffer = memory_with(numbers, sizeof numbers);
        int *send = rank == 0 && on_host ? memcpy(on_stack, numbers, sizeof numbers) : buffer.bytes;
        int *recv = send + 4;
        begin_turn(1);
        if (rank == 0) {
            EXPECT(MPI_Reduce(send, send, 1, MPI_INT, MPI_SUM, 0, comm) != MPI_SUCCESS);
            EXPECT(MPI_Reduce(send, recv, 1, MPI_INT, MPI_MAXLOC, 0, comm) != MPI_SUCCESS);
            EXPECT(MPI_Reduce(send, recv, -1, MPI_INT, MPI_SUM, 0, comm) != MPI_SUCCESS);
            EXPECT(MPI_Reduce(send, NULL, 1, MPI_INT, MPI_SUM, 0, comm) != MPI_SUCCESS);
        }
        for (int i = 0; i < 2; i++) {
            EXPECT(MPI_Reduce(send + i, recv + i, 1, MPI_INT, MPI_SUM, 0, comm) == MPI_SUCCESS);
            EXPECT_ROUTE("peer", HOST_SLOTS);
        }
        end_turn(1);
        if (rank == 0)
            EXPECT_BYTES(recv, ((int[]){2, 4}), 2 * sizeof(int));
        EXPECT(trial_try((trial_t){ALLREDUCE, .count = 3}) == MPI_SUCCESS);
        EXPECT(is_offloaded(last_route()));
        memory_free(buffer);
    }
}

static void late_receive_overruns(void)
{
    memory_t buffer = memory_new(DEVICE, 2 * MIB);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    begin_turn(0);
    const int code = MPI_Bcast(buffer.bytes + (rank ? buffer.size - 1 : 0), 2, MPI_BYTE, 0, comm);
    if (rank == 1)
        expect_error(code, MPI_ERR_ARG, "the receive buffer is too small");
    end_turn(0);
    take_turns((trial_t){BCAST, .count = 3}, DEVICE, DEVICE);
    memory_free(buffer);
}

static void download_fails(void)
{
    if (!sim) {
        skip("it needs the simulated driver");
        return;
    }
    memory_t send = memory_with(numbers, sizeof numbers), recv = memory_with(zeros, sizeof zeros);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    for (int reduces = 0; reduces < 2; reduces++) {
        take_turns((trial_t){REDUCE, .count = 3}, DEVICE, DEVICE);
        begin_turn(0);
        sim->fail(rank == 0 ? "cuMemcpyAsync" : NULL, 1);
        const int code = reduces ? MPI_Reduce(send.bytes, recv.bytes, 8, MPI_INT, MPI_SUM, 1, comm)
                                 : MPI_Bcast(rank ? recv.bytes : send.bytes, 8, MPI_INT, 0, comm);
        sim->fail(NULL, 0);
        expect_error(code, rank == 0 ? MPI_ERR_NO_MEM : MPI_ERR_OTHER,
                     rank == 0 ? "cuMemcpyAsync" : "failed on rank 0");
        end_turn(0);
        EXPECT_BYTES(recv.bytes, zeros, sizeof zeros);
    }
    memory_free(send);
    memory_free(recv);
}

/* With SHUNT_LATE_IS_ERROR. Rank 2 never makes the call. */
static void a_sender_stays_away(void)
{
    memory_t send = memory_with(numbers, sizeof numbers), recv = memory_with(zeros, sizeof zeros);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    begin_turn(1);
    if (rank == 1)
        EXPECT(MPI_Reduce(send.bytes, NULL, 8, MPI_INT, MPI_SUM, 0, comm) == MPI_SUCCESS);
    if (rank == 0)
        expect_error(MPI_Reduce(send.bytes, recv.bytes, 8, MPI_INT, MPI_SUM, 0, comm),
                     MPI_ERR_OTHER, "rank 2 to send the data");
    end_turn(1);
    EXPECT_BYTES(recv.bytes, zeros, sizeof zeros);
    memory_free(send);
    memory_free(recv);
}

/* No rank waits for another between the calls, and roots stay for a while, so senders get ahead. */
static void eager_soak(void)
{
    enum { EAGER, OFFLOADED, FALLEN_BACK, ENDS };
    int ends[ENDS] = {0};
    memory_t on_device = memory_new(DEVICE, 32 * KIB), on_host = memory_new(PAGEABLE, 32 * KIB);
    char *const arenas[] = {on_device.bytes, on_host.bytes};
    for (int call = 0; call < sim_option("TEST_CALLS", 2000); call++) {
        const uint64_t phase = scramble((uint64_t)call / 16), common = scramble(phase + call);
        const uint64_t own = scramble(common + (uint64_t)rank + 1);
        trial_t trial = {common % 32 == 0 ? ALLREDUCE
                         : phase % 2      ? BCAST
                                          : REDUCE,
                         .count = 1 + (int)(common / 32 % (common & 1 << 20 ? 8 : MOST_INTS + 200)),
                         .seed = phase & 2 ? common : phase};
        trial.input_arena = arenas[own % 16 == 0];
        trial.output_arena = arenas[own / 16 % 16 == 0] + 16 * KIB;
        trial.delay_us = own / 256 % 8 == 0 ? (unsigned)(own >> 32) % 300 : 0;
        EXPECT(trial_try(trial) == MPI_SUCCESS);
        if (trial.collective != ALLREDUCE && trial.count <= MOST_INTS)
            ends[took_route("peer", HOST_SLOTS) ? EAGER
                 : is_offloaded(last_route())   ? OFFLOADED
                                                : FALLEN_BACK]++;
    }
    int least[ENDS];
    PMPI_Allreduce(ends, least, ENDS, MPI_INT, MPI_MIN, comm);
    EXPECT(memcmp(ends, least, sizeof ends) == 0);
    EXPECT(ends[EAGER] > 0 && ends[FALLEN_BACK] > 0);
    memory_free(on_device);
    memory_free(on_host);
}

/* With SHUNT_DETERMINISTIC. The senders fill their rings while the root sleeps, and then wait. */
static void ordered_sums_never_go_to_the_mpi(void)
{
    trial_t trial = {REDUCE, .count = 5};
    const int root = trial_root(trial);
    for (; trial.repetition < (uint64_t)3 * RING_LENGTH; trial.repetition++) {
        trial.delay_us = rank == root && trial.repetition == 0 ? 500000 : 0;
        EXPECT(trial_try(trial) == MPI_SUCCESS);
        EXPECT(strcmp(last_route(), "peer") == 0);
    }
}

const test_t eager_tests[] = {
    {"ordered_sums_never_go_to_the_mpi", ordered_sums_never_go_to_the_mpi, .by_name = true},
    {"senders_leave_first", .run = senders_leave_first},
    {"eager_reductions", .run = eager_reductions},
    {"eager_scans", .run = eager_scans},
    {"a_strided_sender", .run = a_strided_sender},
    {"strided_receivers", strided_receivers, .ranks = 3},
    {"managed_receivers_stay_on_the_host", .run = managed_receivers_stay_on_the_host},
    {"root_is_hundreds_ahead", root_is_hundreds_ahead, .ranks = 3},
    {"a_rank_declines_first", a_rank_declines_first, .ranks = 3},
    {"late_rank_disagrees", late_rank_disagrees, .ranks = 2},
    {"late_root_repeats_its_call", late_root_repeats_its_call, .ranks = 2},
    {"late_receive_overruns", late_receive_overruns, .ranks = 2},
    {"download_fails", download_fails, .ranks = 2},
    {"eager_soak", .run = eager_soak},
    {"rings_run_out", rings_run_out, 2, .by_name = true},
    {"kernels_serve_ranks_that_are_there", kernels_serve_ranks_that_are_there, .by_name = true},
    {"senders_wait", senders_wait, .by_name = true},
    {"late_receive_is_roomy", late_receive_is_roomy, 3, .by_name = true},
    {"late_reduction_differs", late_reduction_differs, 2, .by_name = true},
    {"a_sender_stays_away", a_sender_stays_away, 3, .by_name = true},
    {0},
};
