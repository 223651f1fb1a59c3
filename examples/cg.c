/*
 * Solves a 2-D Poisson problem by conjugate gradients. It is an ordinary MPI program that knows
 * nothing of Shunt, and passes device buffers to MPI_Allgatherv and MPI_Allreduce.
 *
 * Usage: mpiexec -n 4 cg [SIDE]     for a grid of SIDE x SIDE points, 96 by default
 */
#include <cuda.h>
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

/* cg_kernels.cu, compiled. */
extern const char cg_image[];
__asm__(".pushsection .rodata\n"
        ".balign 16\n"
        "cg_image: .incbin \"examples/cg_kernels.fatbin\"\n"
        ".popsection");

#define TOLERANCE 1e-10
#define CHECK(call) check(call, #call)

enum { THREADS = 256, MAX_BLOCKS = 256, MAX_SIDE = 20000 };

static int rank, ranks, side;
static int *counts, *firsts; /* Each rank's rows of the matrix. */
static CUfunction multiply_kernel, dot_kernel, combine_kernel;
static CUdeviceptr whole, scalar;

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

static double dot(CUdeviceptr x, CUdeviceptr y)
{
    double sum = 0;
    CHECK(cuMemsetD8(scalar, 0, sizeof sum));
    launch(dot_kernel, (void *[]){&scalar, &x, &y, &counts[rank]});
    CHECK(cuStreamSynchronize(NULL));
    MPI_Allreduce(MPI_IN_PLACE, (void *)scalar, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    CHECK(cuMemcpyDtoH(&sum, scalar, sizeof sum));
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
    int iterations = solve(x, r);
    combine(x, -1, exact, 1);
    double error = sqrt(dot(x, x) / dot(exact, exact));
    if (rank == 0)
        printf("cg: %d unknowns on %d ranks, %d iterations, relative error %.1e\n", side * side,
               ranks, iterations, error);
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
    scalar = zeroed_vector(1);

    int status = solve_known_problem();
    CHECK(cuMemFree(whole));
    CHECK(cuMemFree(scalar));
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
    if (*end || wanted < ranks || wanted > MAX_SIDE) {
        if (rank == 0)
            fprintf(stderr, "cg: SIDE must be a number from %d to %d\n", ranks, MAX_SIDE);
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
