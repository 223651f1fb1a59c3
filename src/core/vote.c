#include "core/vote.h"

#include "base/wait.h"
#include "team/vigil.h"

#include <stdatomic.h>

enum { OFFERS = 1 << 0, PARITY = 1 << 1, CALL_SHIFT = 2 };

typedef enum { NOT_YET, FOR, AGAINST } stance_t;

void *vote_next_offer(const vote_t *vote, const team_t *team)
{
    return team->board.seats[team->rank].offers[vote->parity];
}

const void *vote_last_offer(const vote_t *vote, const team_t *team, int rank)
{
    return team->board.seats[rank].offers[!vote->parity];
}

static uint64_t ballot_of(const vote_t *vote)
{
    return vote->call << CALL_SHIFT | (vote->parity ? PARITY : 0);
}

static void cast(vote_t *vote, const team_t *team, bool offers)
{
    vote->call++;
    /* Release: whoever sees the ballot sees the offer, and this rank is done with earlier ones. */
    atomic_store_explicit(&team->board.ballots[team->rank].word, ballot_of(vote) | offers,
                          memory_order_release);
}

void vote_offer(vote_t *vote, const team_t *team)
{
    cast(vote, team, true);
}

void vote_decline(vote_t *vote, const team_t *team)
{
    cast(vote, team, false);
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

/* Each is a miss to another core's cache, and this way they overlap. */
static void prefetch(const team_t *team, int rank, const vote_t *vote)
{
    __builtin_prefetch(&team->board.ballots[rank]);
    __builtin_prefetch(team->board.seats[rank].offers[vote->parity]);
}

static bool has_yet_to_vote(const team_t *team, int rank, const void *mine)
{
    return stance_of(&team->board.ballots[rank], *(const uint64_t *)mine) == NOT_YET;
}

bool vote_count(vote_t *vote, const team_t *team)
{
    uint64_t mine = ballot_of(vote);
    for (int rank = 0; rank < team->size; rank++)
        prefetch(team, rank, vote);
    const awaited_t awaited = {"to make the call", has_yet_to_vote, .argument = &mine,
                               .may_not_know_who = team->size > MAX_RANKS};
    vigil_t vigil = vigil_begin(team, &awaited);
    for (int rank = 0; rank < team->size; rank++) {

        stance_t stance;
        while ((stance = stance_of(&team->board.ballots[rank], mine)) == NOT_YET) {
            if (!vigil_turn(&vigil) && has_yet_to_vote(team, rank, &mine))
                return false;
            prefetch(team, rank, vote);
        }
        if (stance == AGAINST)
            return false;
    }
    vote->parity = !vote->parity;
    return true;
}

void vote_note_refusal(vote_t *vote, const team_t *team)
{
    _Atomic uint64_t *refusals = &team->board.ballots[team->rank].refusals;
    *refusals = hash_add(~*refusals, vote->call);
    vote->is_in_doubt = true;
    vote->has_waited = false;
}

static bool all_were_refused_alike(const team_t *team)
{
    const ballot_t *ballots = team->board.ballots;
    bool are_alike = true;
    for (int rank = 0; rank < team->size; rank++)
        are_alike &= ballots[rank].refusals == ballots[team->rank].refusals;
    return are_alike;
}

/* The wait has a limit, since the others may be inside the MPI, waiting for the repeated call. */
bool vote_is_in_step(vote_t *vote, const team_t *team)
{
    if (!vote->is_in_doubt)
        return true;
    for (wait_t wait = wait_begin(&team->progress);
         !vote->has_waited && wait.waited_ns < SECOND && !all_were_refused_alike(team);)
        wait_turn(&wait);
    vote->has_waited = true;
    vote->is_in_doubt = !all_were_refused_alike(team);
    return !vote->is_in_doubt;
}
