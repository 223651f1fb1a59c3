/*
 * A transformer's MLP, y = down GELU(up x), with tensor and sequence parallelism: each rank has a
 * share of the tokens and a share of the inner neurons. So the tokens are gathered for the first
 * GEMM, and the second GEMM's sums are scattered. Shunt hides both behind the GEMMs.
 *
 * The pass is captured in a graph, replayed with new inputs, and checked in FP64 on the host.
 * Start with forward(). It is in FP32 to keep the host's side short; BF16 is just another `type`.
 *
 * Usage: mpiexec -n 4 mlp [TOKENS [HIDDEN]]     2048 tokens and hidden size 1024 by default
 */
#include <mpi.h> /* Before shunt.h, which then declares shunt_team_create(). */

#include <cuda.h>
#include <math.h>
#include <shunt.h>
#include <stdio.h>
#include <stdlib.h>

/* mlp_kernels.cu, compiled. */
extern const char mlp_image[];
__asm__(".pushsection .rodata\n"
        ".balign 16\n"
        "mlp_image: .incbin \"examples/mlp_kernels.fatbin\"\n"
        ".popsection");

#define TOLERANCE 1e-4
#define CUDA(call) require((call) == CUDA_SUCCESS, #call)
#define SHUNT(call) require((call) == SHUNT_OK, NULL)

enum { THREADS = 256, MAX_BLOCKS = 1024, MAX_SIZE = 1 << 16, REPLAYS = 3, SAMPLES = 4 };

/* A column for each token or neuron, on the GPU, and a copy for the check. */
typedef struct {
    size_t count;
    float *device, *host;
} matrix_t;

static int rank, ranks;
static size_t tokens, hidden;
static size_t neurons;  /* This rank's. */
static size_t *columns; /* Each rank's tokens. */
static matrix_t x, up, inner, down, y;
static void *workspace; /* Symmetric: hidden x tokens. */
static shunt_team_t *team;
static CUstream stream;
static CUmodule module;
static CUfunction activate;

/* If `what` is NULL, the message is Shunt's last error. */
static void require(int holds, const char *what)
{
    if (holds)
        return;
    fprintf(stderr, "mlp: rank %d failed: %s\n", rank, what ? what : shunt_last_error());
    exit(EXIT_FAILURE);
}

/* ---- The model ---- */

/* output = weights^T input, which is a framework's linear layer, for all the tokens. */
static shunt_gemm_t linear(matrix_t weights, matrix_t input, size_t inputs, matrix_t output,
                           size_t outputs)
{
    // clang-format off
    return (shunt_gemm_t){
        .type = SHUNT_FP32, .m = outputs, .n = tokens, .k = inputs, .alpha = 1,
        .a = weights.device, .lda = inputs, .transpose_a = 1,
        .b = input.device, .ldb = inputs,
        .c = output.device, .ldc = outputs,
    };
    // clang-format on
}

/* Enqueues the pass, and waits for nothing. x and y hold only this rank's tokens. */
static void forward(void)
{
    /* The workspace is from shunt_malloc(), so the ranks can reach each other's with no copy. */
    const shunt_options_t options = {.flags = SHUNT_SYMMETRIC};
    const shunt_gemm_t first = linear(up, x, hidden, inner, neurons);
    const shunt_gemm_t second = linear(down, inner, neurons, y, hidden);
    unsigned blocks = (unsigned)fmin(ceil((double)inner.count / THREADS), MAX_BLOCKS);

    SHUNT(shunt_allgather_gemm(team, &first, columns, workspace, &options, stream));
    CUDA(cuLaunchKernel(activate, blocks, 1, 1, THREADS, 1, 1, 0, stream,
                        (void *[]){&inner.device, &inner.count}, NULL));
    SHUNT(shunt_gemm_reduce_scatter(team, &second, columns, workspace, &options, stream));
}

