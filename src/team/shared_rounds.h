/*
 * A bootstrap through a team's own slots, for a thread that may not call the MPI. Its collectives
 * block, and end with a failure if the team is aborted.
 *
 * A rank writes its data, counts it as posted, and waits until all have. It alternates between two
 * buffers, and writes one again only after all have posted the round that followed their reading.
 */
#ifndef SHUNT_TEAM_SHARED_ROUNDS_H
#define SHUNT_TEAM_SHARED_ROUNDS_H

#include "team/team.h"

typedef struct {
    const team_t *team; /* Set this before the first collective. */
    progress_t progress;
    uint64_t posted;
} shared_rounds_t;

/* The caller keeps `rounds` for as long as the bootstrap is in use. */
bootstrap_t bootstrap_in_slots(shared_rounds_t *rounds, int rank, int size, control_block_t *block);

#endif
