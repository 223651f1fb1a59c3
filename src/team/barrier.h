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
    VERDICT_CANNOT_MAP_YET, /* A freed buffer is still mapped. See mappings_close_deferred(). */
    VERDICT_CANNOT_MAP,
    VERDICT_BROKEN_BARRIER, /* The worker's kernel has given up waiting for another. */
    VERDICT_CANNOT_LAUNCH,  /* The worker has written nothing since the barrier before. */
    VERDICT_FAILED,
    VERDICT_NO_DATA, /* The team is aborted or a default stream has an error: no route can help. */
} verdict_t;

/* A flag is the barrier's number, and in its lowest byte this, or 0 until the worker arrives. */
static inline uint8_t flag_byte_of(verdict_t verdict)
{
    return (uint8_t)(verdict + 1);
}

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

/*
 * A kernel arrives by storing only the flag's lowest byte, so that its argument is the same in
 * every call. This stores the rest, before the launch. See also slots_map_flags().
 */
void host_barrier_prepare_flag(const team_t *team);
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
