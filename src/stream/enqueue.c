/*
 * Puts a collective on a stream. A stream call has no vote and no wait on the host, so it needs no
 * task: it makes a schedule, and the executor enqueues all of it.
 */
#include "memory/symmetric.h"
#include "schedule/exchange.h"
#include "schedule/nccl.h"
#include "schedule/symmetric.h"
#include "stream/copier.h"

/*
 * The schedule on peer and nvls. Small flows go first, in one kernel of packets. The rest are one
 * kernel of the pipeline, or on symmetric memory a plan's one phase between two pairwise barriers.
 */
typedef struct {
    const call_t *call;
    rank_set_t small, large; /* The ranks, this one included, by the size of what they exchange. */
    exchange_request_t request;
    exchange_launch_t exchange;
    bool has_plan;
    plan_t plan;
    /* The plan's form of a pairwise call, which lacks the small flows. */
    call_t large_call;
    portion_t large_portions[MAX_RANKS];
} stream_schedule_t;

static size_t exchanged_with(const call_t *call, int rank)
{
    return max_size(call_flow(call, SPACE_INPUT, rank).bytes,
                    call_flow(call, SPACE_OUTPUT, rank).bytes);
}

#define ENTRY_BARRIER SIZE_MAX /* The phase of a step that has no moves. */

static bool next_step(void *state, size_t number, step_t *step)
{
    stream_schedule_t *s = state;
    const size_t packet_steps = !rank_set_is_empty(&s->small);
    const bool is_small = number < packet_steps;
    if (!is_small && (rank_set_is_empty(&s->large) || number > packet_steps + s->has_plan))
        return false;
    step->kernel = kernel_for(s->call->op, s->call->element);
    if (is_small || !s->has_plan) {
        s->request.ranks = is_small ? s->small : s->large;
        (is_small ? exchange_make_packets : exchange_make_pipeline)(&s->exchange, &s->request);
        step->kind = STEP_EXCHANGE;
        step->exchange = &s->exchange;
        return true;
    }
    /*
     * There is no vote, so a barrier must come before any rank touches another. It is a kernel of
     * its own, so that only one block waits for a rank that is late.
     */
    step->kind = STEP_MOVES;
    step->phase = number == packet_steps ? ENTRY_BARRIER : 0;
    for (int rank = 0; rank < s->call->ranks; rank++) {
        if (rank != s->call->rank && rank_set_has(&s->large, rank))
            rank_set_add(&step->partners, rank);
    }
    step->sync = rank_set_is_empty(&step->partners) ? SYNC_NONE : SYNC_PAIRWISE;
    return true;
}

static void list_moves(const void *state, const step_t *step, move_visitor_t *visit, void *context)
{
    const stream_schedule_t *s = state;
    if (step->phase != ENTRY_BARRIER)
        plan_list_moves(&s->plan, step, visit, context);
}

/* No rank knows the size of a pairwise call, so each pair of ranks decides by its own two flows. */
static void split_by_size(stream_schedule_t *s)
{
    const call_t *call = s->call;
    const size_t limit = heap_packet_limit(call->ranks);
    const size_t longest = call_is_pairwise(call) ? 0 : call_longest_flow(call);
    s->small = s->large = (rank_set_t){{0}};
    for (int rank = 0; rank < call->ranks; rank++) {
        const size_t bytes = call_is_pairwise(call) ? exchanged_with(call, rank) : longest;
        if (bytes > 0)
            rank_set_add(bytes > limit ? &s->large : &s->small, rank);
    }
}

static const call_t *without_small_flows(stream_schedule_t *s)
{
    if (!call_is_pairwise(s->call))
        return s->call;
    for (int rank = 0; rank < s->call->ranks; rank++) {
        s->large_portions[rank] = s->call->portions[rank];
        if (!rank_set_has(&s->large, rank))
            s->large_portions[rank].input.bytes = s->large_portions[rank].output.bytes = 0;
    }
    s->large_call = *s->call;
    s->large_call.portions = s->large_portions;
    return &s->large_call;
}

