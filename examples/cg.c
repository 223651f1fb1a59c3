/*
 * Solves a 2-D Poisson problem by conjugate gradients. It is an ordinary MPI program that knows
 * nothing of Shunt, and passes device buffers to MPI_Allgatherv and MPI_Allreduce.
 *
 * Usage: mpiexec -n 4 cg [SIDE [pipelined]]
 *
 * The grid has SIDE x SIDE points, 96 by default. The pipelined form, that of Ghysels and Vanroose,
 * has one MPI_Iallreduce in each iteration, which runs beside the product with the matrix.
 */
#include <cuda.h>
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* cg_kernels.cu, compiled. */
extern const char cg_image[];
__asm__(".pushsection .rodata\n"
        ".balign 16\n"
        "cg_image: .incbin \"examples/cg_kernels.fatbin\"\n"
        ".popsection");

#define TOLERANCE 1e-10
#define CHECK(call) check(call, #call)

enum { THREADS = 256, MAX_BLOCKS = 256, MAX_SIDE = 20000 };

static int rank, ranks, side, is_pipelined;
static int *counts, *firsts; /* Each rank's rows of the matrix. */
static CUfunction multiply_kernel, dot_kernel, combine_kernel;
static CUdeviceptr whole, scalars;

static void check(CUresult result, const char *call)
{
    const char *name = "an unknown error";
    if (result == CUDA_SUCCESS)
        return;
    cuGetErrorName(result, &name);
    fprintf(stderr, "cg: rank %d: %s: %s\n", rank, call, name);
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
}

static void *host_array(int count, size_t size)
{
    void *array = calloc((size_t)count, size);
    if (!array) {
        perror("cg");
        exit(EXIT_FAILURE);
    }
    return array;
}

static CUdeviceptr zeroed_vector(int count)
{
    CUdeviceptr vector = 0;
    CHECK(cuMemAlloc(&vector, count * sizeof(double)));
    CHECK(cuMemsetD8(vector, 0, count * sizeof(double)));
    return vector;
}

static void launch(CUfunction kernel, void **arguments)
{
    unsigned blocks = (unsigned)(counts[rank] + THREADS - 1) / THREADS;
    CHECK(cuLaunchKernel(kernel, blocks < MAX_BLOCKS ? blocks : MAX_BLOCKS, 1, 1, THREADS, 1, 1, 0,
                         NULL, arguments, NULL));
}

/* y = A x */
static void multiply(CUdeviceptr y, CUdeviceptr x)
{
    CHECK(cuStreamSynchronize(NULL));
    MPI_Allgatherv((void *)x, counts[rank], MPI_DOUBLE, (void *)whole, counts, firsts, MPI_DOUBLE,
                   MPI_COMM_WORLD);
    launch(multiply_kernel, (void *[]){&y, &whole, &side, &firsts[rank], &counts[rank]});
}

/* Sets one of the scalars to this rank's part of x . y. */
static void local_dot(int index, CUdeviceptr x, CUdeviceptr y)
{
    CUdeviceptr scalar = scalars + index * sizeof(double);
    CHECK(cuMemsetD8(scalar, 0, sizeof(double)));
    launch(dot_kernel, (void *[]){&scalar, &x, &y, &counts[rank]});
}

