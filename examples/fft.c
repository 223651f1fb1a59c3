/*
 * A 3-D FFT of double-precision complex numbers, spread over the ranks in slabs and checked against
 * one GPU's transform of the whole cube. It is an ordinary MPI program that knows nothing of Shunt,
 * and passes device buffers to MPI_Alltoallv. With `subarrays` it packs nothing itself, and gives
 * MPI_Alltoallw a subarray type for each rank.
 *
 * The cube is indexed [x][y][z]. A rank starts with a range of x and transforms along y and z. A
 * transpose gives it that range of y instead, to transform along x, and another takes it back.
 *
 * Usage: mpiexec -n 4 fft [SIDE [REPEATS [subarrays]]]     SIDE^3 points, 150 by default, 10 times
 */
#include <cuda.h>
#include <cufft.h>
#include <math.h>
#include <mpi.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define TOLERANCE 1e-12
#define CHECK(call) check_driver(call, #call)
#define CHECK_FFT(call) check_fft(call, #call)

/* MPI counts the cube's points in an int. */
enum { MAX_SIDE = 1024, MAX_REPEATS = 1000000, EXIT_USAGE = 2 };

typedef cufftDoubleComplex point_t;
typedef enum { PACK, UNPACK } direction_t;

typedef struct {
    cufftHandle along_yz, along_x;
    int *counts, *offsets;       /* Of the block for each rank, the same in both layouts below. */
    CUdeviceptr input, output;   /* [own x][y][z] */
    CUdeviceptr packed, columns; /* [rank][own x][its y][z] and [x][own y][z] */
    /* MPI_Alltoallw's arguments. The types are each rank's block in `output` and in `columns`. */
    int *ones, *zeros;
    MPI_Datatype *in_output, *in_columns;
} fft_t;

typedef struct {
    double total, transposes, mpi;
} seconds_t;

static int rank, ranks, side;
static bool uses_subarrays;

static _Noreturn void die(const char *what, const char *why)
{
    int has_mpi = 0;
    fprintf(stderr, "fft: rank %d: %s: %s\n", rank, what, why);
    if (MPI_Initialized(&has_mpi) == MPI_SUCCESS && has_mpi)
        MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    exit(EXIT_FAILURE);
}

static void check_driver(CUresult result, const char *call)
{
    const char *name = NULL;
    if (result != CUDA_SUCCESS)
        die(call, cuGetErrorName(result, &name) == CUDA_SUCCESS ? name : "an unknown error");
}

static void check_fft(cufftResult result, const char *call)
{
    char why[32];
    if (result == CUFFT_SUCCESS)
        return;
    snprintf(why, sizeof why, "cuFFT error %d", result);
    die(call, why);
}

static void *host_array(int count, size_t size)
{
    void *array = calloc((size_t)count, size);
    if (!array)
        die("calloc", "out of memory");
    return array;
}

static CUdeviceptr device_array(int points)
{
    CUdeviceptr array = 0;
    CHECK(cuMemAlloc(&array, points * sizeof(point_t)));
    return array;
}

/* A rank's range of x, and of y. */
static int first_of(int owner)
{
    return (int)((int64_t)side * owner / ranks);
}

static int width_of(int owner)
{
    return first_of(owner + 1) - first_of(owner);
}

static int points_of(int owner)
{
    return width_of(owner) * side * side;
}

/* Returns noise from -1 to 1. It has every frequency in it, so no misplaced block goes unseen. */
static double noise(uint64_t index)
{
    for (int round = 0; round < 2; round++) {
        index = (index + 1) * 0x9e3779b97f4a7c15U;
        index ^= index >> 32;
    }
    return (double)(index >> 11) * 0x1p-52 - 1;
}

static CUdeviceptr make_input(int first_point, int points)
{
    CUdeviceptr input = device_array(points);
    point_t *values = host_array(points, sizeof *values);
    for (int i = 0; i < points; i++) {
        uint64_t index = (uint64_t)first_point + i;
        values[i] = (point_t){noise(2 * index), noise(2 * index + 1)};
    }
    CHECK(cuMemcpyHtoD(input, values, points * sizeof *values));
    free(values);
    return input;
}

