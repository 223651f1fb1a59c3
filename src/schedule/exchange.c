#include "schedule/exchange.h"

#include "kernels/launch.h"

#include <string.h>

/* A lane moves about this much in a step. On one GPU that keeps all ranks' slots in L2. */
#define STEP_BYTES_ON_ONE_GPU (32 * KIB)
#define STEP_BYTES (128 * KIB)

/* Without a vote, a rank does not know how many of a pairwise call's flows are long. */
#define UNVOTED_PAIRWISE_CHUNK (32 * KIB)

/* Each entry has an input slot and a result slot, for even and for odd chunks. */
enum { SLOTS_PER_ENTRY = 4 };

static unsigned log2_up(size_t value)
{
    return value > 1 ? 64 - (unsigned)__builtin_clzl(value - 1) : 0;
}

static unsigned log2_down(size_t value)
{
    return 63 - (unsigned)__builtin_clzl(value | 1);
}

static uint16_t data_mask_of(element_t element)
{
    return element == ELEMENT_I16_I32 ? 0xf3f3 : element_has_padding(element) ? 0x0fff : ALL_BYTES;
}

/* The vote has shown that the two ends of each flow agree on whether it is empty. */
static bool includes(const exchange_request_t *request, int rank)
{
    const call_t *call = request->call;
    if (call_is_sparse(call))
        return call->portions[rank].input.bytes > 0 || call->portions[rank].output.bytes > 0;
    return request->is_voted || !call_is_pairwise(call) || rank_set_has(&request->ranks, rank);
}

/* In a reduction, the flow that this rank would receive. */
static flow_t result_flow(const call_t *call)
{
    return call_flow(call, SPACE_OUTPUT, call_has_one_flow(call) ? 0 : call->rank);
}

/* Only the entries of the call's ranks are written, since the rest is large. */
static void begin(exchange_t *x, const exchange_request_t *request)
{
    const call_t *call = request->call;
    int slots[MAX_RANKS];
    memset(x, 0, offsetof(exchange_t, entries) + (size_t)call->ranks * sizeof *x->entries);
    x->kernel = (uint16_t)kernel_for(call->op, call->element);
    x->data_mask = data_mask_of(call->element);
    x->rank = (uint8_t)call->rank;
    x->sources = (uint8_t)(call_reduces(call) ? result_flow(call).from.count : 1);
    x->is_voted = request->is_voted;
    x->has_common_size = request->is_voted || !call_is_pairwise(call);
    x->longest = request->longest_flow;
    segment_slots(&request->heap->segment, request->team, slots);
    for (int rank = 0; rank < call->ranks; rank++) {
        x->heaps[rank] = (uint8_t)slots[rank];
        if (rank != call->rank && includes(request, rank))
            rank_set_add(&x->barrier.partners, rank);
    }
}

static exchange_entry_t entry_of(const call_t *call, const flow_t *sent, const flow_t *expected)
{
    return (exchange_entry_t){
        call->input.address + flow_offset(sent, call->portions, SPACE_INPUT),
        call->output.address + flow_offset(expected, call->portions, SPACE_OUTPUT),
        sent->bytes,
        expected->bytes,
    };
}

/* Makes each entry what goes to a rank and what comes from it. */
static void list_pairs(exchange_t *x, const exchange_request_t *request)
{
    const call_t *call = request->call;
    for (int rank = 0; rank < call->ranks; rank++) {
        if (!includes(request, rank))
            continue;
        const flow_t sent = call_flow_between(call, SPACE_INPUT, rank);
        const flow_t expected = call_flow_between(call, SPACE_OUTPUT, rank);
        x->entries[rank] = entry_of(call, &sent, &expected);
        x->longest = max_size(x->longest, max_size(sent.bytes, expected.bytes));
    }
}

static unsigned whole_warps(size_t threads)
{
    return (unsigned)min_size(BLOCK_THREADS, round_up(threads, WARP_THREADS));
}

void exchange_make_packets(exchange_launch_t *launch, const exchange_request_t *request)
{
    const int ranks = request->call->ranks;
    exchange_t *x = &launch->argument;
    begin(x, request);
    list_pairs(x, request);
    /* A rank that has no part in the longest flow still has to launch as many blocks. */
    if (!call_is_pairwise(request->call))
        x->longest = call_longest_flow(request->call);
    /* The result of an exclusive scan has no part of the rank's own. */
    if (call_reduces(request->call) && x->sources == x->rank)
        x->entries[x->rank].expected = result_flow(request->call).bytes;
    if (request->has_layouts) {
        tiling_init(&x->tiling, request->call, 0, 0);
        x->entries[x->rank].expected *= !request->call->in_place;
    }
    x->capacity = (uint32_t)heap_packet_limit(ranks);
    x->width_shift =
        (uint8_t)log2_up(divide_up(min_size(x->longest, PACKET_BLOCK_BYTES), VECTOR_BYTES));
    launch->is_pipeline = false;
    launch->blocks = (unsigned)max_size(1, divide_up(x->longest, PACKET_BLOCK_BYTES));
    launch->threads = whole_warps((size_t)ranks << x->width_shift);
}

