#include "team/barrier.h"

static uint64_t flag_of(const team_t *team, uint8_t byte)
{
    return team->epoch << 8 | byte;
}

/* Release: a rank that sees this one past the last barrier has nothing more to wait for there. */
void host_barrier_prepare_flag(const team_t *team)
{
    atomic_store_explicit(&team->slots.flags[team->rank].word, flag_of(team, 0),
                          memory_order_release);
}

CUdeviceptr host_barrier_flag(const team_t *team)
{
    return team->slots.flags_on_gpu + team->rank * sizeof(flag_t);
}

/* Release: a rank that sees the arrival knows that this one is done with its buffers. */
void host_barrier_arrive(const team_t *team, verdict_t verdict)
{
    atomic_store_explicit(&team->slots.flags[team->rank].word, flag_of(team, flag_byte_of(verdict)),
                          memory_order_release);
}

/* How far the rank's flag is past this barrier's VERDICT_OK. It is negative until it arrives. */
static int64_t lead_of(const team_t *team, int rank)
{
    /* Acquire: pairs with the release of the rank or its kernel, which then touches no buffer. */
    uint64_t word = atomic_load_explicit(&team->slots.flags[rank].word, memory_order_acquire);
    return (int64_t)(word - flag_of(team, flag_byte_of(VERDICT_OK)));
}

bool host_barrier_has_arrived(const team_t *team, int rank)
{
    return lead_of(team, rank) >= 0;
}

verdict_t host_barrier_verdict(const team_t *team, int rank)
{
    int64_t lead = lead_of(team, rank);
    return lead >= 0 && lead <= VERDICT_NO_DATA ? (verdict_t)lead : VERDICT_OK;
}

static bool is_missing(const team_t *team, int rank, const void *barrier)
{
    return host_barrier_has_worker(barrier, rank) && !host_barrier_has_arrived(team, rank);
}

bool host_barrier_test(host_barrier_t *barrier, team_wait_t *wait)
{
    static const awaited_t awaited = {"to run the call's kernels", is_missing, .only_warns = true};
    const team_t *team = barrier->team;
    for (; barrier->arrived < team->size; barrier->arrived++) {
        const int rank = barrier->arrived;
        if (!host_barrier_has_worker(barrier, rank))
            continue;
        /* This is read first, since a rank may arrive and then leave. */
        const bool is_lost = watchdog_has_lost(wait, rank);
        const bool has_arrived = host_barrier_has_arrived(team, rank);
        if (!has_arrived && !is_lost)
            return wait_goes_on(wait, team, &awaited, barrier);
        const verdict_t verdict = has_arrived ? host_barrier_verdict(team, rank) : VERDICT_FAILED;
        if (verdict > barrier->worst) {
            barrier->worst = verdict;
            barrier->culprit = rank;
        }
    }
    return wait_is_over(wait);
}