static void view_buffer(const stream_call_t *api, const call_t *call, space_t space, view_t *view)
{
    const buffer_t *buffer = call_buffer(call, space);
    const bool is_promised = api->options.flags & SHUNT_SYMMETRIC && plan_shares_space(call, space);
    /*
     * A rank that only sends has an empty buffer, which would also fit the end of the memory below.
     */
    const buffer_t place = {buffer->address, max_size(1, buffer->bytes), buffer->memory};
    const segment_t *segment = is_promised ? symmetric_containing(&place) : NULL;
    view_make(view, segment,
              segment ? buffer->address - segment_address(segment, segment->own_slot) : 0,
              &api->team->team);
}

/* A view of more ranks than the team's would bring the others in. */
static bool can_multicast(const shunt_team_t *team, const call_t *call, const view_t views[],
                          bool is_symmetric)
{
    for (space_t space = SPACE_INPUT; space <= SPACE_OUTPUT; space++) {
        if (views[space].segment && views[space].segment->range.slots != call->ranks)
            return false;
    }
    return segment_multicast(&team->heap->segment) &&
           (team->multicasts_all || multicast_is_faster(call, is_symmetric)) &&
           multicast_has_operation(call) && multicast_fits(call, views);
}

static void plan_large_flows(stream_schedule_t *s, address_table_t *table, const stream_call_t *api)
{
    const shunt_team_t *team = api->team;
    const call_t *call = s->call;
    view_t views[SPACE_COUNT];
    view_buffer(api, call, SPACE_INPUT, &views[SPACE_INPUT]);
    view_buffer(api, call, SPACE_OUTPUT, &views[SPACE_OUTPUT]);
    view_heap(&views[SPACE_HEAP], team->heap, &team->team);
    s->has_plan = views_suffice(call, views, NULL);
    s->request.multicasts = table->multicasts = can_multicast(team, call, views, s->has_plan);
    if (!s->has_plan)
        return;
    /* Whether a call is in place matters only to the rank itself. */
    for (int rank = 0; rank < call->ranks; rank++)
        s->plan.access[rank].in_place = call->in_place && rank == call->rank;
    call = without_small_flows(s);
    s->plan.longest_flow = call_longest_flow(call);
    plan_symmetric(&s->plan, table, call, views, table->multicasts);
}

/*
 * Where ranks share a GPU, one may have yet to run a kernel that needs whole SMs while the others
 * wait for it. So the waiting blocks leave half of the SMs empty.
 */
static unsigned lanes_for(const shunt_team_t *team)
{
    const topology_t *topology = &team->topology;
    const int most_sharers = team->team.size - topology->gpu_count + 1;
    return exchange_lanes(
        topology, most_sharers > 1 ? 2U * BLOCKS_PER_MULTIPROCESSOR * (unsigned)most_sharers : 1);
}

static void stream_schedule_init(stream_schedule_t *s, executor_t *executor,
                                 const stream_call_t *api, const call_t *call)
{
    static const schedule_t methods = {next_step, .list_moves = list_moves};
    shunt_team_t *team = api->team;
    executor_init(executor, &methods, s, call, &team->team, team->gpu);
    s->call = call;
    s->request = (exchange_request_t){call,
                                      team->heap,
                                      &team->team,
                                      .is_one_gpu = team->topology.is_one_gpu,
                                      .ends_in_barrier = true,
                                      .lanes = lanes_for(team),
                                      .sms = (unsigned)api->options.sms};
    split_by_size(s);
    if (!rank_set_is_empty(&s->large))
        plan_large_flows(s, &executor->table, api);
    if (executor->table.multicasts)
        team->route = route_name(ROUTE_NVLS);
}

