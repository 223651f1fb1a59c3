#include "team/step.h"

#include "base/log.h"

#include <stdatomic.h>

enum { VERDICT_BITS = 2, VERDICT_MASK = (1 << VERDICT_BITS) - 1 };

uint64_t step_flag_value(const team_t *team)
{
    return team->step << VERDICT_BITS | STEP_OK;
}

CUdeviceptr step_flag(const team_t *team)
{
    return team->board.seats_on_gpu + team->rank * sizeof(seat_t) + offsetof(seat_t, step);
}

void step_post(const team_t *team, verdict_t verdict)
{
    atomic_store_explicit(&team->board.seats[team->rank].step, step_flag_value(team) | verdict,
                          memory_order_release);
}

/* How far the rank's word is past this step's STEP_OK; negative if it has yet to post. */
static int64_t lead_of(const team_t *team, int rank)
{
    /* Acquire: pairs with the kernel's release, after which it touches no buffer. */
    uint64_t word = atomic_load_explicit(&team->board.seats[rank].step, memory_order_acquire);
    return (int64_t)(word - step_flag_value(team));
}

static bool kernel_has_failed(const team_t *team, CUstream stream)
{
    CUresult result = cuda.StreamQuery(stream);
    if (result == CUDA_ERROR_NOT_READY || lead_of(team, team->rank) >= 0)
        return false;
    if (cuda_check(result, "a kernel") == SHUNT_OK)
        log_failure(SHUNT_ERROR_DRIVER, "a kernel ended without raising its flag");
    return true;
}

bool step_await_kernel(const team_t *team, CUstream stream)
{
    for (wait_t wait = wait_begin(&team->progress); lead_of(team, team->rank) < 0;
         wait_turn(&wait)) {
        if (wait_is_long(&wait) && kernel_has_failed(team, stream)) {
            step_post(team, STEP_FAILED);
            return false;
        }
    }
    return true;
}

verdict_t step_own_verdict(const team_t *team)
{
    return (verdict_t)lead_of(team, team->rank);
}

verdict_t step_await(const team_t *team, const bool workers[], int *culprit)
{
    verdict_t worst = STEP_OK;
    wait_t wait = wait_begin(&team->progress);
    for (int rank = 0; rank < team->size; rank++) {
        int64_t lead = 0;
        while (workers[rank] && (lead = lead_of(team, rank)) < 0)
            wait_turn(&wait);
        if (lead <= VERDICT_MASK && lead > worst) {
            worst = (verdict_t)lead;
            *culprit = rank;
        }
    }
    return worst;
}