static double dot(CUdeviceptr x, CUdeviceptr y)
{
    double sum = 0;
    local_dot(0, x, y);
    CHECK(cuStreamSynchronize(NULL));
    MPI_Allreduce(MPI_IN_PLACE, (void *)scalars, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    CHECK(cuMemcpyDtoH(&sum, scalars, sizeof sum));
    return sum;
}

/* y = a x + b y */
static void combine(CUdeviceptr y, double a, CUdeviceptr x, double b)
{
    launch(combine_kernel, (void *[]){&y, &a, &x, &b, &counts[rank]});
}

/* Solves A x = r from x = 0, and leaves the residual in r. Returns the number of iterations. */
static int solve(CUdeviceptr x, CUdeviceptr r)
{
    CUdeviceptr p = zeroed_vector(counts[rank]), ap = zeroed_vector(counts[rank]);
    double rr = dot(r, r), goal = rr * TOLERANCE * TOLERANCE, beta = 0;
    int iterations = 0;
    for (; rr > goal && iterations < side * side; iterations++) {
        combine(p, 1, r, beta);
        multiply(ap, p);
        double alpha = rr / dot(p, ap), previous = rr;
        combine(x, alpha, p, 1);
        combine(r, -alpha, ap, 1);
        rr = dot(r, r);
        beta = rr / previous;
    }
    CHECK(cuMemFree(p));
    CHECK(cuMemFree(ap));
    return iterations;
}

/* Gives r . r and w . r, and meanwhile sets q = A w. */
static void reduce_and_multiply(double sums[2], CUdeviceptr q, CUdeviceptr w, CUdeviceptr r)
{
    MPI_Request request;
    local_dot(0, r, r);
    local_dot(1, w, r);
    CHECK(cuStreamSynchronize(NULL));
    MPI_Iallreduce(MPI_IN_PLACE, (void *)scalars, 2, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD, &request);
    multiply(q, w);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(cuMemcpyDtoH(sums, scalars, 2 * sizeof *sums));
}

/* The same as solve(). It keeps w = A r, s = A p and z = A s by recurrences. */
static int solve_pipelined(CUdeviceptr x, CUdeviceptr r)
{
    enum { P, S, Z, W, Q, VECTORS };
    CUdeviceptr v[VECTORS];
    for (int i = 0; i < VECTORS; i++)
        v[i] = zeroed_vector(counts[rank]);
    double sums[2], alpha = 1, previous = INFINITY;
    multiply(v[W], r);
    reduce_and_multiply(sums, v[Q], v[W], r);
    double goal = sums[0] * TOLERANCE * TOLERANCE;
    int iterations = 0;
    for (; sums[0] > goal && iterations < side * side; iterations++) {
        double rr = sums[0], beta = rr / previous;
        alpha = rr / (sums[1] - beta * rr / alpha);
        previous = rr;
        combine(v[Z], 1, v[Q], beta);
        combine(v[S], 1, v[W], beta);
        combine(v[P], 1, r, beta);
        combine(x, alpha, v[P], 1);
        combine(r, -alpha, v[S], 1);
        combine(v[W], -alpha, v[Z], 1);
        reduce_and_multiply(sums, v[Q], v[W], r);
    }
    for (int i = 0; i < VECTORS; i++)
        CHECK(cuMemFree(v[i]));
    return iterations;
}

/* Makes the right-hand side from a known solution, and reports how near the solver gets to it. */
static int solve_known_problem(void)
{
    int count = counts[rank];
    CUdeviceptr exact = zeroed_vector(count), x = zeroed_vector(count), r = zeroed_vector(count);
    double *values = host_array(count, sizeof *values);
    for (int i = 0; i < count; i++)
        values[i] = sin(0.01 * (firsts[rank] + i));
    CHECK(cuMemcpyHtoD(exact, values, count * sizeof *values));
    free(values);

    multiply(r, exact);
    double start = MPI_Wtime();
    int iterations = is_pipelined ? solve_pipelined(x, r) : solve(x, r);
    double seconds = MPI_Wtime() - start;
    combine(x, -1, exact, 1);
    double error = sqrt(dot(x, x) / dot(exact, exact));
    if (rank == 0)
        printf("cg: %d unknowns on %d ranks, %d iterations in %.3f s, relative error %.1e\n",
               side * side, ranks, iterations, seconds, error);
    fflush(stdout);
    CHECK(cuMemFree(exact));
    CHECK(cuMemFree(x));
    CHECK(cuMemFree(r));
    return error < 1e-6 ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int solve_on(CUdevice device)
{
    CUcontext context;
    CUmodule module;
    CHECK(cuDevicePrimaryCtxRetain(&context, device));
    CHECK(cuCtxSetCurrent(context));
    CHECK(cuModuleLoadData(&module, cg_image));
    CHECK(cuModuleGetFunction(&multiply_kernel, module, "cg_multiply"));
    CHECK(cuModuleGetFunction(&dot_kernel, module, "cg_dot"));
    CHECK(cuModuleGetFunction(&combine_kernel, module, "cg_combine"));
    whole = zeroed_vector(side * side);
    scalars = zeroed_vector(2);

    int status = solve_known_problem();
    CHECK(cuMemFree(whole));
    CHECK(cuMemFree(scalars));
    CHECK(cuModuleUnload(module));
    CHECK(cuDevicePrimaryCtxRelease(device));
    return status;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    char *end = "";
    long wanted = argc > 1 ? strtol(argv[1], &end, 10) : 96;
    is_pipelined = argc == 3 && strcmp(argv[2], "pipelined") == 0;
    if (*end || wanted < ranks || wanted > MAX_SIDE || argc > 2 + is_pipelined) {
        if (rank == 0)
            fprintf(stderr, "usage: cg [SIDE [pipelined]], with a SIDE from %d to %d\n", ranks,
                    MAX_SIDE);
        MPI_Finalize();
        return 2;
    }
    side = (int)wanted;
    counts = host_array(ranks, sizeof *counts);
    firsts = host_array(ranks, sizeof *firsts);
    for (int r = 0; r < ranks; r++) {
        firsts[r] = side * r / ranks * side;
        counts[r] = side * (r + 1) / ranks * side - firsts[r];
    }

    int gpus = 1;
    CUdevice device = 0;
    CHECK(cuInit(0));
    CHECK(cuDeviceGetCount(&gpus));
    CHECK(cuDeviceGet(&device, rank % gpus));
    int status = solve_on(device);
    free(counts);
    free(firsts);
    MPI_Finalize();
    return status;
}
