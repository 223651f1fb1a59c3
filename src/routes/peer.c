/*
 * The peer route on one host: one kernel on each GPU loads from and stores to the ranks' buffers
 * where they lie. With p ranks and a vector of S bytes, Allreduce and all-to-all move 2pS bytes,
 * Bcast pS and the others (p+1)S, after one launch. The vote is its entry barrier and a host
 * barrier its exit, so no kernel waits for another process.
 *
 * If some buffer is out of the others' reach, the data passes through the heap. That is an exchange
 * where all ranks' kernels can run at once, and otherwise a plan of several phases.
 */
#include "base/log.h"
#include "kernels/module.h"
#include "memory/symmetric.h"
#include "routes/route.h"

static reason_t propose(offload_t *offload, const offer_t *offer,
                        unsigned *traits) // NOLINT(readability-non-const-parameter)
{
    const struct peer_state *peer = &offload->routes->peer;
    (void)traits;
    return peer->is_broken || (peer->has_no_heap && access_uses_heap(offer->access))
               ? REASON_FAILURE
               : REASON_NONE;
}

static bool is_exchange(const offload_t *offload)
{
    const unsigned needed = TRAIT_CONCURRENT | TRAIT_HOLDS_HEAP;
    return offload->uses_heap && (offload->consensus.traits & needed) == needed;
}

/* Opening the heap checks the accesses between GPUs, so it comes before any buffer is mapped. */
static shunt_status_t set_up(offload_t *offload)
{
    struct peer_state *peer = &offload->routes->peer;
    const topology_t *topology = &offload->routes->topology;
    team_t *team = offload->team;
    for (int rank = 0; rank < team->size; rank++)
        offload->uses_heap |= access_uses_heap(offload->offers[rank]->access);
    const bool lacks_barriers = is_exchange(offload) && !peer->has_barriers;
    if (!lacks_barriers && (peer->heap || (!offload->uses_heap && topology->gpu_count == 1))) {
        offload->workers = is_exchange(offload) ? NULL : offload->plan.workers;
        return SHUNT_OK;
    }
    /*
     * `workers` stays NULL here: a rank may give up during the set-up, so all must report ready.
     */
    shunt_status_t status =
        peer->heap ? SHUNT_OK : heap_join_shared(&peer->heap, team, topology, offload->gpu);
    if (status == SHUNT_OK && lacks_barriers)
        status = heap_enable_barriers(peer->heap, team, offload->gpu,
                                      "calls that need the heap take the next route");
    peer->has_barriers |= lacks_barriers && status == SHUNT_OK;
    if (status == SHUNT_OK)
        return SHUNT_OK;
    peer->has_no_heap = true;
    peer->is_broken |= topology->gpu_count > 1 && !peer->heap;
    return SHUNT_ERROR_UNAVAILABLE;
}

static bool next_step(void *state, size_t number, step_t *step)
{
    const plan_t *plan = state;
    const call_t *call = plan->call;
    const bool only_copies = plan_phase_kind(plan, number) != PHASE_COMBINE;
    step->kind = plan->workers[call->rank] ? STEP_MOVES : STEP_IDLE;
    step->phase = number;
    /* The copy's kernel has more loads in flight, but it would copy an element's padding. */
    step->kernel = only_copies && !element_has_padding(call->element)
                       ? KERNEL_COPY_U8
                       : kernel_for(call->op, call->element);
    step->defers_wait = !plan_has_barrier(plan, number);
    step->may_bounce = only_copies && !step->defers_wait && plan->leaders[call->rank] != call->rank;
    step->await = AWAIT_WORKERS;
    step->workers = plan->workers;
    return number < plan->phases;
}

static void make_plan(offload_t *offload)
{
    const heap_t *heap = offload->routes->peer.heap;
    const call_t *call = offload->call;
    plan_t *plan = &offload->plan;
    plan->call = call;
    plan->multicasts = false;
    plan->heap_bytes = heap ? heap_data_bytes(heap) : 0;
    plan->longest_flow = offers_longest_flow(offload->offers, call);
    for (int rank = 0; rank < call->ranks; rank++) {
        plan->leaders[rank] = topology_leader(&offload->routes->topology, rank);
        plan->access[rank] = offload->offers[rank]->access;
        plan->portions[rank] =
            call_has_own_layout(call) ? offload->offers[rank]->portions : call->portions;
    }
    plan_make(plan);
}

