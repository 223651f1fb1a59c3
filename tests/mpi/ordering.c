/* What happens before, during and after a call: messages, copies, late ranks and threads. */
#include "trial.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Rank 1 reaches the collective only if rank 0 receives while it waits there. */
static void messages_progress(void)
{
    enum { BYTES = 4 << 20 };
    char *message = memset(allocate(BYTES), rank, BYTES);
    trial_run((trial_t){ALLREDUCE, .count = 10}, "");
    if (rank == 0) {
        MPI_Request request;
        MPI_Irecv(message, BYTES, MPI_BYTE, 1, 0, comm, &request);
        trial_run((trial_t){ALLREDUCE, .count = 10}, "");
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else {
        usleep(50000);
        MPI_Ssend(message, BYTES, MPI_BYTE, 0, 0, comm);
        trial_run((trial_t){ALLREDUCE, .count = 10}, "");
    }
    EXPECT(message[0] == 1 && message[BYTES - 1] == 1);
    free(message);
}

static void fill(int *words, unsigned count, int value)
{
    for (unsigned i = 0; i < count; i++)
        words[i] = value;
}

/* The copy has not ended when the call begins, and the kernel waits for nothing after it. */
static void unfinished_copies(void)
{
    unsigned count = 40000;
    size_t size = count * sizeof(int);
    int *host = allocate(size);
    memory_t send = memory_new(DEVICE, size), recv = memory_new(DEVICE, size);
    memory_t seen = memory_new(DEVICE, size);
    offer_enough(send.bytes);
    offer_enough(recv.bytes);
    CUstream stream;
    CUDA(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    for (int round = 1; round <= 30; round++) {
        fill(host, count, round);
        if (round % ranks != rank)
            copy(send.bytes, host, size);
        MPI_Barrier(comm);
        if (round % ranks == rank) /* Each rank in turn is the only late one. */
            CUDA(cuMemcpyHtoD((CUdeviceptr)send.bytes, host, size));
        MPI_Allreduce(send.bytes, recv.bytes, (int)count, MPI_INT, MPI_SUM, comm);
        gpu_launch("test_copy", count, stream, (void *[]){&seen.bytes, &recv.bytes, &count});
        EXPECT_REDUCED(MPI_INT, MPI_SUM, "", size, true);
        CUDA(cuStreamSynchronize(stream));
        fill(host, count, round * ranks);
        EXPECT_BYTES(seen.bytes, host, size);
    }
    CUDA(cuStreamDestroy(stream));
    memory_free(send);
    memory_free(recv);
    memory_free(seen);
    free(host);
}

/* Calls follow each other with nothing between, while ranks lag and decline in turn. */
static void late_and_declining_ranks(void)
{
    enum { CALLS = 600 };
    int inputs[CALLS], sums[CALLS];
    for (int i = 0; i < CALLS; i++) {
        inputs[i] = i + rank;
        sums[i] = i * ranks + ranks * (ranks - 1) / 2;
    }
    memory_t send = memory_new(DEVICE, sizeof inputs), recv = memory_new(DEVICE, sizeof sums);
    offer_enough(send.bytes);
    offer_enough(recv.bytes);
    copy(send.bytes, inputs, sizeof inputs);
    for (int i = 0, on_host; i < CALLS; i++) {
        int decliner = (int)(scramble(i) % (3 * (uint64_t)ranks));
        if (scramble(i * ranks + rank) % 16 == 0)
            usleep(300);
        int *result = (int *)recv.bytes + i;
        if (rank == decliner) {
            MPI_Allreduce(inputs + i, &on_host, 1, MPI_INT, MPI_SUM, comm);
            EXPECT_ROUTE("mpi", "host buffer");
            copy(result, &on_host, sizeof on_host);
            continue;
        }
        MPI_Allreduce((int *)send.bytes + i, result, 1, MPI_INT, MPI_SUM, comm);
        if (decliner < ranks)
            EXPECT_ROUTE(fallback_route(), OTHER_RANK);
        else
            EXPECT_REDUCED(MPI_INT, MPI_SUM, "", sizeof(int), true);
    }
    EXPECT_BYTES(recv.bytes, sums, sizeof sums);
    memory_free(send);
    memory_free(recv);
}

/* Shunt's own rounds on a communicator must not meet those of a duplication that is under way. */
static void during_a_nonblocking_duplication(void)
{
    for (int round = 0; round < 12; round++) {
        MPI_Comm parent, child;
        MPI_Request request;
        MPI_Comm_dup(comm, &parent);
        trial_t trial = {ALLREDUCE, .count = 20000, .comm = &parent};
        if (round % 2)
            trial_run(trial, "");
        MPI_Comm_idup(parent, &child, &request);
        trial.delay_us = rank == round / 2 % ranks ? 2000 : 0;
        trial_run(trial, "");
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Comm_free(&child);
        MPI_Comm_free(&parent);
    }
}

static bool needs_no_heap, takes_host_slots;

/* Whichever team finds the heap taken falls back, so only calls without it have a certain route. */
static void *call_from_thread(void *team)
{
    CUDA(cuCtxSetCurrent(context));
    for (int round = 0; round < 20; round++) {
        trial_t trial = {round % WITHOUT_SCANS, .count = 500, .seed = round, .comm = team};
        if (needs_no_heap)
            trial_run(trial, "");
        trial.output_kind = POOL;
        trial.input_kind = POOL;
        if (takes_host_slots)
            trial_run(trial, HEAP);
        trial.count = 20000;
        EXPECT(trial_try(trial) == MPI_SUCCESS);
        EXPECT(is_offloaded(last_route()) || took_route(fallback_route(), OTHER_RANK) ||
               took_route(fallback_route(), "heap in use by another thread"));
    }
    return NULL;
}

static void threads_in_opposite_orders(void)
{
    MPI_Comm teams[2];
    pthread_t threads[2];
    takes_host_slots = kernels_take_turns(comm) && !kernels_wait_for_peers(comm);
    needs_no_heap = all_share_a_gpu() && !kernels_wait_for_peers(comm) && buffers_are_mapped(comm);
    for (int i = 0; i < 2; i++)
        MPI_Comm_dup(comm, &teams[i]);
    for (int i = 0; i < 2; i++) {
        EXPECT(pthread_create(&threads[i], NULL, call_from_thread, &teams[(i + rank) % 2]) == 0);
        usleep(20000);
    }
    for (int i = 0; i < 2; i++)
        EXPECT(pthread_join(threads[i], NULL) == 0);
    for (int i = 0; i < 2; i++)
        MPI_Comm_free(&teams[i]);
}

/* Communicators come and go, and all the threads' first calls set up the GPU at once. */
static void *come_and_go(void *parent)
{
    CUDA(cuCtxSetCurrent(context));
    for (int round = 0; round < 3 * COLLECTIVES; round++) {
        MPI_Comm team;
        MPI_Comm_dup(*(MPI_Comm *)parent, &team);
        trial_t trial = {round % COLLECTIVES, .count = 300, .seed = round, .comm = &team};
        trial.input_kind = (kind_t)(scramble((uint64_t)round + rank) % MEMORY_KINDS);
        EXPECT(trial_try(trial) == MPI_SUCCESS);
        MPI_Comm_free(&team);
    }
    return NULL;
}

static void threads_at_random(void)
{
    enum { THREADS = 3 };
    MPI_Comm parents[THREADS];
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        MPI_Comm_dup(comm, &parents[i]);
    for (int i = 0; i < THREADS; i++)
        EXPECT(pthread_create(&threads[i], NULL, come_and_go, &parents[i]) == 0);
    for (int i = 0; i < THREADS; i++)
        EXPECT(pthread_join(threads[i], NULL) == 0 && MPI_Comm_free(&parents[i]) == MPI_SUCCESS);
}

const test_t ordering_tests[] = {
    {"messages_progress", messages_progress, .ranks = 2},
    {"unfinished_copies", .run = unfinished_copies},
    {"late_and_declining_ranks", .run = late_and_declining_ranks},
    {"during_a_nonblocking_duplication", .run = during_a_nonblocking_duplication},
    {"threads_in_opposite_orders", .run = threads_in_opposite_orders},
    {"threads_at_random", threads_at_random, .by_name = true},
    {0},
};