/* The owner's range along one axis of an array that has this rank's range along the other. */
static MPI_Datatype subarray_of(int owner, int axis)
{
    int sizes[] = {side, side, side}, box[] = {side, side, side}, starts[3] = {0};
    sizes[!axis] = box[!axis] = width_of(rank);
    box[axis] = width_of(owner);
    starts[axis] = first_of(owner);
    MPI_Datatype type;
    MPI_Type_create_subarray(3, sizes, box, starts, MPI_ORDER_C, MPI_C_DOUBLE_COMPLEX, &type);
    MPI_Type_commit(&type);
    return type;
}

static fft_t fft_create(void)
{
    int row = width_of(rank) * side; /* The points that `columns` has for each x. */
    fft_t fft = {.counts = host_array(ranks, sizeof(int)),
                 .offsets = host_array(ranks, sizeof(int)),
                 .input = make_input(first_of(rank) * side * side, points_of(rank)),
                 .output = device_array(points_of(rank)),
                 .packed = device_array(points_of(rank)),
                 .columns = device_array(points_of(rank)),
                 .ones = host_array(ranks, sizeof(int)),
                 .zeros = host_array(ranks, sizeof(int)),
                 .in_output = host_array(ranks, sizeof(MPI_Datatype)),
                 .in_columns = host_array(ranks, sizeof(MPI_Datatype))};
    for (int r = 0; r < ranks; r++) {
        fft.counts[r] = width_of(r) * row;
        fft.offsets[r] = first_of(r) * row;
        fft.ones[r] = 1;
        fft.in_output[r] = subarray_of(r, 1);
        fft.in_columns[r] = subarray_of(r, 0);
    }
    int lengths[] = {side, side};
    CHECK_FFT(cufftPlanMany(&fft.along_yz, 2, lengths, NULL, 1, 0, NULL, 1, 0, CUFFT_Z2Z,
                            width_of(rank)));
    CHECK_FFT(
        cufftPlanMany(&fft.along_x, 1, lengths, lengths, row, 1, lengths, row, 1, CUFFT_Z2Z, row));
    return fft;
}

static void fft_destroy(fft_t *fft)
{
    CHECK_FFT(cufftDestroy(fft->along_yz));
    CHECK_FFT(cufftDestroy(fft->along_x));
    CHECK(cuMemFree(fft->input));
    CHECK(cuMemFree(fft->output));
    CHECK(cuMemFree(fft->packed));
    CHECK(cuMemFree(fft->columns));
    free(fft->counts);
    free(fft->offsets);
    for (int r = 0; r < ranks; r++) {
        MPI_Type_free(&fft->in_output[r]);
        MPI_Type_free(&fft->in_columns[r]);
    }
    free(fft->ones);
    free(fft->zeros);
    free(fft->in_output);
    free(fft->in_columns);
}

/* Each step waits for its own work, since MPI knows nothing of streams, and returns its time. */
static double run_plan(cufftHandle plan, CUdeviceptr to, CUdeviceptr from)
{
    double start = MPI_Wtime();
    CHECK_FFT(cufftExecZ2Z(plan, (point_t *)from, (point_t *)to, CUFFT_FORWARD));
    CHECK(cuStreamSynchronize(NULL));
    return MPI_Wtime() - start;
}

/* Copies between `output` and `packed`. */
static double rearrange(const fft_t *fft, direction_t direction)
{
    double start = MPI_Wtime();
    size_t line_bytes = side * sizeof(point_t), plane_bytes = side * line_bytes;
    for (int r = 0; r < ranks; r++) {
        CUdeviceptr spread = fft->output + first_of(r) * line_bytes;
        CUdeviceptr block = fft->packed + fft->offsets[r] * sizeof(point_t);
        size_t bytes = width_of(r) * line_bytes;
        CUDA_MEMCPY2D copy = {.srcMemoryType = CU_MEMORYTYPE_DEVICE,
                              .srcDevice = direction == PACK ? spread : block,
                              .srcPitch = direction == PACK ? plane_bytes : bytes,
                              .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                              .dstDevice = direction == PACK ? block : spread,
                              .dstPitch = direction == PACK ? bytes : plane_bytes,
                              .WidthInBytes = bytes,
                              .Height = (size_t)width_of(rank)};
        CHECK(cuMemcpy2DAsync(&copy, NULL));
    }
    CHECK(cuStreamSynchronize(NULL));
    return MPI_Wtime() - start;
}

