#include "memory/known_answer.h"

#include "base/log.h"
#include "base/util.h"
#include "config/settings.h"
#include "kernels/launch.h"
#include "memory/segment.h"

#include <stdalign.h>
#include <string.h>

/* Each slab starts with its owner's process id, which is the same for every segment on it. */
static shunt_status_t read_signatures(const segment_t *segment, const team_t *team)
{
    shunt_status_t status = SHUNT_OK;
    for (int slot = 0; slot < team->size && segment->maps_peers && status == SHUNT_OK; slot++) {
        uint64_t found = 0;
        status = gpu_copy(segment->slab->request.gpu, (uintptr_t)&found,
                          segment_address(segment, slot), SIGNATURE_BYTES, &team->progress);
        if (status == SHUNT_OK && found != segment->processes[slot])
            status =
                log_failure(SHUNT_ERROR_DRIVER, "a fabric mapping failed its known-answer check");
    }
    return status;
}

shunt_status_t known_answer_mappings(const segment_t *segment, const team_t *team,
                                     const char *consequence)
{
    shunt_status_t status = gpu_copy(
        segment->slab->request.gpu, segment_address(segment, segment->own_slot),
        (uintptr_t)&segment->processes[segment->own_slot], SIGNATURE_BYTES, &team->progress);
    status = team_agree(team, status, consequence);
    return status == SHUNT_OK ? team_agree(team, read_signatures(segment, team), consequence)
                              : status;
}

/* Every word names its segment and its writer. Kernels move whole vectors and single words. */
typedef struct {
    alignas(VECTOR_BYTES) uint64_t words[7];
} pattern_bytes_t;

typedef struct {
    pattern_bytes_t own;
    pattern_bytes_t loaded[MAX_RANKS]; /* By this rank's GPU, from each other's memory. */
    pattern_bytes_t stored[MAX_RANKS]; /* By each other's GPU. */
} access_sheet_t;

static pattern_bytes_t pattern_of(const segment_t *segment, int slot)
{
    pattern_bytes_t pattern;
    for (size_t i = 0; i < COUNT_OF(pattern.words); i++)
        pattern.words[i] = hash_add(hash_add(segment->id, (uint64_t)slot), i);
    return pattern;
}

static void add_pattern_copy(launch_t *launch, CUdeviceptr from, CUdeviceptr to)
{
    launch_add(launch, sizeof((pattern_bytes_t){0}.words), (uint64_t[]){from, to}, 1, 1);
}

static shunt_status_t copy_patterns(const segment_t *segment, const team_t *team, gpu_t *gpu)
{
    const module_t *module = module_get(gpu);
    if (!module)
        return SHUNT_ERROR_DRIVER;
    const CUdeviceptr own = segment_address(segment, team->rank) + ACCESS_CHECK_OFFSET;
    launch_t launch;
    launch_begin(&launch, gpu, &module->kernels[KERNEL_COPY_U8], true);
    launch.stream = gpu->lockstep_stream;
    for (size_t slot = 0; slot < (size_t)team->size; slot++) {
        const CUdeviceptr other = segment_address(segment, (int)slot) + ACCESS_CHECK_OFFSET;
        add_pattern_copy(&launch, other,
                         own + offsetof(access_sheet_t, loaded) + slot * sizeof(pattern_bytes_t));
        add_pattern_copy(&launch, own,
                         other + offsetof(access_sheet_t, stored) +
                             (size_t)team->rank * sizeof(pattern_bytes_t));
    }
    shunt_status_t status = launch_end(&launch, &(launch_completion_t){0});
    shunt_status_t waited = context_wait(launch.stream, &team->progress);
    return status != SHUNT_OK ? status : waited;
}

static shunt_status_t check_patterns(const segment_t *segment, const team_t *team, const gpu_t *gpu,
                                     const bool maps_peers[])
{
    access_sheet_t sheet;
    shunt_status_t status =
        gpu_copy(gpu, (uintptr_t)&sheet, segment_address(segment, team->rank) + ACCESS_CHECK_OFFSET,
                 sizeof sheet, &team->progress);
    for (int slot = 0; slot < team->size && status == SHUNT_OK; slot++) {
        const pattern_bytes_t right = pattern_of(segment, slot);
        if ((segment->maps_peers &&
             memcmp(sheet.loaded[slot].words, right.words, sizeof right.words) != 0) ||
            (maps_peers[slot] &&
             memcmp(sheet.stored[slot].words, right.words, sizeof right.words) != 0))
            status = log_failure(SHUNT_ERROR_DRIVER,
                                 "peer access between the GPUs of ranks %d and %d failed its "
                                 "known-answer check, as it can behind an IOMMU or with PCIe ACS",
                                 team->rank, slot);
    }
    return status;
}

