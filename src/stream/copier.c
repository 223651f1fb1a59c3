#include "stream/copier.h"

#include "kernels/launch.h"
#include "memory/symmetric.h"
#include "team/barrier.h"

/* A copy engine rests for a microsecond or two between copies. */
#define SHORTEST_COPY_SECONDS 5e-6

/* Each half of the slots has one for each other rank. The last slot holds an Allreduce's result. */
static size_t slot_bytes(const stream_call_t *api)
{
    return round_down(heap_data_bytes(api->team->heap) / (2 * (size_t)api->ranks - 1), GRAIN);
}

static uint64_t slot_address(const copier_t *copier, int owner, int slot)
{
    return view_address(&copier->heap, owner) + (size_t)slot * slot_bytes(copier->api);
}

static uint64_t inbox(const copier_t *copier, int receiver, int sender)
{
    const int others = copier->api->ranks - 1;
    return slot_address(copier, receiver,
                        (int)(copier->windows % 2) * others + sender - (sender > receiver));
}

static uint64_t result_slot(const copier_t *copier, int owner)
{
    return slot_address(copier, owner, 2 * (copier->api->ranks - 1));
}

/* The part of a reduction's input that a rank sums. */
static extent_t piece_of(const call_t *call, int rank)
{
    if (call->collective != ALLREDUCE)
        return call->portions[rank].input;
    const size_t each = round_up(divide_up(call->bytes, (size_t)call->ranks), GRAIN);
    const size_t offset = min_size(call->bytes, (size_t)rank * each);
    return (extent_t){offset, min_size(each, call->bytes - offset)};
}

size_t copier_longest_piece(const call_t *call)
{
    return call->collective == ALLREDUCE ? piece_of(call, 0).bytes : call_longest_flow(call);
}

/* Returns false unless the buffer is symmetric. */
static bool view_buffer(const stream_call_t *api, const buffer_t *buffer, view_t *view)
{
    const segment_t *segment =
        api->options.flags & SHUNT_SYMMETRIC ? symmetric_containing(buffer) : NULL;
    return view_make(view, segment,
                     segment ? buffer->address - segment_address(segment, segment->own_slot) : 0,
                     &api->team->team);
}

size_t copier_copy_bytes(const stream_call_t *api, const call_t *call)
{
    const shunt_team_t *team = api->team;
    if (!team->heap || !team->topology.has_own_gpus || api->ranks == 1 || call_is_pairwise(call))
        return 0;
    if (team->multicasts_all && segment_multicast(&team->heap->segment))
        return 0;
    const size_t longest = copier_longest_piece(call);
    if (call_reduces(call))
        return min_size(longest, slot_bytes(api));
    return longest <= heap_data_bytes(team->heap) || view_buffer(api, &call->output, &(view_t){0})
               ? longest
               : 0;
}

bool copier_is_efficient(const shunt_team_t *team, size_t copy_bytes)
{
    return (double)copy_bytes >= SHORTEST_COPY_SECONDS * team->rates.link;
}

copier_t copier_begin(stream_call_t *api, CUstream stream)
{
    copier_t copier = {api, stream, .status = SHUNT_OK};
    view_heap(&copier.heap, api->team->heap, &api->team->team);
    return copier;
}

static void copy(copier_t *copier, uint64_t to, uint64_t from, size_t bytes, CUstream stream)
{
    if (copier->status == SHUNT_OK && bytes > 0)
        copier->status = CUDA_CALL(MemcpyAsync, to, from, bytes, stream);
}

static void order(copier_t *copier, CUstream earlier, CUstream later)
{
    if (copier->status == SHUNT_OK)
        copier->status = side_streams_order(&copier->api->team->streams, earlier, later);
}

/* The copies' stream then waits for all that `earlier` has. */
static void fork_copies(copier_t *copier, CUstream earlier)
{
    order(copier, earlier, copier->api->team->streams.copies);
    copier->has_forked |= copier->status == SHUNT_OK;
}

/* The copies' stream is joined even after a failure, since a capture can end only so. */
void copier_await_copies(copier_t *copier)
{
    const side_streams_t *streams = &copier->api->team->streams;
    const shunt_status_t joined = copier->has_forked
                                      ? side_streams_order(streams, streams->copies, copier->stream)
                                      : SHUNT_OK;
    copier->status = copier->status == SHUNT_OK ? joined : copier->status;
}

/* Work within the GPU: the sources' addresses, and then the destinations'. */
typedef struct {
    kernel_t kernel;
    size_t bytes;
    unsigned sms;
    int sources, destinations;
    uint64_t addresses[MAX_RANKS + 2];
} local_move_t;

