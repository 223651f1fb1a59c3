#include "schedule/plan.h"

#include "base/util.h"

/* An output that would overwrite unread input goes through the heap, which delays each window. */
access_t plan_access(const call_t *call, int rank, bool in_place, bool hidden_input,
                     bool hidden_output)
{
    hidden_input = hidden_input && call_uses_buffer(call, rank, SPACE_INPUT);
    hidden_output = hidden_output && call_uses_buffer(call, rank, SPACE_OUTPUT);
    return (access_t){
        .in_place = in_place,
        .input_in_heap = hidden_input,
        .output_in_heap = hidden_output || (in_place && call_overwrites_input(call, rank)),
        .copies_itself = hidden_input || hidden_output,
    };
}

/*
 * A root's GPU that took a slice would have that slice's traffic on its link, beside the whole
 * vector. Through the switch it is the other way round, and the root takes everything.
 */
static bool takes_a_slice(const plan_t *plan, int rank, int gpus)
{
    const bool is_at_root = rank == plan->leaders[plan->call->root];
    return plan->leaders[rank] == rank &&
           (!call_has_root(plan->call) || is_at_root == (plan->multicasts || gpus <= 2));
}

static void share_out_flow(plan_t *plan)
{
    const flow_t whole = call_flow(plan->call, SPACE_INPUT, 0);
    size_t slices = 0, done = 0;
    int gpus = 0;
    for (int rank = 0; rank < plan->call->ranks; rank++)
        gpus += plan->leaders[rank] == rank;
    for (int rank = 0; rank < plan->call->ranks; rank++)
        slices += takes_a_slice(plan, rank, gpus);
    plan->flow_count = 0;
    for (int rank = 0; slices > 0; rank++) {
        if (!takes_a_slice(plan, rank, gpus))
            continue;
        flow_t *slice = &plan->flows[plan->flow_count];
        *slice = flow_slice(whole, done, round_up(divide_up(whole.bytes - done, slices--), GRAIN));
        plan->flow_leaders[plan->flow_count++] = rank;
        done += slice->bytes;
    }
}

/* Returns the size of the longest. Flow k starts or ends at rank k, whose GPU therefore runs it. */
static size_t list_flows(plan_t *plan)
{
    const call_t *call = plan->call;
    plan->flow_count = call->ranks;
    if (call_is_pairwise(call))
        return plan->longest_flow;
    if (call_has_one_flow(call)) {
        share_out_flow(plan);
    } else {
        for (int rank = 0; rank < call->ranks; rank++) {
            plan->flows[rank] = call_flow(call, SPACE_INPUT, rank);
            plan->flow_leaders[rank] = plan->leaders[rank];
        }
    }
    size_t longest = 0;
    for (int index = 0; index < plan->flow_count; index++)
        longest = max_size(longest, plan->flows[index].bytes);
    return longest;
}

void plan_make(plan_t *plan)
{
    const int ranks = plan->call->ranks;
    bool copies_in = false, copies_out = false;
    int worker_count = 0;
    for (int rank = 0; rank < ranks; rank++) {
        const access_t access = plan->access[rank];
        copies_in |= access.input_in_heap;
        copies_out |= access.output_in_heap;
        plan->workers[rank] = plan->leaders[rank] == rank || access.copies_itself;
        worker_count += plan->workers[rank];
    }
    plan->copies_in = copies_in;
    plan->copies_out = copies_out;
    plan->worker_count = worker_count;
    plan->window = max_size(1, list_flows(plan));
    plan->phases = 1;
    if (!copies_in && !copies_out)
        return;
    const size_t longest = plan->window;
    const size_t areas = call_is_pairwise(plan->call) ? 2 : 1; /* See offset_in_heap(). */
    plan->window = round_down(plan->heap_bytes / areas / max_size(1, plan->flow_count), GRAIN);
    plan->phases = PHASE_KINDS * divide_up(longest, plan->window) - !copies_in - !copies_out;
}

static bool is_in_heap(access_t access, space_t space)
{
    return space == SPACE_INPUT ? access.input_in_heap : access.output_in_heap;
}

bool plan_reaches(const plan_t *plan, int worker, int rank, space_t space)
{
    if (plan->leaders[worker] != worker)
        return false;
    const bool is_local = plan->leaders[rank] == worker;
    if (is_in_heap(plan->access[rank], space))
        return is_local && !plan->access[rank].copies_itself;
    return is_local || plan_shares_space(plan->call, space);
}

/* One window of one flow. */
typedef struct {
    const flow_t *flow;
    int indices[2];       /* Which of an area's windows it is in the senders' heaps, and in the
                             receivers'. */
    size_t offset, bytes; /* Within the flow. */
    flow_t pairwise;      /* Holds the flow if the plan does not list it. */
} window_t;

/*
 * Finds the window that a rank's flow number `index` has in `phase`. Returns false if it has none.
 * A pairwise flow's size is from that rank's own portions, since across hosts the rank knows no
 * others.
 */
