#include "cli/workload.h"

#include "cli/command.h"
#include "cli/job.h"
#include "cli/preload.h"

#include <stdlib.h>
#include <string.h>

enum { ROOT = 0, WEIGHTS = 251, LARGEST_EXACT_FLOAT = 1 << 24, ELEMENTS_PER_COMPARISON = 1024 };

/* ---- The data ---- */

/*
 * A rank's input is one sequence of whole numbers times the rank's weight. The numbers are small
 * enough that their sum is exact in every type and in any order. Every block of a result is thus
 * `count` elements of that sequence, from element `first` on, times a weight.
 */
typedef struct {
    int count, first, weight;
} values_t;

/* The sequence runs between 1 and 2^bits. It has no short period, so a misplaced block shows. */
static int sequence_at(int index, int bits)
{
    return (int)((uint32_t)index * 0x9e3779b1U >> (32 - bits)) + 1;
}

static int weight_of(int rank)
{
    return rank % WEIGHTS + 1;
}

static int sum_of_weights(void)
{
    int rounds = this_job.ranks / WEIGHTS, rest = this_job.ranks % WEIGHTS;
    return rounds * (WEIGHTS * (WEIGHTS + 1) / 2) + rest * (rest + 1) / 2;
}

#define DEFINE_WRITER(name, type)                                                                  \
    static void name(void *to, values_t values, int bits)                                          \
    {                                                                                              \
        for (int i = 0; i < values.count; i++)                                                     \
            ((type *)to)[i] = (type)(sequence_at(values.first + i, bits) * values.weight);         \
    }

DEFINE_WRITER(write_floats, float)
DEFINE_WRITER(write_doubles, double)
DEFINE_WRITER(write_int32s, int32_t)
DEFINE_WRITER(write_int64s, int64_t)

static const struct {
    const char *name;
    size_t bytes;
    void (*write)(void *to, values_t values, int bits);
} types[TYPE_COUNT] = {
    [TYPE_FLOAT] = {"float", sizeof(float), write_floats},
    [TYPE_DOUBLE] = {"double", sizeof(double), write_doubles},
    [TYPE_INT32] = {"int32", sizeof(int32_t), write_int32s},
    [TYPE_INT64] = {"int64", sizeof(int64_t), write_int64s},
};

const char *type_name(int type)
{
    return types[type].name;
}

static void write_values(type_t type, void *to, values_t values)
{
    int bits = 10;
    while (bits > 1 && sum_of_weights() > LARGEST_EXACT_FLOAT >> bits)
        bits--;
    types[type].write(to, values, bits);
}

static bool has_values(type_t type, const char *found, values_t values)
{
    int64_t expected[ELEMENTS_PER_COMPARISON];
    for (int done = 0; done < values.count; done += ELEMENTS_PER_COMPARISON) {
        size_t count = min_size((size_t)(values.count - done), ELEMENTS_PER_COMPARISON);
        write_values(type, expected, (values_t){(int)count, values.first + done, values.weight});
        if (memcmp(found + done * types[type].bytes, expected, count * types[type].bytes) != 0)
            return false;
    }
    return true;
}

/* ---- The buffers ---- */

const char *allocator_name(int allocator)
{
    static const char *const names[ALLOCATOR_COUNT] = {"device", "pool", "symmetric"};
    return names[allocator];
}

static blocks_t blocks_create(void)
{
    size_t ranks = (size_t)this_job.ranks;
    return (blocks_t){allocate(ranks, sizeof(int)), allocate(ranks, sizeof(int))};
}

static void blocks_destroy(blocks_t *blocks)
{
    free(blocks->counts);
    free(blocks->displacements);
}

/* Blocks lie end to end, so they must be set in ascending order. */
static void blocks_set(blocks_t *blocks, int index, int count)
{
    blocks->counts[index] = count;
    blocks->displacements[index] =
        index == 0 ? 0 : blocks->displacements[index - 1] + blocks->counts[index - 1];
}