/* One kernel makes the move, which may be empty, and then waits for the same on all ranks. */
static void move_and_synchronize(copier_t *copier, const local_move_t *move)
{
    shunt_team_t *team = copier->api->team;
    if (copier->status != SHUNT_OK)
        return;
    barrier_t barrier = heap_barrier(team->heap, false, team->timeout_ns);
    barrier.alarm = host_barrier_flag(&team->team);
    barrier.failure_value = flag_byte_of(VERDICT_BROKEN_BARRIER);
    for (int rank = 0; rank < team->team.size; rank++) {
        if (rank != team->team.rank)
            rank_set_add(&barrier.partners, rank);
    }
    launch_t launch;
    launch_begin(&launch, team->gpu, &module_get(team->gpu)->kernels[move->kernel], true);
    launch_on_stream(&launch, &barrier, copier->stream, move->sms);
    if (move->bytes > 0 && move->destinations > 0)
        launch_add(&launch, move->bytes, move->addresses, move->sources, move->destinations);
    copier->status = launch_end(&launch, &(launch_completion_t){.syncs = SYNC_PAIRWISE});
    copier->has_begun |= launch.kernels > 0;
    copier->api->has_begun |= copier->has_begun;
    copier->needs_last_barrier = false;
}

static void synchronize(copier_t *copier)
{
    move_and_synchronize(copier, &(local_move_t){.kernel = kernel_for(OP_COPY, ELEMENT_U8)});
}

shunt_status_t copier_end(copier_t *copier)
{
    if (copier->has_forked && copier->status != SHUNT_OK)
        copier_await_copies(copier);
    if (copier->needs_last_barrier)
        synchronize(copier);
    return copier->status;
}

void copier_offer_block(copier_t *copier, const call_t *call, unsigned sms)
{
    const extent_t own = call->portions[call->rank].output;
    view_buffer(copier->api, &call->output, &copier->blocks);
    local_move_t move = {kernel_for(OP_COPY, ELEMENT_U8), own.bytes, sms, .sources = 1,
                         .addresses = {call->input.address}};
    if (call->input.address != call->output.address + own.offset)
        move.addresses[++move.destinations] = call->output.address + own.offset;
    if (!copier->blocks.segment)
        move.addresses[++move.destinations] = view_address(&copier->heap, call->rank);
    move_and_synchronize(copier, &move);
    copier->needs_last_barrier = true;
}

void copier_pull_block(copier_t *copier, const call_t *call, int from)
{
    const extent_t block = call->portions[from].output;
    copy(copier, call->output.address + block.offset,
         copier->blocks.segment ? view_address(&copier->blocks, from) + block.offset
                                : view_address(&copier->heap, from),
         block.bytes, copier->stream);
}

/* The bytes of a rank's piece that a window has, as a range of the input. */
static extent_t part_of(const call_t *call, int rank, extent_t window)
{
    const extent_t piece = piece_of(call, rank);
    const size_t before = min_size(window.offset, piece.bytes);
    return (extent_t){piece.offset + before, min_size(window.bytes, piece.bytes - before)};
}

/* In step s a rank sends to the one s above it, so that every link is busy in every step. */
static void push_window(copier_t *copier, const call_t *call, extent_t window)
{
    for (int step = 1; step < call->ranks; step++) {
        const int to = (call->rank + step) % call->ranks;
        const extent_t part = part_of(call, to, window);
        copy(copier, inbox(copier, to, call->rank), call->input.address + part.offset, part.bytes,
             copier->api->team->streams.copies);
    }
    /* The next window reuses the last one's slots, whose sums have ended in a barrier. */
    fork_copies(copier, copier->stream);
}

static void sum_window(copier_t *copier, const call_t *call, extent_t window, unsigned sms)
{
    const extent_t own = part_of(call, call->rank, window);
    const bool is_for_all = call->collective == ALLREDUCE;
    local_move_t move = {kernel_for(call->op, call->element), own.bytes, sms, call->ranks,
                         .destinations = 1 + is_for_all};
    for (int rank = 0; rank < call->ranks; rank++)
        move.addresses[rank] =
            rank == call->rank ? call->input.address + own.offset : inbox(copier, call->rank, rank);
    move.addresses[call->ranks] = call->output.address + (is_for_all ? own.offset : window.offset);
    move.addresses[call->ranks + 1] = result_slot(copier, call->rank);
    move_and_synchronize(copier, &move);
}

/* The next window's first barrier keeps its sums from overwriting what this reads. */
static void pull_results(copier_t *copier, const call_t *call, extent_t window)
{
    for (int step = 1; step < call->ranks; step++) {
        const int from = stream_call_sender(copier->api, step);
        const extent_t part = part_of(call, from, window);
        copy(copier, call->output.address + part.offset, result_slot(copier, from), part.bytes,
             copier->stream);
    }
    copier->needs_last_barrier = true;
}