static void shape_pairwise(exchange_t *x, const exchange_request_t *request)
{
    list_pairs(x, request);
    x->pipeline.combined = x->entries[x->rank].sent;
    x->pipeline.entry_count = (uint8_t)request->call->ranks;
    x->pipeline.source = x->rank;
    x->pipeline.last_delay = x->pipeline.is_pairwise = 1;
}

/* Gives `owner` a flow to combine. Every rank does this for every flow. */
static void add_flow(exchange_t *x, const call_t *call, flow_t flow, int owner)
{
    pipeline_shape_t *shape = &x->pipeline;
    const bool gathers = flow.from.count > 1 || flow.from.first != owner;
    const bool publishes = flow.to.count > 1 || flow.to.first != owner;
    exchange_entry_t *entry = &x->entries[owner];
    *entry = entry_of(call, &flow, &flow);
    entry->sent *= flow_touches(&flow, call->rank, SPACE_INPUT, call->in_place);
    entry->expected *= flow_touches(&flow, call->rank, SPACE_OUTPUT, call->in_place);
    x->longest = max_size(x->longest, flow.bytes);
    shape->combine_delay |= gathers;
    shape->last_delay = (uint8_t)max_size(shape->last_delay, (size_t)gathers + publishes);
    if (owner != call->rank)
        return;
    shape->combined = flow.bytes;
    shape->source = (uint8_t)flow.from.first;
    shape->publishes = publishes;
}

/*
 * A root that took a slice would have that slice's traffic on its link, beside the whole vector.
 * It takes all of the flow where that costs its link nothing more: through the switch, with one
 * other rank, and in a copy within one GPU.
 */
static void add_slices_of_flow(exchange_t *x, const exchange_request_t *request)
{
    const call_t *call = request->call;
    const flow_t whole = call_flow(call, SPACE_INPUT, 0);
    const int root = call_has_root(call) ? call->root : -1;
    if (root >= 0 &&
        (request->multicasts || call->ranks <= 2 || (request->is_one_gpu && whole.is_copy))) {
        x->pipeline.first_entry = (uint8_t)root;
        x->pipeline.entry_count = 1;
        add_flow(x, call, whole, root);
        return;
    }
    const size_t slice = round_up(divide_up(whole.bytes, (size_t)call->ranks - (root >= 0)), GRAIN);
    size_t done = 0;
    for (int rank = 0; rank < call->ranks; rank++) {
        if (rank == root)
            continue;
        add_flow(x, call, flow_slice(whole, done, slice), rank);
        done += slice;
    }
}

static void shape_flows(exchange_t *x, const exchange_request_t *request)
{
    const call_t *call = request->call;
    x->pipeline.entry_count = (uint8_t)call->ranks;
    if (call_has_one_flow(call))
        add_slices_of_flow(x, request);
    for (int rank = 0; rank < call->ranks && !call_has_one_flow(call); rank++)
        add_flow(x, call, call_flow(call, SPACE_INPUT, rank), rank);
    if (request->multicasts) {
        x->pipeline.combine_delay = 1;
        x->pipeline.last_delay = 2;
    }
}

/* A short call has small chunks, so that it has many lanes and only one chunk in each. */
static void choose_chunks(exchange_t *x, const exchange_request_t *request)
{
    pipeline_shape_t *shape = &x->pipeline;
    const size_t slots = heap_data_bytes(request->heap) / SLOTS_PER_ENTRY / shape->entry_count;
    const size_t lanes = min_size(request->lanes, slots / WARP_TILE_BYTES);
    const size_t step =
        request->is_one_gpu && request->is_voted ? STEP_BYTES_ON_ONE_GPU : STEP_BYTES;
    const unsigned wanted = x->has_common_size
                                ? (unsigned)min_size(log2_down(step / shape->entry_count),
                                                     log2_up(divide_up(x->longest, lanes)))
                                : log2_down(UNVOTED_PAIRWISE_CHUNK);
    shape->chunk_shift =
        (uint8_t)min_size(max_size(wanted, log2_down(WARP_TILE_BYTES)), log2_down(slots / lanes));
    shape->chunk = 1U << shape->chunk_shift;
    shape->lanes = (uint16_t)lanes;
    shape->slots = (uint32_t)(request->heap->data_offset - HEAP_BARRIER);
}

void exchange_make_pipeline(exchange_launch_t *launch, const exchange_request_t *request)
{
    exchange_t *x = &launch->argument;
    pipeline_shape_t *shape = &x->pipeline;
    begin(x, request);
    if (call_is_pairwise(request->call))
        shape_pairwise(x, request);
    else
        shape_flows(x, request);
    if (request->has_layouts) {
        tiling_init(&x->tiling, request->call, request->row_bytes, x->longest);
        x->longest = tiling_count_tiles(&x->tiling, x->longest) * WARP_TILE_BYTES;
    }
    choose_chunks(x, request);
    /* Through the switch, the last stage reads only the rank's own heap. */
    shape->ends_in_barrier = request->ends_in_barrier && !request->multicasts;

    const size_t busy_lanes =
        max_size(1, min_size(shape->lanes, divide_up(x->longest, shape->chunk)));
    const size_t tiles = shape->entry_count * divide_up(shape->chunk, WARP_TILE_BYTES);
    launch->is_pipeline = true;
    launch->blocks = (unsigned)(request->sms ? min_size(request->sms, busy_lanes) : busy_lanes);
    launch->threads = whole_warps(max_size(
        max_size(tiles * WARP_THREADS, shape->chunk / VECTOR_BYTES), (size_t)request->call->ranks));
}

