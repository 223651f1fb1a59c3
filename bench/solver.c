/*
 * Times collectives as programs call them: after GPU work of their own, and on the kinds of memory
 * that their allocators hand out. It is an ordinary MPI program, so without the preload it times a
 * CUDA-aware MPI. Its own barriers and reductions go through PMPI, and never reach Shunt.
 */
#include "base/util.h"
#include "common.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

static const char usage[] =
    "usage: solver [--collectives NAME,...] [--memory NAME,...] [--bytes N,...]\n"
    "              [--timing NAME,...]\n"
    "--collectives  allreduce (the default), bcast, reduce, reduce_scatter_block, allgather,\n"
    "               alltoall, gather, scatter, scan, iallreduce (and its wait), overlapped (the\n"
    "               same, with 2 ms of computing between them that are not counted).\n"
    "               All are on doubles, with sums, and with rank 0 as the root.\n"
    "--memory       The first six are the default.\n"
    "  rounded      cudaMalloc, rounded up to 2 MiB\n"
    "  exact        cudaMalloc of just the size\n"
    "  arena        pieces of one allocation of 10 GiB, or less on a small GPU\n"
    "  pool         the stream-ordered pool\n"
    "  vmm          chunks of 20 MiB in one reservation\n"
    "  managed      cudaMallocManaged\n"
    "  many         260 allocations of 2 MiB in turn\n"
    "  large        nine allocations of 1 GiB in turn, or smaller ones on a small GPU\n"
    "  fresh        a new allocation of 2 MiB for each call, made before a barrier and not timed\n"
    "--bytes        Of the whole vector. A size is skipped if the collective cannot divide it\n"
    "               among the ranks, or if both buffers must fit in an allocation and do not.\n"
    "--timing\n"
    "  solver       Each rank fills its output on the GPU, waits for that and passes a barrier.\n"
    "               The median over calls of the slowest rank's time. This is the default.\n"
    "  barrier      The same without the GPU work.\n"
    "  back-to-back No barrier. The mean over calls and ranks.\n"
    "The route and the reason are those of rank 0's last timed call, if Shunt is loaded.";

enum { ROOT = 0, WARM_UP_CALLS = 40, LEAST_CALLS = 3, MOST_CALLS = 1000, MOST_TURNS = 260 };

#define WARM_UP_SECONDS 0.01
#define TIMED_SECONDS 0.02
#define COMPUTING_SECONDS 0.002
#define LARGE_PAGE (2 * MIB)
#define VMM_CHUNK (20 * MIB)
#define GIB (1024 * MIB)

typedef enum {
    ALLREDUCE,
    BCAST,
    REDUCE,
    REDUCE_SCATTER_BLOCK,
    ALLGATHER,
    ALLTOALL,
    GATHER,
    SCATTER,
    SCAN,
    IALLREDUCE,
    OVERLAPPED,
    COLLECTIVES
} collective_t;
typedef enum { ROUNDED, EXACT, ARENA, POOL, VMM, MANAGED, MANY, LARGE, FRESH, KINDS } kind_t;
typedef enum { SOLVER, BARRIER, BACK_TO_BACK, TIMINGS } timing_t;

static const char *const collective_names[COLLECTIVES] = {
    "allreduce", "bcast",   "reduce", "reduce_scatter_block", "allgather", "alltoall",
    "gather",    "scatter", "scan",   "iallreduce",           "overlapped"};
static const char *const kind_names[KINDS] = {"rounded", "exact", "arena", "pool", "vmm",
                                              "managed", "many",  "large", "fresh"};
static const char *const timing_names[TIMINGS] = {"solver", "barrier", "back-to-back"};

/* ---- Memory ---- */

/*
 * A kind either allocates each of the two buffers, or has allocations that take turns, each with
 * both buffers in it. The arena is the latter with one turn.
 */
typedef struct {
    kind_t kind;
    int turns, turn;
    size_t allocation_bytes; /* 0 if each buffer is an allocation. */
    CUdeviceptr allocations[MOST_TURNS];
    size_t bytes; /* Of each buffer. */
    CUdeviceptr send, recv;
} memory_t;

