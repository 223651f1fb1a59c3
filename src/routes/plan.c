#include "routes/plan.h"

#include "base/util.h"

/* Pieces and windows are cut at multiples of this, which keeps elements and vectors whole. */
enum { GRAIN = 256 };

/* The heap is in quarters: input and output, each for even and for odd windows. */
enum { HEAP_AREAS = 4 };

/*
 * In place, a scatter writes a rank's piece over the start of its input, and an exchange over the
 * piece that goes the other way. Going through the heap delays each window until that is read.
 */
static bool output_covers_input(const call_t *call, int rank)
{
    if (call->pattern == PATTERN_ALLTOALL)
        return true;
    return call->pattern == PATTERN_REDUCE_SCATTER && call->portions[rank].input.bytes > 0 &&
           call->portions[rank].input.offset > 0;
}

part_t plan_part(const call_t *call, int rank, bool in_place, bool hidden_input, bool hidden_output)
{
    if (call->pattern == PATTERN_BROADCAST) {
        hidden_input &= rank == call->root;
        hidden_output &= rank != call->root;
    } else if (call->pattern == PATTERN_REDUCE) {
        hidden_output &= rank == call->root;
    }
    return (part_t){
        .in_place = in_place,
        .input_in_heap = hidden_input,
        .output_in_heap = hidden_output || (in_place && output_covers_input(call, rank)),
        .copies_itself = hidden_input || hidden_output,
    };
}

static void add_piece(plan_t *plan, piece_t piece, int launcher)
{
    plan->pieces[plan->piece_count] = piece;
    plan->piece_launchers[plan->piece_count++] = launcher;
}

/* Each rank's piece is done on its own GPU. */
static void list_pieces(plan_t *plan)
{
    piece_t piece = {0};
    for (int rank = 0; rank < plan->ranks; rank++) {
        piece = piece_at(plan->call, rank, piece.start + piece.bytes);
        add_piece(plan, piece, plan->launcher_of[rank]);
    }
}

/* A vector that is one piece is shared out evenly among the GPUs. */
static void cut_vector(plan_t *plan)
{
    piece_t piece = piece_at(plan->call, 0, 0);
    size_t launchers = 0, left = piece.bytes;
    for (int rank = 0; rank < plan->ranks; rank++)
        launchers += plan->launcher_of[rank] == rank;
    for (int rank = 0; rank < plan->ranks && launchers > 0; rank++) {
        if (plan->launcher_of[rank] != rank)
            continue;
        piece.bytes = min_size(left, round_up(divide_up(left, launchers--), GRAIN));
        add_piece(plan, piece, rank);
        piece.start += piece.bytes;
        left -= piece.bytes;
    }
}

/* Returns the longest one's bytes. */
static size_t make_pieces(plan_t *plan)
{
    plan->piece_count = 0;
    if (plan->call->pattern == PATTERN_ALLTOALL) {
        plan->piece_count = plan->ranks;
        return plan->longest_portion;
    }
    if (pattern_has_portions(plan->call->pattern))
        list_pieces(plan);
    else
        cut_vector(plan);
    size_t longest = 0;
    for (int index = 0; index < plan->piece_count; index++)
        longest = max_size(longest, plan->pieces[index].bytes);
    return longest;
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
    size_t longest = max_size(1, make_pieces(plan));
    plan->window =
        copies_in || copies_out
            ? round_down(plan->heap_bytes / HEAP_AREAS / max_size(1, plan->piece_count), GRAIN)
            : longest;
    plan->lead = copies_in;
    plan->copies_out = copies_out;
    plan->phases = divide_up(longest, plan->window) + copies_in + copies_out;
}

bool plan_reaches(const plan_t *plan, int worker, int rank, space_t space)
{
    const part_t *part = &plan->parts[rank];
    if (plan->launcher_of[worker] != worker)
        return false;
    bool local = plan->launcher_of[rank] == worker;
    if (space == SPACE_INPUT ? part->input_in_heap : part->output_in_heap)
        return local && !part->copies_itself;
    return local || space_is_shared(plan->call, space);
}

/* One window of one piece. */
typedef struct {
    piece_t piece;
    int slots[2]; /* In the suppliers' and in the receivers' heaps. */
    size_t number;
    size_t offset, bytes; /* Within the piece. */
} window_t;

/*
 * A rank's piece number `index` of those that it supplies or receives. In an exchange its size is
 * from that rank's own portions, since across hosts it knows no others.
 */
static window_t whole_piece(const plan_t *plan, int rank, space_t space, int index)
{
    if (plan->call->pattern != PATTERN_ALLTOALL)
        return (window_t){plan->pieces[index], .slots = {index, index}};
    const portion_t *portion = &plan->portions[rank][index];
    piece_t piece = space == SPACE_INPUT ? (piece_t){rank, index, 0, portion->input.bytes}
                                         : (piece_t){index, rank, 0, portion->output.bytes};
    return (window_t){piece, .slots = {piece.to, piece.from}};
}

