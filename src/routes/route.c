#include "routes/route.h"

#include "base/log.h"
#include "base/util.h"
#include "memory/layout_tables.h"

/* A rank proposes several routes only if all but the last may refuse the call. They are tried by
 * their ids. */
static const route_t *const on_one_host[ROUTE_STAGED] = {
    [ROUTE_NVLS] = &nvls_route, [ROUTE_PEER] = &peer_route, [ROUTE_NCCL] = &nccl_route};
static const route_t *const across_hosts[ROUTE_STAGED] = {
    [ROUTE_NVLS] = &nvls_route, [ROUTE_PEER] = &multi_node_peer_route, [ROUTE_NCCL] = &nccl_route};

static const route_t *route_for(const team_t *team, route_id_t id)
{
    return (team->spans_hosts ? across_hosts : on_one_host)[id];
}

enum { ROUTE_TRAITS = ((1 << ROUTE_STAGED) - 1) << FIRST_ROUTE_BIT };

static route_order_t order_of_routes(const offload_t *offload, const offer_t *offer)
{
    const routes_t *routes = offload->routes;
    const circumstances_t circumstances = {
        offload->team->spans_hosts,
        routes->topology.is_distant,
        offer_is_symmetric(offer, SPACE_INPUT) && offer_is_symmetric(offer, SPACE_OUTPUT),
    };
    return rules_choose(&routes->rules, offload->call, circumstances);
}

/* Goes through the routes in the rules' order, up to the first that is sure to take the call. */
static reason_t propose_in_order(offload_t *offload, const offer_t *offer, route_order_t order,
                                 unsigned *traits)
{
    reason_t reason = REASON_NO_ROUTE;
    for (int i = 0; i < order.count; i++) {
        const route_t *route = route_for(offload->team, order.routes[i]);
        const reason_t obstacle = route->propose(offload, offer, traits);
        *traits |= obstacle == REASON_NONE ? trait_of_route(route->id) : 0;
        if (obstacle == REASON_NONE && !route->may_refuse_call)
            break;
        reason = reason == REASON_FAILURE ? reason : obstacle; /* A failure tells the user most. */
    }
    return *traits ? REASON_NONE : reason;
}

/*
 * Takes the heap's lock, or else drops the routes that need it. Only peer on one host can do
 * without, and not before opening the heap has checked the accesses between its GPUs. Even then a
 * rank whose kernels can run beside the others' tries for the lock: an exchange uses every rank's
 * heap.
 */
static unsigned lock_heap(offload_t *offload, const offer_t *offer, unsigned own, unsigned traits)
{
    const routes_t *routes = offload->routes;
    const bool peer_needs_heap = offload->team->spans_hosts || access_uses_heap(offer->access) ||
                                 (routes->topology.gpu_count > 1 && !routes->peer.heap);
    const unsigned without_heap = peer_needs_heap ? 0 : trait_of_route(ROUTE_PEER);
    offload->holds_heap =
        (traits & ~without_heap || own & TRAIT_CONCURRENT) && heap_try_lock(offload->gpu);
    return offload->holds_heap ? traits : traits & without_heap;
}

/* On one host the offers depend on who shares a GPU, so a vote of its own finds that out first. */
static bool vote_finds_topology(const offload_t *offload)
{
    return !offload->team->spans_hosts && !offload->routes->gpu;
}

static bool is_exportable(const buffer_t *buffer)
{
    return buffer->bytes == 0 || buffer->memory.kind == MEMORY_EXPORTABLE;
}

/* Processes outside the team count too, since their kernels take the GPU's time and its SMs. */
static unsigned describe_gpu(const offload_t *offload, offer_t *offer)
{
    const call_t *call = offload->call;
    control_block_t *block = offload->team->slots.block;
    const size_t sharers =
        max_size((size_t)offload->routes->topology.group_size,
                 block ? (size_t)control_block_share_gpu(block, offload->gpu) : 1);
    /* A blocking and a nonblocking call may run at once, and the blocks of both must be resident.
     */
    const bool has_two_calls = gpu_is_background(offload->gpu) || offload->gpu->open_calls > 0;
    offer->sharers = (uint16_t)(has_two_calls ? 2 * sharers : sharers);
    return (sharers == 1 || offload->gpu->has_mps ? TRAIT_CONCURRENT : 0) |
           (call_has_layouts(call) ? 0 : TRAIT_NO_LAYOUTS) |
           (call->shares_ipc && !call_has_layouts(call) && is_exportable(&call->input) &&
                    is_exportable(&call->output)
                ? TRAIT_MPI_CAN_MAP
                : 0);
}

