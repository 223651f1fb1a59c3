/*
 * The nvls route: the switch does the plan's reducing and copying, so each GPU sends and receives
 * about S bytes for an Allreduce of S, where peer accesses take 2S. Every rank has a GPU of its own
 * and launches one kernel. On symmetric memory that runs a plan and ends in a barrier with the
 * other ranks' kernels. On any other it is an exchange.
 *
 * Across hosts there is no host barrier, so there `peer` runs in the same way, without the switch.
 */
#include "base/log.h"
#include "memory/symmetric.h"
#include "routes/route.h"
#include "team/default_stream.h"

/* A kernel has a block for this many bytes of the vector, since each block costs a barrier. */
#define BYTES_PER_BLOCK (16 * KIB)

/* Most machines have no switch, so this is a warning only to a user who has asked for nvls. */
static void explain_no_nvls(const offload_t *offload, const char *why)
{
    routes_t *routes = offload->routes;
    const bool warns = routes->rules.insists && offload->team->rank == 0;
    if (!routes->has_explained_no_nvls)
        log_once(warns ? LOG_WARN : LOG_INFO, "nvls is not available: %s", why);
    routes->has_explained_no_nvls = true;
}

static reason_t propose_peer(offload_t *offload, const offer_t *offer,
                             unsigned *traits) // NOLINT(readability-non-const-parameter)
{
    (void)offer, (void)traits;
    if (routes_need_offers(offload->routes, offload->team))
        return REASON_NONE;
    return offload->team->size > MAX_RANKS ? REASON_SEVERAL_HOSTS : offload->routes->nvls.obstacle;
}

static reason_t propose_nvls(offload_t *offload, const offer_t *offer, unsigned *traits)
{
    const reason_t reason = propose_peer(offload, offer, traits);
    if (reason != REASON_NONE)
        return reason;
    if (offload->team->size == 1 ||
        (offload->routes->nvls.lacks_multicast && !offer->symmetric_spaces) ||
        !multicast_has_operation(offload->call))
        return REASON_NO_ROUTE;
    if (!offload->gpu->has_multicast)
        explain_no_nvls(offload, "the GPU does not support multicast, which takes an NVSwitch and "
                                 "a running fabric manager");
    return offload->gpu->has_multicast ? REASON_NONE : REASON_NO_ROUTE;
}

static reason_t open_heap(const offload_t *offload)
{
    static const char consequence[] =
        "this communicator goes without multicast and multi-node NVLink";
    const topology_t *topology = &offload->routes->topology;
    heap_t **heap = &offload->routes->nvls.heap;
    /* The kernels wait for each other, which those on one GPU cannot. */
    if (!topology->is_one_domain || !topology->has_own_gpus)
        return REASON_SEVERAL_HOSTS;
    if (heap_join_shared(heap, offload->team, topology, offload->gpu) == SHUNT_OK &&
        heap_enable_barriers(*heap, offload->team, offload->gpu, consequence) == SHUNT_OK)
        return REASON_NONE;
    heap_leave(heap);
    return REASON_FAILURE;
}

static bool name_same_place(const offer_t *a, const offer_t *b, space_t space)
{
    return offer_is_symmetric(b, space) && a->buffers[space].id == b->buffers[space].id &&
           a->buffers[space].offset == b->buffers[space].offset && a->layout == b->layout;
}

/* The buffers have a view if all ranks have offered the same place in memory of just this team. */
static void view_buffers(offload_t *offload, space_t space)
{
    const call_t *call = offload->call;
    const offer_t *root = offload->offers[call->root];
    /*
     * A reduction's output can be absent. A broadcast names its one buffer as both, on all ranks.
     */
    bool is_symmetric = plan_shares_space(call, space);
    for (int rank = 0; rank < call->ranks && is_symmetric; rank++) {
        if (!call_reduces(call) || call_uses_buffer(call, rank, space))
            is_symmetric = name_same_place(root, offload->offers[rank], space);
    }
    const segment_t *segment = is_symmetric ? symmetric_by_id(root->buffers[space].id) : NULL;
    view_make(&offload->views[space],
              segment && segment->range.slots == call->ranks ? segment : NULL,
              root->buffers[space].offset, offload->team);
}

static shunt_status_t set_up_peer(offload_t *offload)
{
    struct nvls_state *nvls = &offload->routes->nvls;
    if (!nvls->heap && nvls->obstacle == REASON_NONE)
        nvls->obstacle = open_heap(offload);
    if (!view_heap(&offload->views[SPACE_HEAP], nvls->heap, offload->team))
        return SHUNT_ERROR_UNAVAILABLE;
    view_buffers(offload, SPACE_INPUT);
    view_buffers(offload, SPACE_OUTPUT);
    bool in_place[MAX_RANKS];
    for (int rank = 0; rank < offload->team->size; rank++)
        in_place[rank] = offload->offers[rank]->access.in_place;
    offload->uses_heap = !views_suffice(offload->call, offload->views, in_place) ||
                         !(offload->consensus.traits & TRAIT_NO_LAYOUTS);
    return SHUNT_OK;
}

