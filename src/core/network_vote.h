/*
 * The vote across hosts: a network round that every rank waits for. That costs as much as a small
 * collective, so small calls are not voted on, and nor are those that follow a run of host calls.
 */
#ifndef SHUNT_CORE_NETWORK_VOTE_H
#define SHUNT_CORE_NETWORK_VOTE_H

#include "routes/offer.h"
#include "team/team.h"

typedef struct {
    /* The same on all ranks. */
    size_t min_bytes;
    bool may_skip;
    int host_votes, patience; /* In a row, and how many it takes to begin skipping. */
    int calls_to_skip;
    collective_t counted; /* The latest call, if it was voted on or skipped. */

    bool was_refused;
    bool has_missed; /* This rank has skipped a call on device buffers since the last vote. */
    offer_t offer;   /* This rank's. Of one that declines, only the traits count. */
} network_vote_t;

/* With `always`, which is the same on all ranks, every call that has data is voted on. */
void network_vote_init(network_vote_t *vote, bool always);

bool network_vote_is_too_small(const network_vote_t *vote, const call_t *call);

/*
 * Why the next call is not voted on, if it is not. An Alltoallv has no size that all ranks know, so
 * it counts as small until they all have a reason to expect device calls.
 */
reason_t network_vote_exemption(network_vote_t *vote, const call_t *call, bool could_offer,
                                bool expects_device_calls);

/* Makes this rank's offer a decline. */
void network_vote_decline(network_vote_t *vote, bool is_off_device);

/*
 * For a call that the MPI has refused. If it did so on this rank only, the program repeats the call
 * while the others are past its vote. So the next call, if it is the same collective, has none.
 */
void network_vote_note_refusal(network_vote_t *vote);

/* Collective: a sum of eleven words, whatever the team's size. */
shunt_status_t network_vote_by_sums(network_vote_t *vote, const team_t *team,
                                    consensus_t *consensus);

/* Collective: an allgather of the part of each offer that has a meaning on another host. */
shunt_status_t network_vote_by_offers(network_vote_t *vote, const team_t *team, pattern_t pattern,
                                      const offer_t *offers[], consensus_t *consensus);

#endif
