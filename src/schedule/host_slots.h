/*
 * One rank's copies in a call that passes through the host slots. It loads its input into its slot,
 * and after a host barrier it stores what it receives in its output. Copy engines and the CPU do
 * all the work, and a rank touches only its own buffers, either of which may be on the host.
 */
#ifndef SHUNT_SCHEDULE_HOST_SLOTS_H
#define SHUNT_SCHEDULE_HOST_SLOTS_H

#include "base/call.h"
#include "memory/staging.h"
#include "team/watchdog.h"

typedef struct {
    /* The caller fills in these. The GPU's context is current. */
    const call_t *call;
    const team_t *team;
    gpu_t *gpu;
    const portion_t *portions[MAX_RANKS]; /* Each rank's. Only a pairwise call needs them. */

    shunt_status_t status; /* That of the latest load or store. */
    bool is_copying;
    size_t received_bytes;
    staging_t staging;
} slot_copies_t;

/*
 * Whether the host slots can take this rank's part of the call. In a reduction, the answer is the
 * same on all ranks.
 */
bool slot_copies_fit(const team_t *team, const call_t *call);

/* Call slot_copies_end() in any case. */
shunt_status_t slot_copies_begin(slot_copies_t *copies);
void slot_copies_end(slot_copies_t *copies);

/*
 * Repeat each of these until it is true. Then `status` has its result, and no copy is under way.
 * The load writes only this rank's slot, and the store reads the other ranks'.
 */
bool slot_copies_load(slot_copies_t *copies, team_wait_t *wait);
bool slot_copies_store(slot_copies_t *copies, team_wait_t *wait);

#endif
