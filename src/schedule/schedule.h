/*
 * A schedule is one rank's way through a call: a sequence of steps, worked out one at a time. Its
 * moves name memory by rank, space and offset, and a table turns that into addresses. So mapped,
 * symmetric and heap memory look alike, and one executor runs every schedule.
 */
#ifndef SHUNT_SCHEDULE_SCHEDULE_H
#define SHUNT_SCHEDULE_SCHEDULE_H

#include "base/call.h"
#include "kernels/batch.h"
#include "kernels/catalog.h"

/* Slices and windows are cut at multiples of this, which keeps elements and vectors whole. */
enum { GRAIN = 256 };

typedef struct {
    int rank; /* The row of the address table. */
    space_t space;
    size_t offset;
} place_t;

/* Reads some sources, combines them in order, and writes the result to some destinations. */
typedef struct {
    size_t bytes;
    int sources, destinations;
    place_t places[2 * MAX_RANKS]; /* The sources, then the destinations. */
} move_t;

typedef void move_visitor_t(void *context, const move_t *move);

typedef struct {
    uint64_t bases[MAX_RANKS][SPACE_COUNT]; /* Only those that the moves name are filled in. */
    bool multicasts; /* Then a move from or to all ranks goes through the switch, at these. */
    uint64_t multicast_bases[SPACE_COUNT];
} address_table_t;

static inline uint64_t address_of(const address_table_t *table, place_t place)
{
    return table->bases[place.rank][place.space] + place.offset;
}

typedef enum {
    STEP_IDLE,           /* This rank only waits for the step's workers. */
    STEP_MOVES,          /* A kernel makes the moves. */
    STEP_EXCHANGE,       /* The packet kernel or the pipeline kernel runs `exchange`. */
    STEP_NCCL,           /* The moves, and then a group of NCCL operations. */
    STEP_GATHER_PORTIONS /* An allgather of the ranks' portions, on the host. */
} step_kind_t;

/* What the host waits for before it takes the next step. */
typedef enum {
    AWAIT_NOTHING,
    AWAIT_OWN_WORK,
    AWAIT_WORKERS, /* A host barrier. */
} await_t;

typedef struct {
    step_kind_t kind;
    size_t phase;    /* For the schedule's own use. */
    kernel_t kernel; /* In STEP_NCCL, KERNEL_NONE leaves the moves to cuMemcpyAsync. */
    bool may_bounce; /* The moves are copies, which may go through the host. See bounce_post(). */
    struct exchange_launch *exchange;

    sync_t sync;         /* The barrier among the GPUs in which the kernel ends. */
    rank_set_t partners; /* The ranks of SYNC_PAIRWISE. */
    await_t await;
    bool defers_wait;    /* Unless this step fails, the wait comes only after the next. */
    const bool *workers; /* As in host_barrier_t. */
    portion_t *gathered; /* The result of STEP_GATHER_PORTIONS. */
} step_t;

struct nccl_group;

typedef struct {
    /* Fills in the zeroed step, or returns false after the last. `number` counts from 0. */
    bool (*next_step)(void *state, size_t number, step_t *step);
    /* Visits the step's moves. They are not empty, and may run in any order or at once. */
    void (*list_moves)(const void *state, const step_t *step, move_visitor_t *visit, void *context);
    /* Adds the operations of a STEP_NCCL. */
    void (*list_transfers)(const void *state, const address_table_t *table,
                           struct nccl_group *group);
} schedule_t;

static inline void rank_set_add(rank_set_t *set, int rank)
{
    set->words[rank / 64] |= (uint64_t)1 << rank % 64;
}

static inline bool rank_set_has(const rank_set_t *set, int rank)
{
    return set->words[rank / 64] >> rank % 64 & 1;
}

static inline bool rank_set_is_empty(const rank_set_t *set)
{
    return !(set->words[0] | set->words[1]);
}

/* Visits one copy, unless it is empty. */
static inline void visit_copy(move_visitor_t *visit, void *context, place_t from, place_t to,
                              size_t bytes)
{
    move_t move; /* It is large, so only the places in use are filled in. */
    move.bytes = bytes;
    move.sources = move.destinations = 1;
    move.places[0] = from;
    move.places[1] = to;
    if (bytes > 0)
        visit(context, &move);
}

#endif
