/* The leader schedule, which nccl.h describes. */
#include "schedule/nccl.h"
#include "schedule/symmetric.h"

/* The rows of the address table are the group's members. */
static place_t in_heap(const leader_schedule_t *s, leader_pass_t pass, int member, space_t space,
                       size_t offset)
{
    const size_t area = 2 * (size_t)pass.is_odd + (space == SPACE_OUTPUT);
    return (place_t){member, SPACE_HEAP, area * s->area + offset};
}

typedef struct {
    move_visitor_t *visit;
    void *context;
} visitor_t;

/*
 * Visits the copy of a window from this rank's input to the heap, or from the heap to its output.
 */
static void copy_window(const leader_schedule_t *s, const flow_t *window, space_t space,
                        place_t heap, visitor_t visitor)
{
    const place_t buffer = {s->member, space, flow_offset(window, s->call->portions, space)};
    visit_copy(visitor.visit, visitor.context, space == SPACE_INPUT ? buffer : heap,
               space == SPACE_INPUT ? heap : buffer, window->bytes);
}

/*
 * Unless a call is pairwise, its flows laid end to end are a vector, and a pass takes the next
 * `area` bytes of that. Data that is only copied goes straight to the leader's heap, and all
 * results come from there.
 */

/*
 * The part in this pass of a flow that begins at `start` in the vector. *offset is its place in
 * the area.
 */
static flow_t vector_window(const leader_schedule_t *s, leader_pass_t pass, flow_t flow,
                            size_t start, size_t *offset)
{
    *offset = start > pass.offset ? min_size(start - pass.offset, s->area) : 0;
    return flow_slice(flow, start > pass.offset ? 0 : pass.offset - start, s->area - *offset);
}

static void copy_vector(const leader_schedule_t *s, leader_pass_t pass, space_t space,
                        visitor_t visitor)
{
    const call_t *call = s->call;
    const int owner = space == SPACE_INPUT && call_reduces(call) ? s->member : 0;
    size_t start = 0, offset;
    for (int index = 0; index < call_flow_count(call); index++) {
        const flow_t flow = call_flow(call, space, index);
        const flow_t window = vector_window(s, pass, flow, start, &offset);
        if (flow_touches(&flow, call->rank, space, call->in_place))
            copy_window(s, &window, space, in_heap(s, pass, owner, space, offset), visitor);
        start += flow.bytes;
    }
}

/* The leader reduces its group's inputs into its own. */
static void combine_vector(const leader_schedule_t *s, visitor_t visitor)
{
    move_t move;
    move.bytes = min_size(s->area, s->call->bytes - s->current.offset);
    move.sources = s->topology->group_size;
    move.destinations = 1;
    for (int member = 0; member <= move.sources; member++)
        move.places[member] =
            in_heap(s, s->current, member == move.sources ? 0 : member, SPACE_INPUT, 0);
    if (move.sources > 1 && call_reduces(s->call))
        visitor.visit(visitor.context, &move);
}

static int root_gpu(const leader_schedule_t *s, const flow_t *flow)
{
    return topology_gpu(s->topology, call_reduces(s->call) ? flow->to.first : flow->from.first);
}

/* Consecutive flows whose roots share a GPU become one operation. */
static void transfer_vector(const leader_schedule_t *s, const address_table_t *table,
                            nccl_group_t *group)
{
    const int count = call_flow_count(s->call);
    size_t start = 0, offset;
    for (int index = 0; index < count;) {
        flow_t run = call_flow(s->call, SPACE_INPUT, index++);
        for (; index < count; index++) {
            const flow_t flow = call_flow(s->call, SPACE_INPUT, index);
            if (root_gpu(s, &flow) != root_gpu(s, &run))
                break;
            run.bytes += flow.bytes;
        }
        const flow_t window = vector_window(s, s->current, run, start, &offset);
        nccl_group_add_flow(group, &window,
                            address_of(table, in_heap(s, s->current, 0, SPACE_INPUT, offset)),
                            address_of(table, in_heap(s, s->current, 0, SPACE_OUTPUT, offset)));
        start += run.bytes;
    }
}

