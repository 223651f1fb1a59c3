/* What the standard and Shunt promise of nonblocking and persistent collectives. */
#include "nonblocking.h"
#include "trial.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* These come in whole laps of the ring of decisions. */
static int calls_in_a_lap(void)
{
    return 64 * ranks;
}

/*
 * Rank 0 starts all its calls, and stops its GPU, before another starts any. After two laps on the
 * GPU and one on the host, the ring has no room for more.
 */
static void starts_never_wait(void)
{
    const int lap = calls_in_a_lap(), calls = 3 * lap + 10;
    memory_t buffer = addends(calls), spare = memory_new(DEVICE, MIB);
    int *on_host = allocate((size_t)lap * sizeof(int));
    MPI_Request *requests = allocate((size_t)calls * sizeof(MPI_Request));
    await_turn(0);
    for (int i = 0; i < calls; i++) {
        requests[i] = start_sum(i / lap == 2 ? on_host + i % lap : (int *)buffer.bytes + i, 1);
        if (i < 2 * lap)
            EXPECT_PEER();
        else if (i >= 3 * lap)
            EXPECT(strcmp(last_reason(), rank ? OTHER_RANK : "too many open calls") == 0);
    }
    CUDA(cuCtxSynchronize());
    memory_free(spare);
    pass_turn(0);
    for (int i = calls - 1; i >= 0; i--)
        finish(&requests[i]);
    EXPECT_SUMS(buffer.bytes, 2 * lap);
    EXPECT_INTS((int *)buffer.bytes + calls - 10, 10, ranks * (ranks - 1) / 2 + 3 * lap * ranks,
                ranks);
    requests[0] = start_sum(buffer.bytes, 1);
    EXPECT_PEER();
    finish(requests);
    free(requests);
    free(on_host);
    memory_free(buffer);
}

/* The run sets `deterministic`. Rank 0's last start finds no room until the others come. */
static void a_deterministic_sum_waits_for_room(void)
{
    const int lap = calls_in_a_lap(), last = 2 * lap;
    memory_t buffer = ints_new(last + 1, 0, 0);
    float *on_host = allocate((size_t)lap * sizeof(float));
    MPI_Request *requests = allocate((size_t)(last + 1) * sizeof(MPI_Request));
    await_turn(0);
    usleep(rank ? 100000 : 0);
    for (int i = 0; i <= last; i++) {
        if (i == last)
            pass_turn(0);
        MPI_Iallreduce(MPI_IN_PLACE, i / lap == 1 ? on_host + i % lap : (float *)buffer.bytes + i,
                       1, MPI_FLOAT, MPI_SUM, comm, &requests[i]);
    }
    EXPECT_PEER();
    for (int i = 0; i <= last; i++)
        finish(&requests[i]);
    free(requests);
    free(on_host);
    memory_free(buffer);
}

/* The others can complete only if rank 0's call advances while it sleeps, and while it receives. */
static void a_call_advances_by_itself(void)
{
    memory_t buffer = addends(LARGE), result = ints_new(LARGE, -1, 0);
    MPI_Request request;
    MPI_Iallreduce(buffer.bytes, result.bytes, LARGE, MPI_INT, MPI_SUM, comm, &request);
    for (int last = -1; rank == 0 && last == -1; usleep(1000))
        copy(&last, (int *)result.bytes + LARGE - 1, sizeof last);
    finish(&request);
    EXPECT_PEER();
    EXPECT_SUMS(result.bytes, LARGE);

    request = start_sum(buffer.bytes, LARGE);
    await_turn(ranks - 1);
    finish(&request);
    pass_turn(ranks - 1);
    EXPECT_SUMS(buffer.bytes, LARGE);
    memory_free(buffer);
    memory_free(result);
}

/* Rank 0 is in a blocking call, with the heap's lock, which the others join only after the wait. */
static void a_call_advances_beside_a_blocking_one(void)
{
    memory_t first = memory_new(POOL, LARGE * sizeof(int)), second = memory_new(POOL, first.size);
    memory_t values = addends(LARGE);
    for (int round = 0; round < 2; round++) {
        copy(first.bytes, values.bytes, first.size);
        copy(second.bytes, values.bytes, first.size);
        MPI_Request request = start_sum(first.bytes, LARGE);
        if (rank > 0)
            finish(&request);
        MPI_Allreduce(MPI_IN_PLACE, second.bytes, LARGE, MPI_INT, MPI_SUM, comm);
        EXPECT_ROUTE("peer", HEAP);
        finish(&request);
        EXPECT_ROUTE("peer", HEAP);
        EXPECT_SUMS(first.bytes, LARGE);
        EXPECT_SUMS(second.bytes, LARGE);
    }
    memory_free(first);
    memory_free(second);
    memory_free(values);
}

