/*
 * The vote. What memory a buffer is in, and much else, may differ between ranks and between calls,
 * so on every call each rank either offers or declines, and one decline sends all to the MPI.
 *
 * A decliner does not wait, and can be any number of calls ahead. A slow offerer can be overtaken
 * by a rank that has already finished the call. So a ballot is one word: the rank's latest call
 * number, its stance on that call, and the parity of the unanimous votes before it. A rank that is
 * past my call with the other parity found it unanimous, and it cannot have counted a second
 * unanimous vote without me. The parity also picks which of a seat's two offers is written, so an
 * offer stays readable until its reader has voted again. tests/model/vote.pml checks all this.
 */
#ifndef SHUNT_CORE_VOTE_H
#define SHUNT_CORE_VOTE_H

#include "team/team.h"

/* Zeroed at first, like the board. */
typedef struct {
    uint64_t call;
    unsigned parity;
    bool is_in_doubt, has_waited; /* Since the latest refusal. */
} vote_t;

/* Where this rank writes its next offer. */
void *vote_next_offer(const vote_t *vote, const team_t *team);

void vote_decline(vote_t *vote, const team_t *team);

/* Posts the offer. vote_count() must follow. */
void vote_offer(vote_t *vote, const team_t *team);

/* Waits until all ranks have offered (true), or one has declined or the team has ended (false). */
bool vote_count(vote_t *vote, const team_t *team);

/* A rank's offer in the latest unanimous vote. */
const void *vote_last_offer(const vote_t *vote, const team_t *team, int rank);

/*
 * A program may repeat a call that the MPI has refused, and then this rank has counted one call
 * more than the others, unless they were refused too. A rank that is ahead would wait for ever if
 * it offered. So after a refusal it declines, until all ranks have noted the same refusals.
 */
void vote_note_refusal(vote_t *vote, const team_t *team);
bool vote_is_in_step(vote_t *vote, const team_t *team);

#endif
