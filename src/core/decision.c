#include "core/decision.h"

/* An age is 1 + the laps since the place's last offloaded call, or 0 if it has had none. */
enum { AGE_BITS = 24, AGE_MASK = (1 << AGE_BITS) - 1 };

/* Acquire: pairs with decision_advance(), so that the ranks have read what is then overwritten. */
static bool all_have_started(decisions_t *decisions, const team_t *team, uint64_t call)
{
    if (decisions->started_by_all > call)
        return true;
    uint64_t least = decisions->started;
    for (int rank = 0; rank < team->size; rank++)
        least = min_size(
            least, atomic_load_explicit(&team->slots.ballots[rank].started, memory_order_acquire));
    decisions->started_by_all = least;
    return least > call;
}

reason_t decision_find(decisions_t *decisions, const team_t *team, reason_t own)
{
    if (team->size == 1)
        return own;
    if (decisions->started == 0)
        slots_mark_used(&team->slots);
    const uint64_t places = (uint64_t)team->size * DECISIONS_PER_SLOT;
    const uint64_t place = decisions->started % places, lap = decisions->started / places + 1;
    _Atomic uint64_t *shared =
        &team->slots.data[place / DECISIONS_PER_SLOT].decisions[place % DECISIONS_PER_SLOT];
    uint64_t word = *shared;
    if (word >> AGE_BITS < lap) {
        const uint64_t age = word & AGE_MASK;
        if (own == REASON_NONE && age > 0 &&
            !all_have_started(decisions, team, decisions->started - age * places))
            own = REASON_TOO_MANY_OPEN;
        const uint64_t decided =
            lap << AGE_BITS | (own == REASON_NONE ? 1 : (age + (age > 0)) & AGE_MASK);
        if (atomic_compare_exchange_strong(shared, &word, decided))
            word = decided;
    }
    if ((word & AGE_MASK) == (word >> AGE_BITS) - lap + 1)
        return REASON_NONE;
    return own != REASON_NONE ? own : REASON_OTHER_RANK;
}

void decision_advance(decisions_t *decisions, const team_t *team)
{
    decisions->started++;
    if (team->size > 1)
        atomic_store_explicit(&team->slots.ballots[team->rank].started, decisions->started,
                              memory_order_release);
}