/* An upload precedes the start on the default stream, and a kernel that waits follows it. */
static void a_call_follows_only_earlier_work(void)
{
    memory_t buffer = addends(4), pinned = memory_new(PINNED, 8 * sizeof(int));
    volatile int *words = memset(pinned.bytes, 0, pinned.size);
    MPI_Request request = start_sum(buffer.bytes, 4);
    finish(&request);
    gpu_launch("test_fill", 1, NULL, (void *[]){&buffer.bytes, &(int){0}, &(unsigned){1}});
    for (int i = 0; i < 4; i++)
        words[4 + i] = rank + i;
    CUDA(cuMemcpyHtoDAsync((CUdeviceptr)buffer.bytes, pinned.bytes + 16, 16, NULL));
    request = start_sum(buffer.bytes, 4);
    gpu_launch("test_wait", 1, NULL, (void *[]){&words});
    finish(&request);
    EXPECT_PEER();
    EXPECT(words[2] == 0);
    words[0] = 1;
    EXPECT_SUMS(buffer.bytes, 4);
    memory_free(buffer);
    memory_free(pinned);
}

/* The ranks share a GPU. Closing a freed buffer's mapping would wait for the kernel. */
static void a_call_closes_no_mapping(void)
{
    enum { COUNT = MIB / 2 };
    memory_t buffer = addends(COUNT), pinned = memory_new(PINNED, 4 * sizeof(int));
    for (int round = 0; round < 4; round++) {
        volatile int *words = memset(pinned.bytes, 0, pinned.size);
        memory_t old = buffer;
        if (round == 1)
            memory_free(old); /* Its successor may get its address. */
        buffer = round < 3 ? addends(COUNT) : old;
        if (round == 0 || round == 2)
            memory_free(old);
        CUDA(cuCtxSynchronize());
        MPI_Request request = start_sum(buffer.bytes, COUNT);
        if (round > 0)
            gpu_launch("test_wait", 1, NULL, (void *[]){&words});
        finish(&request);
        EXPECT(words[2] == 0);
        words[0] = 1;
        EXPECT(round == 1 ? is_offloaded(last_route()) : took_route("peer", ""));
        if (round < 3)
            EXPECT_SUMS(buffer.bytes, COUNT);
    }
    EXPECT(!sim || sim->live(SIM_IPC_MAPPINGS) == (rank == 0 ? ranks - 1 : 0));
    memory_free(buffer);
    memory_free(pinned);
}

/* The root has overwritten and freed its buffer before another rank starts. */
static void a_sender_leaves_early(void)
{
    memory_t blocks = ints_new(2 * ranks, 0, 1), own = ints_new(2, -1, 0);
    MPI_Request request;
    await_turn(0);
    MPI_Iscatter(blocks.bytes, 2, MPI_INT, own.bytes, 2, MPI_INT, 0, comm, &request);
    finish(&request);
    EXPECT_ROUTE("peer", HOST_SLOTS);
    EXPECT_INTS(own.bytes, 2, 2 * rank, 1);
    fill_randomly(blocks.bytes, blocks.size, 1);
    memory_free(blocks);
    memory_free(own);
    pass_turn(0);
}

/* Each rank starts only after the one before it has finished. */
static void await_predecessor(void)
{
    if (rank > 0)
        PMPI_Recv(NULL, 0, MPI_BYTE, rank - 1, 0, comm, MPI_STATUS_IGNORE);
}

static void release_successor(void)
{
    if (rank + 1 < ranks)
        PMPI_Send(NULL, 0, MPI_BYTE, rank + 1, 0, comm);
}

static void finish_early(MPI_Request *request)
{
    finish(request);
    EXPECT_ROUTE("peer", HOST_SLOTS);
}

