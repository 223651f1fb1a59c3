/*
 * Keeps many random collectives open on several communicators. Each rank interleaves the
 * communicators in an order of its own, and ends the calls in another. The results are worked out
 * here, from the inputs.
 */
#include "collective.h"
#include "expectation.h"
#include "staged.h"
#include "tests/sim/machine.h"

#include <pthread.h>
#include <stdlib.h>

enum { COMMUNICATORS = 3, CALLS_EACH = 6, CALLS = COMMUNICATORS * CALLS_EACH, MOST = 20000 };
enum { PERSISTENT_SUMS = 3, OPEN = CALLS + PERSISTENT_SUMS };

typedef struct {
    request_t request;
    int count, key;
    memory_t send, recv;
} open_call_t;

/* What one thread works with. The buffers of each kind are kept, since freeing waits for the GPU.
 */
typedef struct {
    MPI_Comm communicators[COMMUNICATORS];
    open_call_t calls[OPEN];
    MPI_Request requests[OPEN];
    int *values;
    uint64_t shared, own;
    long rounds, offloaded;
} worker_t;

static int input_of(const open_call_t *call, int owner, int index)
{
    return call->key + 1000003 * owner + 7 * index;
}

static int sum_of(const open_call_t *call, int owners, int index)
{
    int sum = 0;
    for (int owner = 0; owner < owners; owner++)
        sum += input_of(call, owner, index);
    return sum;
}

static int output_of(const open_call_t *call, int index)
{
    const int count = call->count;
    switch (call->request.collective) {
    case ALLGATHER:
        return input_of(call, index / count, index % count);
    case ALLTOALL:
        return input_of(call, index / count, rank * count + index % count);
    case REDUCE_SCATTER_BLOCK:
        return sum_of(call, ranks, rank * count + index);
    case BCAST:
        return input_of(call, call->request.root, index);
    case SCAN:
        return sum_of(call, rank + 1, index);
    default:
        return sum_of(call, ranks, index);
    }
}

static void fill(worker_t *w, open_call_t *call)
{
    const collective_t collective = call->request.collective;
    const int count = call->count * (exchanges(collective) || scatters(collective) ? ranks : 1);
    call->key = roll(&w->shared, 1000);
    for (int i = 0; i < count; i++)
        w->values[i] = input_of(call, rank, i);
    copy((collective == BCAST ? call->recv : call->send).bytes, w->values, count * sizeof(int));
}

static void check(worker_t *w, const open_call_t *call)
{
    const collective_t collective = call->request.collective;
    const int count = call->count * (exchanges(collective) || gathers(collective) ? ranks : 1);
    w->offloaded += is_offloaded(last_route());
    if (collective == REDUCE && rank != call->request.root)
        return;
    for (int i = 0; i < count; i++)
        w->values[i] = output_of(call, i);
    EXPECT_BYTES(call->recv.bytes, w->values, count * sizeof(int));
}

static void choose(worker_t *w, open_call_t *call, collective_t collective, MPI_Comm team)
{
    call->count = 1 + roll(&w->shared, roll(&w->shared, 8) ? 300 : MOST);
    call->request = (request_t){collective, call->send.bytes,        call->recv.bytes, MPI_INT,
                                MPI_SUM,    roll(&w->shared, ranks), .comm = team};
    call->request.received.counts[rank] = call->count;
}

static void start_all(worker_t *w)
{
    int started[COMMUNICATORS + PERSISTENT_SUMS] = {0};
    for (int left = OPEN; left > 0;) {
        const int queue = roll(&w->own, COUNT_OF(started));
        const bool is_persistent = queue >= COMMUNICATORS;
        if (started[queue] == (is_persistent ? 1 : CALLS_EACH))
            continue;
        const int index =
            is_persistent ? CALLS + queue - COMMUNICATORS : queue * CALLS_EACH + started[queue];
        EXPECT((is_persistent
                    ? MPI_Start(&w->requests[index])
                    : start_call(&w->calls[index].request, &w->requests[index])) == MPI_SUCCESS);
        started[queue]++;
        left--;
    }
}

static void end_all(worker_t *w)
{
    bool has_ended[OPEN] = {0};
    for (int left = OPEN; left > 0;) {
        int index = roll(&w->own, OPEN), flag = !has_ended[index];
        const int way = roll(&w->own, 3);
        if (flag && way == 0)
            EXPECT(MPI_Wait(&w->requests[index], MPI_STATUS_IGNORE) == MPI_SUCCESS);
        else if (flag && way == 1)
            EXPECT(MPI_Test(&w->requests[index], &flag, MPI_STATUS_IGNORE) == MPI_SUCCESS);
        else if (flag && index < CALLS)
            EXPECT(MPI_Waitany(CALLS, w->requests, &index, MPI_STATUS_IGNORE) == MPI_SUCCESS);
        else
            continue;
        if (!flag)
            continue;
        check(w, &w->calls[index]);
        has_ended[index] = true;
        left--;
    }
}

