/*
 * The host barrier, in a team's slots. Only the ranks that have work arrive at it, from the host or
 * from a kernel, and all ranks wait for those workers. Each arrival carries a verdict.
 *
 * A call enters no further barrier after one with a bad verdict. So a worker that is seen to be
 * past a barrier found all well in it, and a bad verdict stays readable until the next vote.
 */
#ifndef SHUNT_TEAM_BARRIER_H
#define SHUNT_TEAM_BARRIER_H

#include "team/watchdog.h"

/* From best to worst. */
typedef enum {
    VERDICT_OK,
    VERDICT_CANNOT_MAP,
    VERDICT_CANNOT_LAUNCH, /* The worker has written nothing since the barrier before. */
    VERDICT_FAILED,
    VERDICT_NO_DATA, /* The team is aborted or a default stream has an error: no route can help. */
} verdict_t;

enum { VERDICT_BITS = 3 };

typedef struct {
    const team_t *team;
    const bool *workers; /* By rank. NULL makes all ranks workers. */
    int arrived;         /* The ranks below this have been seen. */
    verdict_t worst;
    int culprit; /* The lowest rank that gave the worst verdict. */
} host_barrier_t;

/* Every rank begins every barrier, whether or not it is a worker. */
static inline void host_barrier_begin(host_barrier_t *barrier, team_t *team, const bool workers[])
{
    team->epoch++;
    *barrier = (host_barrier_t){team, workers, .culprit = -1};
}

static inline bool host_barrier_has_worker(const host_barrier_t *barrier, int rank)
{
    return !barrier->workers || barrier->workers[rank];
}

void host_barrier_arrive(const team_t *team, verdict_t verdict);

/* A kernel arrives with VERDICT_OK by storing this value at this address. See slots_map_flags(). */
uint64_t host_barrier_flag_value(const team_t *team);
CUdeviceptr host_barrier_flag(const team_t *team);

bool host_barrier_has_arrived(const team_t *team, int rank);

/* A rank that has not arrived, or is past the barrier, counts as VERDICT_OK. */
verdict_t host_barrier_verdict(const team_t *team, int rank);

/*
 * True once all workers have arrived. One that has died or left counts as VERDICT_FAILED. The wait
 * is never given up, since the workers' kernels may be using this rank's buffers.
 */
bool host_barrier_test(host_barrier_t *barrier, team_wait_t *wait);

#endif
