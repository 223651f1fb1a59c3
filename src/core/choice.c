#include "core/choice.h"

#include "base/log.h"
#include "routes/naming.h"
#include "routes/nvls.h"

/* Most machines have no switch, so this is a warning only to a user who has asked for nvls. */
static void explain_no_multicast(routes_t *routes, const team_t *team, const char *why)
{
    bool warns = routes->rules.insists && team->rank == 0;
    if (!routes->has_explained)
        log_once(warns ? LOG_WARN : LOG_INFO, "nvls is not available: %s", why);
    routes->has_explained = true;
}

static bool may_multicast(routes_t *routes, const team_t *team, const job_t *job,
                          const offer_t *offer)
{
    if (team->size == 1 || !nvls_has_operation(job->call) ||
        (routes->lockstep.lacks_multicast && !offer->symmetric_spaces))
        return false;
    if (!job->gpu->has_multicast)
        explain_no_multicast(routes, team,
                             "the GPU does not support multicast, which takes an NVSwitch "
                             "and a running fabric manager");
    return job->gpu->has_multicast;
}

bool routes_need_offers(const routes_t *routes, const team_t *team)
{
    return !team->spans_hosts ||
           (team->size <= MAX_RANKS && routes->lockstep.obstacle == REASON_NONE);
}

/* Adds the traits with which this rank can take a route, or says why it cannot. */
static reason_t offer_route(routes_t *routes, const team_t *team, const job_t *job,
                            const offer_t *offer, route_id_t route, unsigned *traits)
{
    if (route == ROUTE_NCCL)
        return nccl_route_offer(&routes->nccl, team, job, traits);
    if (!routes_need_offers(routes, team))
        return team->size > MAX_RANKS ? REASON_SEVERAL_HOSTS : routes->lockstep.obstacle;
    if (route == ROUTE_NVLS && !may_multicast(routes, team, job, offer))
        return REASON_NO_ROUTE;
    if (route == ROUTE_PEER && !team->spans_hosts && !peer_can_serve(&routes->peer, offer->part))
        return REASON_FAILURE;
    *traits |= route == ROUTE_NVLS ? TRAIT_NVLS : TRAIT_PEER;
    return REASON_NONE;
}

/*
 * Whether nvls suits a call shows only after the vote, so the next route is offered with it. Each
 * of the others either runs the call or rules itself out for good.
 */
static reason_t offer_in_order(routes_t *routes, const team_t *team, const job_t *job,
                               const offer_t *offer, unsigned *traits)
{
    bool is_symmetric =
        offer_is_symmetric(offer, SPACE_INPUT) && offer_is_symmetric(offer, SPACE_OUTPUT);
    route_order_t order =
        rules_choose(&routes->rules, job->call,
                     (circumstances_t){team->spans_hosts, routes->is_distant, is_symmetric});
    reason_t reason = REASON_NO_ROUTE;
    for (int i = 0; i < order.count && !(*traits & (TRAIT_PEER | TRAIT_NCCL)); i++) {
        reason_t obstacle = offer_route(routes, team, job, offer, order.routes[i], traits);
        reason = reason == REASON_FAILURE ? reason : obstacle; /* That says the most. */
    }
    return *traits ? REASON_NONE : reason;
}

static void describe_offer(offer_t *offer, const team_t *team, const job_t *job, unsigned traits)
{
    const call_t *call = job->call;
    bool is_empty = call->input.bytes == 0 && call->output.bytes == 0;
    offer->traits = (uint16_t)(traits | TRAIT_OFFERS | (is_empty ? TRAIT_OFF_DEVICE : 0));
    offer->gpu_serial = job->gpu->serial;
    offer->uuid = job->gpu->uuid;
    offer_describe(offer, call, team->rank, team->size);
}

reason_t routes_offer(routes_t *routes, const team_t *team, job_t *job, offer_t *offer)
{
    job->placement = &routes->placement;
    if (!team->spans_hosts && routes->placement.gpu_count == 0) {
        describe_offer(offer, team, job, 0); /* This vote only finds the placement. */
        return REASON_NONE;
    }
    /* This comes first: its locks would wait for any store to the offer's shared cache lines. */
    if (routes_need_offers(routes, team) &&
        name_buffers(team, job, !routes->peer.cannot_map, offer) != SHUNT_OK)
        return REASON_FAILURE;
    unsigned traits = 0;
    reason_t reason = offer_in_order(routes, team, job, offer, &traits);
    if (reason != REASON_NONE)
        return reason;

    bool peer_needs_heap = team->spans_hosts || part_uses_heap(offer->part) ||
                           peer_must_check_access(&routes->peer, job->placement);
    unsigned without_heap = peer_needs_heap ? 0 : TRAIT_PEER;
    routes->holds_heap = traits & ~without_heap && heap_try_lock();
    traits &= routes->holds_heap ? ~0U : without_heap;
    if (!traits)
        return heap_is_poisoned() ? REASON_FAILURE : REASON_HEAP_BUSY;

    if (traits & ~TRAIT_PEER || team->spans_hosts)
        traits |= bootstrap_errors_end_job(&team->bootstrap) ? TRAIT_ERRORS_END_JOB : 0;
    describe_offer(offer, team, job, traits);
    return REASON_NONE;
}

