/*
 * Times calls that are more awkward than those of `shunt bench`, each beside a plain sum of floats
 * of the same size. It is an ordinary MPI program, so without the preload it times a CUDA-aware
 * MPI. One case at one size is short enough to run under a profiler.
 */
#include "base/util.h"
#include "common.h"

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_RANKS = 64,
    SAMPLES = 9,
    SLACK = 64,
    WIDEST_ELEMENT = 16,
    PATTERN = 0x3c,
    UNWRITTEN = 0xff
};

#define LARGE_PAGE (2 * MIB)
#define SECONDS_FOR_A_SAMPLE 0.003

typedef struct {
    const char *key, *name;
    size_t most; /* The case runs at the default sizes up to this. */
    MPI_Datatype type;
    MPI_Op op; /* MPI_OP_NULL makes it an Allgatherv in which the last rank has 90%. */
    bool is_misaligned, is_pooled, is_ragged;
    size_t bytes; /* Of the whole vector. */
} case_t;

#define LARGE (128 * MIB)

/* The first is what the others are compared with. */
static const case_t cases[] = {
    {"plain", "float sum", 2048 * MIB, MPI_FLOAT, .op = MPI_SUM},
    {"types", "double sum", LARGE, MPI_DOUBLE, .op = MPI_SUM},
    {"types", "int32 sum", LARGE, MPI_INT32_T, .op = MPI_SUM},
    {"types", "int64 sum", LARGE, MPI_INT64_T, .op = MPI_SUM},
    {"types", "complex sum", LARGE, MPI_C_DOUBLE_COMPLEX, .op = MPI_SUM},
#ifdef MPIX_BFLOAT16
    {"types", "bfloat16 sum", LARGE, MPIX_BFLOAT16, .op = MPI_SUM},
#endif
    {"types", "float min", LARGE, MPI_FLOAT, .op = MPI_MIN},
    {"types", "double max", LARGE, MPI_DOUBLE, .op = MPI_MAX},
    {"misaligned", "odd and misaligned", LARGE, MPI_FLOAT, MPI_SUM, .is_misaligned = true},
    {"ragged", "allocation 64 bytes longer", LARGE, MPI_FLOAT, MPI_SUM, .is_ragged = true},
    {"lopsided", "gather, one rank has 90%", LARGE, MPI_FLOAT, .op = MPI_OP_NULL},
};

static const size_t default_sizes[] = {16 * MIB, 128 * MIB, 512 * MIB, 1024 * MIB, 2048 * MIB};

static const char usage[] =
    "usage: variety [--bytes N,...] [CASE...]\n"
    "The cases are plain, types, misaligned, ragged and lopsided. Without any, it times the\n"
    "first call and then all of them. --bytes replaces each case's own sizes.";

static list_t sizes;
static bool is_chosen[COUNT_OF(cases)];

static const option_t options[] = {{"--bytes", WIDEST_ELEMENT, INT_MAX, .list = &sizes}, {0}};

typedef struct {
    CUdeviceptr send, recv;
} pair_t;

static CUdeviceptr obtain(const case_t *c)
{
    CUdeviceptr memory = 0;
    size_t bytes = c->bytes + SLACK;
    if (bytes > LARGE_PAGE && !c->is_ragged)
        bytes = round_up(bytes, LARGE_PAGE);
    CUDA(c->is_pooled ? cuMemAllocAsync(&memory, bytes, NULL) : cuMemAlloc(&memory, bytes));
    return memory;
}

/* Only the last rank's input is not zero, so every type has the same bytes for a result. */
static pair_t open_pair(const case_t *c)
{
    pair_t pair = {obtain(c), obtain(c)};
    CUDA(cuMemsetD8(pair.send, rank == ranks - 1 ? PATTERN : 0, c->bytes + SLACK));
    CUDA(cuMemsetD8(pair.recv, UNWRITTEN, c->bytes + SLACK));
    return pair;
}

static void close_pair(pair_t pair)
{
    CUDA(cuMemFree(pair.send));
    CUDA(cuMemFree(pair.recv));
}

static int count_of(const case_t *c)
{
    int size;
    MPI_Type_size(c->type, &size);
    return (int)(c->bytes / (size_t)size) - c->is_misaligned;
}

static size_t shift_of(const case_t *c, int side)
{
    return c->is_misaligned ? sizeof(float) * (size_t)((rank + side) % 4) : 0;
}

static int small_piece(const case_t *c)
{
    return count_of(c) / 10 / (ranks - 1) / 4 * 4;
}

static void call(const case_t *c, pair_t pair)
{
    void *send = (void *)(pair.send + shift_of(c, 0)), *recv = (void *)(pair.recv + shift_of(c, 1));
    if (c->op != MPI_OP_NULL) {
        MPI_Allreduce(send, recv, count_of(c), c->type, c->op, MPI_COMM_WORLD);
        return;
    }
    int counts[MOST_RANKS], firsts[MOST_RANKS];
    for (int r = 0; r < ranks; r++) {
        firsts[r] = r * small_piece(c);
        counts[r] = r < ranks - 1 ? small_piece(c) : count_of(c) - firsts[r];
    }
    MPI_Allgatherv(send, counts[rank], c->type, recv, counts, firsts, c->type, MPI_COMM_WORLD);
}

