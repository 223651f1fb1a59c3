/* The requests of staged calls: how they complete, and what they outlive. */
#include "staged_requests.h"

#include "tests/sim/machine.h"
#include "values.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_REQUESTS = 4 };

static void complete_one(wait_t wait, MPI_Request *request, MPI_Status *status)
{
    for (int flag = wait == WAIT; !flag;) {
        if (wait == TEST)
            MPI_Test(request, &flag, status);
        else
            MPI_Request_get_status(*request, &flag, status);
    }
    if (wait != TEST)
        MPI_Wait(request, wait == WAIT ? status : MPI_STATUS_IGNORE);
}

/* Returns how many requests have completed, or MPI_UNDEFINED if none is active. */
static int complete_some(wait_t wait, int count, MPI_Request requests[], int indices[],
                         MPI_Status statuses[])
{
    int done = 1;
    if (wait == ANY)
        MPI_Waitany(count, requests, indices, statuses);
    else if (wait == TEST_ANY)
        MPI_Testany(count, requests, indices, &done, statuses);
    else
        (wait == SOME ? MPI_Waitsome : MPI_Testsome)(count, requests, &done, indices, statuses);
    return wait < SOME && done && indices[0] == MPI_UNDEFINED ? MPI_UNDEFINED : done;
}

/* A persistent request that is complete is left out, since MPICH 4.0 may return it again. */
static void complete_in_any_order(wait_t wait, int count, MPI_Request requests[], MPI_Status all[])
{
    MPI_Request pending[MOST_REQUESTS];
    MPI_Status statuses[MOST_REQUESTS];
    int indices[MOST_REQUESTS];
    memcpy(pending, requests, (size_t)count * sizeof(MPI_Request));
    for (int done = 0; done != MPI_UNDEFINED;) {
        done = complete_some(wait, count, pending, indices, statuses);
        for (int k = 0; k < done; k++) {
            requests[indices[k]] = pending[indices[k]];
            pending[indices[k]] = MPI_REQUEST_NULL;
            all[indices[k]] = statuses[k];
        }
    }
}

void complete(wait_t wait, int count, MPI_Request requests[], MPI_Status *first)
{
    MPI_Status statuses[MOST_REQUESTS] = {0};
    const bool has_first = requests[0] != MPI_REQUEST_NULL;
    if (wait <= GET_STATUS) {
        for (int i = 0; i < count; i++)
            complete_one(wait, &requests[i], &statuses[i]);
    } else if (wait == ALL) {
        MPI_Waitall(count, requests, statuses);
    } else if (wait == TEST_ALL) {
        for (int flag = 0; !flag;)
            MPI_Testall(count, requests, &flag, statuses);
    } else {
        complete_in_any_order(wait, count, requests, statuses);
    }
    if (has_first)
        *first = statuses[0];
}

/* A program that probes with one Allreduce goes on to persistent requests. */
static void a_probe_for_awareness_holds(void)
{
    memory_t send = ints_new(8, 0, 0), recv = ints_new(8, -1, 0);
    EXPECT(MPI_Allreduce(send.bytes, recv.bytes, 8, MPI_INT, MPI_SUM, MPI_COMM_SELF) ==
           MPI_SUCCESS);
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Send_init(send.bytes, 8, MPI_INT, right(), TAG, comm, &requests[0]);
    MPI_Recv_init(recv.bytes, 8, MPI_INT, left(), TAG, comm, &requests[1]);
    for (int round = 1; round <= 3; round++) {
        CUDA(cuMemsetD32((CUdeviceptr)send.bytes, 100 * round + rank, 8));
        MPI_Startall(2, requests);
        MPI_Waitall(2, requests, statuses);
        EXPECT_INTS(recv.bytes, 8, 100 * round + left(), 0);
        /* A wait for an inactive request stores nothing. */
        CUDA(cuMemsetD32((CUdeviceptr)recv.bytes, 9, 8));
        MPI_Waitall(2, requests, statuses);
        EXPECT_INTS(recv.bytes, 8, 9, 0);
    }
    /* Programs free their buffers first. */
    memory_free(send);
    memory_free(recv);
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
}