static void receivers_finish_in_turn(void)
{
    int counts[MAX_TEST_RANKS], places[MAX_TEST_RANKS] = {0};
    for (int r = 0; r < ranks; r++)
        counts[r] = r == 1 ? 0 : 2;
    memory_t send = ints_new(2 * ranks, 10 * rank, 1), recv = ints_new(2, 10 * rank, 1);
    MPI_Request request;
    await_predecessor();
    MPI_Ibcast(recv.bytes, 2, MPI_INT, 0, comm, &request);
    finish_early(&request);
    EXPECT_INTS(recv.bytes, 2, 0, 1);
    MPI_Iscatter(send.bytes, 2, MPI_INT, recv.bytes, 2, MPI_INT, 0, comm, &request);
    finish_early(&request);
    EXPECT_INTS(recv.bytes, 2, 2 * rank, 1);
    MPI_Iscatterv(send.bytes, counts, places, MPI_INT, recv.bytes, counts[rank], MPI_INT, 0, comm,
                  &request);
    finish_early(&request);
    EXPECT_INTS(recv.bytes, 2, rank == 1 ? 2 : 0, 1);
    MPI_Iexscan(send.bytes, recv.bytes, 2, MPI_INT, MPI_SUM, comm, &request);
    finish_early(&request);
    EXPECT_INTS(recv.bytes, 2, 5 * rank * (rank - 1), rank ? rank : 1);
    PERSISTENT(Scan_init)
    (MPI_IN_PLACE, send.bytes, 2, MPI_INT, MPI_SUM, comm, MPI_INFO_NULL, &request);
    MPI_Start(&request);
    finish_early(&request);
    EXPECT_INTS(send.bytes, 2, 5 * rank * (rank + 1), rank + 1);
    MPI_Request_free(&request);
    release_successor();
    memory_free(send);
    memory_free(recv);
}

/* The root waits for the last rank's word. In all, it leaves more messages than the host holds. */
static void receivers_finish_while_the_root_is_elsewhere(void)
{
    enum { CALLS = 100, ROUNDS = 9 };
    MPI_Request requests[CALLS];
    for (int round = 0; round < ROUNDS; round++) {
        memory_t send = ints_new(CALLS + ranks, round, 1), recv = ints_new(CALLS, -1, 0);
        await_predecessor();
        for (int i = 0; i < CALLS; i++)
            MPI_Iscatter((int *)send.bytes + i, 1, MPI_INT, (int *)recv.bytes + i, 1, MPI_INT, 0,
                         comm, &requests[i]);
        if (rank == 0) {
            release_successor();
            await_turn(ranks - 1);
        }
        for (int i = CALLS - 1; i >= 0; i--) {
            finish(&requests[i]);
            EXPECT_PEER();
        }
        if (rank > 0) {
            release_successor();
            await_turn(ranks - 1);
        }
        pass_turn(ranks - 1);
        EXPECT_INTS(recv.bytes, CALLS, round + rank, 1);
        requests[0] = start_sum(recv.bytes, 1); /* It follows the scatters on all ranks. */
        finish(requests);
        memory_free(send);
        memory_free(recv);
    }
}

/* Rank 0 is 256 calls ahead. Its next nonblocking call goes to the MPI, and its next start waits.
 */
static void a_sender_stays_within_reach(void)
{
    enum { MOST = 256 };
    memory_t buffer = addends(2);
    MPI_Request request, persistent;
    await_turn(0);
    PERSISTENT(Bcast_init)(buffer.bytes, 2, MPI_INT, 0, comm, MPI_INFO_NULL, &persistent);
    for (int i = 0; i < MOST; i++) {
        MPI_Ibcast(buffer.bytes, 2, MPI_INT, 0, comm, &request);
        finish(&request);
        EXPECT_PEER();
        MPI_Start(&persistent);
        finish(&persistent);
    }
    MPI_Ibcast(buffer.bytes, 2, MPI_INT, 0, comm, &request);
    EXPECT(strcmp(last_reason(), rank ? OTHER_RANK : "too many open calls") == 0);
    MPI_Start(&persistent);
    for (int i = 0, flag; i < 20 && rank == 0; i++, usleep(1000))
        EXPECT(MPI_Test(&persistent, &flag, MPI_STATUS_IGNORE) == MPI_SUCCESS && !flag);
    pass_turn(0);
    finish(&request);
    finish(&persistent);
    EXPECT_INTS(buffer.bytes, 2, 0, 1);
    MPI_Request_free(&persistent);
    memory_free(buffer);
}