static bool is_right(const case_t *c, pair_t pair)
{
    size_t bytes = c->bytes - (c->is_misaligned ? sizeof(float) : 0);
    size_t zeros = c->op == MPI_MIN ? bytes
                   : c->op == MPI_OP_NULL
                       ? sizeof(float) * (size_t)small_piece(c) * (size_t)(ranks - 1)
                       : 0;
    unsigned char *found = allocate(bytes + 1), differences = 0;
    CUDA(cuMemcpyDtoH(found, pair.recv + shift_of(c, 1), bytes + 1));
    for (size_t i = 0; i < bytes; i++)
        differences |= found[i] ^ (i < zeros ? 0 : PATTERN);
    differences |= found[bytes] ^ UNWRITTEN;
    free(found);
    return differences == 0;
}

/* Returns the slowest rank's time. */
static double seconds_per_call(const case_t *c, pair_t pair, int calls)
{
    PMPI_Barrier(MPI_COMM_WORLD);
    double seconds = MPI_Wtime();
    for (int i = 0; i < calls; i++)
        call(c, pair);
    seconds = (MPI_Wtime() - seconds) / calls;
    PMPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return seconds;
}

static double measure(const case_t *c)
{
    pair_t pair = open_pair(c);
    double samples[SAMPLES];
    CUDA(cuStreamSynchronize(NULL));
    seconds_per_call(c, pair, 1); /* The first call maps the buffers. */
    int calls = 1 + (int)(SECONDS_FOR_A_SAMPLE / seconds_per_call(c, pair, 1));
    for (int i = 0; i < SAMPLES; i++)
        samples[i] = seconds_per_call(c, pair, calls);
    if (!is_right(c, pair))
        fail("%s of %zu bytes is wrong", c->name, c->bytes);
    close_pair(pair);
    return median(samples, SAMPLES);
}

static case_t sized(const case_t *c, size_t bytes)
{
    case_t copy = *c;
    copy.bytes = bytes;
    return copy;
}

static void print_row(const case_t *c, double seconds, double plain_seconds)
{
    if (rank == 0)
        printf("%-28s %12zu %12.1f %8.2f\n", c->name, c->bytes, seconds * 1e6,
               seconds / plain_seconds);
}

static bool runs_at(size_t index, size_t bytes)
{
    const case_t *c = &cases[index];
    return is_chosen[index] && (sizes.count > 0 || bytes <= c->most);
}

static void compare(size_t bytes)
{
    bool is_wanted = false;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        is_wanted |= runs_at(i, bytes);
    if (!is_wanted)
        return;
    case_t plain = sized(&cases[0], bytes);
    double plain_seconds = measure(&plain);
    print_row(&plain, plain_seconds, plain_seconds);
    for (size_t i = 1; i < COUNT_OF(cases); i++) {
        case_t c = sized(&cases[i], bytes);
        if (runs_at(i, bytes))
            print_row(&c, measure(&c), plain_seconds);
    }
}

static size_t memory_in_use(void)
{
    size_t free_bytes = 0, total_bytes = 0;
    PMPI_Barrier(MPI_COMM_WORLD);
    CUDA(cuMemGetInfo(&free_bytes, &total_bytes));
    PMPI_Barrier(MPI_COMM_WORLD);
    return total_bytes - free_bytes;
}

/* Pool memory makes Shunt set up all that it can need on one host. */
static void time_first_call(size_t bytes)
{
    case_t first = sized(&cases[0], bytes);
    first.is_pooled = true;
    pair_t pair = open_pair(&first);
    CUDA(cuStreamSynchronize(NULL));
    size_t before = memory_in_use();
    double seconds = seconds_per_call(&first, pair, 1),
           taken = (double)(memory_in_use() - before) / MIB;
    if (rank == 0)
        printf("The first call takes %.0f ms, and %.0f MiB of rank 0's GPU for all its ranks.\n",
               seconds * 1e3, taken);
    close_pair(pair);
}

/* NULL chooses all. */
static void choose(const char *key)
{
    bool is_known = false;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        if (!key || strcmp(cases[i].key, key) == 0)
            is_known = is_chosen[i] = true;
    }
    if (!is_known)
        arguments_reject("there is no case '%s'\n%s", key, usage);
}

static void check_ranks_and_sizes(void)
{
    if (ranks < 2 || ranks > MOST_RANKS)
        arguments_reject("it needs 2 to %d ranks, not %d", MOST_RANKS, ranks);
    for (int i = 0; i < sizes.count; i++) {
        if (sizes.values[i] % WIDEST_ELEMENT != 0)
            arguments_reject("--bytes needs multiples of %d, not %d", WIDEST_ELEMENT,
                             sizes.values[i]);
    }
}

int main(int argc, char **argv)
{
    bench_start(&argc, &argv);
    int keys = arguments_parse(argc, argv, options, usage);
    check_ranks_and_sizes();
    for (int i = 0; i < keys; i++)
        choose(argv[i]);
    if (keys == 0) {
        choose(NULL);
        time_first_call(sizes.count > 0 ? (size_t)sizes.values[0] : 128 * MIB);
    }
    if (rank == 0)
        printf("%-28s %12s %12s %8s\n", "call", "bytes", "microseconds", "ratio");
    for (int i = 0; i < sizes.count; i++)
        compare((size_t)sizes.values[i]);
    for (size_t i = 0; i < COUNT_OF(default_sizes) && sizes.count == 0; i++)
        compare(default_sizes[i]);
    bench_end();
    return EXIT_SUCCESS;
}