static run_result_t fall_back(outcome_t *outcome, reason_t reason)
{
    *outcome = (outcome_t){ROUTE_MPI, reason};
    return RUN_DONE;
}

static bool can_multicast(routes_t *routes, team_t *team, const job_t *job, view_t views[])
{
    if (routes->placement.gpu_count == team->size)
        return lockstep_prepare(&routes->lockstep, team, job, true, views);
    explain_no_multicast(routes, team, "ranks share a GPU");
    routes->lockstep.lacks_multicast = true;
    return false;
}

/*
 * In lockstep and in NCCL one rank can finish while another fails, so a last round makes that a
 * failure of all. Where a failure ends the job anyway, the round is saved.
 */
static run_result_t conclude(const team_t *team, const job_t *job, run_result_t result)
{
    if (result == RUN_STEP_DOWN || job->consensus.traits & TRAIT_ERRORS_END_JOB)
        return result;
    shunt_status_t mine = result == RUN_DONE ? SHUNT_OK : SHUNT_ERROR_DRIVER;
    return team_agree(team, mine, NULL) == SHUNT_OK ? RUN_DONE : RUN_FAILED;
}

static run_result_t run_lockstep(routes_t *routes, team_t *team, const job_t *job, bool multicast,
                                 const view_t views[], reason_t *reason)
{
    run_result_t own = lockstep_run(&routes->lockstep, team, job, multicast, views, reason);
    run_result_t result = conclude(team, job, own);
    if (result != own)
        heap_poison(); /* The rank that failed has broken this one's barrier too. */
    return result;
}

static run_result_t run_peer(routes_t *routes, team_t *team, const job_t *job, reason_t *reason)
{
    if (!team->spans_hosts)
        return peer_run(&routes->peer, team, job, reason);
    view_t views[SPACE_COUNT];
    return lockstep_prepare(&routes->lockstep, team, job, false, views)
               ? run_lockstep(routes, team, job, false, views, reason)
               : RUN_STEP_DOWN;
}

/* Across hosts, a team that has no route left saves itself the network round of each vote. */
static run_result_t run_nccl(routes_t *routes, team_t *team, const job_t *job, reason_t *reason)
{
    run_result_t result = nccl_route_run(&routes->nccl, team, job, reason);
    if (routes->nccl.obstacle != REASON_NONE && !routes_need_offers(routes, team))
        team->obstacle =
            routes->lockstep.obstacle == REASON_FAILURE ? REASON_FAILURE : routes->nccl.obstacle;
    return conclude(team, job, result);
}

static void close_mapped_routes(routes_t *routes)
{
    peer_close(&routes->peer);
    lockstep_close(&routes->lockstep);
}

/* On one host the offers depend on who shares a GPU, so the ranks have to vote again. */
static run_result_t adapt_to_placement(routes_t *routes, team_t *team, const job_t *job)
{
    routes->is_distant = false;
    if (routes->placement.gpu_count > 1)
        topology_find_distance(team, job->gpu, &routes->is_distant);
    return RUN_STEP_DOWN;
}

run_result_t routes_run(routes_t *routes, team_t *team, job_t *job, outcome_t *outcome)
{
    unsigned traits = job->consensus.traits;
    if (traits & TRAIT_OFF_DEVICE)
        return fall_back(outcome, REASON_EMPTY);
    if ((!team->spans_hosts || traits & (TRAIT_NVLS | TRAIT_PEER)) &&
        placement_update(&routes->placement, team, job->offers)) {
        close_mapped_routes(routes);
        if (!team->spans_hosts)
            return adapt_to_placement(routes, team, job);
    }

    view_t views[SPACE_COUNT];
    outcome->route = ROUTE_NVLS;
    if (traits & TRAIT_NVLS && can_multicast(routes, team, job, views))
        return run_lockstep(routes, team, job, true, views, &outcome->reason);
    if (!(traits & (TRAIT_PEER | TRAIT_NCCL)))
        return fall_back(outcome, REASON_NO_ROUTE);
    outcome->route = traits & TRAIT_PEER ? ROUTE_PEER : ROUTE_NCCL;
    return traits & TRAIT_PEER ? run_peer(routes, team, job, &outcome->reason)
                               : run_nccl(routes, team, job, &outcome->reason);
}

void routes_release(routes_t *routes, const team_t *team)
{
    if (!routes->holds_heap)
        return;
    if (fate_is_sealed(team)) {
        heap_poison();
        fate_leave(&routes->nccl.relay.crew);
    }
    heap_unlock();
    routes->holds_heap = false;
}

void routes_close(routes_t *routes)
{
    close_mapped_routes(routes);
    nccl_route_close(&routes->nccl);
}