/* This comes before the vote, so that a failure is one more reason to decline. */
static reason_t upload_layouts(const offload_t *offload)
{
    const shunt_status_t status =
        layout_tables_upload(offload->gpu, offload->call, &offload->team->progress);
    if (status == SHUNT_OK || status == SHUNT_ERROR_UNAVAILABLE)
        return status == SHUNT_OK ? REASON_NONE : REASON_LAYOUT;
    log_fallback("the call goes to the MPI");
    return REASON_FAILURE;
}

/*
 * `own` has this rank's other traits. If those settle that all ranks will take the host slots, it
 * leaves the heap's lock to other threads.
 */
static reason_t propose_kernels(offload_t *offload, const offer_t *offer, route_order_t order,
                                unsigned own, unsigned *traits)
{
    if (call_has_host_buffer(offload->call))
        return REASON_HOST_BUFFER;
    const reason_t reason = propose_in_order(offload, offer, order, traits);
    if (reason != REASON_NONE)
        return reason;
    const bool takes_host_slots = (*traits & ROUTE_TRAITS) == trait_of_route(ROUTE_PEER) &&
                                  own & TRAIT_HOST_SLOTS && !(own & TRAIT_CONCURRENT) &&
                                  access_uses_heap(offer->access) && call_reduces(offload->call);
    *traits = takes_host_slots ? 0 : lock_heap(offload, offer, own, *traits);
    if (*traits)
        return call_has_layouts(offload->call) ? upload_layouts(offload) : REASON_NONE;
    return heap_is_poisoned() ? REASON_FAILURE : REASON_HEAP_BUSY;
}

/* Adds to *traits, which has those of the GPU. */
static reason_t propose_routes(offload_t *offload, offer_t *offer, unsigned *traits)
{
    routes_t *routes = offload->routes;
    const team_t *team = offload->team;
    const bool has_host_buffer = call_has_host_buffer(offload->call);
    const bool may_map = !routes->peer.cannot_map && !routes->peer.skips_mapping;
    routes->peer.skips_mapping = false;
    /*
     * The buffers are named first: taking a lock would stall on earlier stores to the shared offer.
     */
    if (routes_need_offers(routes, team) &&
        offer_name_buffers(offer, offload->call, team, &routes->topology, offload->gpu,
                           may_map && !has_host_buffer) != SHUNT_OK)
        return REASON_FAILURE;
    const route_order_t order = order_of_routes(offload, offer);
    const bool fits = route_order_has(&order, ROUTE_PEER) &&
                      host_slots_route.propose(offload, offer, traits) == REASON_NONE;
    /* A rank that has its GPU to itself follows those that take turns on another. */
    const bool may_take_turns =
        !(*traits & TRAIT_CONCURRENT) || (!offload->gpu->has_mps && !routes->topology.has_own_gpus);
    const bool expects_host_slots = fits && (has_host_buffer || may_take_turns);
    offer->wants_host_slots = expects_host_slots && routes->host_slots.timing.calls_left > 0 &&
                              host_slots_may_replace_kernel(offload);

    unsigned kernels = 0;
    offload->obstacle = propose_kernels(offload, offer, order, *traits, &kernels);
    if (offload->obstacle == REASON_NONE)
        *traits |= kernels;
    else if (!expects_host_slots ||
             (offload->obstacle != REASON_HOST_BUFFER && offload->obstacle != REASON_HEAP_BUSY))
        return offload->obstacle;
    /* The MPI is asked only if the answer may save a round. */
    if (expects_host_slots || kernels != trait_of_route(ROUTE_PEER) || team->spans_hosts)
        *traits |= bootstrap_errors_end_job(&team->bootstrap) ? TRAIT_ERRORS_END_JOB : 0;
    return REASON_NONE;
}

reason_t routes_propose(offload_t *offload, offer_t *offer)
{
    unsigned traits = describe_gpu(offload, offer);
    if (!vote_finds_topology(offload)) {
        const reason_t reason = propose_routes(offload, offer, &traits);
        if (reason != REASON_NONE)
            return reason;
    } else if (topology_describe(&offer->gpu, offload->team, offload->gpu) != SHUNT_OK) {
        return REASON_FAILURE;
    }
    traits |= offload->holds_heap ? TRAIT_HOLDS_HEAP : 0;
    traits |= call_is_empty(offload->call) ? TRAIT_OFF_DEVICE : 0;
    traits |= offload->gpu == offload->routes->gpu ? TRAIT_SAME_GPU : 0;
    offer->traits = (uint16_t)(traits | TRAIT_OFFERS);
    offer_describe_call(offer, offload->call);
    return REASON_NONE;
}

static void read_topology_from_offers(const offload_t *offload)
{
    routes_t *routes = offload->routes;
    gpu_info_t infos[MAX_RANKS];
    for (int rank = 0; rank < offload->team->size; rank++)
        infos[rank] = offload->offers[rank]->gpu;
    topology_make(&routes->topology, offload->team, infos);
    topology_find_distance(&routes->topology, offload->team, offload->gpu);
    routes->gpu = offload->gpu;
}