/* shunt_malloc() memory is mapped already, unless this rank has changed its GPU since. */
static bool find_symmetric(offload_t *offload, int rank, space_t space)
{
    const buffer_name_t *name = &offload->offers[rank]->buffers[space];
    view_t view;
    if (!view_make(&view, symmetric_by_id(name->id), name->offset, offload->team) ||
        view.segment->slab->request.gpu->device != offload->gpu->device) {
        log_failure(SHUNT_ERROR_ARGUMENT,
                    "rank %d's shunt_malloc memory is not mapped for this GPU", rank);
        return false;
    }
    offload->executor.table.bases[rank][space] = view_address(&view, rank);
    return true;
}

static inline bool map_buffer(offload_t *offload, owner_t *owner, int rank, space_t space)
{
    const offer_t *offer = offload->offers[rank];
    const buffer_name_t *name = &offer->buffers[space];
    if (!name->id || !plan_reaches(&offload->plan, offload->team->rank, rank, space))
        return true;
    if (offer_is_symmetric(offer, space))
        return find_symmetric(offload, rank, space);
    CUdeviceptr base;
    mapping_t *mapping = mappings_acquire(owner, name->id, &offer->exports[space],
                                          offload->team->slots.block, &base);
    if (!mapping)
        return false;
    offload->mappings[offload->mapping_count].mapping = mapping;
    offload->mappings[offload->mapping_count++].keep = !offer->wants_closing;
    offload->executor.table.bases[rank][space] = base + name->offset;
    return true;
}

static verdict_t map_buffers(offload_t *offload)
{
    cache_t *cache = mappings_cache(offload->gpu);
    verdict_t verdict = cache ? VERDICT_OK : VERDICT_CANNOT_MAP;
    mappings_lock(offload->gpu);
    for (int rank = 0; rank < offload->team->size && verdict == VERDICT_OK; rank++) {
        if (rank == offload->team->rank)
            continue;
        owner_t *owner = mappings_update(cache, &offload->offers[rank]->invalidations);
        if (!owner || !map_buffer(offload, owner, rank, SPACE_INPUT) ||
            !map_buffer(offload, owner, rank, SPACE_OUTPUT))
            verdict =
                owner && mappings_are_deferred(cache) ? VERDICT_CANNOT_MAP_YET : VERDICT_CANNOT_MAP;
    }
    mappings_unlock();
    return verdict;
}

/* No rank needs a ready barrier: a kernel touches no other rank's buffers, and waits in any case.
 */
static verdict_t prepare_exchange(offload_t *offload)
{
    exchange_request_t request = offers_request_exchange(offload->offers, offload->consensus,
                                                         offload->call, &offload->routes->topology);
    request.heap = offload->routes->peer.heap;
    offers_close_invalid_mappings(offload->offers, offload->team->size, offload->gpu);
    exchange_schedule_init(&offload->exchange, &offload->executor, offload->team, offload->gpu,
                           &request, AWAIT_WORKERS);
    offload->starts_at_once = true;
    /*
     * Asking whether the default stream is idle takes a fifth of a small call's time. One block can
     * instead wait behind that stream, since it takes little from another rank's kernel.
     */
    const exchange_launch_t *launch = &offload->exchange.launch;
    offload->executor.follows_default_stream = launch->blocks == 1 && !launch->is_pipeline;
    return VERDICT_OK;
}

static verdict_t prepare(offload_t *offload)
{
    static const schedule_t schedule = {next_step, .list_moves = plan_list_moves};
    executor_t *executor = &offload->executor;
    team_t *team = offload->team;
    if (is_exchange(offload))
        return prepare_exchange(offload);
    if (!offload->uses_heap)
        routes_unlock(offload);
    make_plan(offload);
    executor_init(executor, &schedule, &offload->plan, offload->call, team, offload->gpu);
    executor->uses_flags = true;
    executor->crosses_gpus = offload->routes->topology.gpu_count > 1;
    offload->mapping_count = 0;
    if (!offload->plan.workers[team->rank]) {
        offers_close_invalid_mappings(offload->offers, offload->team->size, offload->gpu);
        return VERDICT_OK;
    }
    offload->starts_at_once = offload->workers && offload->plan.worker_count == 1;

    view_t *heap = &offload->views[SPACE_HEAP];
    view_heap(heap, offload->routes->peer.heap, team);
    for (int rank = 0; rank < team->size && heap->segment; rank++)
        executor->table.bases[rank][SPACE_HEAP] = view_address(heap, rank);
    executor->table.bases[team->rank][SPACE_INPUT] = offload->call->input.address;
    executor->table.bases[team->rank][SPACE_OUTPUT] = offload->call->output.address;
    if (!module_get(offload->gpu) || slots_map_flags(&team->slots, offload->gpu) != SHUNT_OK)
        return VERDICT_FAILED;
    return map_buffers(offload);
}

