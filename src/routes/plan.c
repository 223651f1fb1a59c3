#include "routes/plan.h"

#include "base/util.h"

/* Pieces and windows are cut at multiples of this, which keeps elements and vectors whole. */
enum { GRAIN = 256 };

/* The heap is in quarters: input and output, each for even and for odd windows. */
enum { HEAP_AREAS = 4 };

/*
 * In place, Reduce_scatter writes a rank's piece over the start of its input, which other pieces
 * still read. Going through the heap delays each window until those reads are over.
 */
static bool output_covers_input(const call_t *call, int rank)
{
    if (call->collective != REDUCE_SCATTER || call->piece_bytes[rank] == 0)
        return false;
    for (int before = 0; before < rank; before++) {
        if (call->piece_bytes[before] > 0)
            return true;
    }
    return false;
}

part_t plan_part(const call_t *call, int rank, bool in_place, bool hidden_input, bool hidden_output)
{
    return (part_t){
        .in_place = in_place,
        .input_in_heap = hidden_input,
        .output_in_heap = hidden_output || (in_place && output_covers_input(call, rank)),
        .copies_itself = hidden_input || hidden_output,
    };
}

static void add_piece(plan_t *plan, size_t bytes, int launcher)
{
    int index = plan->piece_count++;
    plan->pieces[index].offset =
        index ? plan->pieces[index - 1].offset + plan->pieces[index - 1].bytes : 0;
    plan->pieces[index].bytes = bytes;
    plan->pieces[index].launcher = launcher;
}

/* Allreduce is shared out evenly. Otherwise a rank's piece is done on its own GPU. */
static void cut_pieces(plan_t *plan)
{
    const call_t *call = plan->call;
    plan->piece_count = 0;
    if (call->collective != ALLREDUCE) {
        for (int rank = 0; rank < plan->ranks; rank++)
            add_piece(plan, call->piece_bytes[rank], plan->launcher_of[rank]);
        return;
    }
    size_t launchers = 0, left = call->bytes;
    for (int rank = 0; rank < plan->ranks; rank++)
        launchers += plan->launcher_of[rank] == rank;
    for (int rank = 0; rank < plan->ranks && launchers > 0; rank++) {
        if (plan->launcher_of[rank] != rank)
            continue;
        size_t bytes = min_size(left, round_up(divide_up(left, launchers--), GRAIN));
        add_piece(plan, bytes, rank);
        left -= bytes;
    }
}

void plan_make(plan_t *plan)
{
    bool copies_in = false, copies_out = false;
    plan->worker_count = 0;
    for (int rank = 0; rank < plan->ranks; rank++) {
        copies_in |= plan->parts[rank].input_in_heap;
        copies_out |= plan->parts[rank].output_in_heap;
        plan->workers[rank] = plan->launcher_of[rank] == rank || plan->parts[rank].copies_itself;
        plan->worker_count += plan->workers[rank];
    }
    cut_pieces(plan);

    size_t longest = 1;
    for (int piece = 0; piece < plan->piece_count; piece++)
        longest = max_size(longest, plan->pieces[piece].bytes);
    plan->window =
        copies_in || copies_out
            ? round_down(plan->heap_bytes / HEAP_AREAS / max_size(1, plan->piece_count), GRAIN)
            : longest;
    plan->lead = copies_in;
    plan->copies_out = copies_out;
    plan->phases = divide_up(longest, plan->window) + copies_in + copies_out;
}

static bool supplies(const plan_t *plan, int rank, int piece)
{
    return plan->call->collective != ALLGATHERV || rank == piece;
}

static bool receives(const plan_t *plan, int rank, int piece)
{
    if (plan->call->collective == ALLGATHERV)
        return rank != piece || !plan->parts[rank].in_place;
    return plan->call->collective == ALLREDUCE || rank == piece;
}

bool plan_reaches(const plan_t *plan, int worker, int rank, space_t space)
{
    const part_t *part = &plan->parts[rank];
    if (plan->launcher_of[worker] != worker)
        return false;
    bool local = plan->launcher_of[rank] == worker;
    if (space == SPACE_INPUT)
        return !part->input_in_heap && (local || plan->call->collective != ALLGATHERV);
    if (part->output_in_heap)
        return local && !part->copies_itself;
    return local || plan->call->collective != REDUCE_SCATTER;
}

