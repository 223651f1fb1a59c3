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
 * tests/model/vote.pml checks all this.
 */
#ifndef SHUNT_CORE_VOTE_H
#define SHUNT_CORE_VOTE_H

#include "team/watchdog.h"

/* It is zeroed at first, like the slots. */
typedef struct {
    uint64_t call;
    unsigned parity;
    bool is_counting;
    int counted;                         /* The ranks below this are known to offer. */
    bool is_unanimous;                   /* The result of the latest vote_test(). */
    bool may_be_out_of_step, has_waited; /* Both are since the latest refusal. */
} vote_t;

/* Where this rank writes its next offer. */
void *vote_next_offer(const vote_t *vote, const team_t *team);

/* Casts this rank's ballot. After an offer, vote_test() must follow until it is true. */
void vote_post(vote_t *vote, const team_t *team, bool offers);

/* True once all ranks have offered, or one has declined, or the team is aborted. */
bool vote_test(vote_t *vote, const team_t *team, team_wait_t *wait);

/* A rank's offer in the latest unanimous vote. */
const void *vote_last_offer(const vote_t *vote, const team_t *team, int rank);

/*
 * A program may repeat a call that the MPI has refused. Then this rank has counted one call more
 * than the others, unless they were refused too, and would wait for ever if it offered. So after a
 * refusal it is `may_be_out_of_step`, and must decline, until all ranks have noted the same
 * refusals.
 */
void vote_note_refusal(vote_t *vote, const team_t *team);

/* Updates that flag. After each refusal it is false once for up to a second, to let the others note
 * it. */
bool vote_test_refusals(vote_t *vote, const team_t *team, team_wait_t *wait);

#endif