static double exchange(const fft_t *fft, CUdeviceptr to, CUdeviceptr from)
{
    double start = MPI_Wtime();
    MPI_Alltoallv((void *)from, fft->counts, fft->offsets, MPI_C_DOUBLE_COMPLEX, (void *)to,
                  fft->counts, fft->offsets, MPI_C_DOUBLE_COMPLEX, MPI_COMM_WORLD);
    return MPI_Wtime() - start;
}

static double exchange_subarrays(const fft_t *fft, CUdeviceptr to, const MPI_Datatype *to_types,
                                 CUdeviceptr from, const MPI_Datatype *from_types)
{
    double start = MPI_Wtime();
    MPI_Alltoallw((void *)from, fft->ones, fft->zeros, from_types, (void *)to, fft->ones,
                  fft->zeros, to_types, MPI_COMM_WORLD);
    return MPI_Wtime() - start;
}

static void transform(const fft_t *fft, seconds_t *spent)
{
    double plans = run_plan(fft->along_yz, fft->output, fft->input), copies = 0, exchanges = 0;
    if (uses_subarrays) {
        exchanges +=
            exchange_subarrays(fft, fft->columns, fft->in_columns, fft->output, fft->in_output);
        plans += run_plan(fft->along_x, fft->columns, fft->columns);
        exchanges +=
            exchange_subarrays(fft, fft->output, fft->in_output, fft->columns, fft->in_columns);
    } else {
        copies += rearrange(fft, PACK);
        exchanges += exchange(fft, fft->columns, fft->packed);
        plans += run_plan(fft->along_x, fft->columns, fft->columns);
        exchanges += exchange(fft, fft->packed, fft->columns);
        copies += rearrange(fft, UNPACK);
    }
    spent->total += plans + copies + exchanges;
    spent->transposes += copies + exchanges;
    spent->mpi += exchanges;
}

static double mean_over_ranks(double value)
{
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    return value / ranks;
}

/* Times one transform. The first is left out, because the libraries set themselves up in it. */
static seconds_t time_transforms(const fft_t *fft, int repeats)
{
    seconds_t first = {0}, spent = {0};
    transform(fft, &first);
    MPI_Barrier(MPI_COMM_WORLD);
    for (int i = 0; i < repeats; i++)
        transform(fft, &spent);
    spent.total = mean_over_ranks(spent.total / repeats);
    spent.transposes = mean_over_ranks(spent.transposes / repeats);
    spent.mpi = mean_over_ranks(spent.mpi / repeats);
    return spent;
}

static point_t *download(CUdeviceptr array, int points)
{
    point_t *values = host_array(points, sizeof *values);
    CHECK(cuMemcpyDtoH(values, array, points * sizeof *values));
    return values;
}

static point_t *transform_on_one_gpu(void)
{
    cufftHandle plan = 0;
    CUdeviceptr cube = make_input(0, side * side * side);
    CHECK_FFT(cufftPlan3d(&plan, side, side, side, CUFFT_Z2Z));
    run_plan(plan, cube, cube);
    point_t *result = download(cube, side * side * side);
    CHECK_FFT(cufftDestroy(plan));
    CHECK(cuMemFree(cube));
    return result;
}

/* This rank's slab of the transform that rank 0 makes alone. */
static point_t *expected_slab(void)
{
    point_t *cube = rank == 0 ? transform_on_one_gpu() : NULL;
    point_t *slab = host_array(points_of(rank), sizeof *slab);
    int *counts = host_array(ranks, sizeof *counts), *offsets = host_array(ranks, sizeof *offsets);
    for (int r = 0; r < ranks; r++) {
        counts[r] = points_of(r);
        offsets[r] = first_of(r) * side * side;
    }
    MPI_Scatterv(cube, counts, offsets, MPI_C_DOUBLE_COMPLEX, slab, points_of(rank),
                 MPI_C_DOUBLE_COMPLEX, 0, MPI_COMM_WORLD);
    free(cube);
    free(counts);
    free(offsets);
    return slab;
}

