#include "team/step.h"

#include "base/log.h"
#include "team/vigil.h"

#include <stdatomic.h>

enum { VERDICT_MASK = (1 << VERDICT_BITS) - 1 };

uint64_t step_flag_value(const team_t *team)
{
    return team->step << VERDICT_BITS | STEP_OK;
}

CUdeviceptr step_flag(const team_t *team)
{
    return team->board.steps_on_gpu + team->rank * sizeof(step_word_t);
}

void step_post(const team_t *team, verdict_t verdict)
{
    atomic_store_explicit(&team->board.steps[team->rank].word, step_flag_value(team) | verdict,
                          memory_order_release);
}

/* How far the rank's word is past this step's STEP_OK; negative if it has yet to post. */
static int64_t lead_of(const team_t *team, int rank)
{
    /* Acquire: pairs with the kernel's release, after which it touches no buffer. */
    uint64_t word = atomic_load_explicit(&team->board.steps[rank].word, memory_order_acquire);
    return (int64_t)(word - step_flag_value(team));
}

static bool kernel_has_failed(const team_t *team, CUstream stream)
{
    CUresult result = context_poll(stream);
    if (result == CUDA_ERROR_NOT_READY || lead_of(team, team->rank) >= 0)
        return false;
    if (cuda_check(result, "a kernel") == SHUNT_OK)
        log_failure(SHUNT_ERROR_DRIVER, "a kernel ended without raising its flag");
    return true;
}

verdict_t step_verdict(const team_t *team, int rank)
{
    int64_t lead = lead_of(team, rank);
    return lead >= 0 && lead <= VERDICT_MASK ? (verdict_t)lead : STEP_OK;
}

static bool another_has_failed(const team_t *team)
{
    bool has_failed = false;
    for (int rank = 0; rank < team->size; rank++)
        has_failed |= step_verdict(team, rank) != STEP_OK;
    return has_failed;
}

bool step_await_kernel(const team_t *team, CUstream stream, const rescue_t *rescue)
{
    const awaited_t awaited = {rescue ? "the other ranks' GPUs" : "its kernel",
                               .is_binding = !rescue};
    for (vigil_t vigil = vigil_begin(team, &awaited); lead_of(team, team->rank) < 0;) {
        bool has_ended = !vigil_turn(&vigil);
        if (!wait_is_long(&vigil.wait))
            continue;
        if (kernel_has_failed(team, stream)) {
            step_post(team, STEP_FAILED);
            return false;
        }
        if (rescue && (has_ended || another_has_failed(team))) {
            rescue->release(rescue->argument);
            rescue = NULL;
        }
    }
    return true;
}

static bool has_yet_to_post(const team_t *team, int rank, const void *workers)
{
    return (!workers || ((const bool *)workers)[rank]) && lead_of(team, rank) < 0;
}

static verdict_t await_rank(vigil_t *vigil, int rank, const bool workers[])
{
    const team_t *team = vigil->team;
    while (has_yet_to_post(team, rank, workers)) {
        vigil_turn(vigil);
        if (vigil_has_lost(vigil, rank) && has_yet_to_post(team, rank, workers))
            return STEP_FAILED;
    }
    return step_verdict(team, rank);
}

verdict_t step_await(const team_t *team, const bool workers[], int *culprit)
{
    const awaited_t awaited = {"to run the call's kernels", has_yet_to_post, workers,
                               .is_binding = true};
    vigil_t vigil = vigil_begin(team, &awaited);
    verdict_t worst = STEP_OK;
    for (int rank = 0; rank < team->size; rank++) {
        verdict_t verdict = !workers || workers[rank] ? await_rank(&vigil, rank, workers) : STEP_OK;
        if (verdict > worst) {
            worst = verdict;
            *culprit = rank;
        }
    }
    return worst;
}
