/*
 * The vote across hosts: a round that every rank waits for. That costs as much as a small
 * collective, so small calls are not voted on, and nor are those that follow a run of host calls.
 */
#ifndef SHUNT_CORE_NETWORK_VOTE_H
#define SHUNT_CORE_NETWORK_VOTE_H

#include "routes/offer.h"
#include "team/rounds.h"

typedef struct {
    /* These are the same on all ranks. */
    size_t min_bytes;
    bool may_skip;
    int host_votes;        /* How many votes in a row have found all ranks on the host. */
    int votes_before_skip; /* How many such votes start the skipping. */
    int calls_to_skip;

    collective_t counted; /* The latest call, if it was voted on or skipped. */
    bool was_refused;
    bool has_missed; /* This rank has skipped a call on device buffers since the last vote. */
    offer_t offer;   /* This rank's. If it declines, only the traits count. */
} network_vote_t;

/* With `always`, which is the same on all ranks, every call that has data is voted on. */
void network_vote_init(network_vote_t *vote, bool always);

bool network_vote_is_too_small(const network_vote_t *vote, const call_t *call);

/*
 * Says why the next call is not voted on, if it is not. A call without a size that all ranks know
 * counts as small, until they all have a reason to expect device calls.
 */
reason_t network_vote_exemption(network_vote_t *vote, const call_t *call, bool could_offer,
                                bool expects_device_calls);

/* Makes this rank's offer a decline. */
void network_vote_decline(network_vote_t *vote, bool is_off_device);

/*
 * Notes a call that the MPI has refused. If it did so on this rank only, the program repeats the
 * call while the others are past its vote. So the next call, if it is the same collective, has no
 * vote.
 */
void network_vote_note_refusal(network_vote_t *vote);

/* One vote that is under way. */
typedef struct {
    round_t round;
    bool gathers_offers;
    union {
        uint64_t sums[TRAIT_COUNT + 2];
        unsigned char offers[MAX_RANKS][OFFER_PORTABLE_BYTES];
    };
} network_round_t;

/* The round is an allgather of the offers, or else a sum of a few words whatever the team's size.
 */
void network_vote_post(const network_vote_t *vote, network_round_t *round, const team_t *team,
                       bool gathers_offers);

/* Reads a round that is over. If it has failed, no trait holds. */
consensus_t network_vote_count(network_vote_t *vote, const network_round_t *round, bool is_pairwise,
                               const offer_t *offers[]);

#endif