/* A few places stay free, since one block that has to wait for a place delays its whole lane. */
unsigned exchange_lanes(const topology_t *topology, unsigned sharers)
{
    const size_t resident = (size_t)topology->multiprocessors * BLOCKS_PER_MULTIPROCESSOR;
    return (unsigned)min_size(max_size(1, (resident - resident / 32) / sharers),
                              topology->is_one_gpu ? MAX_LANES : topology->lockstep_blocks);
}

/* Whether some rank's result would cover more than the first block, if it were in place. */
static bool may_overwrite_other_offsets(const call_t *call)
{
    size_t first = 0;
    for (int rank = 0; rank < call->ranks && !first; rank++)
        first = call_flow(call, SPACE_INPUT, rank).bytes;
    return call_reduces(call) && !call_has_one_flow(call) && call_longest_flow(call) > first;
}

/*
 * In place, a scatter's result goes to the start of its input. A block may write only offsets that
 * it has read itself, as it does while the result lies within the first flow. A longer result goes
 * to the rank's own flow instead, and later steps shift it down through the heap.
 */
static void avoid_overwriting(exchange_schedule_t *s, const heap_t *heap)
{
    exchange_entry_t *own = &s->launch.argument.entries[s->call->rank];
    if (!s->call->in_place || own->expected == 0)
        return;
    s->shift = own->input - own->output;
    s->window = round_down(heap_data_bytes(heap), GRAIN);
    own->output = own->input;
}

static size_t result_bytes(const exchange_schedule_t *s)
{
    return s->launch.argument.entries[s->call->rank].expected;
}

static bool next_step(void *state, size_t number, step_t *step)
{
    exchange_schedule_t *s = state;
    const size_t steps = s->shift ? 1 + 2 * divide_up(result_bytes(s), s->window) : 1;
    step->kind = number == 0 ? STEP_EXCHANGE : STEP_MOVES;
    step->exchange = &s->launch;
    step->phase = number - 1;
    step->kernel = (kernel_t)s->launch.argument.kernel;
    step->await = s->await;
    step->defers_wait = number + 1 < steps;
    return number < steps;
}

static void list_shift(const void *state, const step_t *step, move_visitor_t *visit, void *context)
{
    const exchange_schedule_t *s = state;
    const size_t offset = step->phase / 2 * s->window;
    const place_t heap = {s->call->rank, SPACE_HEAP, 0};
    const place_t from = {s->call->rank, SPACE_OUTPUT, s->shift + offset};
    const place_t to = {s->call->rank, SPACE_OUTPUT, offset};
    visit_copy(visit, context, step->phase % 2 ? heap : from, step->phase % 2 ? to : heap,
               min_size(s->window, result_bytes(s) - offset));
}

void exchange_schedule_init(exchange_schedule_t *s, executor_t *executor, team_t *team, gpu_t *gpu,
                            exchange_request_t *request, await_t await)
{
    static const schedule_t methods = {next_step, .list_moves = list_shift};
    const call_t *call = request->call;
    const heap_t *heap = request->heap;
    const size_t longest = call_is_pairwise(call) ? request->longest_flow : call_longest_flow(call);
    const bool is_small = !request->multicasts && longest <= heap_packet_limit(call->ranks) &&
                          longest <= (size_t)request->lanes * PACKET_BLOCK_BYTES;
    const bool may_shift =
        (!is_small || longest > PACKET_BLOCK_BYTES) && may_overwrite_other_offsets(call);
    request->team = team;
    request->is_voted = true;
    request->ends_in_barrier = await != AWAIT_WORKERS || may_shift;
    (is_small ? exchange_make_packets : exchange_make_pipeline)(&s->launch, request);
    s->call = call;
    s->await = await;
    s->shift = 0;
    if (may_shift)
        avoid_overwriting(s, heap);

    executor_init(executor, &methods, s, call, team, gpu);
    executor->uses_flags = true;
    executor->crosses_gpus = !request->is_one_gpu;
    executor->heap = heap;
    executor->blocks = request->lanes;
    executor->may_pause = await == AWAIT_WORKERS && s->shift == 0; /* A shift would not wait. */
    executor->table.multicasts = request->multicasts;
    executor->table.bases[call->rank][SPACE_OUTPUT] = call->output.address;
    executor->table.bases[call->rank][SPACE_HEAP] =
        segment_address(&heap->segment, heap->segment.own_slot) + heap->data_offset;
}