static void play_round(worker_t *w, open_call_t *blocking)
{
    static const collective_t kinds[] = {ALLREDUCE, ALLGATHER, REDUCE_SCATTER_BLOCK, REDUCE, BCAST,
                                         ALLTOALL,  SCAN};
    for (int i = 0; i < OPEN; i++) {
        if (i < CALLS)
            choose(w, &w->calls[i], kinds[roll(&w->shared, COUNT_OF(kinds))],
                   w->communicators[i / CALLS_EACH]);
        fill(w, &w->calls[i]);
    }
    choose(w, blocking, ALLREDUCE, w->communicators[roll(&w->shared, COMMUNICATORS)]);
    fill(w, blocking);
    start_all(w);
    EXPECT(make_call(&blocking->request, false) == MPI_SUCCESS);
    check(w, blocking);
    end_all(w);
}

/* One rank has host memory in a few of the calls that may have it. */
static void allocate_buffers(worker_t *w, open_call_t *call, bool may_be_on_host)
{
    static const kind_t kinds[] = {DEVICE, DEVICE, POOL, VMM};
    const size_t bytes = (size_t)ranks * MOST * sizeof(int);
    const bool is_on_host = roll(&w->shared, 8 * ranks) == rank && may_be_on_host;
    call->send = memory_new(is_on_host ? PAGEABLE : kinds[roll(&w->own, COUNT_OF(kinds))], bytes);
    call->recv = memory_new(is_on_host ? PINNED : kinds[roll(&w->own, COUNT_OF(kinds))], bytes);
}

static void *work(void *argument)
{
    worker_t *w = argument;
    open_call_t blocking;
    CUDA(cuCtxSetCurrent(context));
    w->values = allocate((size_t)ranks * MOST * sizeof(int));
    allocate_buffers(w, &blocking, false);
    for (int i = 0; i < OPEN; i++)
        allocate_buffers(w, &w->calls[i], i < CALLS);
    for (int i = CALLS; i < OPEN; i++) {
        open_call_t *call = &w->calls[i];
        choose(w, call, ALLREDUCE, w->communicators[i % 2]);
        PERSISTENT(Allreduce_init)
        (call->send.bytes, call->recv.bytes, call->count, MPI_INT, MPI_SUM, call->request.comm,
         MPI_INFO_NULL, &w->requests[i]);
    }
    for (long round = 0; round < w->rounds; round++)
        play_round(w, &blocking);
    for (int i = 0; i <= OPEN; i++) {
        if (i >= CALLS && i < OPEN)
            MPI_Request_free(&w->requests[i]);
        memory_free((i < OPEN ? w->calls[i] : blocking).send);
        memory_free((i < OPEN ? w->calls[i] : blocking).recv);
    }
    free(w->values);
    return NULL;
}

static void run_workers(int count, long calls)
{
    worker_t *workers = allocate((size_t)count * sizeof *workers);
    pthread_t threads[2];
    for (int t = 0; t < count; t++) {
        worker_t *w = &workers[t];
        w->shared = scramble((uint64_t)sim_option("TEST_SEED", 1) + 100 * (uint64_t)t);
        w->own = scramble(w->shared + (uint64_t)rank + 1);
        w->rounds = calls / OPEN + 1;
        for (int i = 0; i < COMMUNICATORS; i++)
            MPI_Comm_dup(comm, &w->communicators[i]);
    }
    for (int t = 0; t < count; t++)
        EXPECT(pthread_create(&threads[t], NULL, work, &workers[t]) == 0);
    for (int t = 0; t < count; t++)
        EXPECT(pthread_join(threads[t], NULL) == 0);
    for (int t = 0; t < count; t++) {
        EXPECT(workers[t].offloaded > workers[t].rounds * OPEN / 4);
        for (int i = 0; i < COMMUNICATORS; i++)
            MPI_Comm_free(&workers[t].communicators[i]);
    }
    free(workers);
}

static void open_calls_at_random(void)
{
    run_workers(1, sim_option("TEST_CALLS", 300));
}

static void open_calls_in_two_threads(void)
{
    run_workers(2, 100);
}

const test_t open_call_tests[] = {
    {"open_calls_at_random", .run = open_calls_at_random},
    {"open_calls_in_two_threads", .run = open_calls_in_two_threads},
    {0},
};
