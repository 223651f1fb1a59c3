#include "core/vote.h"

enum { OFFERS = 1 << 0, PARITY = 1 << 1, CALL_SHIFT = 2 };

void *vote_next_offer(const vote_t *vote, const team_t *team)
{
    return team->slots.data[team->rank].offers[vote->parity];
}

const void *vote_last_offer(const vote_t *vote, const team_t *team, int rank)
{
    return team->slots.data[rank].offers[!vote->parity];
}

static uint64_t ballot_of(const vote_t *vote)
{
    return vote->call << CALL_SHIFT | (vote->parity ? PARITY : 0);
}

void vote_post(vote_t *vote, const team_t *team, bool offers)
{
    vote->call++;
    vote->is_unanimous = false;
    /*
     * Release: whoever sees the ballot sees the offer, and this rank is done with earlier offers.
     */
    atomic_store_explicit(&team->slots.ballots[team->rank].word, ballot_of(vote) | offers,
                          memory_order_release);
}

static stance_t stance_of(const ballot_t *ballot, uint64_t mine)
{
    const uint64_t flags = OFFERS | PARITY;
    uint64_t theirs = atomic_load_explicit(&ballot->word, memory_order_acquire);
    /* A signed difference stays right when the call numbers wrap. */
    int64_t lead = (int64_t)((theirs & ~flags) - (mine & ~flags));
    if (lead < 0)
        return NOT_YET;
    if (lead == 0)
        return theirs & OFFERS ? FOR : AGAINST;
    return (theirs ^ mine) & PARITY ? FOR : AGAINST;
}

/* Each of these loads misses to another core's cache, and prefetching lets them overlap. */
static void prefetch(const team_t *team, int rank, const vote_t *vote)
{
    __builtin_prefetch(&team->slots.ballots[rank]);
    __builtin_prefetch(team->slots.data[rank].offers[vote->parity]);
}

static bool has_yet_to_vote(const team_t *team, int rank, const void *vote)
{
    return stance_of(&team->slots.ballots[rank], ballot_of(vote)) == NOT_YET;
}

bool vote_test(vote_t *vote, const team_t *team, team_wait_t *wait)
{
    static const awaited_t awaited[] = {
        {"to make the call", has_yet_to_vote, .may_not_know_who = false},
        {"to make the call", has_yet_to_vote, .may_not_know_who = true},
    };
    if (vote->is_counting) {
        prefetch(team, vote->counted, vote);
    } else {
        vote->counted = 0;
        for (int rank = 0; rank < team->size; rank++)
            prefetch(team, rank, vote);
    }
    stance_t stance = FOR;
    while (vote->counted < team->size &&
           (stance = stance_of(&team->slots.ballots[vote->counted], ballot_of(vote))) == FOR)
        vote->counted++;
    vote->is_counting = stance == NOT_YET && !wait->is_aborted;
    vote->is_unanimous = stance == FOR;
    if (vote->is_counting)
        return wait_goes_on(wait, team, &awaited[team->size > MAX_RANKS], vote);
    vote->parity ^= vote->is_unanimous;
    return wait_is_over(wait);
}

void vote_cancel(vote_t *vote)
{
    vote->parity ^= vote->is_unanimous;
    vote->is_unanimous = vote->is_counting = false;
}

stance_t vote_tally(const vote_t *vote, const team_t *team, uint64_t number)
{
    const uint64_t mine = ballot_of(&(vote_t){.call = number, .parity = vote->parity});
    stance_t tally = FOR;
    for (int rank = 0; rank < team->size && tally != AGAINST; rank++) {
        const stance_t stance = stance_of(&team->slots.ballots[rank], mine);
        tally = stance == FOR ? tally : stance;
    }
    return tally;
}

void vote_note_refusal(vote_t *vote, const team_t *team)
{
    _Atomic uint64_t *refusals = &team->slots.ballots[team->rank].refusals;
    *refusals = hash_add(~*refusals, vote->call);
    vote->may_be_out_of_step = true;
    vote->has_waited = false;
}

bool vote_refusals_are_alike(const team_t *team)
{
    const ballot_t *ballots = team->slots.ballots;
    bool are_alike = true;
    for (int rank = 0; rank < team->size; rank++)
        are_alike &= ballots[rank].refusals == ballots[team->rank].refusals;
    return are_alike;
}

/* The wait has a limit, since the others may be inside the MPI, waiting for the repeated call. */
bool vote_test_refusals(vote_t *vote, const team_t *team, team_wait_t *wait)
{
    static const awaited_t awaited = {0};
    const bool are_alike = vote_refusals_are_alike(team);
    if (!are_alike && !vote->has_waited && wait->loop.waited_ns < SECOND)
        return wait_goes_on(wait, team, &awaited, NULL);
    vote->has_waited = true;
    vote->may_be_out_of_step = !are_alike;
    return wait_is_over(wait);
}
