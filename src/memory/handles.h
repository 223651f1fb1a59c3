/* An allgather of allocation handles, which travel as fabric handles or as descriptors. */
#ifndef SHUNT_MEMORY_HANDLES_H
#define SHUNT_MEMORY_HANDLES_H

#include "team/team.h"

typedef struct {
    CUmemGenericAllocationHandle of[MAX_RANKS];
    bool has[MAX_RANKS];
} handles_t;

/*
 * Collective; succeeds on all ranks or on none. Each rank gives `mine`, or NULL for nothing. A rank
 * that `wants` them gets the other ranks', imported.
 */
shunt_status_t handles_exchange(const team_t *team, CUmemAllocationHandleType type,
                                const CUmemGenericAllocationHandle *mine, bool wants,
                                handles_t *handles, const char *consequence);

void handles_release(handles_t *handles);

#endif
