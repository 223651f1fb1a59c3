/*
 * The planner lowers a call's flows to phases of moves, with barriers between them. It is a
 * pure function of what the ranks have offered, so every rank works out the same plan.
 *
 * Each flow is the work of one leader, and a single flow is first cut into a slice for each. Every
 * element is reduced once, in rank order, and then copied, so all ranks get the same bits.
 *
 * A buffer that the leaders cannot reach passes through its owner's heap, one window of each flow
 * at a time: a phase copies it in, the next combines it, and a third copies it out. That is for
 * ranks whose kernels take turns on a GPU, so the windows are as large as the heap allows, and a
 * rank needs no barrier between copying one out and the next in.
 */
#ifndef SHUNT_SCHEDULE_PLAN_H
#define SHUNT_SCHEDULE_PLAN_H

#include "schedule/schedule.h"

/* How one rank's buffers take part in a plan. */
typedef struct {
    bool in_place : 1;
    bool input_in_heap : 1, output_in_heap : 1;
    bool copies_itself : 1; /* No other rank can reach the buffers that go through its heap. */
} access_t;

typedef struct {
    /* The caller fills in these. */
    const call_t *call; /* Any rank's: only what is equal on all ranks is read. */
    size_t heap_bytes;
    int leaders[MAX_RANKS]; /* For each rank, the lowest rank on its GPU. */
    access_t access[MAX_RANKS];
    const portion_t *portions[MAX_RANKS];
    bool multicasts;     /* The switch makes the moves. */
    size_t longest_flow; /* Needed only for a pairwise call, whose flows are not listed. */

    /* plan_make() fills in these. */
    int flow_count; /* In a pairwise call, the number that each rank sends. */
    flow_t flows[MAX_RANKS];
    int flow_leaders[MAX_RANKS];
    size_t window;
    bool copies_in, copies_out;
    size_t phases;
    bool workers[MAX_RANKS]; /* The ranks that may have moves. */
    int worker_count;
} plan_t;

/* A buffer is hidden if no other rank can reach it. */
access_t plan_access(const call_t *call, int rank, bool in_place, bool hidden_input,
                     bool hidden_output);

static inline bool access_uses_heap(access_t access)
{
    return access.input_in_heap || access.output_in_heap;
}

/*
 * Whether moves on other GPUs touch a rank's input or output. Unless a flow is shared out among all
 * GPUs, a copy is pushed by its sender and a reduction is pulled by its receiver.
 */
static inline bool plan_shares_space(const call_t *call, space_t space)
{
    return call_has_one_flow(call) || call_reduces(call) == (space == SPACE_INPUT);
}

void plan_make(plan_t *plan);

typedef enum { PHASE_COPY_IN, PHASE_COMBINE, PHASE_COPY_OUT, PHASE_KINDS } phase_kind_t;

static inline phase_kind_t plan_phase_kind(const plan_t *plan, size_t phase)
{
    return (phase_kind_t)((phase + !plan->copies_in) % PHASE_KINDS);
}

/* Whether a barrier follows the phase. If not, each worker still runs the next one after it. */
static inline bool plan_has_barrier(const plan_t *plan, size_t phase)
{
    return plan_phase_kind(plan, phase) != PHASE_COPY_OUT || phase + 1 == plan->phases;
}

/* Whether a worker's moves may name another rank's input or output. */
bool plan_reaches(const plan_t *plan, int worker, int rank, space_t space);

/* Visits a worker's moves in a phase. */
void plan_visit(const plan_t *plan, size_t phase, int worker, move_visitor_t *visit, void *context);

/* The same as a schedule's list_moves(), for the call's own rank. The state begins with a plan. */
void plan_list_moves(const void *plan, const step_t *step, move_visitor_t *visit, void *context);

#endif