/* Rank 1 sends one int, and the last rank is late. A loaded machine may need some tries. */
static void a_small_sender_waits_for_large_blocks(void)
{
    const int counts[] = {LARGE, 1, LARGE}, places[] = {0, LARGE, LARGE + 1};
    memory_t send = ints_new(LARGE, places[rank], 1), recv = ints_new(2 * LARGE + 1, -1, 0);
    MPI_Request request;
    await_turn(0);
    PERSISTENT(Gatherv_init)
    (send.bytes, counts[rank], MPI_INT, recv.bytes, counts, places, MPI_INT, 0, comm, MPI_INFO_NULL,
     &request);
    pass_turn(0);
    for (int tries = 0; tries == 0 || took_route("peer", HOST_SLOTS); tries++) {
        EXPECT(tries < 200);
        PMPI_Barrier(comm);
        usleep(rank == 2 ? 3000 : 0);
        MPI_Start(&request);
        finish(&request);
    }
    EXPECT_PEER();
    if (rank == 0)
        EXPECT_INTS(recv.bytes, 2 * LARGE + 1, 0, 1);
    MPI_Request_free(&request);
    memory_free(send);
    memory_free(recv);
}

static int free_request(MPI_Comm world, int key, void *request, void *unused)
{
    (void)world, (void)key, (void)unused;
    EXPECT(MPI_Request_free(request) == MPI_SUCCESS);
    puts("freed");
    return MPI_SUCCESS;
}

/* MPI_Finalize deletes the attributes of MPI_COMM_WORLD after Shunt has shut down. */
static void a_request_freed_in_finalize(void)
{
    static MPI_Request request;
    int key;
    memory_t buffer = addends(2);
    request = make_sum(MPI_IN_PLACE, buffer.bytes, 2);
    MPI_Start(&request);
    finish(&request);
    EXPECT_PEER();
    memory_free(buffer);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, free_request, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_WORLD, key, &request);
    MPI_Comm_free_keyval(&key);
}

static void the_first_rank_decides(void)
{
    const int sum = ranks * (ranks - 1) / 2;
    for (int first = 0; first < 2; first++) {
        memory_t buffer = memory_new(rank == 0 ? DEVICE : PAGEABLE, sizeof rank);
        copy(buffer.bytes, &rank, sizeof rank);
        await_turn(first);
        MPI_Request request = start_sum(buffer.bytes, 1);
        pass_turn(first);
        finish(&request);
        if (first == 0)
            EXPECT_ROUTE("peer", HOST_SLOTS);
        else
            EXPECT_ROUTE(rank ? "mpi" : cpu_reduction_route(), rank ? "host buffer" : OTHER_RANK);
        EXPECT_BYTES(buffer.bytes, &sum, sizeof sum);
        memory_free(buffer);
    }
}

static void every_operation_beside_host_ranks(void)
{
    static const collective_t reductions[] = {ALLREDUCE, REDUCE_SCATTER, REDUCE, SCAN, EXSCAN};
    const kind_t kind = rank == 1 ? PAGEABLE : DEVICE;
    uint64_t number = 0;
    for (const type_t *type = types; type->name; type++) {
        for (const operation_t *op = operations; op->name; op++) {
            if (!(type->groups & op->group))
                continue;
            number++;
            const collective_t collective = reductions[number % COUNT_OF(reductions)];
            /* That is more than one window, and not so much that the MPI gets the next call. */
            const int most = 60000 / type->extent / (scatters(collective) ? ranks : 1);
            const trial_t trial = {collective,
                                   type,
                                   op,
                                   number % 16 == 0 ? most : 37,
                                   .in_place = number % 3 == 0,
                                   .seed = number,
                                   .is_nonblocking = true,
                                   .input_kind = kind,
                                   .output_kind = kind};
            EXPECT(trial_try(trial) == MPI_SUCCESS);
            EXPECT_ROUTE("peer", HOST_SLOTS);
        }
    }
}

