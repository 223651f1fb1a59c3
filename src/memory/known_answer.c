#include "memory/known_answer.h"

#include "base/log.h"
#include "base/util.h"
#include "kernels/launch.h"

#include <stdalign.h>
#include <string.h>

/* Segments can share a slab, so the signature is the owner's process id, which never changes. */
shunt_status_t known_answer_mappings(const slabs_t *slabs, const gpu_t *gpu)
{
    const team_t *team = slabs->team;
    shunt_status_t status =
        gpu_copy(gpu, range_address(slabs->range, team->rank),
                 (uintptr_t)&team->processes[team->rank], SIGNATURE_BYTES, &team->progress);
    status = team_agree(team, status, slabs->consequence);
    if (status != SHUNT_OK)
        return status;
    for (int rank = 0; rank < team->size && status == SHUNT_OK; rank++) {
        uint64_t found = 0;
        status = gpu_copy(gpu, (uintptr_t)&found, range_address(slabs->range, rank),
                          SIGNATURE_BYTES, &team->progress);
        if (status == SHUNT_OK && found != team->processes[rank])
            status =
                log_failure(SHUNT_ERROR_DRIVER, "a fabric mapping failed its known-answer check");
    }
    return team_agree(team, status, slabs->consequence);
}

/* Seven words make a kernel use both vector accesses and narrower ones. */
typedef struct {
    alignas(VECTOR_BYTES) uint64_t words[7];
} sample_t;

typedef struct {
    sample_t own;
    sample_t loaded[MAX_RANKS]; /* This rank's GPU loads these from the other ranks. */
    sample_t stored[MAX_RANKS]; /* The other ranks' GPUs store these. */
} access_area_t;

static sample_t sample_of(uint64_t seed, int rank)
{
    sample_t sample;
    for (size_t i = 0; i < COUNT_OF(sample.words); i++)
        sample.words[i] = hash_add(hash_add(seed, (uint64_t)rank), i);
    return sample;
}

static CUdeviceptr access_area(const slabs_t *slabs, int rank)
{
    return range_address(slabs->range, rank) + ACCESS_CHECK_OFFSET;
}

static shunt_status_t copy_samples(const slabs_t *slabs, gpu_t *gpu)
{
    const team_t *team = slabs->team;
    const module_t *module = module_get(gpu);
    if (!module)
        return SHUNT_ERROR_DRIVER;
    const size_t bytes = sizeof((sample_t){0}.words);
    const CUdeviceptr own = access_area(slabs, team->rank);
    launch_t launch;
    launch_begin(&launch, gpu, &module->kernels[KERNEL_COPY_U8], true);
    launch.stream = gpu->barrier_stream;
    for (int rank = 0; rank < team->size; rank++) {
        const CUdeviceptr other = access_area(slabs, rank);
        const size_t loaded = offsetof(access_area_t, loaded) + rank * sizeof(sample_t);
        const size_t stored = offsetof(access_area_t, stored) + team->rank * sizeof(sample_t);
        launch_add(&launch, bytes, (uint64_t[]){other, own + loaded}, 1, 1);
        launch_add(&launch, bytes, (uint64_t[]){own, other + stored}, 1, 1);
    }
    shunt_status_t status = launch_end(&launch, &(launch_completion_t){0});
    shunt_status_t waited = context_wait(launch.stream, &team->progress);
    return status != SHUNT_OK ? status : waited;
}

static shunt_status_t check_samples(const slabs_t *slabs, const gpu_t *gpu, uint64_t seed)
{
    const team_t *team = slabs->team;
    access_area_t area;
    shunt_status_t status = gpu_copy(gpu, (uintptr_t)&area, access_area(slabs, team->rank),
                                     sizeof area, &team->progress);
    for (int rank = 0; rank < team->size && status == SHUNT_OK; rank++) {
        const sample_t right = sample_of(seed, rank);
        if (memcmp(area.loaded[rank].words, right.words, sizeof right.words) != 0 ||
            memcmp(area.stored[rank].words, right.words, sizeof right.words) != 0)
            status = log_failure(SHUNT_ERROR_DRIVER,
                                 "peer access between the GPUs of ranks %d and %d failed its "
                                 "known-answer check, as it can behind an IOMMU or with PCIe ACS",
                                 team->rank, rank);
    }
    return status;
}

