#include "core/vote.h"

#include <string.h>

#include "config/settings.h"

enum { OFFERS = 1 << 0, PARITY = 1 << 1, CALL_SHIFT = 2 };

typedef enum { NOT_YET, FOR, AGAINST } stance_t;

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
    if (vote->is_counting)
        return wait_goes_on(wait, team, &awaited[team->size > MAX_RANKS], vote);
    vote->is_unanimous = stance == FOR;
    vote->parity ^= vote->is_unanimous;
    return wait_is_over(wait);
}

void vote_note_refusal(vote_t *vote, const team_t *team)
{
    _Atomic uint64_t *refusals = &team->slots.ballots[team->rank].refusals;
    *refusals = hash_add(~*refusals, vote->call);
    vote->may_be_out_of_step = true;
    vote->has_waited = false;
}

/* The wait has a limit, since the others may be inside the MPI, waiting for the repeated call. */
bool vote_test_refusals(vote_t *vote, const team_t *team, team_wait_t *wait)
{
    static const awaited_t awaited = {0};
    const ballot_t *ballots = team->slots.ballots;
    bool are_alike = true;
    for (int rank = 0; rank < team->size; rank++)
        are_alike &= ballots[rank].refusals == ballots[team->rank].refusals;
    if (!are_alike && !vote->has_waited && wait->loop.waited_ns < SECOND)
        return wait_goes_on(wait, team, &awaited, NULL);
    vote->has_waited = true;
    vote->may_be_out_of_step = !are_alike;
    return wait_is_over(wait);
}

/*
 * While skipping, one call in 65 is voted on. In a loop that may always be a host call, so skipping
 * also ends if a rank has missed a device call, and each time it takes a longer run to begin again.
 */
enum { FIRST_RUN = 4, RUN_GROWTH = 4, LONGEST_RUN = 1024, CALLS_SKIPPED = 64 };

void network_vote_init(network_vote_t *vote, bool always)
{
    vote->min_bytes = always ? 0 : settings()->vote_min_size;
    vote->may_skip = !always;
    vote->host_votes = vote->calls_to_skip = 0;
    vote->votes_before_skip = FIRST_RUN;
    vote->counted = COLLECTIVE_COUNT;
}

bool network_vote_is_too_small(const network_vote_t *vote, const call_t *call)
{
    return call_has_common_size(call) && call->data_bytes < max_size(1, vote->min_bytes);
}

reason_t network_vote_exemption(network_vote_t *vote, const call_t *call, bool could_offer,
                                bool expects_device_calls)
{
    bool is_repeated = vote->was_refused && vote->counted == call->collective;
    vote->was_refused = false;
    vote->counted = COLLECTIVE_COUNT;
    if (network_vote_is_too_small(vote, call))
        return REASON_TOO_SMALL;
    if (!call_has_common_size(call) && vote->min_bytes > 0 && !expects_device_calls)
        return REASON_BEFORE_DEVICE_CALLS;
    vote->counted = call->collective;
    if (is_repeated)
        return REASON_AFTER_REFUSAL;
    if (vote->calls_to_skip == 0)
        return REASON_NONE;
    vote->calls_to_skip--;
    vote->has_missed |= could_offer;
    return REASON_AFTER_HOST_CALLS;
}

void network_vote_decline(network_vote_t *vote, bool is_off_device)
{
    vote->offer.traits = is_off_device && !vote->has_missed ? TRAIT_OFF_DEVICE : 0;
}

void network_vote_note_refusal(network_vote_t *vote)
{
    vote->was_refused = true;
}

static void count_host_votes(network_vote_t *vote, consensus_t consensus)
{
    bool was_skipping = vote->host_votes == vote->votes_before_skip;
    vote->has_missed = false;
    if (!(consensus.traits & TRAIT_OFF_DEVICE)) {
        vote->host_votes = 0;
        if (was_skipping && vote->votes_before_skip < LONGEST_RUN)
            vote->votes_before_skip *= RUN_GROWTH;
    } else if (!was_skipping) {
        vote->host_votes++;
    }
    if (vote->may_skip && vote->host_votes == vote->votes_before_skip)
        vote->calls_to_skip = CALLS_SKIPPED;
}

enum { SIGNATURE = TRAIT_COUNT, BALANCE };

void network_vote_post(const network_vote_t *vote, network_round_t *round, const team_t *team,
                       bool gathers_offers)
{
    const offer_t *offer = &vote->offer;
    round->gathers_offers = gathers_offers;
    if (gathers_offers) {
        round_post_allgather(&round->round, team, offer, round->offers, sizeof *round->offers);
        return;
    }
    for (int trait = 0; trait < TRAIT_COUNT; trait++)
        round->sums[trait] = offer->traits >> trait & 1U;
    round->sums[SIGNATURE] = offer->signature;
    round->sums[BALANCE] = offer->balance;
    round_post_sum(&round->round, team, round->sums, COUNT_OF(round->sums));
}

consensus_t network_vote_count(network_vote_t *vote, const network_round_t *round, bool is_pairwise,
                               const offer_t *offers[])
{
    const team_t *team = round->round.team;
    consensus_t consensus = {0};
    if (round->round.status != SHUNT_OK)
        return consensus;
    if (round->gathers_offers) {
        for (int rank = 0; rank < team->size; rank++)
            offers[rank] = memcpy(team->slots.data[rank].offers[0], round->offers[rank],
                                  sizeof *round->offers);
        consensus = offers_consensus(offers, team->size, is_pairwise);
    } else {
        consensus.agrees = hashes_are_equal(team, round->sums[SIGNATURE], vote->offer.signature) &&
                           round->sums[BALANCE] == 0;
        for (int trait = 0; trait < TRAIT_COUNT; trait++)
            consensus.traits |= (unsigned)(round->sums[trait] == (uint64_t)team->size) << trait;
    }
    count_host_votes(vote, consensus);
    return consensus;
}