static void note_move(void *has_moves, const move_t *move)
{
    (void)move;
    *(bool *)has_moves = true;
}

/* The verdicts of the failed barrier stay readable, so all ranks find the same. */
static bool outputs_are_untouched(const offload_t *offload)
{
    const executor_t *executor = &offload->executor;
    const plan_t *plan = &offload->plan;
    if (executor->steps == 0)
        return executor->barrier.worst != VERDICT_NO_DATA;
    if (executor->barrier.worst != VERDICT_CANNOT_LAUNCH || executor->steps > 1)
        return false;
    bool has_launched = false;
    for (int rank = 0; rank < offload->team->size && !plan->copies_in; rank++) {
        if (plan->workers[rank] &&
            host_barrier_verdict(offload->team, rank) != VERDICT_CANNOT_LAUNCH)
            plan_visit(plan, 0, rank, note_move, &has_launched);
    }
    return !has_launched;
}

static shunt_status_t note_failure(offload_t *offload, shunt_status_t status)
{
    struct peer_state *peer = &offload->routes->peer;
    const host_barrier_t *barrier = &offload->executor.barrier;

    if (barrier->worst == VERDICT_CANNOT_MAP_YET && outputs_are_untouched(offload)) {
        peer->skips_mapping = true;
        return SHUNT_ERROR_UNAVAILABLE;
    }
    if (outputs_are_untouched(offload)) {
        /* Even with nothing to map, a worker needs memory for its records of the other ranks. */
        peer->is_broken |= barrier->worst != VERDICT_CANNOT_MAP || peer->cannot_map;
        peer->cannot_map = true;
        if (barrier->culprit == offload->team->rank)
            log_fallback(peer->is_broken ? "this communicator goes without the peer route"
                                         : "this communicator's buffers go through the heap");
        return SHUNT_ERROR_UNAVAILABLE;
    }

    peer->is_broken |= offload->executor.steps > 0;
    return status;
}

/* The kernels write no output that cannot be written again, until all ranks have launched. */
static shunt_status_t finish_exchange(offload_t *offload, shunt_status_t status)
{
    const executor_t *executor = &offload->executor;

    if (status == SHUNT_OK)
        return status;
    /* Packets and counts of the broken call remain in it. */
    if (executor->steps > 0)
        heap_poison();
    if (executor->barrier.worst != VERDICT_CANNOT_LAUNCH)
        return status;
    if (executor->barrier.culprit == offload->team->rank)
        log_fallback("calls that need the heap go to the MPI");
    return SHUNT_ERROR_UNAVAILABLE;
}

static shunt_status_t finish(offload_t *offload, shunt_status_t status)
{
    if (is_exchange(offload))
        return finish_exchange(offload, status);
    if (status != SHUNT_OK)
        status = note_failure(offload, status);
    if (offload->mapping_count > 0) {
        mappings_lock(offload->gpu);
        for (int i = 0; i < offload->mapping_count; i++)
            mappings_release(offload->mappings[i].mapping, offload->mappings[i].keep);
        mappings_unlock();
    }
    /* An owner that wants its buffers unmapped must not return before they are. */
    for (int rank = 0; rank < offload->team->size && status == SHUNT_OK; rank++)
        offload->ends_in_barrier |= offload->offers[rank]->wants_closing;
    offload->workers = offload->plan.workers;
    return status;
}

static void close_route(routes_t *routes)
{
    heap_leave(&routes->peer.heap);
    routes->peer.has_barriers = false;
}

const route_t peer_route = {ROUTE_PEER, propose, set_up, prepare, finish, .close = close_route};