/* No kernel here waits for another, so ranks may share GPUs. */
shunt_status_t known_answer_access(const slabs_t *slabs, gpu_t *gpu, uint64_t seed)
{
    const team_t *team = slabs->team;
    const access_area_t area = {.own = sample_of(seed, team->rank)};
    shunt_status_t status = gpu_copy(gpu, access_area(slabs, team->rank), (uintptr_t)&area,
                                     sizeof area, &team->progress);
    status = team_agree(team, status, slabs->consequence);
    if (status == SHUNT_OK)
        status = team_agree(team, copy_samples(slabs, gpu), slabs->consequence);
    if (status == SHUNT_OK)
        status = team_agree(team, check_samples(slabs, gpu, seed), slabs->consequence);
    return status;
}

typedef union {
    alignas(VECTOR_BYTES) uint16_t f16[8];
    uint32_t u32[4];
    float f32[4];
    double f64[2];
    unsigned char bytes[VECTOR_BYTES];
} vector_t;

enum { SUM_U32, SUM_F32, SUM_F64, MIN_F16, MAX_F16, CASES };

static const kernel_t kernels[CASES] = {KERNEL_SUM_U32, KERNEL_SUM_F32, KERNEL_SUM_F64,
                                        KERNEL_MIN_F16, KERNEL_MAX_F16};

/* Every rank computes every case, and stores the result in its own column on all ranks. */
typedef struct {
    barrier_state_t barrier;
    vector_t inputs[CASES];
    vector_t results[CASES][MAX_RANKS];
} reduction_area_t;

enum { F16_ONE = 0x3c00, F16_TWO = 0x4000, F16_NAN = 0x7e00, F16_MINUS_ZERO = 0x8000 };

static vector_t sums_input(int index, uint32_t number)
{
    if (index == SUM_U32)
        return (vector_t){.u32 = {number, number * 0x9e3779b9U, -number, number << 16}};
    if (index == SUM_F32)
        return (vector_t){.f32 = {(float)number, -0.25F * (float)number, 4096.0F * (float)number}};
    return (vector_t){.f64 = {number, -(1 + 0x1p-30) * number}};
}

/* The MIN and MAX cases have NaNs and signed zeros, for which PTX does not define the result. */
static vector_t input_of(int index, int rank)
{
    if (index < MIN_F16)
        return sums_input(index, (uint32_t)rank + 1);
    return rank == 0 ? (vector_t){.f16 = {F16_NAN, F16_ONE, F16_MINUS_ZERO, 0, F16_ONE}}
                     : (vector_t){.f16 = {F16_ONE, F16_NAN, 0, F16_MINUS_ZERO, F16_TWO}};
}

static vector_t expected_result(int index, int ranks)
{
    if (index < MIN_F16)
        return sums_input(index, (uint32_t)(ranks * (ranks + 1) / 2));
    return index == MIN_F16
               ? (vector_t){.f16 = {F16_ONE, F16_ONE, F16_MINUS_ZERO, F16_MINUS_ZERO, F16_ONE}}
               : (vector_t){.f16 = {F16_ONE, F16_ONE, 0, 0, F16_TWO}};
}

static bool results_are_right(const reduction_area_t *area, int first, int end, int ranks)
{
    for (int index = first; index < end; index++) {
        const vector_t right = expected_result(index, ranks);
        for (int rank = 0; rank < ranks; rank++) {
            if (memcmp(area->results[index][rank].bytes, right.bytes, VECTOR_BYTES) != 0)
                return false;
        }
    }
    return true;
}

typedef struct {
    barrier_t barrier; /* Its addresses are also those of each rank's reduction_area_t. */
    const team_t *team;
    gpu_t *gpu;
    CUstream stream; /* A private one, so as not to queue behind another thread's waiting kernel. */
    reduction_area_t area;
} test_t;

static shunt_status_t prepare(test_t *test)
{
    barrier_state_init(&test->area.barrier);
    for (int index = 0; index < CASES; index++)
        test->area.inputs[index] = input_of(index, test->team->rank);
    CUstream stream;
    shunt_status_t status = gpu_copy(test->gpu, test->barrier.own, (uintptr_t)&test->area,
                                     sizeof test->area, &test->team->progress);
    if (status == SHUNT_OK)
        status = CUDA_CALL(StreamCreateWithPriority, &stream, CU_STREAM_NON_BLOCKING, 0);
    test->stream = status == SHUNT_OK ? stream : NULL;
    return status == SHUNT_OK && !module_get(test->gpu) ? SHUNT_ERROR_DRIVER : status;
}