/*
 * In a pairwise call, ranks a and b exchange in turn (a + b) mod p. So each sends a window in the
 * pass in which it gets the one that replaces it, as a call in place needs. A pass is one window
 * of a batch of turns. Both ends of a flow know its size, so a group leaves out the passes in which
 * it has nothing, and no rank needs to know the size of the whole. If every rank has a GPU of its
 * own and few neighbours, there is one batch, with a turn for each neighbour.
 */

/* More turns would make the windows too small for a network. */
enum { MOST_TURNS = 64 };

static int turns_per_batch(const leader_schedule_t *s)
{
    return s->call->ranks < MOST_TURNS ? s->call->ranks : MOST_TURNS;
}

static int turns_in(const leader_schedule_t *s, leader_pass_t pass)
{
    if (s->is_by_partner)
        return pass.batch == 0 ? s->call->partner_count : 0;
    int turns = turns_per_batch(s), left = s->call->ranks - pass.batch * turns;
    return left < turns ? left : turns;
}

static size_t window_bytes(const leader_schedule_t *s)
{
    return call_is_pairwise(s->call) ? round_down(s->area / (size_t)turns_per_batch(s), GRAIN)
                                     : s->area;
}

/* What one member sends or receives in one turn of a pass. */
typedef struct {
    int partner;
    flow_t window;
    place_t heap;
} transfer_t;

static transfer_t transfer_of(const leader_schedule_t *s, leader_pass_t pass, int turn, int member,
                              space_t side)
{
    const int ranks = s->call->ranks, rank = s->topology->group[member];
    const int sum = pass.batch * turns_per_batch(s) + turn;
    const int partner =
        s->is_by_partner ? s->call->partners[turn] : sum - rank + (sum < rank ? ranks : 0);
    const portion_t *portions =
        s->is_by_partner ? s->call->portions : s->portions + (size_t)member * ranks;
    const flow_t flow = call_flow_of(s->call, rank, portions, side, partner);
    return (transfer_t){partner, flow_slice(flow, pass.offset, window_bytes(s)),
                        in_heap(s, pass, member, side, (size_t)turn * window_bytes(s))};
}

/* The rank's place in this group, or -1. */
static int member_of(const leader_schedule_t *s, int rank)
{
    int member = s->topology->group_size - 1;
    while (member >= 0 && s->topology->group[member] != rank)
        member--;
    return member;
}

static bool has_transfers(const leader_schedule_t *s, leader_pass_t pass)
{
    for (int turn = 0; turn < turns_in(s, pass); turn++) {
        for (int member = 0; member < s->topology->group_size; member++) {
            if (transfer_of(s, pass, turn, member, SPACE_INPUT).window.bytes > 0 ||
                transfer_of(s, pass, turn, member, SPACE_OUTPUT).window.bytes > 0)
                return true;
        }
    }
    return false;
}

static void copy_pairwise(const leader_schedule_t *s, leader_pass_t pass, space_t space,
                          visitor_t visitor)
{
    for (int turn = 0; turn < turns_in(s, pass); turn++) {
        const transfer_t transfer = transfer_of(s, pass, turn, s->member, space);
        copy_window(s, &transfer.window, space, transfer.heap, visitor);
    }
}

/* The leader copies what its group's members send to each other. */
static void combine_pairwise(const leader_schedule_t *s, visitor_t visitor)
{
    for (int turn = 0; turn < turns_in(s, s->current); turn++) {
        for (int member = 0; member < s->topology->group_size; member++) {
            const transfer_t sent = transfer_of(s, s->current, turn, member, SPACE_INPUT);
            const int other = member_of(s, sent.partner);
            if (other >= 0)
                visit_copy(visitor.visit, visitor.context, sent.heap,
                           transfer_of(s, s->current, turn, other, SPACE_OUTPUT).heap,
                           sent.window.bytes);
        }
    }
}

static void add_transfer(const leader_schedule_t *s, int turn, int member, space_t side,
                         const address_table_t *table, nccl_group_t *group)
{
    const transfer_t transfer = transfer_of(s, s->current, turn, member, side);
    if (member_of(s, transfer.partner) < 0)
        nccl_group_add_pairwise(group, side, transfer.partner, address_of(table, transfer.heap),
                                transfer.window.bytes);
}

/*
 * Between two GPUs, NCCL matches transfers in order, which here is that of their senders' ranks. As
 * the members ascend their partners descend, apart from one wrap, so the receives start there.
 */