static void *allocate_on_device(workload_t *workload, size_t bytes)
{
    CUdeviceptr memory = 0;
    if (workload->allocator == FROM_DEVICE)
        CUDA(MemAlloc, &memory, bytes);
    else if (workload->allocator == FROM_POOL)
        MORE_CUDA(MemAllocAsync, &memory, bytes, CU_STREAM_LEGACY);
    else if (library.team_create(MPI_COMM_WORLD, &workload->team) != SHUNT_OK ||
             library.malloc(workload->team, bytes, (void **)&memory) != SHUNT_OK)
        die("cannot allocate symmetric memory: %s", library.last_error());
    return (void *)memory;
}

workload_t workload_create(allocator_t allocator, size_t largest_bytes)
{
    workload_t workload = {
        .allocator = allocator,
        .capacity = max_size(largest_bytes, (size_t)this_job.ranks * sizeof(int64_t)),
        .even = blocks_create(),
        .uneven_send = blocks_create(),
        .uneven_recv = blocks_create(),
    };
    /* The two buffers share 2 MiB or more, since beside a CUDA-aware MPI Shunt maps no less. */
    size_t stride = round_up(workload.capacity, MIB);
    workload.send = allocate_on_device(&workload, 2 * stride);
    workload.recv = (char *)workload.send + stride;
    CUDA(MemHostAlloc, &workload.host, workload.capacity, 0);
    return workload;
}

void workload_destroy(workload_t *workload)
{
    if (workload->allocator == FROM_DEVICE)
        CUDA(MemFree, (CUdeviceptr)workload->send);
    else if (workload->allocator == FROM_POOL)
        MORE_CUDA(MemFreeAsync, (CUdeviceptr)workload->send, CU_STREAM_LEGACY);
    else
        library.team_destroy(workload->team);
    CUDA(StreamSynchronize, CU_STREAM_LEGACY);
    CUDA(MemFreeHost, workload->host);
    blocks_destroy(&workload->even);
    blocks_destroy(&workload->uneven_send);
    blocks_destroy(&workload->uneven_recv);
}

static void copy(void *to, const void *from, size_t bytes)
{
    if (bytes > 0)
        CUDA(MemcpyAsync, (CUdeviceptr)to, (CUdeviceptr)from, bytes, CU_STREAM_LEGACY);
    CUDA(StreamSynchronize, CU_STREAM_LEGACY);
}

void workload_fill(workload_t *workload, type_t type)
{
    int count = (int)(workload->capacity / types[type].bytes);
    workload->type = type;
    write_values(type, workload->host, (values_t){count, 0, weight_of(this_job.rank)});
    copy(workload->send, workload->host, (size_t)count * types[type].bytes);
}

/*
 * Alltoallv's blocks grow as 1 : 2 : ... : p with the distance from sender to receiver, so every
 * rank sends and receives one whole vector. The blocks are aligned only to an element.
 */
static int uneven_count(const workload_t *workload, int sender, int receiver)
{
    int ranks = this_job.ranks;
    int64_t distance = (receiver - sender + ranks) % ranks;
    int64_t start = distance * (distance + 1) * workload->block_count / (ranks + 1);
    int64_t end = (distance + 1) * (distance + 2) * workload->block_count / (ranks + 1);
    return (int)(end - start);
}

size_t workload_resize(workload_t *workload, size_t bytes)
{
    size_t unit = types[workload->type].bytes * (size_t)this_job.ranks;
    workload->block_count = (int)max_size(1, bytes / unit);
    for (int other = 0; other < this_job.ranks; other++) {
        blocks_set(&workload->even, other, workload->block_count);
        blocks_set(&workload->uneven_send, other, uneven_count(workload, this_job.rank, other));
        blocks_set(&workload->uneven_recv, other, uneven_count(workload, other, this_job.rank));
    }
    return (size_t)workload->block_count * unit;
}

/* ---- The calls and their results ---- */