static void begin(launch_t *launch, const test_t *test, kernel_t kernel, const barrier_t *barrier)
{
    launch_begin(launch, test->gpu, &module_get(test->gpu)->kernels[kernel], true);
    launch_with_block_barrier(launch, barrier, 1);
    launch->stream = test->stream;
}

static shunt_status_t launch_case(const test_t *test, size_t index)
{
    const barrier_t *barrier = &test->barrier;
    const int ranks = test->team->size;
    const size_t input = offsetof(reduction_area_t, inputs) + index * sizeof(vector_t);
    const size_t result = offsetof(reduction_area_t, results) +
                          (index * MAX_RANKS + test->team->rank) * sizeof(vector_t);
    uint64_t addresses[2 * MAX_RANKS];
    for (int slot = 0; slot < ranks; slot++) {
        addresses[slot] = barrier->first + slot * barrier->stride + input;
        addresses[ranks + slot] = barrier->first + slot * barrier->stride + result;
    }
    launch_t launch;
    begin(&launch, test, kernels[index], barrier);
    if (barrier->multicast)
        launch_add_multicast(&launch, VECTOR_BYTES, barrier->multicast + input,
                             barrier->multicast + result, MOVE_MULTICASTS);
    else
        launch_add(&launch, VECTOR_BYTES, addresses, ranks, ranks);
    return launch_end(&launch, &(launch_completion_t){.syncs = SYNC_BLOCKS});
}

/*
 * A rank whose bootstrap fails leaves on its own and unbinds its memory, after which an access
 * through the switch faults. Peer mappings stay valid, so a barrier over those comes first. If it
 * breaks, the later kernels do nothing.
 */
static shunt_status_t launch_unicast_barrier(const test_t *test)
{
    barrier_t barrier = test->barrier;
    barrier.multicast = 0;
    launch_t launch;
    begin(&launch, test, kernels[0], &barrier);
    return launch_end(&launch, &(launch_completion_t){.syncs = SYNC_BLOCKS});
}

static shunt_status_t run_and_check(test_t *test)
{
    const team_t *team = test->team;
    shunt_status_t status = test->barrier.multicast ? launch_unicast_barrier(test) : SHUNT_OK;
    for (size_t index = 0; index < CASES && status == SHUNT_OK; index++)
        status = launch_case(test, index);
    if (status != SHUNT_OK)
        barrier_enqueue_break(&test->barrier, test->stream);
    const shunt_status_t waited = context_wait(test->stream, &team->progress);
    if (status != SHUNT_OK || waited != SHUNT_OK)
        return status != SHUNT_OK ? status : waited;

    status = gpu_copy(test->gpu, (uintptr_t)&test->area, test->barrier.own, sizeof test->area,
                      &team->progress);
    const bool is_broken = test->area.barrier.broken;
    if (status != SHUNT_OK ||
        (!is_broken && results_are_right(&test->area, 0, MIN_F16, team->size)))
        return status;
    return log_failure(SHUNT_ERROR_DRIVER, "%s failed its known-answer check: %s",
                       test->barrier.multicast ? "multicast" : "the fabric",
                       is_broken ? "a barrier timed out" : "a sum is wrong");
}

shunt_status_t known_answer_reductions(const barrier_t *barrier, const team_t *team, gpu_t *gpu,
                                       const char *consequence, bool *extremes_are_right)
{
    test_t test = {*barrier, team, .gpu = gpu};
    const shunt_status_t mine = prepare(&test);
    shunt_status_t status = team_agree(team, mine, consequence);
    /* The other ranks may have seen success and launched. This saves them from timing out. */
    if (mine == SHUNT_OK && status == SHUNT_ERROR_BOOTSTRAP) {
        barrier_enqueue_break(barrier, test.stream);
        CUDA_RELEASE(StreamSynchronize, test.stream);
    }
    if (status == SHUNT_OK)
        status = team_agree(team, run_and_check(&test), consequence);
    if (test.stream)
        CUDA_RELEASE(StreamDestroy, test.stream);
    *extremes_are_right = results_are_right(&test.area, MIN_F16, CASES, team->size);
    return status;
}
