/*
 * Spreads heat over a square plate by Jacobi steps, with a tile of the plate on each rank. It is an
 * ordinary MPI program that knows nothing of Shunt. It exchanges halos straight from device memory,
 * by persistent requests and a strided datatype, and checks its result against the CPU's.
 *
 * Usage: mpiexec -n 4 stencil [SIDE [STEPS]]     for 256 x 256 cells and 200 steps by default
 */
#include <cuda.h>
#include <mpi.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>

/* stencil_kernels.cu, compiled. */
extern const char stencil_image[];
__asm__(".pushsection .rodata\n"
        ".balign 16\n"
        "stencil_image: .incbin \"examples/stencil_kernels.fatbin\"\n"
        ".popsection");

#define CHECK(call) check(call, #call)

enum { THREADS = 256, BLOCKS = 128, MAX_SIDE = 20000, MAX_STEPS = 1000000, REQUESTS = 8 };

static int rank, ranks, side, steps;
static MPI_Comm grid;
static int first[2], size[2]; /* This rank's rows and columns, without the border. */

static void check(CUresult result, const char *call)
{
    const char *name = "an unknown error";
    if (result == CUDA_SUCCESS)
        return;
    cuGetErrorName(result, &name);
    fprintf(stderr, "stencil: rank %d: %s: %s\n", rank, call, name);
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
}

static size_t bytes_with_border(int rows, int columns)
{
    return (size_t)(rows + 2) * (size_t)(columns + 2) * sizeof(double);
}

/* The first temperatures of a part of the plate and its border. The plate's own border stays. */
static double *first_state(int row, int column, int rows, int columns)
{
    double *cells = malloc(bytes_with_border(rows, columns));
    if (!cells) {
        perror("stencil");
        exit(EXIT_FAILURE);
    }
    for (int i = 0; i < (rows + 2) * (columns + 2); i++)
        cells[i] = (7 * (row + i / (columns + 2)) + 13 * (column + i % (columns + 2))) % 101;
    return cells;
}

/* Makes a send and a receive for each of the tile's four edges. */
static void plan_exchange(double *cells, MPI_Request *requests)
{
    const int pitch = size[1] + 2;
    MPI_Datatype edges[2];
    MPI_Type_contiguous(size[1], MPI_DOUBLE, &edges[0]);
    MPI_Type_vector(size[0], 1, pitch, MPI_DOUBLE, &edges[1]);
    for (int axis = 0; axis < 2; axis++) {
        int before, after;
        const ptrdiff_t step = axis == 0 ? pitch : 1;
        double *low = cells + pitch + 1, *high = low + (size[axis] - 1) * step;
        MPI_Type_commit(&edges[axis]);
        MPI_Cart_shift(grid, axis, 1, &before, &after);
        MPI_Recv_init(low - step, 1, edges[axis], before, 0, grid, requests++);
        MPI_Recv_init(high + step, 1, edges[axis], after, 0, grid, requests++);
        MPI_Send_init(low, 1, edges[axis], before, 0, grid, requests++);
        MPI_Send_init(high, 1, edges[axis], after, 0, grid, requests++);
        MPI_Type_free(&edges[axis]);
    }
}

/* Replaces the tile in host memory by its state after all steps. */
static void solve_on_gpu(CUfunction kernel, double *tile)
{
    const size_t bytes = bytes_with_border(size[0], size[1]);
    CUdeviceptr cells[2] = {0};
    MPI_Request requests[2][REQUESTS];
    MPI_Status statuses[REQUESTS];
    for (int i = 0; i < 2; i++) {
        CHECK(cuMemAlloc(&cells[i], bytes));
        CHECK(cuMemcpyHtoD(cells[i], tile, bytes));
        plan_exchange((double *)cells[i], requests[i]);
    }
    for (int step = 0, now = 0; step < steps; step++, now = !now) {
        CHECK(cuStreamSynchronize(NULL));
        MPI_Startall(REQUESTS, requests[now]);
        MPI_Waitall(REQUESTS, requests[now], statuses);
        CHECK(cuLaunchKernel(kernel, BLOCKS, 1, 1, THREADS, 1, 1, 0, NULL,
                             (void *[]){&cells[!now], &cells[now], &size[0], &size[1]}, NULL));
    }
    CHECK(cuMemcpyDtoH(tile, cells[steps % 2], bytes));
    for (int i = 0; i < 2; i++) {
        for (int k = 0; k < REQUESTS; k++)
            MPI_Request_free(&requests[i][k]);
        CHECK(cuMemFree(cells[i]));
    }
}