void workload_call(const workload_t *workload, collective_t collective)
{
    /* The table of types cannot hold these, since an MPI's handles need not be constants. */
    MPI_Datatype type =
        (MPI_Datatype[]){MPI_FLOAT, MPI_DOUBLE, MPI_INT32_T, MPI_INT64_T}[workload->type];
    MPI_Comm world = MPI_COMM_WORLD;
    void *send = workload->send, *recv = workload->recv;
    int block = workload->block_count, whole = block * this_job.ranks;
    blocks_t even = workload->even, out = workload->uneven_send, in = workload->uneven_recv;
    switch (collective) {
    case ALLREDUCE:
        MPI_Allreduce(send, recv, whole, type, MPI_SUM, world);
        break;
    case ALLGATHERV:
        MPI_Allgatherv(send, block, type, recv, even.counts, even.displacements, type, world);
        break;
    case REDUCE_SCATTER:
        MPI_Reduce_scatter(send, recv, even.counts, type, MPI_SUM, world);
        break;
    case ALLGATHER:
        MPI_Allgather(send, block, type, recv, block, type, world);
        break;
    case REDUCE_SCATTER_BLOCK:
        MPI_Reduce_scatter_block(send, recv, block, type, MPI_SUM, world);
        break;
    case REDUCE:
        MPI_Reduce(send, recv, whole, type, MPI_SUM, ROOT, world);
        break;
    case BCAST:
        MPI_Bcast(this_job.rank == ROOT ? send : recv, whole, type, ROOT, world);
        break;
    case ALLTOALL:
        MPI_Alltoall(send, block, type, recv, block, type, world);
        break;
    case ALLTOALLV:
        MPI_Alltoallv(send, out.counts, out.displacements, type, recv, in.counts, in.displacements,
                      type, world);
        break;
    case COLLECTIVE_COUNT:
        break;
    }
}

/* Returns what this rank gets from the sender in an allgather or an all-to-all. */
static values_t block_from(const workload_t *workload, const collective_info_t *info, int sender)
{
    values_t values = {workload->block_count, 0, weight_of(sender)};
    if (info->input == HOLDS_OWN_BLOCK)
        return values;
    if (info->has_common_size) {
        values.first = this_job.rank * workload->block_count;
        return values;
    }
    values.count = uneven_count(workload, sender, this_job.rank);
    for (int receiver = 0; receiver < this_job.rank; receiver++)
        values.first += uneven_count(workload, sender, receiver);
    return values;
}

/*
 * A rank's result is its blocks 0 to ranks - 1, end to end, of which some may be empty. They are
 * worked out here without the library's planner, so that a mistake in the planner shows.
 */
static values_t expected_block(const workload_t *workload, collective_t collective, int index)
{
    const collective_info_t *info = &collectives[collective];
    if (info->output == HOLDS_BLOCK_OF_EACH_RANK)
        return block_from(workload, info, index);
    bool is_held = info->output == HOLDS_VECTOR ||
                   (info->output == HOLDS_VECTOR_AT_ROOT && this_job.rank == ROOT) ||
                   (info->output == HOLDS_VECTOR_ELSEWHERE && this_job.rank != ROOT) ||
                   (info->output == HOLDS_OWN_BLOCK && this_job.rank == index);
    return (values_t){is_held ? workload->block_count : 0, index * workload->block_count,
                      info->reduces ? sum_of_weights() : weight_of(ROOT)};
}

static size_t result_bytes(const workload_t *workload, collective_t collective)
{
    size_t count = 0;
    for (int index = 0; index < this_job.ranks; index++)
        count += (size_t)expected_block(workload, collective, index).count;
    return count * types[workload->type].bytes;
}

void workload_clear_result(const workload_t *workload, collective_t collective)
{
    size_t bytes = result_bytes(workload, collective);
    if (bytes > 0)
        CUDA(MemsetD8Async, (CUdeviceptr)workload->recv, 0, bytes, CU_STREAM_LEGACY);
    CUDA(StreamSynchronize, CU_STREAM_LEGACY);
}

bool workload_result_is_right(const workload_t *workload, collective_t collective)
{
    copy(workload->host, workload->recv, result_bytes(workload, collective));
    const char *found = workload->host;
    for (int index = 0; index < this_job.ranks; index++) {
        values_t values = expected_block(workload, collective, index);
        if (!has_values(workload->type, found, values))
            return false;
        found += (size_t)values.count * types[workload->type].bytes;
    }
    return true;
}
