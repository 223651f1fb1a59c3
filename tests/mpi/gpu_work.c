/* The program's own work on its GPU: captures, kernels that wait, and managed memory. */
#include "trial.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    void *buffer;
    MPI_Op op;
} sum_t;

static void *reduce_in_place(void *argument)
{
    const sum_t *sum = argument;
    EXPECT(MPI_Allreduce(MPI_IN_PLACE, sum->buffer, 1, MPI_INT, sum->op, comm) == MPI_SUCCESS);
    EXPECT(is_offloaded(last_route()) == (sum->op == MPI_SUM));
    return NULL;
}

// NOLINTNEXTLINE(readability-non-const-parameter): MPI's type.
static void add(void *in, void *inout, int *count, MPI_Datatype *type)
{
    (void)type;
    for (int i = 0; i < *count; i++)
        ((int *)inout)[i] += ((const int *)in)[i];
}

static void reduce_in_another_thread(sum_t sum)
{
    pthread_t thread;
    EXPECT(pthread_create(&thread, NULL, reduce_in_place, &sum) == 0 &&
           pthread_join(thread, NULL) == 0);
}

/* The upload is still on the default stream when the capture begins. */
static void capture_beside_a_call(unsigned flags, kind_t kind, MPI_Op op)
{
    memory_t buffer = memory_new(kind, sizeof(int)), mark = memory_with(&(int){0}, sizeof(int));
    unsigned count = 1;
    int seven = 7;
    CUstream stream;
    CUgraph graph;
    CUgraphExec exec;
    CUDA(cuStreamCreate(&stream, flags));
    gpu_launch("test_fill", count, stream, (void *[]){&buffer.bytes, &seven, &count});
    CUDA(cuStreamSynchronize(stream));
    CUDA(cuMemcpyHtoD((CUdeviceptr)buffer.bytes, &(int){1}, sizeof(int)));

    CUDA(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    gpu_launch("test_fill", count, stream, (void *[]){&mark.bytes, &seven, &count});
    reduce_in_another_thread((sum_t){buffer.bytes, op});
    CUDA(cuStreamEndCapture(stream, &graph));

    CUDA(cuGraphInstantiateWithFlags(&exec, graph, 0));
    CUDA(cuGraphLaunch(exec, stream));
    CUDA(cuStreamSynchronize(stream));
    EXPECT_BYTES(buffer.bytes, &ranks, sizeof ranks);
    EXPECT_BYTES(mark.bytes, &seven, sizeof seven);
    CUDA(cuGraphExecDestroy(exec));
    CUDA(cuGraphDestroy(graph));
    CUDA(cuStreamDestroy(stream));
    memory_free(buffer);
    memory_free(mark);
}

/*
 * A capture's default mode forbids other threads to allocate or to query a stream, and one on a
 * blocking stream forbids any use of the default stream.
 */
static void during_another_threads_capture(void)
{
    MPI_Op own;
    MPI_Op_create(add, 1, &own);
    for (unsigned flags = CU_STREAM_DEFAULT; flags <= CU_STREAM_NON_BLOCKING; flags++) {
        capture_beside_a_call(flags, DEVICE, MPI_SUM);
        capture_beside_a_call(flags, POOL, MPI_SUM);
        if (strcmp(fallback_route(), "staged") == 0)
            capture_beside_a_call(flags, DEVICE, own);
    }
    MPI_Op_free(&own);
}

/* A kernel that ends when the host lets it, or else after about 20 s. */
typedef struct {
    memory_t words;
    CUstream stream;
} waiter_t;

enum { MAY_END, HAS_BEGUN, HAS_ENDED, WAITER_WORDS };

static volatile int *words_of(const waiter_t *waiter)
{
    return (volatile int *)waiter->words.bytes;
}

static waiter_t waiter_start(unsigned flags)
{
    waiter_t waiter = {.words = memory_new(PINNED, WAITER_WORDS * sizeof(int))};
    memset(waiter.words.bytes, 0, waiter.words.size);
    CUDA(cuStreamCreate(&waiter.stream, flags));
    gpu_launch("test_wait", 1, waiter.stream, (void *[]){&waiter.words.bytes});
    while (!words_of(&waiter)[HAS_BEGUN])
        usleep(100);
    return waiter;
}

static void waiter_finish(waiter_t waiter)
{
    MPI_Barrier(comm);
    words_of(&waiter)[MAY_END] = 1;
    CUDA(cuStreamSynchronize(waiter.stream));
    CUDA(cuStreamDestroy(waiter.stream));
    memory_free(waiter.words);
}

#define EXPECT_NO_WAIT(waiter, call) ((call), EXPECT(!words_of(waiter)[HAS_ENDED]))

/* Large enough for a vote across hosts, and too large for a host slot. */
enum { COUNT = 16400 };

static void combine(MPI_Comm team, const void *send, void *recv, int count, bool offloads)
{
    MPI_Allreduce(send, recv, count, MPI_INT, MPI_MAX, team);
    EXPECT(is_offloaded(last_route()) == offloads);
}

static void use_new_communicators(const waiter_t *waiter, void *buffer)
{
    for (int round = 0; round < 8; round++) {
        MPI_Comm team;
        EXPECT_NO_WAIT(waiter, MPI_Comm_split(comm, rank < round % ranks, -rank, &team));
        EXPECT_NO_WAIT(waiter, combine(team, MPI_IN_PLACE, buffer, COUNT, true));
        EXPECT_NO_WAIT(waiter, MPI_Comm_free(&team));
    }
}

/* It must be the process's first test. Its first call takes none of the ways that the rest take. */
static void beside_a_kernel_that_waits(void)
{
    enum { BUFFERS = 300, STAGED_BYTES = 16 << 20 };
    const bool stages = strcmp(fallback_route(), "staged") == 0;
    memory_t buffers[BUFFERS], pool = memory_new(POOL, COUNT * sizeof(int));
    memory_t host = memory_new(PAGEABLE, STAGED_BYTES), large = memory_new(DEVICE, STAGED_BYTES);
    combine(comm, host.bytes, large.bytes, COUNT, false);
    waiter_t waiter = waiter_start(CU_STREAM_NON_BLOCKING);

    for (int i = 0; i < BUFFERS; i++) {
        buffers[i] = memory_new(DEVICE, i < 8 ? (size_t)2 * MIB << i : 2 * MIB);
        EXPECT_NO_WAIT(&waiter, combine(comm, MPI_IN_PLACE, buffers[i].bytes, COUNT, true));
    }
    EXPECT_NO_WAIT(&waiter, combine(comm, MPI_IN_PLACE, pool.bytes, COUNT, true));
    if (fits_host_slots(comm, MPI_INT, MPI_MAX, sizeof(int)))
        EXPECT_NO_WAIT(&waiter, combine(comm, pool.bytes, host.bytes, 1, true));
    for (int i = 0; i < 8; i++) /* These calls map their buffers, until the budget is used up. */
        EXPECT_NO_WAIT(&waiter, combine(comm, MPI_IN_PLACE, buffers[i].bytes,
                                        WORTH_MAPPING / sizeof(int), true));
    use_new_communicators(&waiter, buffers[0].bytes);
    use_new_communicators(&waiter, pool.bytes);
    for (int count = COUNT; count <= STAGED_BYTES / (int)sizeof(int) && stages; count *= 4)
        EXPECT_NO_WAIT(&waiter, combine(comm, host.bytes, large.bytes, count, false));

    waiter_finish(waiter);
    for (int i = 0; i < BUFFERS; i++)
        memory_free(buffers[i]);
    memory_free(pool);
    memory_free(host);
    memory_free(large);
}

/* The default stream would wait for it, but has no work of its own. */
static void beside_a_kernel_on_a_blocking_stream(void)
{
    memory_t buffer = memory_new(DEVICE, COUNT * sizeof(int));
    usleep(20000); /* So that the first call closes the mappings of earlier tests' buffers. */
    combine(comm, MPI_IN_PLACE, buffer.bytes, COUNT, true);
    waiter_t waiter = waiter_start(CU_STREAM_DEFAULT);
    EXPECT_NO_WAIT(&waiter, combine(comm, MPI_IN_PLACE, buffer.bytes, COUNT, true));
    waiter_finish(waiter);
    memory_free(buffer);
}

/* Neither a copy nor a kernel may take the pages to the GPU. */
static void managed_memory_on_the_host(void)
{
    memory_t send = memory_new(MANAGED, sizeof(double)), recv = memory_new(MANAGED, sizeof(double));
    double *input = (double *)send.bytes, *sum = (double *)recv.bytes;
    for (int round = 1; round <= 3; round++) {
        *input = round;
        MPI_Allreduce(input, sum, 1, MPI_DOUBLE, MPI_SUM, comm);
        EXPECT_ROUTE("mpi", "host buffer");
        EXPECT(*sum == round * ranks);
    }
    copy(input, &(double){5}, sizeof *input);
    copy(sum, &(double){0}, sizeof *sum);
    MPI_Allreduce(input, sum, 1, MPI_DOUBLE, MPI_SUM, comm);
    EXPECT_OFFLOADED(MPI_DOUBLE, MPI_SUM, HEAP);
    EXPECT(*sum == 5 * ranks);
    memory_free(send);
    memory_free(recv);
}

/* The receivers have never touched their pages. */
static void scattered_managed_memory(void)
{
    enum { ITEMS = 50000 };
    int *places = allocate(ITEMS * sizeof *places);
    memory_t buffer = memory_new(MANAGED, (size_t)3 * ITEMS * sizeof(double));
    double *values = (double *)buffer.bytes;
    for (int i = 0; i < ITEMS; i++) {
        places[i] = 3 * i + i % 2;
        if (rank == 0)
            values[places[i]] = i;
    }
    MPI_Datatype type;
    MPI_Type_create_indexed_block(ITEMS, 1, places, MPI_DOUBLE, &type);
    MPI_Type_commit(&type);
    MPI_Bcast(values, 1, type, 0, comm);
    EXPECT(strcmp(last_route(), "mpi") == 0);
    for (int i = 0; i < ITEMS; i++)
        EXPECT(values[places[i]] == i);
    MPI_Type_free(&type);
    memory_free(buffer);
    free(places);
}

/* Rank 1's pages are on the host, and its kernel has yet to write them. */
static void managed_memory_follows_the_default_stream(void)
{
    unsigned count = 5000;
    int value = rank + 1;
    memory_t buffer = memory_new(MANAGED, count * sizeof(int));
    int *words = (int *)buffer.bytes;
    for (unsigned i = 0; i < count; i++)
        words[i] = rank == 0 ? value : 0;
    if (rank == 1) {
        memory_t delay = memory_new(PINNED, WAITER_WORDS * sizeof(int));
        ((int *)delay.bytes)[MAY_END] = -50; /* Milliseconds. */
        gpu_launch("test_wait", 1, NULL, (void *[]){&delay.bytes});
        gpu_launch("test_fill", count, NULL, (void *[]){&words, &value, &count});
        MPI_Allreduce(MPI_IN_PLACE, words, (int)count, MPI_INT, MPI_SUM, comm);
        memory_free(delay);
    } else {
        MPI_Allreduce(MPI_IN_PLACE, words, (int)count, MPI_INT, MPI_SUM, comm);
    }
    EXPECT(strcmp(last_route(), "mpi") == 0);
    for (unsigned i = 0; i < count; i++)
        EXPECT(words[i] == 3);
    memory_free(buffer);
}

const test_t gpu_work_tests[] = {
    {"during_another_threads_capture", .run = during_another_threads_capture},
    {"beside_a_kernel_on_a_blocking_stream", beside_a_kernel_on_a_blocking_stream, .ranks = 2},
    {"managed_memory_on_the_host", .run = managed_memory_on_the_host},
    {"scattered_managed_memory", scattered_managed_memory, .ranks = 2},
    {"managed_memory_follows_the_default_stream", managed_memory_follows_the_default_stream,
     .ranks = 2},
    {"beside_a_kernel_that_waits", beside_a_kernel_that_waits, .by_name = true},
    {0},
};