/* Shunt's calls are captured like any other work on a stream. */
static CUgraphExec capture_forward(void)
{
    CUgraph graph = NULL;
    CUgraphExec executable = NULL;
    CUDA(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    forward();
    CUDA(cuStreamEndCapture(stream, &graph));
    CUDA(cuGraphInstantiate(&executable, graph, 0));
    CUDA(cuGraphDestroy(graph));
    return executable;
}

/* ---- Data ---- */

static void *host_array(size_t count, size_t size)
{
    void *array = calloc(count, size);
    require(array != NULL, "out of memory");
    return array;
}

static matrix_t matrix_create(size_t count)
{
    CUdeviceptr address = 0;
    CUDA(cuMemAlloc(&address, count * sizeof(float)));
    return (matrix_t){count, (float *)address, host_array(count, sizeof(float))};
}

static void matrix_destroy(matrix_t matrix)
{
    CUDA(cuMemFree((CUdeviceptr)matrix.device));
    free(matrix.host);
}

/* Numbers of deviation 1 / sqrt(terms), which keeps a sum of that many products near 1. */
static void randomize(matrix_t matrix, size_t terms)
{
    double scale = sqrt(12 / (double)terms);
    for (size_t i = 0; i < matrix.count; i++)
        matrix.host[i] = (float)(scale * (drand48() - 0.5));
    CUDA(cuMemcpyHtoDAsync((CUdeviceptr)matrix.device, matrix.host, matrix.count * sizeof(float),
                           stream));
}

/* ---- The check ---- */

static double dot(const float *weights, const double *values, size_t count)
{
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += weights[i] * values[i];
    return sum;
}

/* Collective. Turns one token's input, which `owner` gives, into its output. */
static void reference(double *token, int owner)
{
    double *activations = host_array(neurons, sizeof(double));
    MPI_Bcast(token, (int)hidden, MPI_DOUBLE, owner, MPI_COMM_WORLD);
    for (size_t i = 0; i < neurons; i++) {
        double sum = dot(up.host + i * hidden, token, hidden);
        activations[i] = sum * (1 + erf(sum * M_SQRT1_2)) / 2;
    }
    for (size_t i = 0; i < hidden; i++)
        token[i] = dot(down.host + i * neurons, activations, neurons);
    MPI_Allreduce(MPI_IN_PLACE, token, (int)hidden, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    free(activations);
}

/* Collective. The owner adds a token's squared error and squared norm to `squares`. */
static void compare_token(int owner, size_t column, double squares[2])
{
    double *token = host_array(hidden, sizeof(double));
    for (size_t i = 0; i < hidden && rank == owner; i++)
        token[i] = x.host[column * hidden + i];
    reference(token, owner);
    for (size_t i = 0; i < hidden && rank == owner; i++) {
        squares[0] += pow(y.host[column * hidden + i] - token[i], 2);
        squares[1] += pow(token[i], 2);
    }
    free(token);
}

/* Collective. It checks a few tokens of each rank, spread from its first to its last. */
static double relative_error(void)
{
    double squares[2] = {0, 0};
    CUDA(cuMemcpyDtoH(y.host, (CUdeviceptr)y.device, y.count * sizeof(float)));
    for (int owner = 0; owner < ranks; owner++) {
        for (size_t sample = 0; sample < SAMPLES; sample++)
            compare_token(owner, (columns[owner] - 1) * sample / (SAMPLES - 1), squares);
    }
    MPI_Allreduce(MPI_IN_PLACE, squares, 2, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    return sqrt(squares[0] / squares[1]);
}

/* ---- The program ---- */

static CUdevice open_gpu(void)
{
    int count = 1;
    CUdevice device = 0;
    CUcontext context = NULL;
    CUDA(cuInit(0));
    CUDA(cuDeviceGetCount(&count));
    CUDA(cuDeviceGet(&device, rank % count));
    CUDA(cuDevicePrimaryCtxRetain(&context, device));
    CUDA(cuCtxSetCurrent(context));
    CUDA(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    CUDA(cuModuleLoadData(&module, mlp_image));
    CUDA(cuModuleGetFunction(&activate, module, "mlp_activate"));
    return device;
}

static void close_gpu(CUdevice device)
{
    CUDA(cuModuleUnload(module));
    CUDA(cuStreamDestroy(stream));
    CUDA(cuDevicePrimaryCtxRelease(device));
}

/* The shares need not be equal. */
static size_t share(size_t total, int of_rank)
{
    return total / ranks + ((size_t)of_rank < total % ranks);
}

/* A team belongs to the CUDA context that is current when it is made. */
static void create_model(void)
{
    SHUNT(shunt_team_create(MPI_COMM_WORLD, &team));
    SHUNT(shunt_malloc(team, hidden * tokens * sizeof(float), &workspace));
    neurons = share(4 * hidden, rank);
    columns = host_array(ranks, sizeof *columns);
    for (int r = 0; r < ranks; r++)
        columns[r] = share(tokens, r);
    x = matrix_create(hidden * columns[rank]);
    up = matrix_create(hidden * neurons);
    inner = matrix_create(neurons * tokens);
    down = matrix_create(neurons * hidden);
    y = matrix_create(hidden * columns[rank]);
    srand48(rank);
    randomize(up, hidden);
    randomize(down, 4 * hidden);
}

static void destroy_model(void)
{
    const matrix_t matrices[] = {x, up, inner, down, y};
    shunt_team_destroy(team); /* It waits for the GPU, and frees the workspace. */
    for (size_t i = 0; i < sizeof matrices / sizeof *matrices; i++)
        matrix_destroy(matrices[i]);
    free(columns);
}

static int replay_and_check(void)
{
    CUgraphExec graph = capture_forward();
    int right = 1;
    for (int replay = 1; replay <= REPLAYS; replay++) {
        randomize(x, 1);
        CUDA(cuGraphLaunch(graph, stream));
        SHUNT(shunt_team_synchronize(team, stream)); /* It fails if a rank never arrived. */
        double error = relative_error();
        right &= error < TOLERANCE;
        if (rank == 0)
            printf("replay %d: relative error %.1e\n", replay, error);
    }
    CUDA(cuGraphExecDestroy(graph));
    return right;
}

/* Returns 0 if the text is not a valid size for this many ranks. */
static size_t parse_size(const char *text)
{
    char *rest = NULL;
    long size = strtol(text, &rest, 10);
    return *rest || size < ranks || size > MAX_SIZE ? 0 : (size_t)size;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    tokens = parse_size(argc > 1 ? argv[1] : "2048");
    hidden = parse_size(argc > 2 ? argv[2] : "1024");
    if (argc > 3 || tokens == 0 || hidden == 0) {
        if (rank == 0)
            fprintf(stderr, "usage: mlp [TOKENS [HIDDEN]], each from %d to %d\n", ranks, MAX_SIZE);
        MPI_Finalize();
        return 2;
    }

    CUdevice device = open_gpu();
    create_model();
    int right = replay_and_check();
    if (rank == 0)
        printf("%zu tokens, hidden size %zu, %d ranks: %s\n", tokens, hidden, ranks,
               right ? "ok" : "WRONG");
    destroy_model();
    MPI_Finalize();
    close_gpu(device);
    return right ? EXIT_SUCCESS : EXIT_FAILURE;
}
