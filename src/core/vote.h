/*
 * The vote on one host. What memory a buffer is in, and much else, may differ between ranks and
 * between calls. So on every call each rank offers or declines, and one decline sends all to the
 * MPI.
 *
 * A rank that declines does not wait, and can be any number of calls ahead. A slow rank that offers
 * can be overtaken by one that has already finished the call. So a ballot is one word: the rank's
 * latest call number, whether it offers that call, and the parity of the unanimous votes before it.
 * A rank that is past this call with the other parity has found it unanimous, and cannot have
 * counted a second unanimous vote without this rank. The parity also picks which of a slot's two
 * offers is written, so an offer stays readable until its reader has voted again.
 * tests/model/vote.pml checks all this. A rank that only sends may overrule a vote: see eager.h.
 */
#ifndef SHUNT_CORE_VOTE_H
#define SHUNT_CORE_VOTE_H

#include "routes/offer.h"
#include "team/rounds.h"
#include "team/watchdog.h"

/* It is zeroed at first, like the slots. */
typedef struct {
    uint64_t call;
    unsigned parity;
    bool is_counting;
    int counted;                         /* The ranks below this are known to offer. */
    bool is_unanimous;                   /* The result of the latest vote_test(). */
    bool may_be_out_of_step, has_waited; /* Each refusal resets both. */
} vote_t;

/* Where this rank writes its next offer. */
void *vote_next_offer(const vote_t *vote, const team_t *team);

/* Casts this rank's ballot. After an offer, vote_test() must follow until it is true. */
void vote_post(vote_t *vote, const team_t *team, bool offers);

/* True once all ranks have offered, or one has declined, or the team is aborted. */
bool vote_test(vote_t *vote, const team_t *team, team_wait_t *wait);

/* Makes the latest vote count as declined, whether or not vote_test() has come to its end. */
void vote_cancel(vote_t *vote);

typedef enum { NOT_YET, FOR, AGAINST } stance_t;

/*
 * Reads all ballots for this rank's latest vote or its next. Returns AGAINST if any rank has
 * declined, or else NOT_YET if any has not voted.
 */
stance_t vote_tally(const vote_t *vote, const team_t *team, uint64_t number);

/* A rank's offer in the latest unanimous vote. */
const void *vote_last_offer(const vote_t *vote, const team_t *team, int rank);

/*
 * A program may repeat a call that the MPI has refused. Then this rank has counted one call more
 * than the others, unless they were refused too, and would wait for ever if it offered. So after a
 * refusal it is `may_be_out_of_step`, and must decline, until all ranks have noted the same
 * refusals.
 */
void vote_note_refusal(vote_t *vote, const team_t *team);

bool vote_refusals_are_alike(const team_t *team);

/*
 * Updates `may_be_out_of_step`. After a refusal it returns false for up to a second, while the
 * other ranks note theirs.
 */
bool vote_test_refusals(vote_t *vote, const team_t *team, team_wait_t *wait);

/*
 * The vote across hosts: a round that every rank waits for. That costs as much as a small
 * collective, so small calls are not voted on, and nor are those that follow a run of host calls.
 */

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

/*
 * The round is a sum that gathers the offers, or else one of a few words whatever the team's size.
 */
void network_vote_post(const network_vote_t *vote, network_round_t *round, const team_t *team,
                       bool gathers_offers);

/* Reads a round that is over. If it has failed, no trait holds. */
consensus_t network_vote_count(network_vote_t *vote, const network_round_t *round, bool is_pairwise,
                               const offer_t *offers[]);

#endif