/* Two thirds of the GPU, divided among the ranks that use it. All ranks get the least of these. */
static size_t find_memory_limit(void)
{
    CUdevice device = 0;
    CUuuid own, *all = allocate((size_t)ranks * sizeof own);
    size_t total = 0, sharers = 1;
    CUDA(cuCtxGetDevice(&device));
    CUDA(cuDeviceGetUuid(&own, device));
    CUDA(cuDeviceTotalMem(&total, device));
    PMPI_Allgather(&own, sizeof own, MPI_BYTE, all, sizeof own, MPI_BYTE, MPI_COMM_WORLD);
    for (int r = 0; r < ranks; r++)
        sharers += r != rank && memcmp(&all[r], &own, sizeof own) == 0;
    free(all);
    int mebibytes = (int)(total / MIB * 2 / 3 / sharers);
    PMPI_Allreduce(MPI_IN_PLACE, &mebibytes, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
    return (size_t)mebibytes * MIB;
}

static CUdeviceptr map_chunks(size_t bytes)
{
    CUmemAllocationProp properties = {
        .type = CU_MEM_ALLOCATION_TYPE_PINNED,
        .requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
        .location.type = CU_MEM_LOCATION_TYPE_DEVICE,
    };
    CUDA(cuCtxGetDevice(&properties.location.id));
    CUmemAccessDesc access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUdeviceptr base = 0;
    CUDA(cuMemAddressReserve(&base, bytes, 0, 0, 0));
    for (CUdeviceptr at = base; at < base + bytes; at += VMM_CHUNK) {
        CUmemGenericAllocationHandle chunk = 0;
        CUDA(cuMemCreate(&chunk, VMM_CHUNK, &properties, 0));
        CUDA(cuMemMap(at, VMM_CHUNK, 0, chunk, 0));
        CUDA(cuMemRelease(chunk)); /* The mapping keeps it. */
        CUDA(cuMemSetAccess(at, VMM_CHUNK, &access, 1));
    }
    return base;
}

static CUdeviceptr allocate_buffer(kind_t kind, size_t bytes)
{
    CUdeviceptr buffer = 0;
    if (kind == VMM)
        buffer = map_chunks(round_up(bytes, VMM_CHUNK));
    else if (kind == POOL)
        CUDA(cuMemAllocAsync(&buffer, bytes, NULL));
    else if (kind == MANAGED)
        CUDA(cuMemAllocManaged(&buffer, bytes, CU_MEM_ATTACH_GLOBAL));
    else
        CUDA(cuMemAlloc(&buffer, kind == ROUNDED ? round_up(bytes, LARGE_PAGE) : bytes));
    /* Managed pages start where they are first touched. */
    CUDA(cuMemsetD8(buffer, 0, bytes));
    CUDA(cuStreamSynchronize(NULL));
    return buffer;
}

static void free_buffer(kind_t kind, CUdeviceptr buffer, size_t bytes)
{
    if (kind == VMM) {
        CUDA(cuMemUnmap(buffer, round_up(bytes, VMM_CHUNK)));
        CUDA(cuMemAddressFree(buffer, round_up(bytes, VMM_CHUNK)));
    } else {
        CUDA(kind == POOL ? cuMemFreeAsync(buffer, NULL) : cuMemFree(buffer));
    }
}

static memory_t open_memory(kind_t kind)
{
    static const struct {
        int turns;
        size_t bytes;
    } shapes[KINDS] = {[ARENA] = {1, 10 * GIB},
                       [MANY] = {MOST_TURNS, LARGE_PAGE},
                       [LARGE] = {9, GIB},
                       [FRESH] = {1, LARGE_PAGE}};
    memory_t memory = {.kind = kind, .turns = 1};
    if (shapes[kind].turns == 0)
        return memory;
    memory.turns = shapes[kind].turns;
    size_t limit = round_up(find_memory_limit() / (size_t)memory.turns, LARGE_PAGE);
    memory.allocation_bytes = min_size(shapes[kind].bytes, limit);
    for (int i = 0; i < memory.turns; i++)
        CUDA(cuMemAlloc(&memory.allocations[i], memory.allocation_bytes));
    return memory;
}

static void close_memory(const memory_t *memory)
{
    for (int i = 0; i < memory->turns && memory->allocation_bytes; i++)
        CUDA(cuMemFree(memory->allocations[i]));
}

/* Returns false if the buffers do not fit. */
static bool open_buffers(memory_t *memory, size_t bytes)
{
    memory->bytes = bytes;
    if (memory->allocation_bytes)
        return 2 * bytes <= memory->allocation_bytes;
    memory->send = allocate_buffer(memory->kind, bytes);
    memory->recv = allocate_buffer(memory->kind, bytes);
    return true;
}

static void close_buffers(const memory_t *memory)
{
    if (memory->allocation_bytes)
        return;
    free_buffer(memory->kind, memory->send, memory->bytes);
    free_buffer(memory->kind, memory->recv, memory->bytes);
}

static void take_turn(memory_t *memory)
{
    if (!memory->allocation_bytes)
        return;
    memory->turn = (memory->turn + 1) % memory->turns;
    CUdeviceptr *allocation = &memory->allocations[memory->turn];
    if (memory->kind == FRESH) {
        CUDA(cuMemFree(*allocation));
        CUDA(cuMemAlloc(allocation, memory->allocation_bytes));
    }
    memory->send = *allocation;
    memory->recv = *allocation + memory->allocation_bytes / 2;
}

/* ---- Calls and their results ---- */

typedef struct {
    collective_t collective;
    timing_t timing;
    memory_t *memory;
    int count; /* Of the whole vector. */
} cell_t;

static bool is_scattered(collective_t collective)
{
    return collective == REDUCE_SCATTER_BLOCK || collective == ALLTOALL || collective == SCATTER;
}

static bool is_divided(collective_t collective)
{
    return is_scattered(collective) || collective == ALLGATHER || collective == GATHER;
}

static void start_and_wait(const cell_t *cell, void *send, void *recv)
{
    MPI_Request request;
    MPI_Iallreduce(send, recv, cell->count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD, &request);
    if (cell->collective == OVERLAPPED) {
        for (const double start = MPI_Wtime(); MPI_Wtime() - start < COMPUTING_SECONDS;)
            continue;
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void call(const cell_t *cell)
{
    void *send = (void *)cell->memory->send, *recv = (void *)cell->memory->recv;
    int count = cell->count, block = count / ranks;
    if (cell->collective == ALLREDUCE)
        MPI_Allreduce(send, recv, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    else if (cell->collective == BCAST)
        MPI_Bcast(rank == ROOT ? send : recv, count, MPI_DOUBLE, ROOT, MPI_COMM_WORLD);
    else if (cell->collective == REDUCE)
        MPI_Reduce(send, recv, count, MPI_DOUBLE, MPI_SUM, ROOT, MPI_COMM_WORLD);
    else if (cell->collective == REDUCE_SCATTER_BLOCK)
        MPI_Reduce_scatter_block(send, recv, block, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    else if (cell->collective == ALLGATHER)
        MPI_Allgather(send, block, MPI_DOUBLE, recv, block, MPI_DOUBLE, MPI_COMM_WORLD);
    else if (cell->collective == ALLTOALL)
        MPI_Alltoall(send, block, MPI_DOUBLE, recv, block, MPI_DOUBLE, MPI_COMM_WORLD);
    else if (cell->collective == GATHER)
        MPI_Gather(send, block, MPI_DOUBLE, recv, block, MPI_DOUBLE, ROOT, MPI_COMM_WORLD);
    else if (cell->collective == SCATTER)
        MPI_Scatter(send, block, MPI_DOUBLE, recv, block, MPI_DOUBLE, ROOT, MPI_COMM_WORLD);
    else if (cell->collective == SCAN)
        MPI_Scan(send, recv, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    else
        start_and_wait(cell, send, recv);
}

static int output_count(const cell_t *cell)
{
    const bool is_block = cell->collective == REDUCE_SCATTER_BLOCK || cell->collective == SCATTER;
    return is_block ? cell->count / ranks : cell->count;
}

/* The output is a run of blocks, and element i of a block is factor * (first + i). */
static bool is_output_right(const cell_t *cell, const double *output, double salt)
{
    collective_t collective = cell->collective;
    int length = is_divided(collective) ? cell->count / ranks : cell->count;
    bool is_copied =
        collective == BCAST || (is_divided(collective) && collective != REDUCE_SCATTER_BLOCK);
    double first = salt + (is_scattered(collective) ? rank * length : 0);
    int terms = collective == SCAN ? rank + 1 : ranks;
    for (int block = 0; block * length < output_count(cell); block++) {
        double factor = is_copied ? block + 1 : terms * (terms + 1.0) / 2;
        for (int i = 0; i < length; i++) {
            if (*output++ != factor * (first + i))
                return false;
        }
    }
    return true;
}

/*
 * Makes one more call, in which element i of rank r is (r + 1) * (salt + i). Sums of those are
 * exact in any order, and each call has a new salt, so that an earlier result cannot pass.
 */
static bool is_call_right(const cell_t *cell, double *host)
{
    static double salt;
    salt++;
    take_turn(cell->memory);
    for (int i = 0; i < cell->count; i++)
        host[i] = (rank + 1) * (salt + i);
    CUDA(cuMemcpyHtoD(cell->memory->send, host, cell->memory->bytes));
    CUDA(cuStreamSynchronize(NULL));
    call(cell);
    int is_right = true;
    if (rank == ROOT ? cell->collective != BCAST
                     : cell->collective != REDUCE && cell->collective != GATHER) {
        CUDA(cuMemcpyDtoH(host, cell->memory->recv, (size_t)output_count(cell) * sizeof *host));
        is_right = is_output_right(cell, host, salt);
    }
    PMPI_Allreduce(MPI_IN_PLACE, &is_right, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
    return is_right;
}

/* ---- Timing ---- */

/* Does what comes before a call, and returns this rank's time in the call. */
static double time_call(const cell_t *cell)
{
    take_turn(cell->memory);
    if (cell->timing == SOLVER) {
        size_t words = (size_t)output_count(cell) * sizeof(double) / sizeof(uint32_t);
        CUDA(cuMemsetD32Async(cell->memory->recv, 0, words, NULL));
        CUDA(cuStreamSynchronize(NULL));
    }
    /* Without a barrier, a rank would time its wait for the others' allocations. */
    if (cell->timing != BACK_TO_BACK || cell->memory->kind == FRESH)
        PMPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    call(cell);
    return MPI_Wtime() - start - (cell->collective == OVERLAPPED ? COMPUTING_SECONDS : 0);
}

/* Returns how long a call takes with what comes before it. All ranks get the same. */
static double warm_up(const cell_t *cell)
{
    /* The first call on an allocation may set up a route or a mapping, and predicts nothing. */
    for (int i = 0; i < cell->memory->turns; i++)
        time_call(cell);
    double seconds[WARM_UP_CALLS], typical = 0;
    for (int calls = 0; calls < WARM_UP_CALLS && calls * typical < WARM_UP_SECONDS; calls++) {
        double start = MPI_Wtime();
        time_call(cell);
        seconds[calls] = MPI_Wtime() - start;
        PMPI_Allreduce(MPI_IN_PLACE, &seconds[calls], 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
        typical = median(seconds, calls + 1);
    }
    return typical;
}

static double measure(const cell_t *cell)
{
    /* Every allocation has its turn, since only some of them may be slow. */
    size_t least = max_size(LEAST_CALLS, (size_t)cell->memory->turns);
    size_t affordable = (size_t)(TIMED_SECONDS / (warm_up(cell) + 1e-9));
    int calls = (int)max_size(least, min_size(affordable, MOST_CALLS));
    double seconds[MOST_CALLS], total = 0;
    for (int i = 0; i < calls; i++) {
        seconds[i] = time_call(cell);
        total += seconds[i];
    }
    if (cell->timing == BACK_TO_BACK) {
        PMPI_Allreduce(MPI_IN_PLACE, &total, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
        return total / calls / ranks;
    }
    PMPI_Allreduce(MPI_IN_PLACE, seconds, calls, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return median(seconds, calls);
}

static const char *ask_shunt(const char *name)
{
    const char *(*function)(void) = NULL;
    *(void **)&function = dlsym(RTLD_DEFAULT, name);
    return function && *function() ? function() : "-";
}

static bool run_cell(const cell_t *cell, double *host)
{
    double seconds = measure(cell);
    const char *route = ask_shunt("shunt_last_route"), *reason = ask_shunt("shunt_last_reason");
    bool is_right = is_call_right(cell, host);
    if (rank == 0) {
        printf("%s\t%s\t%s\t%zu\t%.1f\t%s\t%s\t%s\n", collective_names[cell->collective],
               kind_names[cell->memory->kind], timing_names[cell->timing], cell->memory->bytes,
               seconds * 1e6, route, reason, is_right ? "ok" : "WRONG");
        fflush(stdout);
    }
    return is_right;
}

/* ---- The command line ---- */

static list_t collectives = {1, {ALLREDUCE}};
/* The arena is last, since small copies are slow for a while after so much memory is freed. */
static list_t kinds = {6, {ROUNDED, EXACT, POOL, VMM, MANAGED, ARENA}};
static list_t sizes = {6, {8, KIB, 64 * KIB, MIB, 16 * MIB, 64 * MIB}};
static list_t timings = {1, {SOLVER}};

static const option_t options[] = {
    {"--collectives", 0, COLLECTIVES - 1, .list = &collectives, .words = collective_names},
    {"--memory", 0, KINDS - 1, .list = &kinds, .words = kind_names},
    {"--bytes", sizeof(double), INT_MAX, .list = &sizes},
    {"--timing", 0, TIMINGS - 1, .list = &timings, .words = timing_names},
    {0}};

/* Returns the size of the largest vector. */
static size_t read_arguments(int argc, char **argv)
{
    if (arguments_parse(argc, argv, options, usage) > 0)
        arguments_reject("'%s' is not an option\n%s", argv[0], usage);
    size_t largest = 0;
    for (int i = 0; i < sizes.count; i++) {
        if (sizes.values[i] % sizeof(double) != 0)
            arguments_reject("--bytes needs multiples of 8, not %d", sizes.values[i]);
        largest = max_size(largest, (size_t)sizes.values[i]);
    }
    return largest;
}

/* Runs all cells of one kind of memory and one size, which share their buffers. */
static bool run_cells(memory_t *memory, size_t bytes, double *host)
{
    if (!open_buffers(memory, bytes))
        return true;
    bool is_right = true;
    for (int c = 0; c < collectives.count; c++) {
        for (int t = 0; t < timings.count; t++) {
            cell_t cell = {(collective_t)collectives.values[c], (timing_t)timings.values[t], memory,
                           (int)(bytes / sizeof(double))};
            if (!is_divided(cell.collective) || cell.count % ranks == 0)
                is_right &= run_cell(&cell, host);
        }
    }
    close_buffers(memory);
    return is_right;
}

int main(int argc, char **argv)
{
    bench_start(&argc, &argv);
    size_t largest = read_arguments(argc, argv);
    void *host = NULL;
    CUDA(cuMemAllocHost(&host, largest));
    if (rank == 0)
        puts("collective\tmemory\ttiming\tbytes\tmicroseconds\troute\treason\tresult");
    bool is_right = true;
    for (int k = 0; k < kinds.count; k++) {
        memory_t memory = open_memory((kind_t)kinds.values[k]);
        for (int s = 0; s < sizes.count; s++)
            is_right &= run_cells(&memory, (size_t)sizes.values[s], host);
        close_memory(&memory);
    }
    CUDA(cuMemFreeHost(host));
    bench_end();
    return is_right ? EXIT_SUCCESS : EXIT_FAILURE;
}