/* The CPU makes the same sums in the same order, on the whole plate, so the bits must be equal. */
static long count_differences(const double *tile)
{
    const int pitch = side + 2;
    double *cells[] = {first_state(0, 0, side, side), first_state(0, 0, side, side)};
    for (int step = 0; step < steps; step++) {
        const double *now = cells[step % 2];
        for (int i = 0; i < side * side; i++) {
            const int at = (i / side + 1) * pitch + i % side + 1;
            cells[!(step % 2)][at] =
                (now[at - 1] + now[at + 1] + now[at - pitch] + now[at + pitch]) / 4;
        }
    }
    long differences = 0;
    for (int i = 0; i < size[0] * size[1]; i++) {
        const int row = i / size[1] + 1, column = i % size[1] + 1;
        differences += tile[row * (size[1] + 2) + column] !=
                       cells[steps % 2][(first[0] + row) * pitch + first[1] + column];
    }
    free(cells[0]);
    free(cells[1]);
    return differences;
}

static long solve(void)
{
    int gpus = 1;
    CUdevice device = 0;
    CUcontext context = NULL;
    CUmodule module = NULL;
    CUfunction kernel = NULL;
    CHECK(cuInit(0));
    CHECK(cuDeviceGetCount(&gpus));
    CHECK(cuDeviceGet(&device, rank % gpus));
    CHECK(cuDevicePrimaryCtxRetain(&context, device));
    CHECK(cuCtxSetCurrent(context));
    CHECK(cuModuleLoadData(&module, stencil_image));
    CHECK(cuModuleGetFunction(&kernel, module, "stencil_step"));

    double *tile = first_state(first[0], first[1], size[0], size[1]);
    solve_on_gpu(kernel, tile);
    const long differences = count_differences(tile);
    free(tile);
    CHECK(cuModuleUnload(module));
    CHECK(cuDevicePrimaryCtxRelease(device));
    return differences;
}

/* Returns 0 unless the text is a number from `least` to `most`. */
static int read_number(const char *text, int least, int most)
{
    char *end;
    const long number = strtol(text, &end, 10);
    return *end || number < least || number > most ? 0 : (int)number;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    side = read_number(argc > 1 ? argv[1] : "256", ranks, MAX_SIDE);
    steps = read_number(argc > 2 ? argv[2] : "200", 1, MAX_STEPS);
    if (side == 0 || steps == 0) {
        if (rank == 0)
            fprintf(stderr,
                    "stencil: SIDE must be a number from %d to %d, and STEPS from 1 to %d\n", ranks,
                    MAX_SIDE, MAX_STEPS);
        MPI_Finalize();
        return 2;
    }
    int tiles[2] = {0}, place[2];
    MPI_Dims_create(ranks, 2, tiles);
    MPI_Cart_create(MPI_COMM_WORLD, 2, tiles, (int[]){0, 0}, 0, &grid);
    MPI_Cart_coords(grid, rank, 2, place);
    for (int axis = 0; axis < 2; axis++) {
        first[axis] = side * place[axis] / tiles[axis];
        size[axis] = side * (place[axis] + 1) / tiles[axis] - first[axis];
    }

    long differences = solve();
    MPI_Allreduce(MPI_IN_PLACE, &differences, 1, MPI_LONG, MPI_SUM, grid);
    if (rank == 0)
        printf(
            "stencil: %d x %d cells on %d x %d ranks, %d steps, %ld cells differ from the CPU's\n",
            side, side, tiles[0], tiles[1], steps, differences);
    MPI_Comm_free(&grid);
    MPI_Finalize();
    return differences == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
