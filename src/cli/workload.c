#include "cli/workload.h"

#include "cli/command.h"
#include "cli/job.h"
#include "cli/preload.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

enum { ROOT = 0, WEIGHTS = 251, LARGEST_EXACT_FLOAT = 1 << 24, ELEMENTS_PER_COMPARISON = 1024 };

/* ---- The data ---- */

/*
 * A rank's input is one sequence of whole numbers times the rank's weight. The numbers are small
 * enough that their sum is exact in every type and in any order. Every block of a result is thus
 * `count` elements of that sequence, from element `first` on and with `skip` between
 * them, times a weight.
 */
typedef struct {
    int count, first, weight, skip;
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

/* Of the first so many ranks. */
static int sum_of_weights(int ranks)
{
    int rounds = ranks / WEIGHTS, rest = ranks % WEIGHTS;
    return rounds * (WEIGHTS * (WEIGHTS + 1) / 2) + rest * (rest + 1) / 2;
}

#define DEFINE_WRITER(name, type)                                                                  \
    static void name(void *to, values_t values, int bits)                                          \
    {                                                                                              \
        for (int i = 0; i < values.count; i++)                                                     \
            ((type *)to)[i] =                                                                      \
                (type)(sequence_at(values.first + i * (values.skip + 1), bits) * values.weight);   \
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
    while (bits > 1 && sum_of_weights(this_job.ranks) > LARGEST_EXACT_FLOAT >> bits)
        bits--;
    types[type].write(to, values, bits);
}

static bool has_values(type_t type, const char *found, values_t values)
{
    int64_t expected[ELEMENTS_PER_COMPARISON];
    for (int done = 0; done < values.count; done += ELEMENTS_PER_COMPARISON) {
        size_t count = min_size((size_t)(values.count - done), ELEMENTS_PER_COMPARISON);
        const int first = values.first + done * (values.skip + 1);
        write_values(type, expected, (values_t){(int)count, first, values.weight, values.skip});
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
        .ones = allocate((size_t)this_job.ranks, sizeof(int)),
        .send_offsets = allocate((size_t)this_job.ranks, sizeof(int)),
        .recv_offsets = allocate((size_t)this_job.ranks, sizeof(int)),
        .send_types = allocate((size_t)this_job.ranks, sizeof(MPI_Datatype)),
        .recv_types = allocate((size_t)this_job.ranks, sizeof(MPI_Datatype)),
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
    free(workload->ones);
    free(workload->send_offsets);
    free(workload->recv_offsets);
    free(workload->send_types);
    free(workload->recv_types);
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
    write_values(type, workload->host, (values_t){count, .weight = weight_of(this_job.rank)});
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

/* The table of types cannot hold these, since an MPI's handles need not be constants. */
static MPI_Datatype handle_of(type_t type)
{
    return (MPI_Datatype[]){MPI_FLOAT, MPI_DOUBLE, MPI_INT32_T, MPI_INT64_T}[type];
}

/* Its displacements are ints that count bytes, which is why workload_fits() exists. */
static void call_alltoallv(const workload_t *workload)
{
    MPI_Datatype type = handle_of(workload->type);
    blocks_t out = workload->uneven_send, in = workload->uneven_recv;
    MPI_Alltoallv(workload->send, out.counts, out.displacements, type, workload->recv, in.counts,
                  in.displacements, type, MPI_COMM_WORLD);
}

static void call_alltoallw(const workload_t *w)
{
    const int bytes = (int)types[w->type].bytes;
    MPI_Datatype element = handle_of(w->type), sent = element;
    if (w->is_strided) {
        MPI_Type_vector(w->block_count, 1, this_job.ranks, element, &sent);
        MPI_Type_commit(&sent);
    }
    for (int rank = 0; rank < this_job.ranks; rank++) {
        w->ones[rank] = 1;
        w->recv_offsets[rank] = w->even.displacements[rank] * bytes;
        w->send_offsets[rank] = w->is_strided ? rank * bytes : w->recv_offsets[rank];
        w->send_types[rank] = sent;
        w->recv_types[rank] = element;
    }
    MPI_Alltoallw(w->send, w->is_strided ? w->ones : w->even.counts, w->send_offsets, w->send_types,
                  w->recv, w->even.counts, w->recv_offsets, w->recv_types, MPI_COMM_WORLD);
    if (w->is_strided)
        MPI_Type_free(&sent);
}

bool workload_fits(const workload_t *workload, collective_t collective)
{
    const size_t last_block = (size_t)workload->even.displacements[this_job.ranks - 1];
    return collective != ALLTOALLW || last_block * types[workload->type].bytes <= INT_MAX;
}

/* The neighbours share the vector. */
static int neighbor_count(const workload_t *workload)
{
    return workload->block_count * this_job.ranks / this_job.degree;
}

static void call_neighbors(const workload_t *workload, collective_t collective)
{
    MPI_Comm ring = this_job.ring;
    void *send = workload->send, *recv = workload->recv;
    MPI_Datatype type = handle_of(workload->type), both[] = {type, type};
    const int count = neighbor_count(workload), counts[] = {count, count}, places[] = {0, count};
    const MPI_Aint offsets[] = {0, count * (MPI_Aint)types[workload->type].bytes};
    if (collective == NEIGHBOR_ALLGATHER)
        MPI_Neighbor_allgather(send, count, type, recv, count, type, ring);
    else if (collective == NEIGHBOR_ALLGATHERV)
        MPI_Neighbor_allgatherv(send, count, type, recv, counts, places, type, ring);
    else if (collective == NEIGHBOR_ALLTOALL)
        MPI_Neighbor_alltoall(send, count, type, recv, count, type, ring);
    else if (collective == NEIGHBOR_ALLTOALLV)
        MPI_Neighbor_alltoallv(send, counts, places, type, recv, counts, places, type, ring);
    else
        MPI_Neighbor_alltoallw(send, counts, offsets, both, recv, counts, offsets, both, ring);
}

void workload_call(const workload_t *workload, collective_t collective)
{
    MPI_Datatype type = handle_of(workload->type);
    MPI_Comm world = MPI_COMM_WORLD;
    void *send = workload->send, *recv = workload->recv;
    int block = workload->block_count, whole = block * this_job.ranks;
    blocks_t even = workload->even;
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
        call_alltoallv(workload);
        break;
    case ALLTOALLW:
        call_alltoallw(workload);
        break;
    case GATHER:
        MPI_Gather(send, block, type, recv, block, type, ROOT, world);
        break;
    case GATHERV:
        MPI_Gatherv(send, block, type, recv, even.counts, even.displacements, type, ROOT, world);
        break;
    case SCATTER:
        MPI_Scatter(send, block, type, recv, block, type, ROOT, world);
        break;
    case SCATTERV:
        MPI_Scatterv(send, even.counts, even.displacements, type, recv, block, type, ROOT, world);
        break;
    case SCAN:
        MPI_Scan(send, recv, whole, type, MPI_SUM, world);
        break;
    case EXSCAN:
        MPI_Exscan(send, recv, whole, type, MPI_SUM, world);
        break;
    default:
        call_neighbors(workload, collective);
    }
}

/* Returns what this rank gets from the sender in a gather, an allgather or an all-to-all. */
static values_t block_from(const workload_t *workload, collective_t collective, int sender)
{
    values_t values = {workload->block_count, .weight = weight_of(sender)};
    if (collectives[collective].input == HOLDS_OWN_BLOCK)
        return values;
    if (collective != ALLTOALLV) {
        const bool is_strided = collective == ALLTOALLW && workload->is_strided;
        values.first = this_job.rank * (is_strided ? 1 : workload->block_count);
        values.skip = is_strided ? this_job.ranks - 1 : 0;
        return values;
    }
    values.count = uneven_count(workload, sender, this_job.rank);
    for (int receiver = 0; receiver < this_job.rank; receiver++)
        values.first += uneven_count(workload, sender, receiver);
    return values;
}

/* To the next rank this one is the rank before, and the other way round. */
static values_t block_from_neighbor(const workload_t *workload, const collective_info_t *info,
                                    int index)
{
    if (index >= this_job.degree)
        return (values_t){0};
    const int count = neighbor_count(workload), sent = this_job.degree - 1 - index;
    return (values_t){count, info->input == HOLDS_VECTOR ? 0 : sent * count,
                      .weight = weight_of(this_job.neighbors[index])};
}

/*
 * A rank's result is its blocks 0 to ranks - 1, end to end, of which some may be empty. They are
 * worked out here without the library's planner, so that a mistake in the planner shows.
 */
static values_t expected_block(const workload_t *workload, collective_t collective, int index)
{
    const collective_info_t *info = &collectives[collective];
    const int rank = this_job.rank;
    if (info->output == HOLDS_BLOCK_OF_EACH_NEIGHBOR)
        return block_from_neighbor(workload, info, index);
    if (info->output == HOLDS_BLOCK_OF_EACH_RANK ||
        (info->output == HOLDS_BLOCKS_AT_ROOT && rank == ROOT))
        return block_from(workload, collective, index);
    bool is_held = info->output == HOLDS_VECTOR ||
                   (info->output == HOLDS_VECTOR_AT_ROOT && rank == ROOT) ||
                   (info->output == HOLDS_VECTOR_ELSEWHERE && rank != ROOT) ||
                   (info->output == HOLDS_VECTOR_AFTER_FIRST && rank > 0) ||
                   (info->output == HOLDS_OWN_BLOCK && rank == index);
    const int sources = collective == SCAN     ? rank + 1
                        : collective == EXSCAN ? rank
                                               : this_job.ranks;
    return (values_t){is_held ? workload->block_count : 0, index * workload->block_count,
                      .weight = info->reduces ? sum_of_weights(sources) : weight_of(ROOT)};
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
