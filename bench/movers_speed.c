/* Times one move with each mover and each budget of SMs, and with cuMemcpyAsync. */
#include "movers.h"

#include <stdio.h>

/* Each buffer is larger than the L2 cache. */
#define LARGE_BYTES (128 * MIB)
#define CACHED_BYTES (8 * MIB)

enum { SAMPLES = 3, SMALL_REPEATS = 16 };

/* Stands for cuMemcpyAsync, once for each destination. */
#define MEMCPY MOVER_COUNT

typedef struct {
    size_t bytes;
    int sources, destinations;
    bool is_cached; /* Whether its buffers are in L2 when it starts. */
} job_t;

static CUevent start, stop;
static double cycles_per_ns;

static void measure_clock(void)
{
    const uint64_t duration = 10 * MILLISECOND;
    rig_spin(1, 1, duration);
    MUST(StreamSynchronize, rig.stream);
    cycles_per_ns = (double)rig.host_words[0] / (double)duration;
    printf("\nSM clock: %.0f MHz\n", 1000 * cycles_per_ns);
}

static void fill_arena(void)
{
    const size_t piece = 16 * MIB;
    void *values = rig_host_memory(piece);
    rig_fill(values, piece, true);
    for (size_t at = 0; at < ARENA_BYTES; at += piece)
        MUST(MemcpyAsync, rig.arena + at, (uintptr_t)values, piece, rig.stream);
}

static void enqueue(way_t way, job_t job, size_t offset)
{
    uint64_t addresses[ARENA_BYTES / LARGE_BYTES];
    for (size_t i = 0; i < COUNT_OF(addresses); i++)
        addresses[i] = rig.arena + i * LARGE_BYTES + offset;
    if (way.mover == MEMCPY) {
        for (int i = 1; i <= job.destinations; i++)
            MUST(MemcpyAsync, addresses[i], addresses[0], job.bytes, rig.stream);
        return;
    }
    launch_t launch;
    way_begin(way, &(barrier_t){0}, &launch);
    /* A large job stays in the cache by going over the same bytes again. */
    size_t bytes = job.is_cached ? min_size(job.bytes, CACHED_BYTES) : job.bytes;
    for (size_t done = 0; done < job.bytes; done += bytes)
        launch_add(&launch, bytes, addresses, job.sources, job.destinations);
    require(way.mover < MOVER_BULK || shape_choose(&launch).bulk, "the mover was not taken");
    require(launch_end(&launch, &(launch_completion_t){0}) == SHUNT_OK, "a launch failed");
}

static int ascending(const void *left, const void *right)
{
    return (*(const float *)left > *(const float *)right) -
           (*(const float *)left < *(const float *)right);
}

/* Fills L2 from the arena's last buffer, which no job uses. */
static void evict(void)
{
    const CUdeviceptr spare = rig.arena + ARENA_BYTES - LARGE_BYTES;
    MUST(MemcpyAsync, spare, spare + LARGE_BYTES / 2, LARGE_BYTES / 2, rig.stream);
}

/* The median over a graph's replays, after one to warm up. */
static double nanoseconds(way_t way, job_t job)
{
    const int repeats = job.bytes < LARGE_BYTES ? SMALL_REPEATS : way.sms ? 1 : 4;
    capture_begin();
    for (int i = 0; i < repeats; i++)
        enqueue(way, job, job.is_cached ? 0 : (size_t)i * job.bytes % LARGE_BYTES);
    CUgraphExec graph = capture_end();

    float milliseconds[SAMPLES];
    RIG_MUST(GraphLaunch, graph, rig.stream);
    for (int i = 0; i < SAMPLES; i++) {
        if (!job.is_cached)
            evict();
        rig_spin(1, 1, 50 * MICROSECOND); /* Keeps the host's time to launch out of the sample. */
        RIG_MUST(EventRecord, start, rig.stream);
        RIG_MUST(GraphLaunch, graph, rig.stream);
        RIG_MUST(EventRecord, stop, rig.stream);
        MUST(StreamSynchronize, rig.stream);
        RIG_MUST(EventElapsedTime, &milliseconds[i], start, stop);
    }
    RIG_MUST(GraphExecDestroy, graph);
    qsort(milliseconds, SAMPLES, sizeof *milliseconds, ascending);
    return milliseconds[SAMPLES / 2] * (double)MILLISECOND / repeats;
}

/* The bytes stored. A job that stores none is rated by those that land in shared memory. */
static size_t counted_bytes(way_t way, job_t job)
{
    return job.bytes *
           (job.destinations ? (size_t)job.destinations : mover_cluster_size(way.mover));
}

static void print_cell(way_t way, job_t job)
{
    if (way.mover == MEMCPY ? way.sms != 0 : !way_exists(way)) {
        printf(" %*s", job.bytes < LARGE_BYTES ? 6 : 11, "-");
        return;
    }
    double time = nanoseconds(way, job), rate = (double)counted_bytes(way, job) / time;
    size_t sms = way.sms ? way.sms : (size_t)rig.gpu->multiprocessors;
    if (job.bytes < LARGE_BYTES)
        printf(" %6.1f", time / (double)MICROSECOND);
    else if (way.mover == MEMCPY)
        printf(" %5.0f %5s", rate, "");
    else
        printf(" %5.0f %5.1f", rate,
               rate / cycles_per_ns / (double)round_down(sms, mover_cluster_size(way.mover)));
}