/* A rank may use another GPU in each call. Returns whether this vote's offers still hold. */
static bool update_topology(const offload_t *offload)
{
    routes_t *routes = offload->routes;
    team_t *team = offload->team;
    if (vote_finds_topology(offload)) {
        read_topology_from_offers(offload);
        return false;
    }
    const reason_t no_peer_access = routes->nvls.obstacle;
    routes_close(routes);
    if (!team->spans_hosts)
        return false;
    /* Otherwise each change of GPU would cost another attempt to open the heap. */
    routes->nvls.obstacle = no_peer_access;
    if (topology_find(&routes->topology, team, offload->gpu,
                      "this communicator's calls go to the MPI") == SHUNT_OK)
        routes->gpu = offload->gpu;
    else
        team->obstacle = REASON_FAILURE;
    return true;
}

/* Whether the vote has found no route in common because a rank offers only the host slots. */
static bool some_rank_needs_host_slots(const offload_t *offload)
{
    if (offload->team->spans_hosts || offload->consensus.traits & ROUTE_TRAITS)
        return false;
    bool needs = false;
    for (int rank = 0; rank < offload->team->size; rank++)
        needs |= !(offload->offers[rank]->traits & ROUTE_TRAITS);
    return needs;
}

/* Whether the call would take peer's kernels in turns on a GPU, although the host slots fit it. */
static bool has_choice_of_host_slots(const offload_t *offload)
{
    const unsigned peer = TRAIT_HOST_SLOTS | trait_of_route(ROUTE_PEER);
    return (offload->consensus.traits & (peer | TRAIT_CONCURRENT | trait_of_route(ROUTE_NVLS))) ==
           peer;
}

static bool host_slots_are_faster(const offload_t *offload)
{
    bool are_faster = false;
    for (int rank = 0; rank < offload->team->size; rank++) {
        const offer_t *offer = offload->offers[rank];
        are_faster |= offer->wants_host_slots || access_uses_heap(offer->access);
    }
    return are_faster;
}

shunt_status_t routes_select(offload_t *offload, reason_t *reason)
{
    const unsigned traits = offload->consensus.traits;
    offload->route = NULL;
    offload->workers = NULL;
    offload->uses_heap = offload->starts_at_once = offload->ends_in_barrier = false;
    offload->is_timed = false;
    *reason = REASON_EMPTY;
    if (traits & TRAIT_OFF_DEVICE)
        return SHUNT_OK;
    if (!(traits & TRAIT_SAME_GPU) && !update_topology(offload))
        return SHUNT_ERROR_UNAVAILABLE;

    const bool has_choice = has_choice_of_host_slots(offload);
    if (has_choice ? host_slots_are_faster(offload) : some_rank_needs_host_slots(offload)) {
        *reason = offload->obstacle != REASON_NONE ? offload->obstacle : REASON_OTHER_RANK;
        if (!(traits & TRAIT_HOST_SLOTS))
            return SHUNT_OK;
        routes_unlock(offload);
        offload->route = &host_slots_route;
        return host_slots_route.set_up(offload);
    }
    offload->is_timed = has_choice && host_slots_may_replace_kernel(offload);

    *reason = REASON_MPI_IS_FASTER;
    rules_t *rules = &offload->routes->rules;
    const bool prefers_mpi = rules_prefer_mpi(offload) && !rules_name_routes(rules, offload->call);
    rules_note_vote(rules, offload->call, prefers_mpi);
    if (prefers_mpi)
        return SHUNT_OK;

    *reason = offload->routes->gpu ? REASON_NO_ROUTE : REASON_FAILURE;
    for (route_id_t id = 0; id < ROUTE_STAGED && offload->routes->gpu; id++) {
        const route_t *route = route_for(offload->team, id);
        if (!(traits & trait_of_route(id)))
            continue;
        const shunt_status_t status = route->set_up(offload);
        if (status != SHUNT_ERROR_UNAVAILABLE || !route->may_refuse_call) {
            offload->route = route;
            *reason = REASON_FAILURE;
            return status;
        }
    }
    return SHUNT_OK;
}

/* After an abort, a peer's kernel may write to the heap at any time. */
void routes_unlock(offload_t *offload)
{
    if (!offload->holds_heap)
        return;
    if (team_is_aborted(offload->team)) {
        heap_poison();
        team_leave(&offload->routes->nccl.group);
    }
    heap_unlock(offload->gpu);
    offload->holds_heap = false;
}

void routes_close(routes_t *routes)
{
    for (route_id_t id = 0; id < ROUTE_STAGED; id++) {
        on_one_host[id]->close(routes);
        across_hosts[id]->close(routes);
    }
    topology_close(&routes->topology);
    routes->gpu = NULL;
}
