#include "team/settle.h"

#include "base/log.h"
#include "config/settings.h"
#include "team/vigil.h"

#include <stdatomic.h>

enum { FAILED = 1 };

static uint64_t word_of(const team_t *team, int rank)
{
    return atomic_load_explicit(&team->board.seats[rank].settled, memory_order_acquire);
}

static bool is_for(uint64_t word, uint64_t call)
{
    return (word & ~(uint64_t)FAILED) == call << 1;
}

static shunt_status_t await_default_stream(const team_t *team, const gpu_t *gpu)
{
    static const awaited_t awaited = {.words = "its default stream"};
    shunt_status_t status = cuda_check(gpu_mark_default_stream(gpu), "the default stream");
    for (vigil_t vigil = vigil_begin(team, &awaited); status == SHUNT_OK;) {
        CUresult result = gpu_poll_default_stream(gpu);
        if (result != CUDA_ERROR_NOT_READY)
            return cuda_check(result, "the default stream");
        if (!vigil_turn(&vigil))
            return fate_failure(team);
    }
    return status;
}

/* A rank with no data cannot tell whether the others' is on the host, and need not wait. */
shunt_status_t settle_alone(const team_t *team, const gpu_t *gpu, const call_t *call)
{
    bool has_data = call->input.bytes > 0 || call->output.bytes > 0;
    return settings()->wait_default_stream && has_data ? await_default_stream(team, gpu) : SHUNT_OK;
}

void settle(const team_t *team, const gpu_t *gpu, const call_t *call, uint64_t number)
{
    bool failed = settle_alone(team, gpu, call) != SHUNT_OK;
    atomic_store_explicit(&team->board.seats[team->rank].settled, number << 1 | failed,
                          memory_order_release);
}

static bool is_unsettled(const team_t *team, int rank, const void *call)
{
    return !is_for(word_of(team, rank), *(const uint64_t *)call);
}

/* No rank can move on to another call meanwhile, since each waits for this worker's step. */
verdict_t settle_await(const team_t *team, uint64_t call)
{
    const awaited_t awaited = {"to finish the work on the default stream", is_unsettled,
                               .argument = &call};
    vigil_t vigil = vigil_begin(team, &awaited);
    atomic_thread_fence(memory_order_seq_cst); /* The worker's, of fate.h. */
    for (int rank = 0; rank < team->size; rank++) {
        while (is_unsettled(team, rank, &call)) {
            if (!vigil_turn(&vigil))
                return STEP_UNSETTLED;
        }
        if (word_of(team, rank) & FAILED)
            return STEP_UNSETTLED;
    }
    return fate_is_sealed(team) ? STEP_UNSETTLED : STEP_OK;
}

void settle_explain(const team_t *team, uint64_t call)
{
    bool has_failed = word_of(team, team->rank) == (call << 1 | FAILED);
    team_agree(team, has_failed ? SHUNT_ERROR_DRIVER : SHUNT_OK, NULL);
}

bool settle_together(team_t *team, uint64_t call)
{
    int culprit;
    if (team->spans_hosts)
        return true;
    step_begin(team);
    step_post(team, settle_await(team, call));
    if (step_await(team, NULL, &culprit) == STEP_OK)
        return true;
    settle_explain(team, call);
    return false;
}