double stream_link_bytes(const call_t *call)
{
    if (!call_is_pairwise(call)) {
        /*
         * A flow from all ranks to all crosses each link twice: to be reduced, and as the result.
         */
        const flow_t flow = collectives[call->collective].flow(call, 0, 0);
        const int passes = flow.from.count > 1 && flow.to.count > 1 ? 2 : 1;
        return passes * (double)call->bytes * (call->ranks - 1) / call->ranks;
    }
    size_t bytes[2] = {0};
    for (int other = 0; other < call->ranks; other++) {
        for (space_t side = SPACE_INPUT; side <= SPACE_OUTPUT && other != call->rank; side++)
            bytes[side] += call_flow(call, side, other).bytes;
    }
    return (double)max_size(bytes[SPACE_INPUT], bytes[SPACE_OUTPUT]);
}

shunt_status_t stream_call_check_route(const stream_call_t *api, const call_t *call)
{
    if (!api->team->comm || nccl_obstacle(call) == REASON_NONE)
        return SHUNT_OK;
    return log_failure(SHUNT_ERROR_UNAVAILABLE,
                       "%s: SHUNT_DETERMINISTIC rules out NCCL's order of rounding", api->function);
}

typedef struct {
    executor_t executor;
    team_wait_t wait;
    union {
        stream_schedule_t on_heap;
        direct_schedule_t direct;
    };
} enqueue_t;

static bool is_enqueued(void *argument)
{
    enqueue_t *enqueue = argument;
    return executor_test(&enqueue->executor, &enqueue->wait);
}

static bool goes_by_copy_engines(const stream_call_t *api, const call_t *call)
{
    const size_t bytes = api->team->bulk.has_gemm_beside ? copier_copy_bytes(api, call) : 0;
    return bytes > 0 && (api->options.chunks > 0 || copier_is_efficient(api->team, bytes));
}

/* A gather's one local copy comes before the GEMM starts, and so may take every SM. */
static shunt_status_t enqueue_copies(stream_call_t *api, const call_t *call, CUstream stream)
{
    const unsigned sms = (unsigned)api->options.sms;
    copier_t copier = copier_begin(api, stream);
    if (call_reduces(call)) {
        copier_reduce(&copier, call, stream, sms);
        return copier_end(&copier);
    }
    copier_offer_block(&copier, call, api->team->bulk.asked_sms);
    for (int step = 1; step < call->ranks; step++)
        copier_pull_block(&copier, call, (call->rank + call->ranks - step) % call->ranks);
    return copier_end(&copier);
}

shunt_status_t stream_call_enqueue(stream_call_t *api, const call_t *call, CUstream stream)
{
    shunt_team_t *team = api->team;
    const bool is_empty = !call_is_pairwise(call) && call->bytes == 0;
    const shunt_status_t status = is_empty ? SHUNT_OK : stream_call_check_route(api, call);
    if (status != SHUNT_OK)
        return status;
    team->route = route_name(team->comm ? ROUTE_NCCL : ROUTE_PEER);
    if (is_empty)
        return SHUNT_OK;
    const bool copies = goes_by_copy_engines(api, call);
    team->bulk.link_bytes += stream_link_bytes(call);
    team->bulk.needs_sms |= !copies || call_reduces(call);
    if (copies)
        return enqueue_copies(api, call, stream);

    enqueue_t enqueue;
    executor_t *executor = &enqueue.executor;
    /* With no vote, only a reduction's blocks are known to be regular on all ranks or on none. */
    if (team->comm)
        direct_schedule_init(&enqueue.direct, executor, call, &team->team, team->gpu,
                             call_reduces(call) && direct_schedule_is_regular(call));
    else
        stream_schedule_init(&enqueue.on_heap, executor, api, call);
    executor->crosses_gpus = !team->topology.is_one_gpu;
    executor->heap = team->heap;
    executor->topology = &team->topology;
    executor->comm = team->comm;
    executor->is_on_stream = true;
    executor->stream = stream;
    executor->sms = (unsigned)api->options.sms;
    executor->timeout_ns = team->timeout_ns;
    team_wait_init(&enqueue.wait);
    wait_until(&enqueue.wait.loop, is_enqueued, &enqueue);
    api->has_begun |= executor->has_enqueued;
    return executor->status;
}