/* No kernel waits for another, so ranks may share GPUs. */
shunt_status_t known_answer_access(const segment_t *segment, const team_t *team, gpu_t *gpu,
                                   const char *consequence)
{
    const access_sheet_t sheet = {.own = pattern_of(segment, team->rank)};
    bool maps_peers[MAX_RANKS];
    shunt_status_t status =
        gpu_copy(gpu, segment_address(segment, team->rank) + ACCESS_CHECK_OFFSET, (uintptr_t)&sheet,
                 sizeof sheet, &team->progress);
    status = team_agree(team, status, consequence);
    if (status == SHUNT_OK)
        status = team_allgather(team, &segment->maps_peers, maps_peers, sizeof *maps_peers);
    if (status == SHUNT_OK)
        status = team_agree(
            team, segment->maps_peers ? copy_patterns(segment, team, gpu) : SHUNT_OK, consequence);
    return status == SHUNT_OK
               ? team_agree(team, check_patterns(segment, team, gpu, maps_peers), consequence)
               : status;
}

typedef union {
    alignas(VECTOR_BYTES) uint16_t f16[8];
    uint32_t u32[4];
    float f32[4];
    double f64[2];
    unsigned char bytes[VECTOR_BYTES];
} vector_t;

enum { SUM_U32, SUM_F32, SUM_F64, MIN_F16, MAX_F16, QUESTIONS };

static const kernel_t kernels[QUESTIONS] = {KERNEL_SUM_U32, KERNEL_SUM_F32, KERNEL_SUM_F64,
                                            KERNEL_MIN_F16, KERNEL_MAX_F16};

/* Every rank answers every question, and stores its answer on all ranks, in a place of its own. */
typedef struct {
    barrier_state_t barrier;
    vector_t inputs[QUESTIONS];
    vector_t answers[QUESTIONS][MAX_RANKS];
} sheet_t;

enum { F16_ONE = 0x3c00, F16_TWO = 0x4000, F16_NAN = 0x7e00, F16_MINUS_ZERO = 0x8000 };

static vector_t sums_input(int question, uint32_t number)
{
    if (question == SUM_U32)
        return (vector_t){.u32 = {number, number * 0x9e3779b9U, -number, number << 16}};
    if (question == SUM_F32)
        return (vector_t){.f32 = {(float)number, -0.25F * (float)number, 4096.0F * (float)number}};
    return (vector_t){.f64 = {number, -(1 + 0x1p-30) * number}};
}

/* PTX does not say what the switch makes of NaN and of signed zeros. */
static vector_t input_of(int question, int rank)
{
    if (question < MIN_F16)
        return sums_input(question, (uint32_t)rank + 1);
    return rank == 0 ? (vector_t){.f16 = {F16_NAN, F16_ONE, F16_MINUS_ZERO, 0, F16_ONE}}
                     : (vector_t){.f16 = {F16_ONE, F16_NAN, 0, F16_MINUS_ZERO, F16_TWO}};
}

static vector_t answer_to(int question, int ranks)
{
    if (question < MIN_F16)
        return sums_input(question, (uint32_t)(ranks * (ranks + 1) / 2));
    return question == MIN_F16
               ? (vector_t){.f16 = {F16_ONE, F16_ONE, F16_MINUS_ZERO, F16_MINUS_ZERO, F16_ONE}}
               : (vector_t){.f16 = {F16_ONE, F16_ONE, 0, 0, F16_TWO}};
}

typedef struct {
    const segment_t *segment;
    const team_t *team;
    gpu_t *gpu;
    size_t scratch;
    bool multicast;
    CUstream stream;
} exam_t;

static CUdeviceptr sheet_of(const exam_t *exam, int slot)
{
    return segment_address(exam->segment, slot) + exam->scratch;
}

/* It has a stream of its own, so as not to queue with another thread's kernels that also wait. */
static shunt_status_t hand_out(exam_t *exam)
{
    const team_t *team = exam->team;
    sheet_t sheet = {0};
    CUstream stream;
    for (int question = 0; question < QUESTIONS; question++)
        sheet.inputs[question] = input_of(question, team->rank);
    shunt_status_t status = gpu_copy(exam->gpu, sheet_of(exam, exam->segment->own_slot),
                                     (uintptr_t)&sheet, sizeof sheet, &team->progress);
    if (status == SHUNT_OK)
        status = barrier_reset(exam->segment, exam->scratch, team);
    if (status == SHUNT_OK)
        status = CUDA_CALL(StreamCreateWithPriority, &stream, CU_STREAM_NON_BLOCKING, 0);
    exam->stream = status == SHUNT_OK ? stream : NULL;
    return status == SHUNT_OK && !module_get(exam->gpu) ? SHUNT_ERROR_DRIVER : status;
}

static void add_question(launch_t *launch, const exam_t *exam, size_t question)
{
    const int ranks = exam->team->size;
    size_t input = offsetof(sheet_t, inputs) + question * sizeof(vector_t);
    size_t answer =
        offsetof(sheet_t, answers) + (question * MAX_RANKS + exam->team->rank) * sizeof(vector_t);
    if (exam->multicast) {
        CUdeviceptr all = segment_multicast(exam->segment) + exam->scratch;
        launch_add_multicast(launch, VECTOR_BYTES, all + input, all + answer, MOVE_MULTICASTS);
        return;
    }
    uint64_t addresses[2 * MAX_RANKS];
    for (int slot = 0; slot < ranks; slot++) {
        addresses[slot] = sheet_of(exam, slot) + input;
        addresses[ranks + slot] = sheet_of(exam, slot) + answer;
    }
    launch_add(launch, VECTOR_BYTES, addresses, ranks, ranks);
}

