#include "core/choice.h"

#include "base/log.h"
#include "core/rules.h"
#include "routes/naming.h"
#include "routes/nvls.h"

#include <string.h>

/* Most machines have no switch, so this is a warning only to a user who has asked for nvls. */
static void explain_no_multicast(routes_t *routes, const team_t *team, const char *why)
{
    bool warns = settings()->routes.is_set && team->rank == 0;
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

static void describe_call(const team_t *team, const job_t *job, offer_t *offer)
{
    const call_t *call = job->call;
    uint64_t signature = hash_add(call->collective + 1, kernel_for(call->op, call->element) << 8);
    uint64_t layout = 0;
    for (int rank = 0; rank < team->size && call->collective != ALLREDUCE; rank++) {
        signature = hash_add(signature, call->piece_bytes[rank]);
        if (call->collective == ALLGATHERV && call->piece_bytes[rank] > 0)
            layout = hash_add(layout, call->piece_offsets[rank] + 1);
    }
    offer->signature = hash_add(signature, call->bytes);
    offer->gpu_serial = job->gpu->serial;
    offer->layout = layout;
    offer->uuid = job->gpu->uuid;
    if (call->collective == ALLGATHERV)
        memcpy(offer->piece_offsets, call->piece_offsets, team->size * sizeof(size_t));
}

reason_t routes_offer(routes_t *routes, const team_t *team, const job_t *job, offer_t *offer)
{
    /* This comes first: its locks would wait for any store to the offer's shared cache lines. */
    if (name_buffers(team, job, !routes->peer.cannot_map, offer) != SHUNT_OK)
        return REASON_FAILURE;
    bool is_symmetric =
        offer_is_symmetric(offer, SPACE_INPUT) && offer_is_symmetric(offer, SPACE_OUTPUT);
    route_order_t order =
        rules_choose(job->call, (circumstances_t){team->spans_hosts, is_symmetric});
    bool peer_works = team->spans_hosts || peer_can_serve(&routes->peer, offer->part);
    bool wants_nvls = order.nvls_first && may_multicast(routes, team, job, offer);
    bool allows_peer = order.allows_peer && peer_works;
    if (!wants_nvls && !allows_peer)
        return order.allows_peer ? REASON_FAILURE : REASON_NO_ROUTE;

    bool peer_needs_heap = team->spans_hosts || part_uses_heap(offer->part);
    routes->holds_heap = (wants_nvls || peer_needs_heap) && heap_try_lock();
    offer->wants_nvls = wants_nvls && routes->holds_heap;
    offer->allows_peer = allows_peer && (routes->holds_heap || !peer_needs_heap);
    describe_call(team, job, offer);
    if (offer->wants_nvls || offer->allows_peer)
        return REASON_NONE;
    return heap_is_spoiled() ? REASON_FAILURE : REASON_HEAP_BUSY;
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

/* Hosts that are not one domain never will be, and each further vote would be a network round. */
static run_result_t run_across_hosts(routes_t *routes, team_t *team, const job_t *job,
                                     view_t views[], outcome_t *outcome)
{
    if (lockstep_prepare(&routes->lockstep, team, job, false, views))
        return lockstep_run(&routes->lockstep, team, job, false, views, &outcome->reason);
    team->obstacle = routes->lockstep.obstacle;
    return fall_back(outcome, team->obstacle);
}

run_result_t routes_run(routes_t *routes, team_t *team, job_t *job, outcome_t *outcome)
{
    bool wants_nvls = true, allows_peer = true;
    for (int rank = 0; rank < team->size; rank++) {
        if (job->offers[rank]->signature != job->offers[0]->signature)
            return fall_back(outcome, REASON_MISMATCH);
        wants_nvls &= job->offers[rank]->wants_nvls;
        allows_peer &= job->offers[rank]->allows_peer;
    }
    if (placement_update(&routes->placement, team, job->offers))
        routes_close(routes);
    job->placement = &routes->placement;

    view_t views[SPACE_COUNT];
    outcome->route = ROUTE_NVLS;
    if (wants_nvls && can_multicast(routes, team, job, views))
        return lockstep_run(&routes->lockstep, team, job, true, views, &outcome->reason);
    if (!allows_peer)
        return fall_back(outcome, REASON_NO_ROUTE);
    outcome->route = ROUTE_PEER;
    return team->spans_hosts ? run_across_hosts(routes, team, job, views, outcome)
                             : peer_run(&routes->peer, team, job, &outcome->reason);
}

void routes_release(routes_t *routes)
{
    if (routes->holds_heap)
        heap_unlock();
    routes->holds_heap = false;
}

void routes_close(routes_t *routes)
{
    peer_close(&routes->peer);
    lockstep_close(&routes->lockstep);
}
