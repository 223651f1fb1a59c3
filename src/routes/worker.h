/* A rank that has moves in a plan: it maps what they name, and launches them phase by phase. */
#ifndef SHUNT_ROUTES_WORKER_H
#define SHUNT_ROUTES_WORKER_H

#include "kernels/launch.h"
#include "memory/mappings.h"
#include "memory/segment.h"
#include "routes/offer.h"
#include "team/step.h"

typedef struct {
    team_t *team;
    const job_t *job;
    const plan_t *plan;
    bool crosses_gpus;
    CUfunction function;
    CUdeviceptr bases[MAX_RANKS][SPACE_COUNT];
    mapping_t *held[MAX_RANKS][2];
} worker_t;

/* Does all that can fail without touching a buffer. worker_release() is due in any case. */
verdict_t worker_prepare(worker_t *worker, team_t *team, const job_t *job, const plan_t *plan,
                         const segment_t *heaps, bool crosses_gpus);

/* Runs this rank's moves of a phase, and sees that the team's current step gets posted. */
void worker_run(const worker_t *worker, size_t phase);

void worker_release(worker_t *worker);

#endif
