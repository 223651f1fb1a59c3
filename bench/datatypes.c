/*
 * Collectives with derived datatypes, and those that stay with the MPI. It prints three tables:
 *
 * - An MPI_Alltoall that transposes single doubles on one side or both, beside a plain one and one
 * of whole rows.
 * - The first and the second use of a type of many blocks, and the memory that the first takes.
 * - Calls that are never offloaded. Run it with SHUNT_MPI_CUDA_AWARE=yes and =no to compare a
 *   CUDA-aware MPI with staging.
 *
 * One rank makes only the first two. Its kernels wait for nobody, so a profiler can replay them.
 *
 * Usage: mpiexec -n 4 datatypes [--rounds N] [--largest BYTES] [--blocks N]
 */
#include "common.h"

#include <malloc.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_ROUNDS = 101, SMALLEST = 32 << 10, SIZE_FACTOR = 32, BLOCK_STRIDE = 3 };

static void *input, *output;
static int rounds = 21;

typedef struct {
    MPI_Datatype types[2];
    int counts[2];
    MPI_Op op;
    MPI_Comm comm;
} arguments_t;

typedef void call_t(const arguments_t *a);

static void alltoall(const arguments_t *a)
{
    MPI_Alltoall(input, a->counts[0], a->types[0], output, a->counts[1], a->types[1], a->comm);
}

static void allreduce(const arguments_t *a)
{
    MPI_Allreduce(input, output, a->counts[0], a->types[0], a->op, a->comm);
}

static void bcast(const arguments_t *a)
{
    MPI_Bcast(output, a->counts[0], a->types[0], 0, a->comm);
}

/* The slowest rank's time. */
static double time_once(call_t *call, arguments_t a)
{
    PMPI_Barrier(MPI_COMM_WORLD);
    const double start = MPI_Wtime();
    call(&a);
    double microseconds = (MPI_Wtime() - start) * 1e6;
    PMPI_Allreduce(MPI_IN_PLACE, &microseconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return microseconds;
}

static double time_median(call_t *call, arguments_t a)
{
    double times[MOST_ROUNDS];
    time_once(call, a);
    for (int i = 0; i < rounds; i++)
        times[i] = time_once(call, a);
    return median(times, rounds);
}

/* Resizes the type, so that the next item starts `extent` doubles on. */
static MPI_Datatype spaced(MPI_Datatype type, int extent)
{
    MPI_Datatype resized;
    MPI_Type_create_resized(type, 0, extent * (MPI_Aint)sizeof(double), &resized);
    MPI_Type_free(&type);
    MPI_Type_commit(&resized);
    return resized;
}

/* Each rank has `edge` rows of a square matrix, and sends a square of them to each rank. */
static void time_transposes(int bytes)
{
    const int edge = (int)sqrt((double)bytes / ranks / sizeof(double)), square = edge * edge;
    MPI_Datatype rows, column;
    MPI_Type_vector(edge, edge, edge * ranks, MPI_DOUBLE, &rows);
    MPI_Type_vector(edge, 1, edge * ranks, MPI_DOUBLE, &column);
    rows = spaced(rows, edge);
    column = spaced(column, 1);
    const arguments_t cases[] = {
        {{MPI_DOUBLE, MPI_DOUBLE}, {square, square}, .comm = MPI_COMM_WORLD},
        {{rows, rows}, {1, 1}, .comm = MPI_COMM_WORLD},
        {{rows, column}, {1, edge}, .comm = MPI_COMM_WORLD},
        {{column, column}, {edge, edge}, .comm = MPI_COMM_WORLD}};
    double times[4];
    for (int i = 0; i < 4; i++)
        times[i] = time_median(alltoall, cases[i]);
    if (rank == 0)
        printf("%10d %12.1f %12.1f %12.1f %12.1f\n", bytes, times[0], times[1], times[2], times[3]);
    MPI_Type_free(&rows);
    MPI_Type_free(&column);
}

static double host_mebibytes(void)
{
    const struct mallinfo2 heap = mallinfo2();
    return (double)(heap.uordblks + heap.hblkhd) / (1 << 20);
}

static double gpu_mebibytes(void)
{
    size_t free_bytes = 0, total_bytes = 0;
    CUDA(cuMemGetInfo(&free_bytes, &total_bytes));
    return (double)(total_bytes - free_bytes) / (1 << 20);
}

static MPI_Datatype many_blocks(int blocks, int is_irregular)
{
    MPI_Datatype type;
    int *places = allocate((size_t)blocks * sizeof *places);
    for (int i = 0; i < blocks; i++)
        places[i] = BLOCK_STRIDE * i + (int)((unsigned)i * 0x9e3779b1U >> 31);
    if (is_irregular)
        MPI_Type_create_indexed_block(blocks, 1, places, MPI_FLOAT, &type);
    else
        MPI_Type_vector(blocks, 1, BLOCK_STRIDE, MPI_FLOAT, &type);
    free(places);
    MPI_Type_commit(&type);
    return type;
}

static void time_first_use(int blocks, int is_irregular)
{
    arguments_t a = {{many_blocks(blocks, is_irregular)}, {1}, .comm = MPI_COMM_WORLD};
    const double host = host_mebibytes(), gpu = gpu_mebibytes();
    const double first = time_once(bcast, a), second = time_once(bcast, a);
    if (rank == 0)
        printf("%10d %-8s %12.0f %12.0f %10.1f %10.1f\n", blocks,
               is_irregular ? "indexed" : "vector", first, second, host_mebibytes() - host,
               gpu_mebibytes() - gpu);
    MPI_Type_free(&a.types[0]);
}

static void add_doubles(void *in, void *inout, int *count, MPI_Datatype *type)
{
    (void)type;
    for (int i = 0; i < *count; i++)
        ((double *)inout)[i] += ((const double *)in)[i];
}

/* The intercommunicator joins the even ranks to the odd ones. */
static void time_fallbacks(int bytes)
{
    MPI_Op op;
    MPI_Comm half, inter;
    MPI_Op_create(add_doubles, 1, &op);
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, 0, &half);
    MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, 1 - rank % 2, 0, &inter);
    const int doubles = bytes / (int)sizeof(double), each = doubles / ranks;
    const double times[] = {
        time_median(allreduce, (arguments_t){{MPI_DOUBLE}, {doubles}, op, MPI_COMM_WORLD}),
        time_median(allreduce, (arguments_t){{MPI_LONG_DOUBLE},
                                             {bytes / (int)sizeof(long double)},
                                             MPI_SUM,
                                             MPI_COMM_WORLD}),
        time_median(alltoall,
                    (arguments_t){{MPI_DOUBLE, MPI_DOUBLE}, {each, each}, .comm = inter})};
    if (rank == 0)
        printf("%10d %12.1f %12.1f %12.1f\n", bytes, times[0], times[1], times[2]);
    MPI_Comm_free(&inter);
    MPI_Comm_free(&half);
    MPI_Op_free(&op);
}

