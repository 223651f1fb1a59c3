/* The vote across hosts, which vote.h describes. */
#include <string.h>

#include "config/settings.h"
#include "core/vote.h"

/*
 * While skipping, one call in 65 is voted on. That call may always be a host call, so skipping also
 * stops when a rank reports a skipped device call. Each time, it takes a longer run of host calls
 * to start again.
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
    /* In a gather or a scatter, it is the size of one block that lets its sender leave early. */
    const size_t bytes = call->data_bytes / (call_is_sparse(call) ? (size_t)call->ranks : 1);
    return call_has_common_size(call) && bytes < max_size(1, vote->min_bytes);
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

enum { SIGNATURE = TRAIT_COUNT, BALANCE, OFFER_WORDS = OFFER_PORTABLE_BYTES / sizeof(uint64_t) };

static_assert(OFFER_PORTABLE_BYTES % sizeof(uint64_t) == 0, "offers are summed as whole words");

/*
 * Each rank fills its own entry, and adds zeros to the others. A sum takes a logarithmic number of
 * messages, whereas Open MPI's MPI_Iallgather sends one from every rank to every other.
 */
static void post_offers(const offer_t *offer, network_round_t *round, const team_t *team)
{
    memset(round->offers, 0, team->size * sizeof *round->offers);
    memcpy(round->offers[team->rank], offer, sizeof *round->offers);
    round_post_sum(&round->round, team, (uint64_t *)round->offers, team->size * OFFER_WORDS);
}

void network_vote_post(const network_vote_t *vote, network_round_t *round, const team_t *team,
                       bool gathers_offers)
{
    const offer_t *offer = &vote->offer;
    round->gathers_offers = gathers_offers;
    if (gathers_offers) {
        post_offers(offer, round, team);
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
