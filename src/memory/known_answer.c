#include "memory/known_answer.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/settings.h"
#include "kernels/launch.h"
#include "memory/barrier.h"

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

/* Every rank answers every question, and multicasts its answer to a place of its own. */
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

static shunt_status_t hand_out(const segment_t *segment, const team_t *team, gpu_t *gpu,
                               size_t scratch)
{
    sheet_t sheet = {0};
    for (int question = 0; question < QUESTIONS; question++)
        sheet.inputs[question] = input_of(question, team->rank);
    shunt_status_t status = gpu_copy(gpu, segment_address(segment, segment->own_slot) + scratch,
                                     (uintptr_t)&sheet, sizeof sheet, &team->progress);
    if (status == SHUNT_OK)
        status = barrier_reset(segment, scratch, team);
    return status == SHUNT_OK && !module_get(gpu) ? SHUNT_ERROR_DRIVER : status;
}

static shunt_status_t answer(const segment_t *segment, const team_t *team, gpu_t *gpu,
                             size_t scratch)
{
    const uint64_t timeout_ns = min_size(settings()->barrier_timeout, 20 * SECOND);
    const barrier_t barrier = barrier_in(segment, scratch, true, timeout_ns);
    const CUdeviceptr sheet = segment_multicast(segment) + scratch;
    shunt_status_t status = SHUNT_OK;
    for (size_t question = 0; question < QUESTIONS && status == SHUNT_OK; question++) {
        launch_t launch;
        launch_begin(&launch, gpu, &module_get(gpu)->kernels[kernels[question]], true);
        launch_in_lockstep(&launch, &barrier, 1);
        launch_add_multicast(&launch, VECTOR_BYTES,
                             sheet + offsetof(sheet_t, inputs) + question * sizeof(vector_t),
                             sheet + offsetof(sheet_t, answers) +
                                 (question * MAX_RANKS + team->rank) * sizeof(vector_t),
                             MOVE_MULTICASTS);
        status = launch_end(&launch, &(launch_ending_t){.syncs = true});
    }
    shunt_status_t waited = context_wait(gpu->stream, &team->progress);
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

shunt_status_t known_answer_multicast(segment_t *segment, const team_t *team, gpu_t *gpu,
                                      size_t scratch)
{
    shunt_status_t status =
        team_agree(team, hand_out(segment, team, gpu, scratch), multicast_consequence);
    if (status != SHUNT_OK)
        return status;

    sheet_t sheet = {0};
    status = answer(segment, team, gpu, scratch);
    if (status == SHUNT_OK)
        status =
            gpu_copy(gpu, (uintptr_t)&sheet, segment_address(segment, segment->own_slot) + scratch,
                     sizeof sheet, &team->progress);
    if (status == SHUNT_OK && (sheet.barrier.broken || !are_right(&sheet, 0, MIN_F16, team->size)))
        status = log_failure(SHUNT_ERROR_DRIVER, "multicast failed its known-answer check: %s",
                             sheet.barrier.broken ? "a barrier timed out" : "a sum is wrong");
    status = team_agree(team, status, multicast_consequence);

    bool ignores_nan = are_right(&sheet, MIN_F16, QUESTIONS, team->size);
    segment->switch_ignores_nan =
        status == SHUNT_OK &&
        team_agree(team, ignores_nan ? SHUNT_OK : SHUNT_ERROR_DRIVER, NULL) == SHUNT_OK;
    return status;
}