static shunt_status_t set_up_nvls(offload_t *offload)
{
    struct nvls_state *nvls = &offload->routes->nvls;
    const topology_t *topology = &offload->routes->topology;
    if (!topology->has_own_gpus) {
        explain_no_nvls(offload, "ranks share a GPU");
        nvls->lacks_multicast = true;
        return SHUNT_ERROR_UNAVAILABLE;
    }
    const bool has_heap = set_up_peer(offload) == SHUNT_OK;
    /* Each team tries once, since a slot of the switch may have come free. */
    if (has_heap && !nvls->lacks_multicast && topology->has_multicast)
        segment_add_multicast(&nvls->heap->segment, offload->team, offload->gpu,
                              nvls->heap->data_offset);
    if (!nvls->lacks_multicast && !(has_heap && segment_multicast(&nvls->heap->segment))) {
        nvls->lacks_multicast = true;
        if (default_streams_check(offload->team, offload->gpu, offload->call) == SHUNT_ERROR_DRIVER)
            return SHUNT_ERROR_DRIVER;
    }
    const bool fits = has_heap && multicast_fits(offload->call, offload->views);
    offload->uses_heap &= fits;
    return fits ? SHUNT_OK : SHUNT_ERROR_UNAVAILABLE;
}

/* The vote is the barrier before the plan's one phase. */
static bool next_step(void *state, size_t number, step_t *step)
{
    const plan_t *plan = state;
    step->kind = STEP_MOVES;
    step->kernel = kernel_for(plan->call->op, plan->call->element);
    step->sync = SYNC_BLOCKS;
    step->await = AWAIT_OWN_WORK;
    return number == 0;
}

/*
 * The count must be equal on all ranks, and small enough for all blocks to be resident.
 */
static unsigned block_count(const offload_t *offload)
{
    const call_t *call = offload->call;
    size_t bytes = call_is_pairwise(call) ? offload->plan.longest_flow * call->ranks : call->bytes;
    size_t resident = (size_t)offload->routes->topology.multiprocessors * BLOCKS_PER_MULTIPROCESSOR;
    const size_t for_moves = divide_up(call_is_pairwise(call) ? call->ranks : 1, BLOCK_WARPS);
    return (unsigned)min_size(max_size(for_moves, divide_up(bytes, BYTES_PER_BLOCK)),
                              min_size(resident, settings()->lockstep_blocks));
}

static void prepare_exchange(offload_t *offload)
{
    exchange_request_t request = offers_request_exchange(offload->offers, offload->consensus,
                                                         offload->call, &offload->routes->topology);
    request.heap = offload->routes->nvls.heap;
    request.multicasts = offload->route->id == ROUTE_NVLS;
    exchange_schedule_init(&offload->exchange, &offload->executor, offload->team, offload->gpu,
                           &request, AWAIT_OWN_WORK);
}

static verdict_t prepare(offload_t *offload)
{
    static const schedule_t schedule = {next_step, .list_moves = plan_list_moves};
    executor_t *executor = &offload->executor;
    plan_t *plan = &offload->plan;
    if (offload->uses_heap) {
        prepare_exchange(offload);
        return VERDICT_OK;
    }
    executor_init(executor, &schedule, plan, offload->call, offload->team, offload->gpu);
    for (int rank = 0; rank < offload->team->size; rank++)
        plan->access[rank] = offload->offers[rank]->access;
    plan->longest_flow = offers_longest_flow(offload->offers, offload->call);
    plan_symmetric(plan, &executor->table, offload->call, offload->views,
                   offload->route->id == ROUTE_NVLS);
    executor->crosses_gpus = executor->uses_flags = true;
    executor->heap = offload->routes->nvls.heap;
    executor->blocks = block_count(offload);

    return VERDICT_OK;
}

/* A rank that has failed has broken the barrier on all ranks, and its kernels may still write. */
static shunt_status_t finish(offload_t *offload, shunt_status_t status)
{
    if (status != SHUNT_OK && offload->executor.steps > 0)
        heap_poison();
    return status;
}

static void close_route(routes_t *routes)
{
    heap_leave(&routes->nvls.heap);
    routes->nvls = (struct nvls_state){0};
}

const route_t nvls_route = {ROUTE_NVLS,
                            propose_nvls,
                            set_up_nvls,
                            prepare,
                            finish,
                            close_route,
                            .may_refuse_call = true,
                            .can_fail_on_some = true};

const route_t multi_node_peer_route = {
    ROUTE_PEER, propose_peer, set_up_peer, prepare, finish, close_route, .can_fail_on_some = true};
