/* A team's routes: what this rank offers for a call, and which route runs it after the vote. */
#ifndef SHUNT_CORE_CHOICE_H
#define SHUNT_CORE_CHOICE_H

#include "core/rules.h"
#include "routes/lockstep.h"
#include "routes/nccl/route.h"
#include "routes/peer.h"

/* Zeroed at first, but for the rules. */
typedef struct {
    rules_t rules;
    placement_t placement;
    bool is_distant; /* See topology_find_distance(). */
    peer_t peer;
    lockstep_t lockstep;
    nccl_route_t nccl;
    bool holds_heap;
    bool has_explained; /* Why there is no nvls. */
} routes_t;

/*
 * Whether the ranks may be able to map each other's memory, and so must see each other's offers.
 * The same on all ranks.
 */
bool routes_need_offers(const routes_t *routes, const team_t *team);

/* Local, before the vote. Writes the offer, or says why there is none. */
reason_t routes_offer(routes_t *routes, const team_t *team, job_t *job, offer_t *offer);

/* Collective, after a unanimous vote on one call. The outcome is ROUTE_MPI if no route suits all
 * ranks. */
run_result_t routes_run(routes_t *routes, team_t *team, job_t *job, outcome_t *outcome);

/* Due after each routes_offer(), when its vote and its run are over. */
void routes_release(routes_t *routes, const team_t *team);

void routes_close(routes_t *routes);

#endif