/* The data is there once the status is, and the wait that follows does not store it again. */
static void get_status_stores_once(void)
{
    memory_t memory = ints_new(4, 0, 0);
    MPI_Request requests[2];
    int flag = 0, late;
    MPI_Irecv(memory.bytes, 4, MPI_INT, rank, TAG, comm, &requests[0]);
    MPI_Irecv(&late, 1, MPI_INT, rank, TAG + 1, comm, &requests[1]);
    MPI_Send((int[]){1, 2, 3, 4}, 4, MPI_INT, rank, TAG, comm);
    MPI_Status statuses[2];
    MPI_Testall(2, requests, &flag, statuses);
    EXPECT(!flag && requests[0] != MPI_REQUEST_NULL);
    while (!flag)
        MPI_Request_get_status(requests[0], &flag, MPI_STATUS_IGNORE);
    EXPECT_INTS(memory.bytes, 4, 1, 1);
    CUDA(cuMemsetD32((CUdeviceptr)memory.bytes, 7, 4));
    MPI_Send(&flag, 1, MPI_INT, rank, TAG + 1, comm);
    MPI_Waitall(2, requests, statuses);
    EXPECT_INTS(memory.bytes, 4, 7, 0);
    memory_free(memory);
}

/* The receive follows the copy that was issued before it, and not the kernel after it. */
static void only_earlier_work_is_awaited(void)
{
    memory_t memory = ints_new(4, 0, 0), pinned = memory_new(PINNED, 8 * sizeof(int));
    volatile int *words = memset(pinned.bytes, 0, pinned.size);
    MPI_Request request;
    MPI_Sendrecv_replace(memory.bytes, 4, MPI_INT, rank, TAG, rank, TAG, comm, MPI_STATUS_IGNORE);
    gpu_launch("test_fill", 1, NULL, (void *[]){&memory.bytes, &(int){0}, &(unsigned){1}});
    CUDA(cuMemcpyHtoDAsync((CUdeviceptr)memory.bytes, pinned.bytes + 16, 16, NULL));
    MPI_Irecv(memory.bytes, 4, MPI_INT, rank, TAG, comm, &request);
    gpu_launch("test_wait", 1, NULL, (void *[]){&words});
    MPI_Send((int[]){1, 2, 3, 4}, 4, MPI_INT, rank, TAG, comm);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT(words[2] == 0);
    words[0] = 1;
    EXPECT_INTS(memory.bytes, 4, 1, 1);
    memory_free(memory);
    memory_free(pinned);
}

static void freed_while_active(void)
{
    enum { COUNT = 100000, MESSAGES = 5 };
    memory_t memory = ints_new(MESSAGES * COUNT, 0, rank ? 0 : 1);
    MPI_Comm own;
    MPI_Comm_dup(comm, &own);
    for (int i = 0; i < MESSAGES; i++) {
        MPI_Request request;
        int *part = (int *)memory.bytes + (ptrdiff_t)i * COUNT;
        if (rank == 0)
            MPI_Issend(part, COUNT, MPI_INT, 1, i, own, &request);
        else if (i % 2)
            MPI_Irecv(part, COUNT, MPI_INT, 0, i, own, &request);
        else if (MPI_Recv_init(part, COUNT, MPI_INT, 0, i, own, &request) == MPI_SUCCESS)
            MPI_Start(&request);
        MPI_Request_free(&request);
        EXPECT(request == MPI_REQUEST_NULL);
    }
    /* Only a later call of MPI can store the data, and no call says when the messages are in. */
    const int last = MESSAGES * COUNT - 1;
    for (int round = 0, arrived = 0; !on_all_ranks(arrived == MESSAGES || rank == 0); round++) {
        EXPECT(round < 100000);
        MPI_Barrier(comm);
        arrived = 0;
        for (int i = 0, value; i < MESSAGES; i++) {
            copy(&value, (int *)memory.bytes + last - (ptrdiff_t)i * COUNT, sizeof value);
            arrived += value != 0;
        }
    }
    EXPECT_INTS(memory.bytes, MESSAGES * COUNT, 0, 1);
    MPI_Comm_free(&own);
    memory_free(memory);
}

