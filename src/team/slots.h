/*
 * A team's slots in a control block, one for each rank. The ranks find them by a key that they all
 * know, so none waits for another.
 */
#ifndef SHUNT_TEAM_SLOTS_H
#define SHUNT_TEAM_SLOTS_H

#include "team/control_block.h"

/* Zeroed, it is closed. */
typedef struct {
    /* By rank. NULL if closed, or if the control block is full. */
    ballot_t *ballots;
    flag_t *flags;
    slot_data_t *data;
    atomic_int *aborter; /* 1 + the number of a rank that has aborted the team, or 0. */

    const gpu_t *gpu; /* The GPU that can write the flags, if any. */
    CUdeviceptr flags_on_gpu;

    control_block_t *block;
    team_entry_t *entry;
    bool owns_block;
} slots_t;

/*
 * Local. Finds the slots that have this key, or takes zeroed ones. They last until `holders`
 * callers have closed them. If the block is full, all callers get SHUNT_ERROR_UNAVAILABLE. Call
 * slots_close() in any case.
 */
shunt_status_t slots_join(slots_t *slots, control_block_t *block, uint64_t key, int size,
                          int holders);

/* Call this before writing more than the ballot, so that the slots' next team finds them zeroed. */
static inline void slots_mark_used(const slots_t *slots)
{
    atomic_store_explicit(&slots->entry->has_offered, true, memory_order_relaxed);
}

/* Lets the GPU, whose context is current, write the flags. */
shunt_status_t slots_map_flags(slots_t *slots, const gpu_t *gpu);

void slots_close(slots_t *slots);

#endif