static void large_passes_lead_to_the_mpi(void)
{
    const kind_t kind = rank == 1 ? PAGEABLE : DEVICE;
    const trial_t trial = {ALLREDUCE, .count = LARGE, .is_nonblocking = true, .input_kind = kind,
                           .output_kind = kind};
    for (int i = 0; i < 3; i++) {
        EXPECT(trial_try(trial) == MPI_SUCCESS);
        EXPECT(took_route("peer", HOST_SLOTS) == (i < 2));
    }
    EXPECT(rank > 0 || strcmp(last_reason(), "after large calls through host memory") == 0);
}

/* The run makes every heap fail. */
static void without_a_route(void)
{
    EXPECT(trial_try((trial_t){ALLTOALL, .count = LARGE, .is_nonblocking = true}) == MPI_SUCCESS);
    EXPECT_ROUTE("peer", HOST_SLOTS);
}

static void across_hosts_a_start_is_staged(void)
{
    EXPECT(trial_try((trial_t){ALLREDUCE, .count = LARGE, .is_nonblocking = true}) == MPI_SUCCESS);
    EXPECT_ROUTE("staged", "nonblocking call across hosts");
}

static void behind_a_profiler(void)
{
    EXPECT(trial_try((trial_t){ALLREDUCE, .count = 9, .is_nonblocking = true}) == MPI_SUCCESS);
    EXPECT_ROUTE("staged", "completion calls are not intercepted");
}

/* The run has an MPI that can take device buffers, and ranks that take turns on a GPU. */
static void a_large_exchange_leads_to_the_mpi(void)
{
    memory_t send = ints_new(ranks * (int)MIB, rank, 0), recv = memory_new(DEVICE, send.size);
    for (int i = 0; i < 4; i++) {
        const int count = i < 3 ? (int)MIB : 9;
        MPI_Request request;
        fill_randomly(recv.bytes, recv.size, 1);
        MPI_Ialltoall(send.bytes, count, MPI_FLOAT, recv.bytes, count, MPI_FLOAT, comm, &request);
        finish(&request);
        EXPECT(i == 2 ? took_route("mpi", "the MPI is faster") : is_offloaded(last_route()));
        EXPECT_INTS((int *)recv.bytes + count, count, 1, 0);
    }
    memory_free(send);
    memory_free(recv);
}

enum { MIXED = 5, WAYS = 8 };

/* Completes some of the requests, and returns how many. */
static int complete_some(int way, MPI_Request requests[], int done_before)
{
    MPI_Status statuses[MIXED];
    int indices[MIXED], done = 0;
    switch (way) {
    case 0:
        MPI_Waitall(MIXED, requests, statuses);
        return MIXED;
    case 1:
        MPI_Testall(MIXED, requests, &done, statuses);
        return done ? MIXED : 0;
    case 2:
        MPI_Waitany(MIXED, requests, indices, statuses);
        return indices[0] != MPI_UNDEFINED;
    case 3:
        MPI_Testany(MIXED, requests, indices, &done, statuses);
        return done && indices[0] != MPI_UNDEFINED;
    case 4:
        MPI_Waitsome(MIXED, requests, &done, indices, statuses);
        return done;
    case 5:
        MPI_Testsome(MIXED, requests, &done, indices, statuses);
        return done;
    case 6:
        MPI_Test(&requests[done_before], &done, statuses);
        return done;
    default:
        MPI_Request_get_status(requests[done_before], &done, statuses);
        if (done)
            finish(&requests[done_before]);
        return done;
    }
}

/* Two offloaded requests, a staged receive, a persistent send on the host, and a barrier. */
static void every_completion_call(void)
{
    memory_t values = addends(LARGE), sums = ints_new(LARGE, 0, 0), message = ints_new(1, 0, 0);
    const int left = (rank + ranks - 1) % ranks;
    MPI_Request requests[MIXED];
    int sent;
    MPI_Send_init(&sent, 1, MPI_INT, (rank + 1) % ranks, 0, comm, &requests[0]);
    MPI_Request persistent = requests[1] = make_sum(values.bytes, sums.bytes, LARGE);
    for (int way = 0; way < WAYS; way++) {
        memory_t buffer = addends(3);
        fill_randomly(sums.bytes, sums.size, 1);
        sent = 10 * rank + way;
        MPI_Irecv(message.bytes, 1, MPI_INT, left, 0, comm, &requests[2]);
        MPI_Startall(2, requests);
        requests[3] = start_sum(buffer.bytes, 3);
        EXPECT_PEER();
        MPI_Ibarrier(comm, &requests[4]);
        for (int done = 0; done < MIXED;)
            done += complete_some(way, requests, done);
        EXPECT(requests[1] == persistent && requests[3] == MPI_REQUEST_NULL);
        EXPECT_SUMS(sums.bytes, LARGE);
        EXPECT_SUMS(buffer.bytes, 3);
        EXPECT_INTS(message.bytes, 1, 10 * left + way, 0);
        memory_free(buffer);
    }
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
    EXPECT(requests[1] == MPI_REQUEST_NULL);
    memory_free(values);
    memory_free(sums);
    memory_free(message);
}