/* Prints a mover's row of a table, if the mover can do the job. */
static void print_row(mover_t mover, job_t job, const unsigned *budgets, size_t count)
{
    bool copies = job.sources == 1;
    if (!copies && mover > MOVER_BULK)
        return;
    if (job.destinations == 0 && (mover < MOVER_BULK || mover == MEMCPY))
        return;
    printf("%-8s", mover == MEMCPY ? "memcpy" : mover_names[mover]);
    for (size_t i = 0; i < count; i++)
        print_cell((way_t){copies ? KERNEL_COPY_U8 : KERNEL_SUM_BF16, mover, budgets[i]}, job);
    printf("\n");
}

static void print_table(job_t job)
{
    static const unsigned budgets[] = {1, 2, 4, 8, 16, 32, 0};
    bool is_small = job.bytes < LARGE_BYTES;
    printf("\n%s of %zu KiB %s, %d to %d: %s\nSMs     ", job.sources == 1 ? "Copy" : "BF16 sum",
           job.bytes / KIB, job.is_cached ? "in L2" : "from memory", job.sources, job.destinations,
           is_small ? "microseconds" : "GB/s, and bytes per cycle per SM");
    for (size_t i = 0; i < COUNT_OF(budgets); i++)
        printf(" %*u", is_small ? 6 : 11,
               budgets[i] ? budgets[i] : (unsigned)rig.gpu->multiprocessors);
    printf("\n");
    for (mover_t mover = MOVER_AUTO; mover <= MEMCPY; mover++)
        print_row(mover, job, budgets, COUNT_OF(budgets));
}

static void print_tables(size_t bytes, bool is_cached)
{
    static const int shapes[][2] = {{1, 1}, {1, 3}, {2, 1}, {2, 2}, {4, 1}, {4, 4}, {8, 1}};
    for (size_t i = 0; i < COUNT_OF(shapes); i++)
        print_table((job_t){bytes, shapes[i][0], shapes[i][1], is_cached});
}

void measure_movers(void)
{
    char name[256];
    RIG_MUST(DeviceGetName, name, sizeof name, rig.gpu->device);
    RIG_MUST(EventCreate, &start, CU_EVENT_DEFAULT);
    RIG_MUST(EventCreate, &stop, CU_EVENT_DEFAULT);
    printf("\n%s", name);
    fill_arena();
    measure_clock();
    print_table((job_t){LARGE_BYTES, 1, 0, false});
    print_table((job_t){LARGE_BYTES, 1, 0, true});
    print_tables(LARGE_BYTES, false);
    print_tables(4 * MIB, false);
    print_tables(MIB, false);
    print_tables(MIB, true);
    print_tables(64 * KIB, false);
    measure_clock();
}

/* A copy that ends while a kernel holds every thread of every SM has run on a copy engine. */

#define HOLD_NS (30 * MILLISECOND)

static void hold_all_sms(void)
{
    int threads = 0;
    MUST(DeviceGetAttribute, &threads, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR,
         rig.gpu->device);
    rig_spin(2 * (unsigned)rig.gpu->multiprocessors, (unsigned)threads / 2, HOLD_NS);
}

/* Copies from the arena's start on a second stream, or launches the graph if there is one. */
static uint64_t time_copy(uint64_t to, size_t bytes, CUgraphExec graph)
{
    CUstream stream = rig.gpu->barrier_stream;
    uint64_t start_ns = clock_ns();
    if (graph)
        RIG_MUST(GraphLaunch, graph, stream);
    else
        MUST(MemcpyAsync, to, rig.arena, bytes, stream);
    MUST(StreamSynchronize, stream);
    return clock_ns() - start_ns;
}

static void probe(const char *name, uint64_t to, size_t bytes, CUgraphExec graph)
{
    time_copy(to, bytes, graph);
    uint64_t alone = time_copy(to, bytes, graph);
    hold_all_sms();
    uint64_t held = time_copy(to, bytes, graph);
    MUST(StreamSynchronize, rig.stream);
    printf("%-20s %6zu KiB %8.1f %8.1f  %s\n", name, bytes / KIB, (double)alone / MICROSECOND,
           (double)held / MICROSECOND, held > HOLD_NS / 2 ? "waits for an SM" : "needs no SM");
}

void probe_copy_engines(void)
{
    static const size_t sizes[] = {64 * KIB, 4 * MIB, 128 * MIB};
    const uint64_t to = rig.arena + ARENA_BYTES / 2;
    printf("\ncuMemcpyAsync: microseconds alone, and with all SMs held for %d ms\n",
           (int)(HOLD_NS / MILLISECOND));
    probe("to the host", (uintptr_t)rig_host_memory(sizes[0]), sizes[0], NULL);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        capture_begin();
        MUST(MemcpyAsync, to, rig.arena, sizes[i], rig.stream);
        CUgraphExec graph = capture_end();
        probe("on the GPU", to, sizes[i], NULL);
        probe("on the GPU, replayed", to, sizes[i], graph);
        RIG_MUST(GraphExecDestroy, graph);
    }
}