static void transfer_turn(const leader_schedule_t *s, int turn, const address_table_t *table,
                          nccl_group_t *group)
{
    const int members = s->topology->group_size;
    int lowest = 0;
    for (int member = 0; member < members; member++) {
        add_transfer(s, turn, member, SPACE_INPUT, table, group);
        if (transfer_of(s, s->current, turn, member, SPACE_INPUT).partner <
            transfer_of(s, s->current, turn, lowest, SPACE_INPUT).partner)
            lowest = member;
    }
    for (int i = 0; i < members; i++)
        add_transfer(s, turn, (lowest + members - i) % members, SPACE_OUTPUT, table, group);
}

/* Makes `next` the following pass in which the group has work, if there is one. */
static void advance(leader_schedule_t *s)
{
    leader_pass_t *next = &s->next;
    s->last = s->current;
    s->current = *next;
    next->offset += next->exists ? window_bytes(s) : 0;
    next->is_odd ^= next->exists;
    if (!call_is_pairwise(s->call)) {
        next->exists = next->offset < s->call->bytes;
        return;
    }
    for (; turns_in(s, *next) > 0 && !has_transfers(s, *next); next->batch++)
        next->offset = 0;
    next->exists = turns_in(s, *next) > 0;
}

static bool next_step(void *state, size_t number, step_t *step)
{
    leader_schedule_t *s = state;
    const call_t *call = s->call;
    if (call_is_pairwise(call) && !s->is_by_partner && number == 0) {
        *step = (step_t){STEP_GATHER_PORTIONS, .gathered = s->portions};
        return true;
    }
    advance(s);
    if (s->member == 0 && s->current.exists)
        *step = (step_t){STEP_NCCL, .kernel = kernel_for(call->op, call->element)};
    else
        *step = (step_t){STEP_MOVES, .kernel = KERNEL_COPY_U8};
    step->await = AWAIT_WORKERS;
    return s->last.exists || s->current.exists || s->next.exists;
}

/*
 * In place the copies do not collide: a result never lies further on in a buffer than the input
 * that it came from.
 */
static void list_moves(const void *state, const step_t *step, move_visitor_t *visit, void *context)
{
    const leader_schedule_t *s = state;
    const bool is_pairwise = call_is_pairwise(s->call);
    const visitor_t visitor = {visit, context};
    if (step->kind == STEP_NCCL)
        (is_pairwise ? combine_pairwise : combine_vector)(s, visitor);
    if (s->last.exists)
        (is_pairwise ? copy_pairwise : copy_vector)(s, s->last, SPACE_OUTPUT, visitor);
    if (s->next.exists)
        (is_pairwise ? copy_pairwise : copy_vector)(s, s->next, SPACE_INPUT, visitor);
}

static void list_transfers(const void *state, const address_table_t *table, nccl_group_t *group)
{
    const leader_schedule_t *s = state;
    if (!call_is_pairwise(s->call))
        transfer_vector(s, table, group);
    for (int turn = 0; call_is_pairwise(s->call) && turn < turns_in(s, s->current); turn++)
        transfer_turn(s, turn, table, group);
}

bool leader_schedule_has_few_partners(const call_t *call)
{
    return call->partners && call->partner_count <= MOST_TURNS;
}

void leader_schedule_init(leader_schedule_t *s, executor_t *executor, const call_t *call,
                          const topology_t *topology, team_t *group, gpu_t *gpu, const heap_t *heap,
                          portion_t portions[], bool have_few_partners)
{
    static const schedule_t methods = {next_step, list_moves, list_transfers};
    *s = (leader_schedule_t){call,
                             topology,
                             group->rank,
                             portions,
                             .area = round_down(topology->heap_size / 4, KIB),
                             .is_by_partner =
                                 have_few_partners && topology->gpu_count == call->ranks};
    executor_init(executor, &methods, s, call, group, gpu);
    executor->uses_flags = true;
    view_t view;
    view_heap(&view, heap, group);
    for (int member = 0; member < group->size; member++)
        executor->table.bases[member][SPACE_HEAP] = view_address(&view, member);
    executor->table.bases[group->rank][SPACE_INPUT] = call->input.address;
    executor->table.bases[group->rank][SPACE_OUTPUT] = call->output.address;
}