/* The other ranks start the collective only after rank 0 has had its message. */
static void waitany_returns_another_request(void)
{
    memory_t buffer = addends(1);
    MPI_Request requests[2];
    int index, flag;
    await_turn(0);
    requests[0] = start_sum(buffer.bytes, 1);
    MPI_Irecv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF, &requests[1]);
    MPI_Send(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF);
    if (rank == 0) {
        MPI_Waitany(2, requests, &index, MPI_STATUS_IGNORE);
        MPI_Test(requests, &flag, MPI_STATUS_IGNORE);
        EXPECT(index == 1 && !flag);
    }
    pass_turn(0);
    finish(&requests[0]);
    finish(&requests[1]);
    EXPECT_SUMS(buffer.bytes, 1);
    memory_free(buffer);
}

static void an_inactive_request(void)
{
    memory_t send = ints_new(2, -1, 0), recv = ints_new(2, -1, 0);
    MPI_Request requests[] = {MPI_REQUEST_NULL, make_sum(send.bytes, recv.bytes, 2)};
    for (int round = 0; round < 3; round++) {
        MPI_Status status;
        int index, flag, count;
        MPI_Testany(2, requests, &index, &flag, &status);
        EXPECT(flag && index == MPI_UNDEFINED);
        copy(send.bytes, (int[]){round, round + 1}, send.size);
        MPI_Start(&requests[1]);
        MPI_Waitany(2, requests, &index, &status);
        MPI_Get_count(&status, MPI_INT, &count);
        EXPECT(index == 1 && count == 0 && requests[1] != MPI_REQUEST_NULL);
        EXPECT_PEER();
        EXPECT_INTS(recv.bytes, 2, round * ranks, ranks);
        MPI_Test(&requests[1], &flag, &status);
        EXPECT(flag);
    }
    MPI_Request_free(&requests[1]);
    memory_free(send);
    memory_free(recv);
}

/* On a periodic N x 1 grid the sender's block s arrives as block s ^ 1. */
static void a_neighbor_twice_in_a_start(void)
{
    MPI_Comm grid;
    MPI_Request request;
    MPI_Cart_create(comm, 2, (int[]){ranks, 1}, (int[]){1, 1}, 0, &grid);
    memory_t send = ints_new(4, 4 * rank, 1), recv = ints_new(4, -1, 0);
    MPI_Ineighbor_alltoall(send.bytes, 1, MPI_INT, recv.bytes, 1, MPI_INT, grid, &request);
    MPI_Comm_free(&grid);
    finish(&request);
    EXPECT_PEER();
    const int expected[] = {4 * ((rank + ranks - 1) % ranks) + 1, 4 * ((rank + 1) % ranks),
                            4 * rank + 3, 4 * rank + 2};
    EXPECT_BYTES(recv.bytes, expected, sizeof expected);
    memory_free(send);
    memory_free(recv);
}

/* The request is never freed, and outlives its buffer and its communicator. */
static void a_buffer_freed_before_its_request(void)
{
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    memory_t buffer = addends(LARGE);
    MPI_Request request = make_sum(MPI_IN_PLACE, buffer.bytes, LARGE);
    MPI_Start(&request);
    expect_error(MPI_Start(&request), MPI_ERR_ARG, "active already");
    finish(&request);
    EXPECT_SUMS(buffer.bytes, LARGE);
    if (rank == 1)
        memory_free(buffer);
    EXPECT(MPI_Start(&request) == MPI_SUCCESS);
    EXPECT(MPI_Wait(&request, MPI_STATUS_IGNORE) != MPI_SUCCESS);
    if (rank != 1)
        memory_free(buffer);
}

