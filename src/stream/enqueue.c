/*
 * Puts a collective on a stream. A stream call has no vote and no wait on the host, so it needs no
 * task: it makes a schedule, and the executor enqueues all of it.
 */
#include "memory/symmetric.h"
#include "schedule/nccl.h"
#include "schedule/symmetric.h"
#include "stream/call.h"

/*
 * The schedule on peer and nvls. Small flows go first, in one kernel of packets. The rest follow a
 * plan, with one kernel for each phase that ends in a pairwise barrier.
 */
typedef struct {
    const call_t *call;
    rank_set_t packet_partners;
    bool has_plan;
    plan_t plan;
    /* The plan's form of a pairwise call. It lacks the packets, and the flow to the rank itself. */
    call_t large;
    portion_t large_portions[MAX_RANKS];
    flow_t own_flow; /* That flow needs no heap, and is copied in the first phase. */
} stream_schedule_t;

static size_t exchanged_with(const call_t *call, int rank)
{
    return max_size(call_flow(call, SPACE_INPUT, rank).bytes,
                    call_flow(call, SPACE_OUTPUT, rank).bytes);
}

/*
 * In a pairwise call, two ranks wait for each other only while a window is on its way between them.
 */
static rank_set_t partners_in(const plan_t *plan, size_t phase)
{
    const call_t *call = plan->call;
    rank_set_t partners = {{0}};
    for (int rank = 0; rank < call->ranks; rank++) {
        bool is_partner = call_is_pairwise(call) ? phase * plan->window < exchanged_with(call, rank)
                                                 : phase + 1 < plan->phases || !plan->copies_out;
        if (is_partner && rank != call->rank)
            rank_set_add(&partners, rank);
    }
    return partners;
}

#define ENTRY_BARRIER SIZE_MAX /* The phase of a step that has no moves. */

static bool next_step(void *state, size_t number, step_t *step)
{
    const stream_schedule_t *s = state;
    const size_t packet_steps = !rank_set_is_empty(&s->packet_partners);
    step->kernel = kernel_for(s->call->op, s->call->element);
    if (number < packet_steps) {
        step->kind = STEP_PACKETS;
        step->partners = s->packet_partners;
        return true;
    }
    if (!s->has_plan)
        return false;
    /*
     * There is no vote, so a barrier must come before any rank touches another. A copy-in ends in
     * one.
     */
    const size_t first_phase = packet_steps + !s->plan.copies_in;
    step->kind = STEP_MOVES;
    step->phase = number < first_phase ? ENTRY_BARRIER : number - first_phase;
    step->partners = partners_in(&s->plan, number < first_phase ? 0 : step->phase);
    step->sync = rank_set_is_empty(&step->partners) ? SYNC_NONE : SYNC_PAIRWISE;
    return number < first_phase + s->plan.phases;
}

static place_t own_place(const stream_schedule_t *s, space_t space)
{
    return (place_t){s->call->rank, space, flow_offset(&s->own_flow, s->call->portions, space)};
}

static void list_moves(const void *state, const step_t *step, move_visitor_t *visit, void *context)
{
    const stream_schedule_t *s = state;
    if (step->phase == 0 && s->own_flow.bytes > 0)
        visit_copy(visit, context, own_place(s, SPACE_INPUT), own_place(s, SPACE_OUTPUT),
                   s->own_flow.bytes);
    if (step->phase != ENTRY_BARRIER)
        plan_list_moves(&s->plan, step, visit, context);
}

/* No rank knows the size of a pairwise call, so each pair of ranks decides by its own two flows. */
static void split_pairwise(stream_schedule_t *s, size_t packet_limit)
{
    const call_t *call = s->call;
    for (int rank = 0; rank < call->ranks; rank++) {
        const size_t bytes = exchanged_with(call, rank);
        const bool is_large = bytes > packet_limit;
        portion_t *portion = &s->large_portions[rank];
        *portion = call->portions[rank];
        if (!is_large || rank == call->rank)
            portion->input.bytes = portion->output.bytes = 0;
        if (is_large && rank == call->rank)
            s->own_flow = call_flow(call, SPACE_INPUT, rank);
        if (!is_large && bytes > 0)
            rank_set_add(&s->packet_partners, rank);
        s->has_plan |= is_large;
    }
    s->large = *call;
    s->large.portions = s->large_portions;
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
static bool can_multicast(const shunt_team_t *team, const call_t *call, const view_t views[])
{
    for (space_t space = SPACE_INPUT; space <= SPACE_OUTPUT; space++) {
        if (views[space].segment && views[space].segment->range.slots != call->ranks)
            return false;
    }
    return segment_multicast(&team->heap->segment) &&
           (call->collective == ALLREDUCE || team->multicasts_all) &&
           multicast_has_operation(call) && multicast_fits(call, views);
}

static void make_plan(plan_t *plan, address_table_t *table, const stream_call_t *api,
                      const call_t *call)
{
    const shunt_team_t *team = api->team;
    view_t views[SPACE_COUNT];
    view_buffer(api, call, SPACE_INPUT, &views[SPACE_INPUT]);
    view_buffer(api, call, SPACE_OUTPUT, &views[SPACE_OUTPUT]);
    view_heap(&views[SPACE_HEAP], team->heap, &team->team);
    /* Whether a call is in place matters only to the rank itself. */
    for (int rank = 0; rank < call->ranks; rank++)
        plan->access[rank].in_place = call->in_place && rank == call->rank;
    plan->longest_flow = call_longest_flow(call);
    plan_symmetric(plan, table, call, views, can_multicast(team, call, views));
}

static void stream_schedule_init(stream_schedule_t *s, executor_t *executor,
                                 const stream_call_t *api, const call_t *call)
{
    static const schedule_t methods = {next_step, .list_moves = list_moves};
    shunt_team_t *team = api->team;
    executor_init(executor, &methods, s, call, &team->team, team->gpu);
    s->call = call;
    s->packet_partners = (rank_set_t){{0}};
    s->own_flow.bytes = 0;
    s->has_plan = !call_is_pairwise(call) && call_longest_flow(call) > team->heap->packet_limit;
    if (call_is_pairwise(call))
        split_pairwise(s, team->heap->packet_limit);
    for (int rank = 0; rank < call->ranks && !call_is_pairwise(call) && !s->has_plan; rank++)
        rank_set_add(&s->packet_partners, rank);
    if (s->has_plan)
        make_plan(&s->plan, &executor->table, api, call_is_pairwise(call) ? &s->large : call);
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
    if (!api->team->comm || nccl_has_operation(call))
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

shunt_status_t stream_call_enqueue(stream_call_t *api, const call_t *call, CUstream stream)
{
    shunt_team_t *team = api->team;
    const bool is_empty = !call_is_pairwise(call) && call->bytes == 0;
    const shunt_status_t status = is_empty ? SHUNT_OK : stream_call_check_route(api, call);
    if (status != SHUNT_OK)
        return status;
    team->link_bytes += stream_link_bytes(call);
    team->route = route_name(team->comm ? ROUTE_NCCL : ROUTE_PEER);
    if (is_empty)
        return SHUNT_OK;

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