static void a_communicator_freed_meanwhile(void)
{
    memory_t send = ints_new(64, rank, 0), recv = ints_new(64, -1, 0);
    MPI_Comm own;
    MPI_Request requests[3];
    MPI_Status statuses[3];
    MPI_Comm_dup(comm, &own);
    MPI_Irecv(recv.bytes, 32, MPI_INT, left(), TAG, own, &requests[0]);
    MPI_Isend(send.bytes, 32, MPI_INT, right(), TAG, own, &requests[1]);
    requests[2] = MPI_REQUEST_NULL;
#ifndef OPEN_MPI /* Open MPI 4.1 crashes if a collective's communicator is freed. */
    MPI_Iallreduce(send.bytes, (int *)recv.bytes + 32, 32, MPI_INT, MPI_MAX, own, &requests[2]);
#endif
    const bool has_maximum = requests[2] != MPI_REQUEST_NULL;
    MPI_Comm_free(&own);
    MPI_Waitall(3, requests, statuses);
    EXPECT_INTS(recv.bytes, 32, left(), 0);
    EXPECT_INTS((int *)recv.bytes + 32, 32, has_maximum ? ranks - 1 : -1, 0);
    memory_free(send);
    memory_free(recv);
}

/* They need about 8 MiB. The run that limits staging_size watches what is pinned. */
static void thousands_of_requests(void)
{
    enum { REQUESTS = 4000, COUNT = 400 };
    memory_t send = ints_new(REQUESTS / 2 * COUNT, rank, 1),
             recv = ints_new(REQUESTS / 2 * COUNT, 0, 0);
    MPI_Request *requests = allocate(REQUESTS * sizeof(MPI_Request));
    const long pinned = sim ? sim->pinned_bytes() : 0;
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < REQUESTS / 2; i++) {
            const ptrdiff_t offset = (ptrdiff_t)i * COUNT;
            MPI_Irecv((int *)recv.bytes + offset, COUNT, MPI_INT, left(), i, comm, &requests[i]);
            MPI_Isend((int *)send.bytes + offset, COUNT, MPI_INT, right(), i, comm,
                      &requests[REQUESTS - 1 - i]);
        }
        MPI_Status *volatile ignored =
            MPI_STATUSES_IGNORE; /* The compiler takes it for an array. */
        MPI_Waitall(REQUESTS, requests, ignored);
        EXPECT_INTS(recv.bytes, REQUESTS / 2 * COUNT, left(), 1);
        CUDA(cuMemsetD8((CUdeviceptr)recv.bytes, 0, recv.size));
    }
    const long limit =
        getenv("SHUNT_STAGING_SIZE") ? sim_option("SHUNT_STAGING_SIZE", 0) : 16L << 20;
    EXPECT(!sim || sim->pinned_bytes() - pinned <= limit);
    free(requests);
    memory_free(send);
    memory_free(recv);
}

enum { THREADS = 3, ROUNDS = 40 };

typedef struct {
    int tag;
    memory_t send, recv;
    MPI_Request handed_over;
} worker_t;

/* The thread has no context. Its first request was made by the main thread. */
static void *exchange_in_thread(void *argument)
{
    worker_t *w = argument;
    MPI_Wait(&w->handed_over, MPI_STATUS_IGNORE);
    for (int round = 1; round < ROUNDS; round++) {
        MPI_Request requests[4] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
        MPI_Status status;
        MPI_Irecv((int *)w->recv.bytes + round, 1, MPI_INT, left(), w->tag, comm, &requests[0]);
        MPI_Issend((int *)w->send.bytes + round, 1, MPI_INT, right(), w->tag, comm, &requests[1]);
        complete((wait_t)(round % WAITS), 2, requests, &status);
    }
    return NULL;
}

static void requests_in_threads(void)
{
    worker_t workers[THREADS];
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) {
        worker_t *w = &workers[i];
        *w = (worker_t){i, ints_new(ROUNDS, 1000 * i + rank, 5), .recv = ints_new(ROUNDS, -1, 0)};
        MPI_Irecv(w->recv.bytes, 1, MPI_INT, left(), i, comm, &w->handed_over);
        MPI_Send(w->send.bytes, 1, MPI_INT, right(), i, comm);
        EXPECT(pthread_create(&threads[i], NULL, exchange_in_thread, w) == 0);
    }
    for (int i = 0; i < THREADS; i++)
        EXPECT(pthread_join(threads[i], NULL) == 0);
    for (int i = 0; i < THREADS; i++) {
        EXPECT_INTS(workers[i].recv.bytes, ROUNDS, 1000 * i + left(), 5);
        memory_free(workers[i].send);
        memory_free(workers[i].recv);
    }
}