static bool find_window(window_t *window, const plan_t *plan, int rank, space_t side, int index,
                        size_t phase)
{
    window->flow = &plan->flows[index];
    window->indices[SPACE_INPUT] = window->indices[SPACE_OUTPUT] = index;
    if (call_is_pairwise(plan->call)) {
        window->pairwise = call_flow_of(plan->call, rank, plan->portions[rank], side, index);
        window->flow = &window->pairwise;
        window->indices[SPACE_INPUT] = window->flow->to.first;
        window->indices[SPACE_OUTPUT] = window->flow->from.first;
    }
    window->offset = (phase + !plan->copies_in) / PHASE_KINDS * plan->window;
    if (window->offset >= window->flow->bytes || window->flow->from.count == 0)
        return false;
    window->bytes = min_size(plan->window, window->flow->bytes - window->offset);
    return true;
}

/* A flow's result replaces its input. Only in a pairwise call are those two different flows. */
static size_t offset_in_heap(const plan_t *plan, space_t space, const window_t *window)
{
    const size_t area = space == SPACE_OUTPUT && call_is_pairwise(plan->call);
    return (area * plan->flow_count + window->indices[space]) * plan->window;
}

/* Writes the places of the window's senders or receivers, and returns their number. */
static inline int list_places(const plan_t *plan, space_t space, const window_t *window,
                              place_t places[])
{
    const flow_t flow = *window->flow;
    const ranks_t ranks = space == SPACE_INPUT ? flow.from : flow.to;
    place_t *place = places;
    for (int rank = ranks.first; rank < ranks.first + ranks.count; rank++) {
        const access_t access = plan->access[rank];
        if (space == SPACE_OUTPUT && access.in_place && !flow_touches(&flow, rank, space, true))
            continue;
        if (is_in_heap(access, space))
            *place++ = (place_t){rank, SPACE_HEAP, offset_in_heap(plan, space, window)};
        else
            *place++ = (place_t){rank, space,
                                 flow_offset(&flow, plan->portions[rank], space) + window->offset};
    }
    return (int)(place - places);
}

typedef struct {
    const plan_t *plan;
    size_t phase;
    move_visitor_t *visit;
    void *context;
} walk_t;

static void combine(const walk_t *walk, int rank, int index)
{
    const plan_t *plan = walk->plan;
    window_t window;
    if (!find_window(&window, plan, rank, SPACE_INPUT, index, walk->phase))
        return;
    move_t move; /* It is large, so only the places in use are filled in. */
    move.bytes = window.bytes;
    move.sources = list_places(plan, SPACE_INPUT, &window, move.places);
    move.destinations = list_places(plan, SPACE_OUTPUT, &window, move.places + move.sources);
    if (move.destinations > 0)
        walk->visit(walk->context, &move);
}

static void combine_all(const walk_t *walk, int worker)
{
    const plan_t *plan = walk->plan;
    const bool is_pairwise = call_is_pairwise(plan->call);
    for (int index = 0; index < plan->flow_count; index++) {
        if (!is_pairwise && plan->flow_leaders[index] == worker)
            combine(walk, worker, index);
        /* Each rank starts with the one after itself, so that they do not all start on one link. */
        for (int i = 1; is_pairwise && plan->leaders[index] == worker && i <= plan->flow_count; i++)
            combine(walk, index, (index + i) % plan->flow_count);
    }
}

static void copy_through_heap(const walk_t *walk, int rank, space_t space)
{
    const plan_t *plan = walk->plan;

    for (int index = 0; index < plan->flow_count; index++) {
        window_t window;
        if (!find_window(&window, plan, rank, space, index, walk->phase) ||
            !flow_touches(window.flow, rank, space, plan->access[rank].in_place))
            continue;
        const place_t buffer = {
            rank, space, flow_offset(window.flow, plan->portions[rank], space) + window.offset};
        const place_t heap = {rank, SPACE_HEAP, offset_in_heap(plan, space, &window)};
        visit_copy(walk->visit, walk->context, space == SPACE_INPUT ? buffer : heap,
                   space == SPACE_INPUT ? heap : buffer, window.bytes);
    }
}

void plan_visit(const plan_t *plan, size_t phase, int worker, move_visitor_t *visit, void *context)
{
    const walk_t walk = {plan, phase, visit, context};
    const phase_kind_t kind = plan_phase_kind(plan, phase);
    if (kind == PHASE_COMBINE) {
        combine_all(&walk, worker);
        return;
    }
    const space_t space = kind == PHASE_COPY_IN ? SPACE_INPUT : SPACE_OUTPUT;
    for (int rank = 0; rank < plan->call->ranks; rank++) {
        const access_t access = plan->access[rank];
        if (worker == (access.copies_itself ? rank : plan->leaders[rank]) &&
            is_in_heap(access, space))
            copy_through_heap(&walk, rank, space);
    }
}

void plan_list_moves(const void *state, const step_t *step, move_visitor_t *visit, void *context)
{
    const plan_t *plan = state;
    plan_visit(plan, step->phase, plan->call->rank, visit, context);
}
