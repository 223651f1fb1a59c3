/* A piece of a call: bytes that have the same suppliers and the same receivers. */
#ifndef SHUNT_ROUTES_PIECE_H
#define SHUNT_ROUTES_PIECE_H

#include "base/call.h"

enum { EVERY_RANK = -1 };

typedef enum { SPACE_INPUT, SPACE_OUTPUT, SPACE_HEAP, SPACE_COUNT } space_t;

typedef struct {
    int from, to;        /* A rank, or EVERY_RANK. A piece from every rank is reduced. */
    size_t start, bytes; /* In the whole vector. An exchange has none, and its pieces start at 0. */
} piece_t;

/* The next two walk the vector of any call but an exchange. */
static inline int piece_count(const call_t *call, int ranks)
{
    return pattern_has_portions(call->pattern) ? ranks : 1;
}

/* `start` is where the piece before it ends. */
static inline piece_t piece_at(const call_t *call, int index, size_t start)
{
    switch (call->pattern) {
    case PATTERN_ALLGATHER:
        return (piece_t){index, EVERY_RANK, start, call->portions[index].output.bytes};
    case PATTERN_REDUCE_SCATTER:
        return (piece_t){EVERY_RANK, index, start, call->portions[index].input.bytes};
    case PATTERN_REDUCE:
        return (piece_t){EVERY_RANK, call->root, 0, call->bytes};
    case PATTERN_BROADCAST:
        return (piece_t){call->root, EVERY_RANK, 0, call->bytes};
    default:
        return (piece_t){EVERY_RANK, EVERY_RANK, 0, call->bytes};
    }
}

static inline bool piece_is_from(piece_t piece, int rank)
{
    return piece.from == EVERY_RANK || piece.from == rank;
}

/* In place, what a rank sends itself is there already. */
static inline bool piece_is_for(piece_t piece, int rank, bool in_place)
{
    return (piece.to == EVERY_RANK || piece.to == rank) && !(in_place && piece.from == rank);
}

/* Where the piece lies in the input or the output of a rank that has these portions. */
static inline size_t piece_offset(piece_t piece, pattern_t pattern, const portion_t portions[],
                                  space_t space)
{
    if (!pattern_has_portions(pattern))
        return piece.start;
    if (space == SPACE_INPUT)
        return pattern == PATTERN_ALLGATHER ? 0 : portions[piece.to].input.offset;
    return pattern == PATTERN_REDUCE_SCATTER ? 0 : portions[piece.from].output.offset;
}

/* Whether moves on other GPUs touch a rank's input or output. A piece is pushed by its sender. */
static inline bool space_is_shared(const call_t *call, space_t space)
{
    if (space == SPACE_OUTPUT)
        return call->pattern != PATTERN_REDUCE_SCATTER;
    return call->pattern != PATTERN_ALLGATHER && call->pattern != PATTERN_ALLTOALL;
}

#endif
