/* A rank that has moves in a plan: it maps what they name, and launches them phase by phase. */
#ifndef SHUNT_ROUTES_WORKER_H
#define SHUNT_ROUTES_WORKER_H

#include "kernels/launch.h"
#include "memory/mappings.h"
#include "routes/placement.h"
#include "routes/view.h"
#include "team/step.h"

typedef struct {
    mapping_t *mapping;
    bool keep;
} held_t;

typedef struct {
    team_t *team;
    const job_t *job;
    const plan_t *plan;
    const kernel_variants_t *kernel;
    CUdeviceptr bases[MAX_RANKS][SPACE_COUNT];
    int held_count;
    held_t held[2 * MAX_RANKS];
} worker_t;

/* Does all that can fail without touching a buffer. worker_release() is due in any case. */
verdict_t worker_prepare(worker_t *worker, team_t *team, const job_t *job, const plan_t *plan,
                         const heaps_t *heaps);

static inline CUdeviceptr worker_address(const worker_t *worker, const place_t *place)
{
    return worker->bases[place->rank][place->space] + place->offset;
}

/* Runs this rank's moves of a phase, and sees that the team's current step gets posted. */
void worker_run(const worker_t *worker, size_t phase);

/* The same for any moves. Needs board_show(). */
void worker_launch_step(const team_t *team, launch_t *launch);

void worker_release(worker_t *worker);

/* For a rank with no moves, which may still have mappings from its work in other teams. */
void worker_stand_by(const team_t *team, const job_t *job);

#endif