static void begin(launch_t *launch, const exam_t *exam, kernel_t kernel, bool multicast)
{
    const uint64_t timeout_ns = min_size(settings()->barrier_timeout, 20 * SECOND);
    const barrier_t barrier = barrier_in(exam->segment, exam->scratch, multicast, timeout_ns);
    launch_begin(launch, exam->gpu, &module_get(exam->gpu)->kernels[kernel], true);
    launch_in_lockstep(launch, &barrier, 1);
    launch->stream = exam->stream;
}

/*
 * A rank whose bootstrap fails leaves alone, and unbinds its memory, after which an access through
 * the switch faults. Peer mappings stay good. So a barrier on those comes first, and if that
 * breaks, the kernels after it do nothing.
 */
static shunt_status_t call_the_roll(const exam_t *exam)
{
    launch_t launch;
    begin(&launch, exam, kernels[0], false);
    return launch_end(&launch, &(launch_completion_t){.syncs = SYNC_BLOCKS});
}

static shunt_status_t answer(const exam_t *exam)
{
    shunt_status_t status = exam->multicast ? call_the_roll(exam) : SHUNT_OK;
    for (size_t question = 0; question < QUESTIONS && status == SHUNT_OK; question++) {
        launch_t launch;
        begin(&launch, exam, kernels[question], exam->multicast);
        add_question(&launch, exam, question);
        status = launch_end(&launch, &(launch_completion_t){.syncs = SYNC_BLOCKS});
    }
    if (status != SHUNT_OK)
        barrier_break(exam->segment, exam->scratch, exam->stream);
    shunt_status_t waited = context_wait(exam->stream, &exam->team->progress);
    return status != SHUNT_OK ? status : waited;
}

static bool are_right(const sheet_t *sheet, int first, int end, int ranks)
{
    for (int question = first; question < end; question++) {
        vector_t right = answer_to(question, ranks);
        for (int rank = 0; rank < ranks; rank++) {
            if (memcmp(sheet->answers[question][rank].bytes, right.bytes, VECTOR_BYTES) != 0)
                return false;
        }
    }
    return true;
}

static shunt_status_t answer_and_mark(const exam_t *exam, sheet_t *sheet)
{
    shunt_status_t status = answer(exam);
    if (status == SHUNT_OK)
        status = gpu_copy(exam->gpu, (uintptr_t)sheet, sheet_of(exam, exam->segment->own_slot),
                          sizeof *sheet, &exam->team->progress);
    if (status != SHUNT_OK ||
        (!sheet->barrier.broken && are_right(sheet, 0, MIN_F16, exam->team->size)))
        return status;
    return log_failure(SHUNT_ERROR_DRIVER, "%s failed its known-answer check: %s",
                       exam->multicast ? "multicast" : "the fabric",
                       sheet->barrier.broken ? "a barrier timed out" : "a sum is wrong");
}

/* The others may have heard that all are ready. This spares them the wait for the time limit. */
static void walk_out(const exam_t *exam)
{
    barrier_break(exam->segment, exam->scratch, exam->stream);
    CUDA_RELEASE(StreamSynchronize, exam->stream);
}

static shunt_status_t sit(exam_t exam, sheet_t *sheet, const char *consequence)
{
    const shunt_status_t mine = hand_out(&exam);
    shunt_status_t status = team_agree(exam.team, mine, consequence);
    if (mine == SHUNT_OK && status == SHUNT_ERROR_BOOTSTRAP)
        walk_out(&exam);
    if (status == SHUNT_OK)
        status = team_agree(exam.team, answer_and_mark(&exam, sheet), consequence);
    if (exam.stream)
        CUDA_RELEASE(StreamDestroy, exam.stream);
    return status;
}

shunt_status_t known_answer_peers(const segment_t *segment, const team_t *team, gpu_t *gpu,
                                  size_t scratch, const char *consequence)
{
    sheet_t sheet = {0};
    return sit((exam_t){segment, team, gpu, scratch, .multicast = false}, &sheet, consequence);
}

shunt_status_t known_answer_multicast(segment_t *segment, const team_t *team, gpu_t *gpu,
                                      size_t scratch)
{
    sheet_t sheet = {0};
    shunt_status_t status = sit((exam_t){segment, team, gpu, scratch, .multicast = true}, &sheet,
                                multicast_consequence);
    bool ignores_nan = are_right(&sheet, MIN_F16, QUESTIONS, team->size);
    segment->switch_ignores_nan =
        status == SHUNT_OK &&
        team_agree(team, ignores_nan ? SHUNT_OK : SHUNT_ERROR_DRIVER, NULL) == SHUNT_OK;
    return status;
}
