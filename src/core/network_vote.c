#include "core/network_vote.h"

#include "base/settings.h"

#include <string.h>

/* Then one call in 65 is voted on, and a device call waits for at most 64 to be offloaded again. */
enum { HOST_VOTES_BEFORE_SKIPPING = 4, CALLS_SKIPPED = 64 };

typedef struct {
    unsigned char offer[OFFER_PORTABLE_BYTES];
    network_stance_t stance;
} ballot_t;

shunt_status_t network_vote_init(network_vote_t *vote, const team_t *team)
{
    /* A user who names the routes wants them taken. */
    bool eager = settings()->routes.is_set;
    uint64_t all[MAX_RANKS][2], mine[] = {eager ? 0 : settings()->vote_min_size, !eager};
    shunt_status_t status = team_allgather(team, mine, all, sizeof mine);
    *vote = (network_vote_t){0};
    for (int rank = 0; rank < team->size && status == SHUNT_OK; rank++) {
        vote->min_bytes = max_size(vote->min_bytes, all[rank][0]);
        vote->may_skip |= all[rank][1] != 0;
    }
    return status;
}

bool network_vote_is_due(network_vote_t *vote, size_t bytes)
{
    if (bytes == 0 || bytes < vote->min_bytes)
        return false;
    if (vote->calls_to_skip == 0)
        return true;
    vote->calls_to_skip--;
    return false;
}

shunt_status_t network_vote(network_vote_t *vote, const team_t *team, network_stance_t stance,
                            bool *unanimous)
{
    seat_t *seats = team->board.seats;
    ballot_t all[MAX_RANKS], mine = {.stance = stance};
    memcpy(mine.offer, seats[team->rank].offers[0], sizeof mine.offer);
    shunt_status_t status = team_allgather(team, &mine, all, sizeof mine);
    bool all_on_host = *unanimous = status == SHUNT_OK;
    for (int rank = 0; rank < team->size && status == SHUNT_OK; rank++) {
        *unanimous &= all[rank].stance == STANCE_OFFERS;
        all_on_host &= all[rank].stance == STANCE_ON_HOST;
        memcpy(seats[rank].offers[0], all[rank].offer, sizeof mine.offer);
    }
    if (!all_on_host)
        vote->host_votes = 0;
    else if (vote->host_votes < HOST_VOTES_BEFORE_SKIPPING)
        vote->host_votes++;
    if (vote->may_skip && vote->host_votes == HOST_VOTES_BEFORE_SKIPPING)
        vote->calls_to_skip = CALLS_SKIPPED;
    return status;
}