/* Its size is 0 if the piece has no such window. */
static window_t window_of(const plan_t *plan, window_t window, size_t phase, size_t delay)
{
    size_t length = window.piece.bytes;
    window.number = phase - delay;
    window.offset = phase < delay ? length : min_size(length, window.number * plan->window);
    window.bytes = min_size(plan->window, length - window.offset);
    return window;
}

static place_t in_buffer(const plan_t *plan, int rank, space_t space, const window_t *window)
{
    size_t start = piece_offset(window->piece, plan->call->pattern, plan->portions[rank], space);
    return (place_t){rank, space, start + window->offset};
}

static place_t in_heap(const plan_t *plan, int rank, space_t space, const window_t *window)
{
    size_t area = (space == SPACE_OUTPUT ? 2 : 0) + window->number % 2;
    return (place_t){rank, SPACE_HEAP,
                     (area * plan->piece_count + window->slots[space]) * plan->window};
}

static bool takes_part(const plan_t *plan, int rank, space_t space, piece_t piece)
{
    return space == SPACE_INPUT ? piece_is_from(piece, rank)
                                : piece_is_for(piece, rank, plan->parts[rank].in_place);
}

static bool passes_through_heap(part_t part, space_t space)
{
    return space == SPACE_INPUT ? part.input_in_heap : part.output_in_heap;
}

/* Writes the places of the window's suppliers or receivers, and returns their number. */
static int list_places(const plan_t *plan, space_t space, const window_t *window, place_t places[])
{
    int only = space == SPACE_INPUT ? window->piece.from : window->piece.to;
    int first = only == EVERY_RANK ? 0 : only, end = only == EVERY_RANK ? plan->ranks : only + 1;
    int count = 0;
    for (int rank = first; rank < end; rank++) {
        if (takes_part(plan, rank, space, window->piece))
            places[count++] = passes_through_heap(plan->parts[rank], space)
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
    move_t move;
} walk_t;

static void combine(walk_t *walk, int rank, int index)
{
    const plan_t *plan = walk->plan;
    move_t *move = &walk->move;
    window_t window =
        window_of(plan, whole_piece(plan, rank, SPACE_INPUT, index), walk->phase, plan->lead);
    move->bytes = window.bytes;
    move->sources = list_places(plan, SPACE_INPUT, &window, move->places);
    move->destinations = list_places(plan, SPACE_OUTPUT, &window, move->places + move->sources);
    if (move->bytes > 0 && move->destinations > 0)
        walk->visit(walk->context, move);
}

static void combine_all(walk_t *walk, int worker)
{
    const plan_t *plan = walk->plan;
    bool exchanges = plan->call->pattern == PATTERN_ALLTOALL;
    for (int index = 0; index < plan->piece_count; index++) {
        if (!exchanges && plan->piece_launchers[index] == worker)
            combine(walk, worker, index);
        for (int to = 0; exchanges && plan->launcher_of[index] == worker && to < plan->ranks; to++)
            combine(walk, index, to);
    }
}

static void copy_through_heap(walk_t *walk, int rank, space_t space)
{
    const plan_t *plan = walk->plan;
    move_t *move = &walk->move;
    size_t delay = space == SPACE_INPUT ? 0 : plan->lead + 1;
    for (int index = 0; index < plan->piece_count; index++) {
        window_t window =
            window_of(plan, whole_piece(plan, rank, space, index), walk->phase, delay);
        if (window.bytes == 0 || !takes_part(plan, rank, space, window.piece))
            continue;
        move->sources = move->destinations = 1;
        move->bytes = window.bytes;
        move->places[space == SPACE_OUTPUT] = in_buffer(plan, rank, space, &window);
        move->places[space == SPACE_INPUT] = in_heap(plan, rank, space, &window);
        walk->visit(walk->context, move);
    }
}

void plan_visit(const plan_t *plan, size_t phase, int worker, move_visitor_t *visit, void *context)
{
    walk_t walk; /* The move is large, and only the places in use are filled in. */
    walk.plan = plan;
    walk.phase = phase;
    walk.visit = visit;
    walk.context = context;
    combine_all(&walk, worker);
    for (int rank = 0; rank < plan->ranks; rank++) {
        part_t part = plan->parts[rank];
        if (worker != (part.copies_itself ? rank : plan->launcher_of[rank]))
            continue;
        for (space_t space = SPACE_INPUT; space <= SPACE_OUTPUT; space++) {
            if (passes_through_heap(part, space))
                copy_through_heap(&walk, rank, space);
        }
    }
}