/* The call after it succeeds, and only the request that has failed has an error in its status. */
static void a_failure_is_the_requests_error(void)
{
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    for (kind_t kind = DEVICE; kind <= PAGEABLE; kind += PAGEABLE) {
        memory_t wrong = memory_new(rank == 1 ? kind : DEVICE, KIB), right = addends(2);
        MPI_Request requests[2];
        MPI_Status statuses[2];
        fill_randomly(wrong.bytes, KIB, 1);
        await_turn(0);
        requests[0] = start_sum(wrong.bytes, rank == 1 ? 3 : 2);
        pass_turn(0);
        requests[1] = start_sum(right.bytes, 2);
        expect_error(MPI_Waitall(2, requests, statuses), MPI_ERR_IN_STATUS, "the ranks disagree");
        EXPECT(statuses[0].MPI_ERROR != MPI_SUCCESS && statuses[1].MPI_ERROR == MPI_SUCCESS);
        EXPECT_SUMS(right.bytes, 2);
        memory_free(wrong);
        memory_free(right);
    }
}

/* Rank 1's first attempt comes before the decision in one round, and after it in the other. */
static void a_refused_start_is_repeated(void)
{
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    for (int first = 1; first >= 0; first--) {
        memory_t buffer = addends(2);
        MPI_Request request;
        await_turn(first);
        EXPECT(rank != 1 || MPI_Iallreduce(MPI_IN_PLACE, buffer.bytes, 2, MPI_DATATYPE_NULL,
                                           MPI_SUM, comm, &request) != MPI_SUCCESS);
        request = start_sum(buffer.bytes, 2);
        pass_turn(first);
        finish(&request);
        EXPECT(is_offloaded(last_route()) == (first == 0));
        EXPECT_SUMS(buffer.bytes, 2);
        memory_free(buffer);
    }
}

const test_t nonblocking_tests[] = {
    {"starts_never_wait", .run = starts_never_wait},
    {"a_call_advances_by_itself", .run = a_call_advances_by_itself},
    {"a_call_advances_beside_a_blocking_one", .run = a_call_advances_beside_a_blocking_one},
    {"a_call_follows_only_earlier_work", .run = a_call_follows_only_earlier_work},
    {"a_sender_leaves_early", .run = a_sender_leaves_early},
    {"receivers_finish_in_turn", .run = receivers_finish_in_turn},
    {"receivers_finish_while_the_root_is_elsewhere",
     .run = receivers_finish_while_the_root_is_elsewhere},
    {"a_sender_stays_within_reach", .run = a_sender_stays_within_reach},
    {"the_first_rank_decides", .run = the_first_rank_decides},
    {"every_operation_beside_host_ranks", .run = every_operation_beside_host_ranks},
    {"large_passes_lead_to_the_mpi", .run = large_passes_lead_to_the_mpi},
    {"every_completion_call", .run = every_completion_call},
    {"waitany_returns_another_request", .run = waitany_returns_another_request},
    {"an_inactive_request", .run = an_inactive_request},
    {"a_neighbor_twice_in_a_start", .run = a_neighbor_twice_in_a_start},
    {"a_buffer_freed_before_its_request", .run = a_buffer_freed_before_its_request},
    {"a_failure_is_the_requests_error", .run = a_failure_is_the_requests_error},
    {"a_refused_start_is_repeated", .run = a_refused_start_is_repeated},
    {"a_deterministic_sum_waits_for_room", a_deterministic_sum_waits_for_room, .by_name = true},
    {"a_call_closes_no_mapping", a_call_closes_no_mapping, .by_name = true},
    {"a_small_sender_waits_for_large_blocks", a_small_sender_waits_for_large_blocks,
     .by_name = true},
    {"a_request_freed_in_finalize", a_request_freed_in_finalize, .by_name = true},
    {"behind_a_profiler", behind_a_profiler, .by_name = true},
    {"a_large_exchange_leads_to_the_mpi", a_large_exchange_leads_to_the_mpi, .by_name = true},
    {"without_a_route", without_a_route, .by_name = true},
    {"across_hosts_a_start_is_staged", across_hosts_a_start_is_staged, .by_name = true},
    {0},
};