static void time_sizes(void (*time_size)(int bytes), int largest)
{
    for (long bytes = SMALLEST; bytes <= largest / SIZE_FACTOR; bytes *= SIZE_FACTOR)
        time_size((int)bytes);
    time_size(largest);
}

static void heading(const char *text)
{
    if (rank == 0)
        puts(text);
}

int main(int argc, char **argv)
{
    int largest = 64 << 20, blocks = 10000000;
    bench_start(&argc, &argv);
    const option_t options[] = {{"--rounds", 1, MOST_ROUNDS, .number = &rounds},
                                {"--largest", SMALLEST, 1 << 30, .number = &largest},
                                {"--blocks", 10, 100000000, .number = &blocks},
                                {0}};
    if (arguments_parse(argc, argv, options,
                        "datatypes [--rounds N] [--largest BYTES] [--blocks N]") > 0)
        arguments_reject("it takes no operands");
    const size_t spread = (size_t)blocks * BLOCK_STRIDE * sizeof(float);
    const size_t half = (((spread > (size_t)largest ? spread : (size_t)largest) - 1) | 0xff) + 1;
    CUdeviceptr memory = 0;
    CUDA(cuMemAlloc(&memory, 2 * half));
    CUDA(cuMemsetD8(memory, 0, 2 * half));
    input = (void *)memory;
    output = (void *)(memory + half);

    heading("Microseconds for an MPI_Alltoall that transposes\n     bytes        plain    only rows"
            "     one side   both sides");
    time_sizes(time_transposes, largest);
    heading("\nAn MPI_Bcast of one item\n    blocks type         first us    second us   host MiB  "
            "  GPU MiB");
    for (int i = 0; i < 4; i++)
        time_first_use(i % 2 ? blocks : blocks / 10, i / 2);
    if (ranks > 1) {
        heading("\nMicroseconds with the MPI\n     bytes      user op  long double    intercomm");
        time_sizes(time_fallbacks, largest);
    }
    CUDA(cuMemFree(memory));
    bench_end();
    return EXIT_SUCCESS;
}