/* Windows are of equal size, so that none is left with short copies. */
void copier_reduce(copier_t *copier, const call_t *call, CUstream producer, unsigned sms)
{
    const size_t longest = copier_longest_piece(call);
    if (longest == 0)
        return;
    const size_t windows = divide_up(longest, slot_bytes(copier->api));
    extent_t window = {0, round_up(divide_up(longest, windows), GRAIN)};
    /* A rank may still be using its heap for an earlier call with other partners. */
    if (!copier->has_begun) {
        synchronize(copier);
        fork_copies(copier, copier->stream);
    }
    fork_copies(copier, producer);
    do {
        push_window(copier, call, window);
        copier_await_copies(copier);
        synchronize(copier);
        sum_window(copier, call, window, sms);
        if (call->collective == ALLREDUCE)
            pull_results(copier, call, window);
        copier->windows++;
        window.offset += window.bytes;
    } while (window.offset < longest && copier->status == SHUNT_OK);
}

bool copier_can_pull_pieces(const stream_call_t *api, const call_t *call)
{
    const size_t bytes = copier_longest_piece(call);
    return bytes > 0 && bytes * (size_t)call->ranks == call->input.bytes &&
           bytes <= heap_data_bytes(api->team->heap) &&
           view_buffer(api, &call->input, &(view_t){0});
}

static int pieces_in_heap(const copier_t *copier, const call_t *call)
{
    const size_t room = heap_data_bytes(copier->api->team->heap) / copier_longest_piece(call);
    return (int)min_size(room, (size_t)call->ranks);
}

/* The first pieces land in the heap, and each later one where a piece of as many steps ago lay. */
static uint64_t landing_of(const copier_t *copier, const call_t *call, int step)
{
    const int lag = pieces_in_heap(copier, call);
    return step <= lag ? view_address(&copier->heap, call->rank) +
                             (size_t)(step - 1) * copier_longest_piece(call)
                       : call->input.address +
                             piece_of(call, (call->rank + step - lag) % call->ranks).offset;
}

/*
 * After the barrier every rank has produced this step's piece. The pulls have a stream of their
 * own, so that the link does not rest meanwhile. A piece lands in the input only after a barrier
 * that follows the pull of what lay there. If the heap holds two pieces or more, that pull is not
 * the latest, and so the barrier runs beside the latest.
 */
void copier_pull_piece(copier_t *copier, const call_t *call, CUstream producer, int step)
{
    const extent_t own = piece_of(call, call->rank);
    const int from = stream_call_sender(copier->api, step);
    const int lag = pieces_in_heap(copier, call);
    CUstream copies = copier->api->team->streams.copies;
    view_buffer(copier->api, &call->input, &copier->blocks);
    if (lag == 1 && step > 1)
        copier_await_copies(copier);
    order(copier, producer, copier->stream);
    synchronize(copier);
    fork_copies(copier, copier->stream);
    if (lag > 1 && step >= lag)
        copier_await_copies(copier);
    copy(copier, landing_of(copier, call, step), view_address(&copier->blocks, from) + own.offset,
         own.bytes, copies);
}

/* These go before the next chunk's pieces, and keep the link busy while those are produced. */
static void pull_sums(copier_t *copier, const call_t *call)
{
    fork_copies(copier, copier->stream);
    for (int step = 1; step < call->ranks; step++) {
        const int from = stream_call_sender(copier->api, step);
        const extent_t piece = piece_of(call, from);
        copy(copier, call->output.address + piece.offset,
             view_address(&copier->blocks, from) + piece.offset, piece.bytes,
             copier->api->team->streams.copies);
    }
    copier->needs_last_barrier = true;
}

/*
 * Its barrier keeps the input as it is until the last pull of it has ended. An Allreduce's sum
 * also replaces the rank's own piece, where the others can reach it.
 */
void copier_sum_pieces(copier_t *copier, const call_t *call, CUstream producer, unsigned sms)
{
    const extent_t own = piece_of(call, call->rank);
    const bool is_for_all = call->collective == ALLREDUCE;
    local_move_t move = {kernel_for(call->op, call->element), own.bytes, sms, call->ranks,
                         .destinations =
                             1 + (is_for_all && call->output.address != call->input.address)};
    move.addresses[call->rank] = call->input.address + own.offset;
    for (int step = 1; step < call->ranks; step++)
        move.addresses[stream_call_sender(copier->api, step)] = landing_of(copier, call, step);
    move.addresses[call->ranks] = call->output.address + (is_for_all ? own.offset : 0);
    move.addresses[call->ranks + 1] = call->input.address + own.offset;
    copier_await_copies(copier);
    order(copier, producer, copier->stream);
    move_and_synchronize(copier, &move);
    if (is_for_all)
        pull_sums(copier, call);
}
