/*
 * Plans in which every rank launches for itself, on buffers from shunt_malloc(). Of all plans, only
 * these can use the switch.
 */
#ifndef SHUNT_SCHEDULE_SYMMETRIC_H
#define SHUNT_SCHEDULE_SYMMETRIC_H

#include "memory/heap.h"
#include "schedule/plan.h"

/* A space that lies at the same offset of one segment on every rank. */
typedef struct {
    const segment_t *segment; /* NULL if the ranks' buffers do not lie that way. */
    size_t offset;
    int slots[MAX_RANKS]; /* Each rank's slot of the segment. */
} view_t;

/* Returns false, and leaves the view without a segment, unless all the team's ranks have a slot. */
bool view_make(view_t *view, const segment_t *segment, size_t offset, const team_t *team);

static inline bool view_heap(view_t *view, const heap_t *heap, const team_t *team)
{
    return view_make(view, heap ? &heap->segment : NULL, heap ? heap->data_offset : 0, team);
}

static inline uint64_t view_address(const view_t *view, int rank)
{
    return segment_address(view->segment, view->slots[rank]) + view->offset;
}

/* Whether the switch has the call's flows and operation, and the settings let it do them. Local. */
bool multicast_has_operation(const call_t *call);

/* Whether the switch takes the busiest link less time than peer accesses do. */
bool multicast_is_faster(const call_t *call, bool is_symmetric);

/* Whether the switch can run the call on these views, by space_t. The same on all ranks. */
bool multicast_fits(const call_t *call, const view_t views[]);

/*
 * Whether the moves can reach all that they name through these views, with `in_place` by rank or
 * NULL. If not, this clears the views of the buffers, and the call needs the heap.
 */
bool views_suffice(const call_t *call, view_t views[], const bool in_place[]);

/*
 * Makes a plan of one phase, and its address table. The caller has set `longest_flow`, and
 * `in_place` of each rank's access.
 */
void plan_symmetric(plan_t *plan, address_table_t *table, const call_t *call, const view_t views[],
                    bool multicasts);

#endif
