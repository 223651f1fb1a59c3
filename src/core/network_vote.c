#include "core/network_vote.h"

#include "config/settings.h"
#include "team/inquiry.h"

#include <string.h>

/*
 * While skipping, one call in 65 is voted on. In a loop that may always be a host call, so skipping
 * also ends if a rank has missed a device call, and each time it takes a longer run to begin again.
 */
enum { FIRST_PATIENCE = 4, PATIENCE_GROWTH = 4, MOST_PATIENCE = 1024, CALLS_SKIPPED = 64 };

void network_vote_init(network_vote_t *vote, bool always)
{
    vote->min_bytes = always ? 0 : settings()->vote_min_size;
    vote->may_skip = !always;
    vote->host_votes = vote->calls_to_skip = 0;
    vote->patience = FIRST_PATIENCE;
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
    bool was_skipping = vote->host_votes == vote->patience;
    vote->has_missed = false;
    if (!(consensus.traits & TRAIT_OFF_DEVICE)) {
        vote->host_votes = 0;
        if (was_skipping && vote->patience < MOST_PATIENCE)
            vote->patience *= PATIENCE_GROWTH;
    } else if (!was_skipping) {
        vote->host_votes++;
    }
    if (vote->may_skip && vote->host_votes == vote->patience)
        vote->calls_to_skip = CALLS_SKIPPED;
}

shunt_status_t network_vote_by_sums(network_vote_t *vote, const team_t *team,
                                    consensus_t *consensus)
{
    enum { SIGNATURE = TRAIT_COUNT, BALANCE, WORDS };
    const offer_t *offer = &vote->offer;
    const uint64_t ranks = (uint64_t)team->size;
    uint64_t words[WORDS] = {[SIGNATURE] = offer->signature, [BALANCE] = offer->balance};
    for (int trait = 0; trait < TRAIT_COUNT; trait++)
        words[trait] = offer->traits >> trait & 1U;
    shunt_status_t status = team_sum(team, words, WORDS);
    *consensus = (consensus_t){0, hashes_are_equal(team, words[SIGNATURE], offer->signature) &&
                                      !words[BALANCE]};
    for (int trait = 0; trait < TRAIT_COUNT; trait++)
        consensus->traits |= (unsigned)(words[trait] == ranks) << trait;
    count_host_votes(vote, *consensus);
    return status;
}

shunt_status_t network_vote_by_offers(network_vote_t *vote, const team_t *team, pattern_t pattern,
                                      const offer_t *offers[], consensus_t *consensus)
{
    unsigned char all[MAX_RANKS][OFFER_PORTABLE_BYTES];
    shunt_status_t status = team_allgather(team, &vote->offer, all, sizeof *all);
    if (status != SHUNT_OK)
        return status;
    for (int rank = 0; rank < team->size; rank++)
        offers[rank] = memcpy(team->board.seats[rank].offers[0], all[rank], sizeof *all);
    *consensus = offer_consensus(offers, team->size, pattern);
    count_host_votes(vote, *consensus);
    return SHUNT_OK;
}
