/*
 * The order of a call's chunks, under watched.c. Before each chunk's GEMM, on its stream, C is
 * copied. One chunk is first held up by a long fill, so that whatever does not wait for it
 * overtakes it. What is asserted rests on dependencies alone, and so holds however long anything
 * takes.
 */
#include "elements.h"
#include "script.h"
#include "suite.h"
#include "watched.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#define BALLAST_BYTES (32 * MIB)

enum { CHUNKS = 4, MOST_GEMMS = CHUNKS + 1, REPLAYS = 4 };

typedef struct {
    CUstream stream;
    size_t offset;  /* In C, of its first result. */
    long launches;  /* Of kernels, so far. */
    char *snapshot; /* Of C. */
} chunk_t;

static struct {
    trial_t trial;
    memory_t ballast;
    int slow, count;
    chunk_t chunks[MOST_GEMMS];
} watch;

static bool is_reduced(void)
{
    return watch.trial.c.call != ALLGATHER_GEMM;
}

/* In a scatter's partials, each chunk has an equal part for each rank. */
static size_t offset_in_c(const void *result)
{
    const char *first = trial_address(&watch.trial, is_reduced() ? WORKSPACE : MATRIX_C);
    size_t offset = (size_t)((const char *)result - first);
    return watch.trial.c.call == GEMM_REDUCE_SCATTER ? offset / (size_t)ranks : offset;
}

static void note_chunk(const void *result, CUstream stream)
{
    EXPECT(watch.count < MOST_GEMMS);
    chunk_t *chunk = &watch.chunks[watch.count];
    *chunk = (chunk_t){stream, offset_in_c(result), sim->launches(), chunk->snapshot};
    if (watch.count++ == watch.slow)
        CUDA(cuMemsetD8Async((CUdeviceptr)watch.ballast.bytes, 0, BALLAST_BYTES, stream));
    CUDA(cuMemcpyDtoHAsync(chunk->snapshot, (CUdeviceptr)trial_address(&watch.trial, MATRIX_C),
                           watch.trial.buffers[MATRIX_C].bytes, stream));
}

/* Whether one chunk's first result was in C when another's GEMM began. */
static bool had_finished(int chunk, int before)
{
    const trial_t *trial = &watch.trial;
    size_t offset = watch.chunks[chunk].offset;
    return memcmp(watch.chunks[before].snapshot + offset,
                  trial_element(trial, trial->images[0].after, MATRIX_C, 0) + offset,
                  element_size(trial->c.type)) == 0;
}

/* No reduction overtakes another. In a gather nothing follows a chunk, so its streams are free. */
static bool must_precede(int first, int second)
{
    return first < second && (is_reduced() || (second - first) % 2 == 0);
}

/* A chunk's GEMM may begin before the last has ended, and before no other. */
static void check_order(const char *when)
{
    trial_download(&watch.trial, 0, watch.trial.rig->streams[0]);
    OK(shunt_team_synchronize(watch.trial.rig->team, watch.trial.rig->streams[0]));
    trial_verify(&watch.trial, 0, when);
    for (int began = 0; began < watch.count; began++) {
        for (int other = 0; other < watch.count; other++) {
            bool is_due = other < began - 1 && must_precede(other, began);
            bool is_early = must_precede(began, other);
            if (had_finished(other, began) ? is_early : is_due)
                FAIL("%s: %s: chunk %d had%s finished when chunk %d began",
                     case_text(&watch.trial.c), when, other, is_due ? " not" : "", began);
        }
    }
}

/*
 * Neighbours are on different streams, and where two become ready together a kernel delays the
 * second. Otherwise only a reduction's packets come between them. In a gather the rank's own shard
 * is first, and needs no communication.
 */
static void check_neighbours(void)
{
    const int first = !is_reduced();
    EXPECT(watch.count == first + CHUNKS);
    for (int i = first + 1; i < watch.count; i++) {
        const chunk_t *last = &watch.chunks[i - 1], *chunk = &watch.chunks[i];
        EXPECT(chunk->stream != last->stream);
        EXPECT(chunk->launches - last->launches == is_reduced() + (i == first + 1));
    }
}