/* The error is in the L2 norm, over the whole cube. */
static double relative_error(const fft_t *fft)
{
    point_t *actual = download(fft->output, points_of(rank)), *expected = expected_slab();
    double error = 0, norm = 0;
    for (int i = 0, points = points_of(rank); i < points; i++) {
        double real = actual[i].x - expected[i].x, imaginary = actual[i].y - expected[i].y;
        error += real * real + imaginary * imaginary;
        norm += expected[i].x * expected[i].x + expected[i].y * expected[i].y;
    }
    free(actual);
    free(expected);
    error = mean_over_ranks(error);
    return sqrt(error / mean_over_ranks(norm));
}

static int run(int repeats)
{
    fft_t fft = fft_create();
    seconds_t seconds = time_transforms(&fft, repeats);
    double error = relative_error(&fft);
    bool is_right = error < TOLERANCE;
    if (rank == 0) {
        printf("fft: %d^3 points on %d ranks, relative error %.1e%s\n", side, ranks, error,
               is_right ? "" : ": WRONG");
        printf("fft: %.3f ms a transform, %.0f%% in transposes (%.0f%% in %s)\n",
               seconds.total * 1e3, 100 * seconds.transposes / seconds.total,
               100 * seconds.mpi / seconds.total,
               uses_subarrays ? "MPI_Alltoallw" : "MPI_Alltoallv");
    }
    fflush(stdout);
    fft_destroy(&fft);
    return is_right ? EXIT_SUCCESS : EXIT_FAILURE;
}

static bool parse(const char *name, const char *text, int least, int most, int *value)
{
    char *end = NULL;
    long number = strtol(text, &end, 10);
    bool is_valid = *end == '\0' && number >= least && number <= most;
    if (is_valid)
        *value = (int)number;
    else if (rank == 0)
        fprintf(stderr, "fft: %s must be a number from %d to %d, not '%s'\n", name, least, most,
                text);
    return is_valid;
}

static bool parse_arguments(int argc, char **argv, int *repeats)
{
    uses_subarrays = argc == 4 && strcmp(argv[3], "subarrays") == 0;
    const bool is_understood = argc <= 3 || uses_subarrays;
    if (!is_understood && rank == 0)
        fprintf(stderr, "usage: fft [SIDE [REPEATS [subarrays]]]\n");
    /* Every rank needs a plane. */
    return is_understood && parse("SIDE", argc > 1 ? argv[1] : "150", ranks, MAX_SIDE, &side) &&
           parse("REPEATS", argc > 2 ? argv[2] : "10", 1, MAX_REPEATS, repeats);
}

/* cuFFT works in the primary context. */
static CUdevice use_gpu(int number)
{
    int gpus = 1;
    CUdevice device = 0;
    CUcontext context = NULL;
    CHECK(cuInit(0));
    CHECK(cuDeviceGetCount(&gpus));
    CHECK(cuDeviceGet(&device, number % gpus));
    CHECK(cuDevicePrimaryCtxRetain(&context, device));
    CHECK(cuCtxSetCurrent(context));
    return device;
}

int main(int argc, char **argv)
{
    /* Open MPI sets up its GPU transports in MPI_Init, and only if there is a context by then. */
    const char *early_rank = getenv("OMPI_COMM_WORLD_LOCAL_RANK");
    CUdevice device = early_rank ? use_gpu((int)strtol(early_rank, NULL, 10)) : 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (!early_rank)
        device = use_gpu(rank);
    int repeats = 0;
    int status = parse_arguments(argc, argv, &repeats) ? run(repeats) : EXIT_USAGE;
    /* The MPI may hold resources in the context until it ends. */
    MPI_Finalize();
    CHECK(cuDevicePrimaryCtxRelease(device));
    return status;
}
