#include "schedule/plan.h"

#include "base/util.h"

/* Slices and windows are cut at multiples of this, which keeps elements and vectors whole. */
enum { GRAIN = 256 };

/* The heap is in quarters: input and output, each for even and for odd windows. */
enum { HEAP_AREAS = 4 };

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

static void add_flow(plan_t *plan, flow_t flow, int leader)
{
    plan->flows[plan->flow_count] = flow;
    plan->flow_leaders[plan->flow_count++] = leader;
}

static void share_out_flow(plan_t *plan)
{
    const flow_t whole = call_flow(plan->call, SPACE_INPUT, 0);
    size_t leaders = 0, done = 0;
    for (int rank = 0; rank < plan->call->ranks; rank++)
        leaders += plan->leaders[rank] == rank;
    for (int rank = 0; rank < plan->call->ranks && leaders > 0; rank++) {
        if (plan->leaders[rank] != rank)
            continue;
        const flow_t slice =
            flow_slice(whole, done, round_up(divide_up(whole.bytes - done, leaders--), GRAIN));
        add_flow(plan, slice, rank);
        done += slice.bytes;
    }
}

/* Returns the size of the longest. */
static size_t list_flows(plan_t *plan)
{
    const call_t *call = plan->call;
    plan->flow_count = call_is_pairwise(call) ? call->ranks : 0;
    if (call_is_pairwise(call))
        return plan->longest_flow;
    if (call_has_one_flow(call))
        share_out_flow(plan);
    for (int rank = 0; rank < call->ranks && !call_has_one_flow(call); rank++) {
        const flow_t flow = call_flow(call, SPACE_INPUT, rank);
        add_flow(plan, flow, plan->leaders[call_reduces(call) ? flow.to.first : flow.from.first]);
    }
    size_t longest = 0;
    for (int index = 0; index < plan->flow_count; index++)
        longest = max_size(longest, plan->flows[index].bytes);
    return longest;
}

void plan_make(plan_t *plan)
{
    plan->copies_in = plan->copies_out = false;
    plan->worker_count = 0;
    for (int rank = 0; rank < plan->call->ranks; rank++) {
        plan->copies_in |= plan->access[rank].input_in_heap;
        plan->copies_out |= plan->access[rank].output_in_heap;
        plan->workers[rank] = plan->leaders[rank] == rank || plan->access[rank].copies_itself;
        plan->worker_count += plan->workers[rank];
    }
    const size_t longest = max_size(1, list_flows(plan));
    plan->window =
        plan->copies_in || plan->copies_out
            ? round_down(plan->heap_bytes / HEAP_AREAS / max_size(1, plan->flow_count), GRAIN)
            : longest;
    plan->phases = divide_up(longest, plan->window) + plan->copies_in + plan->copies_out;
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
    flow_t flow;
    int slots[2]; /* Its place in the senders' heaps, and in the receivers'. */
    size_t number;
} window_t;

/*
 * The window that a rank's flow number `index` has in `phase`, if its first is due after `delay`
 * phases. It may be empty. A pairwise flow's size is from that rank's own portions, since across
 * hosts the rank knows no others.
 */
static window_t window_of(const plan_t *plan, int rank, space_t side, int index, size_t phase,
                          size_t delay)
{
    window_t window = {.slots = {index, index}, .number = phase - delay};
    if (call_is_pairwise(plan->call)) {
        window.flow = call_flow_of(plan->call, rank, plan->portions[rank], side, index);
        window.slots[SPACE_INPUT] = window.flow.to.first;
        window.slots[SPACE_OUTPUT] = window.flow.from.first;
    } else {
        window.flow = plan->flows[index];
    }
    window.flow = flow_slice(window.flow, phase < delay ? SIZE_MAX : window.number * plan->window,
                             plan->window);
    return window;
}

static place_t in_buffer(const plan_t *plan, int rank, space_t space, const window_t *window)
{
    return (place_t){rank, space, flow_offset(&window->flow, plan->portions[rank], space)};
}

static place_t in_heap(const plan_t *plan, int rank, space_t space, const window_t *window)
{
    size_t area = (space == SPACE_OUTPUT ? 2 : 0) + window->number % 2;
    return (place_t){rank, SPACE_HEAP,
                     (area * plan->flow_count + window->slots[space]) * plan->window};
}

/* Writes the places of the window's senders or receivers, and returns their number. */
static int list_places(const plan_t *plan, space_t space, const window_t *window, place_t places[])
{
    const ranks_t ranks = space == SPACE_INPUT ? window->flow.from : window->flow.to;
    int count = 0;
    for (int rank = ranks.first; rank < ranks.first + ranks.count; rank++) {
        if (flow_touches(&window->flow, rank, space, plan->access[rank].in_place))
            places[count++] = is_in_heap(plan->access[rank], space)
                                  ? in_heap(plan, rank, space, window)
                                  : in_buffer(plan, rank, space, window);
    }
    return count;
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
    const window_t window = window_of(plan, rank, SPACE_INPUT, index, walk->phase, plan->copies_in);
    move_t move; /* It is large, so only the places in use are filled in. */
    move.bytes = window.flow.bytes;
    move.sources = list_places(plan, SPACE_INPUT, &window, move.places);
    move.destinations = list_places(plan, SPACE_OUTPUT, &window, move.places + move.sources);
    if (move.bytes > 0 && move.destinations > 0)
        walk->visit(walk->context, &move);
}

static void combine_all(const walk_t *walk, int worker)
{
    const plan_t *plan = walk->plan;
    const bool is_pairwise = call_is_pairwise(plan->call);
    for (int index = 0; index < plan->flow_count; index++) {
        if (!is_pairwise && plan->flow_leaders[index] == worker)
            combine(walk, worker, index);
        for (int to = 0; is_pairwise && plan->leaders[index] == worker && to < plan->flow_count;
             to++)
            combine(walk, index, to);
    }
}

static void copy_through_heap(const walk_t *walk, int rank, space_t space)
{
    const plan_t *plan = walk->plan;
    const size_t delay = space == SPACE_INPUT ? 0 : plan->copies_in + 1;
    for (int index = 0; index < plan->flow_count; index++) {
        const window_t window = window_of(plan, rank, space, index, walk->phase, delay);
        if (!flow_touches(&window.flow, rank, space, plan->access[rank].in_place))
            continue;
        const place_t buffer = in_buffer(plan, rank, space, &window),
                      heap = in_heap(plan, rank, space, &window);
        visit_copy(walk->visit, walk->context, space == SPACE_INPUT ? buffer : heap,
                   space == SPACE_INPUT ? heap : buffer, window.flow.bytes);
    }
}

void plan_visit(const plan_t *plan, size_t phase, int worker, move_visitor_t *visit, void *context)
{
    const walk_t walk = {plan, phase, visit, context};
    combine_all(&walk, worker);
    for (int rank = 0; rank < plan->call->ranks; rank++) {
        const access_t access = plan->access[rank];
        if (worker != (access.copies_itself ? rank : plan->leaders[rank]))
            continue;
        for (space_t space = SPACE_INPUT; space <= SPACE_OUTPUT; space++) {
            if (is_in_heap(access, space))
                copy_through_heap(&walk, rank, space);
        }
    }
}

void plan_list_moves(const void *state, const step_t *step, move_visitor_t *visit, void *context)
{
    const plan_t *plan = state;
    plan_visit(plan, step->phase, plan->call->rank, visit, context);
}