static void call(CUstream stream)
{
    watch.count = 0;
    OK(trial_call(&watch.trial, stream));
    check_neighbours();
}

static void call_and_replay(CUstream stream)
{
    trial_upload(&watch.trial, 0, stream);
    call(stream);
    check_order("eagerly");
    CUDA(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    call(stream);
    CUgraphExec graph = finish_capture(stream);
    for (int replay = 0; replay < REPLAYS; replay++) {
        trial_upload(&watch.trial, 0, stream);
        CUDA(cuGraphLaunch(graph, stream));
        check_order("replayed");
    }
    CUDA(cuGraphExecDestroy(graph));
}

static void watch_call(rig_t *rig, call_t call)
{
    case_t c = small_case(call, SHUNT_FP32);
    c.options.chunks = CHUNKS;
    watch.trial = trial_new(rig, c, 1);
    for (int i = 0; i < MOST_GEMMS; i++)
        watch.chunks[i].snapshot = rig_lend(rig, IN_PINNED, watch.trial.buffers[MATRIX_C].bytes);
    for (watch.slow = 0; watch.slow < CHUNKS; watch.slow++)
        call_and_replay(rig->streams[0]);
    trial_free(&watch.trial);
    rig_take_back(rig);
}

static void watch_with(watcher_t *function)
{
    const char *path = getenv("SHUNT_CUBLASLT_LIBRARY");
    void *library = path ? dlopen(path, RTLD_NOW) : NULL;
    watcher_t **watcher = library ? dlsym(library, WATCHER) : NULL;
    EXPECT(watcher && sim);
    *watcher = function;
}

static void chunks_keep_their_order(void)
{
    watch_with(note_chunk);
    rig_t rig = rig_open();
    watch.ballast = memory_new(DEVICE, BALLAST_BYTES);
    for (call_t call = FIRST_GEMM; call < GEMM_OVERLAP; call++)
        watch_call(&rig, call);
    memory_free(watch.ballast);
    rig_close(&rig);
}

static void count_chunk(const void *result, CUstream stream)
{
    (void)result, (void)stream;
    watch.count++;
}

typedef struct {
    int gemms;
    long kernel_bytes; /* Those that kernels have moved over the link of rank 0's GPU. */
} usage_t;

static long count_kernel_bytes(void)
{
    MPI_Barrier(comm);
    const sim_link_t link = sim->link(0);
    MPI_Barrier(comm);
    return link.in + link.out;
}

static usage_t usage_of(rig_t *rig, case_t c)
{
    const long before = count_kernel_bytes();
    watch.count = 0;
    check_eagerly(rig, c);
    return (usage_t){watch.count, count_kernel_bytes() - before};
}

/* Over the simulated link, which has PCIe's rate, it takes long enough to be worth hiding. */
static case_t long_case(call_t call)
{
    case_t c = small_case(call, SHUNT_FP64);
    c.m = call == ALLGATHER_GEMM ? 48 : 128;
    c.count = call == ALLGATHER_GEMM ? 8192 : 2048;
    return c;
}

/* Kernels cross the link only with their barriers' words. */
static void copy_engines_move_long_transfers(void)
{
    watch_with(count_chunk);
    rig_t rig = rig_open();
    for (call_t call = FIRST_GEMM; call < CALLS; call++) {
        for (int is_symmetric = 0; is_symmetric < 2; is_symmetric++) {
            const usage_t usage =
                usage_of(&rig, is_symmetric ? symmetric(long_case(call)) : long_case(call));
            EXPECT(usage.gemms > (call != GEMM_OVERLAP) && usage.kernel_bytes < 16 * (long)KIB);
        }
    }
    rig_close(&rig);
}

/* Its own shard comes last, and is the only one that adds C. */
static void symmetric_shards_are_pulled_whole(void)
{
    watch_with(count_chunk);
    rig_t rig = rig_open();
    for (int variant = 1; variant < 4; variant++) {
        case_t c = symmetric(small_case(GEMM_REDUCE_SCATTER, SHUNT_FP64));
        c.options.chunks = 1;
        c.m = 128;
        c.count = variant == 3 ? 1030 : variant == 2 ? 700 : 24; /* The heap holds 1, 2 or all. */
        c.has_gaps = c.transpose_b = variant >= 2;
        EXPECT(usage_of(&rig, c).gemms == ranks); /* One chunk would be one batch. */
        c.beta = 1;
        if (variant < 2)
            check_case(&rig, c);
    }
    rig_close(&rig);
}

static void an_allreduce_pulls_whole_shards(void)
{
    watch_with(count_chunk);
    rig_t rig = rig_open();
    for (int variant = 0; variant < 4; variant++) {
        case_t c = whole_shards_case(GEMM_ALLREDUCE);
        c.type = SHUNT_FP64;
        c.options.chunks = variant == 3 ? 1 : 2;
        /* The heap holds all pieces, then two, and then one. */
        c.count = variant == 3 ? 1030 : variant == 2 ? 1400 : 24;
        c.has_gaps = c.transpose_b = variant == 1;
        c.in_place = variant >= 2;
        c.beta = variant != 3;
        EXPECT(usage_of(&rig, c).gemms == c.options.chunks * ranks);
    }
    case_t by_default = whole_shards_case(GEMM_ALLREDUCE);
    by_default.options.chunks = 0;
    by_default.count = 2000;
    EXPECT(usage_of(&rig, by_default).gemms == 2 * ranks);
    /* Shards that are unequal, or no multiple of 256 bytes, are not pulled whole. */
    case_t odd = whole_shards_case(GEMM_ALLREDUCE), short_columns = odd;
    odd.count++;
    short_columns.m = 3;
    EXPECT(usage_of(&rig, odd).gemms == 2);
    EXPECT(usage_of(&rig, short_columns).gemms == 2);
    rig_close(&rig);
}

/*
 * On 4 ranks, where a transfer takes about a quarter of its GEMM's time. Then all other ranks'
 * shards can share a GEMM, unless the rank's own lies between them.
 */
static void shards_share_gemms_on_a_fast_link(void)
{
    watch_with(count_chunk);
    rig_t rig = rig_open();
    const int gemms = rank == 0 || rank == ranks - 1 ? 2 : 3;
    case_t gather = small_case(ALLGATHER_GEMM, SHUNT_FP64);
    gather.m = 512;
    gather.k = 64;
    gather.count = 1000;
    EXPECT(usage_of(&rig, gather).gemms == gemms);
    case_t transposed = gather, unequal = gather;
    transposed.transpose_b = true;
    unequal.shape = UNEVEN;
    EXPECT(usage_of(&rig, transposed).gemms == ranks);
    EXPECT(usage_of(&rig, unequal).gemms == ranks);
    case_t sum = symmetric(small_case(GEMM_REDUCE_SCATTER, SHUNT_FP64));
    sum.m = 128;
    sum.k = 512;
    sum.count = 700;
    sum.beta = 1;
    EXPECT(usage_of(&rig, sum).gemms == gemms);
    sum.call = GEMM_ALLREDUCE;
    EXPECT(usage_of(&rig, sum).gemms == 2 * gemms);
    sum.in_place = true;
    sum.k_step = 160; /* The last rank's GEMM is too short for any shards to share one. */
    const int own = usage_of(&rig, sum).gemms;
    EXPECT(rank > 0 || own == 2 * gemms);
    EXPECT(rank < ranks - 1 || own == 2 * ranks);
    rig_close(&rig);
}

static void what_cannot_gain_is_not_cut(void)
{
    watch_with(count_chunk);
    rig_t rig = rig_open();
    for (call_t call = FIRST_GEMM; call < CALLS; call++) {
        case_t c = small_case(call, SHUNT_FP32);
        c.count = 1100;
        EXPECT(usage_of(&rig, c).gemms == 1);
    }
    case_t tall = small_case(GEMM_ALLREDUCE, SHUNT_FP64);
    tall.m = 65536;
    tall.count = 4;
    EXPECT(usage_of(&rig, tall).gemms == 1);
    case_t narrow = long_case(ALLGATHER_GEMM), shallow = long_case(GEMM_ALLREDUCE);
    narrow.m = 1;
    EXPECT(usage_of(&rig, narrow).gemms == 1);
    shallow.type = SHUNT_FP16;
    shallow.m *= 2;
    shallow.options.flags = SHUNT_EQUAL_K;
    EXPECT(usage_of(&rig, shallow).gemms == 1);
    /* Three chunks do not pay, and halves only if the link takes less than 1.5 GEMMs. */
    case_t three = long_case(GEMM_ALLREDUCE);
    three.m = 512;
    three.count = 500;
    EXPECT(usage_of(&rig, three).gemms == 1);
    case_t halves = symmetric(long_case(GEMM_ALLREDUCE));
    halves.count = 1024;
    halves.options.flags |= SHUNT_EQUAL_K;
    halves.k = 66;
    EXPECT(usage_of(&rig, halves).gemms == 1);
    halves.k = 88;
    EXPECT(usage_of(&rig, halves).gemms == 4);
    rig_close(&rig);
}

static void a_repeated_gemm_spares_the_heuristic(void)
{
    watch_with(count_chunk);
    rig_t rig = rig_open();
    const case_t c = small_case(GEMM_ALLREDUCE, SHUNT_FP32);
    for (int repeat = 0; repeat < 2; repeat++) {
        sim->fail("cublasLtMatmulAlgoGetHeuristic", 1000);
        usage_of(&rig, c);
        EXPECT(sim->calls() == !repeat);
    }
    sim->fail(NULL, 0);
    rig_close(&rig);
}

/* It lies in no symmetric memory, and so no copy engine of another GPU can reach it. */
static void kernels_move_a_shard_beyond_the_heap(void)
{
    watch_with(count_chunk);
    rig_t rig = rig_open();
    case_t c = long_case(ALLGATHER_GEMM);
    c.m = 2;
    c.count = 40000;
    EXPECT(usage_of(&rig, c).kernel_bytes > (long)MIB);
    EXPECT(usage_of(&rig, symmetric(c)).kernel_bytes < 16 * (long)KIB);
    rig_close(&rig);
}

static void a_shared_gpu_overlaps_only_on_request(void)
{
    watch_with(count_chunk);
    rig_t rig = rig_open();
    for (call_t call = FIRST_GEMM; call < CALLS; call++)
        EXPECT(usage_of(&rig, long_case(call)).gemms == 1);
    case_t c = long_case(GEMM_ALLREDUCE);
    c.options.chunks = 3;
    EXPECT(usage_of(&rig, c).gemms == 3);
    rig_close(&rig);
}

static void any_budget_overlaps_on_nccl(void)
{
    watch_with(count_chunk);
    rig_t rig = rig_open();
    case_t c = small_case(GEMM_ALLREDUCE, SHUNT_FP32);
    c.count = 1100;
    c.options.sms = 2;
    EXPECT(usage_of(&rig, c).gemms > 1);
    rig_close(&rig);
}

const test_t chunk_cases[] = {
    {"chunks_keep_their_order", chunks_keep_their_order, .ranks = 2, .by_name = true},
    {"copy_engines_move_long_transfers", copy_engines_move_long_transfers, .ranks = 2,
     .by_name = true},
    {"a_repeated_gemm_spares_the_heuristic", a_repeated_gemm_spares_the_heuristic, .by_name = true},
    {"symmetric_shards_are_pulled_whole", symmetric_shards_are_pulled_whole, .by_name = true},
    {"an_allreduce_pulls_whole_shards", an_allreduce_pulls_whole_shards, .by_name = true},
    {"shards_share_gemms_on_a_fast_link", shards_share_gemms_on_a_fast_link, .ranks = 4,
     .by_name = true},
    {"what_cannot_gain_is_not_cut", what_cannot_gain_is_not_cut, .ranks = 2, .by_name = true},
    {"kernels_move_a_shard_beyond_the_heap", kernels_move_a_shard_beyond_the_heap, .ranks = 2,
     .by_name = true},
    {"a_shared_gpu_overlaps_only_on_request", a_shared_gpu_overlaps_only_on_request, .ranks = 2,
     .by_name = true},
    {"any_budget_overlaps_on_nccl", any_budget_overlaps_on_nccl, .ranks = 2, .by_name = true},
    {0},
};