static void *poll_until_told(void *stop)
{
    MPI_Request none = MPI_REQUEST_NULL;
    for (int flag; !*(atomic_bool *)stop; sched_yield())
        MPI_Test(&none, &flag, MPI_STATUS_IGNORE);
    return NULL;
}

/* Whichever thread completes a freed receive, its data is there when a later message is. */
static void a_freed_receive_beside_another_thread(void)
{
    memory_t memory = ints_new(1, 0, 0);
    atomic_bool stop = false;
    pthread_t thread;
    EXPECT(pthread_create(&thread, NULL, poll_until_told, &stop) == 0);
    for (int round = 1; round <= 100; round++) {
        MPI_Request request;
        MPI_Irecv(memory.bytes, 1, MPI_INT, rank, TAG, comm, &request);
        MPI_Request_free(&request);
        MPI_Ssend(&round, 1, MPI_INT, rank, TAG, comm);
        MPI_Sendrecv(NULL, 0, MPI_INT, rank, 0, NULL, 0, MPI_INT, rank, 0, comm, MPI_STATUS_IGNORE);
        EXPECT_INTS(memory.bytes, 1, round, 0);
    }
    stop = true;
    EXPECT(pthread_join(thread, NULL) == 0);
    memory_free(memory);
}

/* One request is freed after the reset, one is started in vain, and one is never freed. */
static void requests_outlive_a_reset(void)
{
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    memory_t memory = ints_new(4, 0, 0);
    MPI_Request requests[3];
    for (int i = 0; i < 3; i++)
        MPI_Send_init(memory.bytes, 4, MPI_INT, rank, TAG, comm, &requests[i]);
    memory_free(memory);
    gpu_reset();
    gpu_open();
    EXPECT(MPI_Request_free(&requests[0]) == MPI_SUCCESS);
    EXPECT(error_class(MPI_Start(&requests[1])) == MPI_ERR_ARG);
    a_probe_for_awareness_holds();
    EXPECT(MPI_Request_free(&requests[1]) == MPI_SUCCESS);
    EXPECT(PMPI_Request_free(&requests[2]) == MPI_SUCCESS);
}

/* A receive whose data cannot reach the GPU is an error of its request, and of no other. */
static void a_failed_store_is_reported(void)
{
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    memory_t memory = ints_new(8, 0, 0);
    MPI_Request requests[2];
    MPI_Status statuses[2];
    for (int i = 0; i < 2; i++) {
        MPI_Irecv((int *)memory.bytes + (ptrdiff_t)4 * i, 4, MPI_INT, rank, i, comm, &requests[i]);
        MPI_Send((int[]){1, 2, 3, 4}, 4, MPI_INT, rank, i, comm);
    }
    sim->fail("cuMemcpyAsync", 2);
    EXPECT(MPI_Waitall(2, requests, statuses) == MPI_ERR_IN_STATUS);
    sim->fail(NULL, 0);
    EXPECT(statuses[0].MPI_ERROR == MPI_SUCCESS && statuses[1].MPI_ERROR == MPI_ERR_NO_MEM);
    EXPECT_INTS(memory.bytes, 4, 1, 1);
    memory_free(memory);
}

const test_t staged_request_tests[] = {
    {"a_probe_for_awareness_holds", .run = a_probe_for_awareness_holds},
    {"get_status_stores_once", get_status_stores_once, .ranks = 1},
    {"only_earlier_work_is_awaited", only_earlier_work_is_awaited, .ranks = 1},
    {"freed_while_active", freed_while_active, .ranks = 2},
    {"a_communicator_freed_meanwhile", .run = a_communicator_freed_meanwhile},
    {"thousands_of_requests", thousands_of_requests, .ranks = 2},
    {"requests_in_threads", requests_in_threads, .ranks = 2},
    {"a_freed_receive_beside_another_thread", a_freed_receive_beside_another_thread, .ranks = 1},
    {"requests_outlive_a_reset", requests_outlive_a_reset, .ranks = 1, .by_name = true},
    {"a_failed_store_is_reported", a_failed_store_is_reported, .ranks = 1, .by_name = true},
    {0},
};
