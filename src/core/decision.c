#include "core/decision.h"

/*
 * A word has a lap in its upper half, which may wrap. Below that is an age: 1 + the laps since the
 * place's last offloaded call, or 0 if it has had none. Last is how many laps in a row, up to that
 * one, were offloaded.
 */
enum { RUN_BITS = 8, LONGEST_RUN = (1 << RUN_BITS) - 1, AGE_MASK = (1 << (32 - RUN_BITS)) - 1 };

/* The place of this rank's next call, as it was read. */
typedef struct {
    _Atomic uint64_t *shared;
    uint64_t word;
    uint32_t lap; /* The call's. */
} place_t;

static uint32_t age_of(uint64_t word)
{
    return word >> RUN_BITS & AGE_MASK;
}

static uint32_t run_of(uint64_t word)
{
    return word & LONGEST_RUN;
}

static uint64_t count_places(const team_t *team)
{
    return (uint64_t)team->size * DECISIONS_PER_SLOT;
}

static inline place_t read_place(const decisions_t *decisions, const team_t *team)
{
    const uint64_t index = decisions->started % count_places(team);
    _Atomic uint64_t *shared =
        &team->slots.data[index / DECISIONS_PER_SLOT].decisions[index % DECISIONS_PER_SLOT];
    return (place_t){shared, *shared, (uint32_t)(decisions->started / count_places(team) + 1)};
}

/* How many laps the word is ahead of the call. It is -1 until the call is decided. */
static int32_t lead_of(const place_t *place)
{
    return (int32_t)((uint32_t)(place->word >> 32) - place->lap);
}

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

/* Whether all ranks have read the laps that the word would forget for another offloaded call. */
static bool has_room(decisions_t *decisions, const team_t *team, uint64_t word)
{
    const uint32_t age = age_of(word);
    if (age == 0 || (age == 1 && run_of(word) < LONGEST_RUN))
        return true;
    const uint64_t laps = age == 1 ? LONGEST_RUN : age;
    return all_have_started(decisions, team, decisions->started - laps * count_places(team));
}

bool decision_has_room(decisions_t *decisions, const team_t *team)
{
    if (team->size == 1)
        return true;
    const place_t place = read_place(decisions, team);
    return lead_of(&place) >= 0 || has_room(decisions, team, place.word);
}

static uint64_t next_word(const place_t *place, bool offloads)
{
    uint32_t age = age_of(place->word), run = run_of(place->word);
    if (offloads)
        run = age == 1 ? run + (run < LONGEST_RUN) : 1;
    age = offloads ? 1 : (age + (age > 0)) & AGE_MASK;
    return (uint64_t)place->lap << 32 | age << RUN_BITS | run;
}

reason_t decision_find(decisions_t *decisions, const team_t *team, reason_t own)
{
    if (team->size == 1)
        return own;
    if (decisions->started == 0)
        slots_mark_used(&team->slots);
    place_t place = read_place(decisions, team);
    if (lead_of(&place) < 0) {
        if (own == REASON_NONE && !has_room(decisions, team, place.word))
            own = REASON_TOO_MANY_OPEN;
        const uint64_t decided = next_word(&place, own == REASON_NONE);
        if (atomic_compare_exchange_strong(place.shared, &place.word, decided))
            place.word = decided;
    }
    const uint32_t age = age_of(place.word), own_age = (uint32_t)lead_of(&place) + 1;
    if (age > 0 && own_age >= age && own_age < age + run_of(place.word))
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