/* One window of one piece. */
typedef struct {
    int piece;
    size_t number;
    size_t offset, bytes; /* Within the piece. */
} window_t;

/* Its size is 0 if the piece has no such window. */
static window_t window_of(const plan_t *plan, int piece, size_t phase, size_t delay)
{
    size_t length = plan->pieces[piece].bytes;
    size_t offset = phase < delay ? length : min_size(length, (phase - delay) * plan->window);
    return (window_t){piece, phase - delay, offset, min_size(plan->window, length - offset)};
}

static place_t in_buffer(const plan_t *plan, int rank, space_t space, window_t window)
{
    collective_t collective = plan->call->collective;
    size_t start = plan->pieces[window.piece].offset;
    if (collective == ALLGATHERV)
        start = space == SPACE_INPUT ? 0 : plan->output_offsets[rank][window.piece];
    else if (collective == REDUCE_SCATTER && space == SPACE_OUTPUT)
        start = 0;
    return (place_t){rank, space, start + window.offset};
}

static place_t in_heap(const plan_t *plan, int rank, space_t space, window_t window)
{
    size_t area = (space == SPACE_OUTPUT ? 2 : 0) + window.number % 2;
    return (place_t){rank, SPACE_HEAP, (area * plan->piece_count + window.piece) * plan->window};
}

typedef struct {
    const plan_t *plan;
    move_visitor_t *visit;
    void *context;
    move_t move;
} walk_t;

static void combine(walk_t *walk, window_t window)
{
    const plan_t *plan = walk->plan;
    move_t *move = &walk->move;
    int count = 0;
    for (int rank = 0; rank < plan->ranks; rank++) {
        if (supplies(plan, rank, window.piece))
            move->places[count++] = plan->parts[rank].input_in_heap
                                        ? in_heap(plan, rank, SPACE_INPUT, window)
                                        : in_buffer(plan, rank, SPACE_INPUT, window);
    }
    move->sources = count;
    for (int rank = 0; rank < plan->ranks; rank++) {
        if (receives(plan, rank, window.piece))
            move->places[count++] = plan->parts[rank].output_in_heap
                                        ? in_heap(plan, rank, SPACE_OUTPUT, window)
                                        : in_buffer(plan, rank, SPACE_OUTPUT, window);
    }
    move->destinations = count - move->sources;
    move->bytes = window.bytes;
    if (move->bytes > 0 && move->destinations > 0)
        walk->visit(walk->context, move);
}

static void copy(walk_t *walk, int rank, space_t space, window_t window)
{
    move_t *move = &walk->move;
    move->sources = move->destinations = 1;
    move->bytes = window.bytes;
    move->places[space == SPACE_OUTPUT] = in_buffer(walk->plan, rank, space, window);
    move->places[space == SPACE_INPUT] = in_heap(walk->plan, rank, space, window);
    if (move->bytes > 0)
        walk->visit(walk->context, move);
}

static void copy_through_heap(walk_t *walk, size_t phase, int rank)
{
    const plan_t *plan = walk->plan;
    for (int piece = 0; piece < plan->piece_count; piece++) {
        if (plan->parts[rank].input_in_heap && supplies(plan, rank, piece))
            copy(walk, rank, SPACE_INPUT, window_of(plan, piece, phase, 0));
        if (plan->parts[rank].output_in_heap && receives(plan, rank, piece))
            copy(walk, rank, SPACE_OUTPUT, window_of(plan, piece, phase, plan->lead + 1));
    }
}

void plan_visit(const plan_t *plan, size_t phase, int worker, move_visitor_t *visit, void *context)
{
    walk_t walk; /* The move is large, and only the places in use are filled in. */
    walk.plan = plan;
    walk.visit = visit;
    walk.context = context;
    for (int piece = 0; piece < plan->piece_count; piece++) {
        if (plan->pieces[piece].launcher == worker)
            combine(&walk, window_of(plan, piece, phase, plan->lead));
    }
    for (int rank = 0; rank < plan->ranks; rank++) {
        part_t part = plan->parts[rank];
        if (part_uses_heap(part) && worker == (part.copies_itself ? rank : plan->launcher_of[rank]))
            copy_through_heap(&walk, phase, rank);
    }
}
