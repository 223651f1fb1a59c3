/*
 * The vote across hosts: an allgather that every rank waits for. That costs as much as a small
 * collective, so small calls are not voted on, and nor are those that follow a run of host calls.
 */
#ifndef SHUNT_CORE_NETWORK_VOTE_H
#define SHUNT_CORE_NETWORK_VOTE_H

#include "routes/offer.h"
#include "team/team.h"

/* The same on all ranks. */
typedef struct {
    size_t min_bytes;
    bool may_skip;
    int host_votes; /* In a row. */
    int calls_to_skip;
} network_vote_t;

typedef enum { STANCE_OFFERS, STANCE_DECLINES, STANCE_ON_HOST } network_stance_t;

/* Collective: the ranks' settings may differ, and the most cautious count. */
shunt_status_t network_vote_init(network_vote_t *vote, const team_t *team);

/* Whether the next call, of so many bytes, is voted on. */
bool network_vote_is_due(network_vote_t *vote, size_t bytes);

/*
 * Collective. An offer is the first of its seat. If all ranks offer, the part of their offers
 * that has a meaning on another host is then in theirs.
 */
shunt_status_t network_vote(network_vote_t *vote, const team_t *team, network_stance_t stance,
                            bool *unanimous);

#endif
