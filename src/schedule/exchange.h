/*
 * An exchange is a call that each rank runs as one kernel on its own buffers, whatever memory they
 * are in. The kernels meet in the heap, and so must all be able to run at once.
 */
#ifndef SHUNT_SCHEDULE_EXCHANGE_H
#define SHUNT_SCHEDULE_EXCHANGE_H

#include "schedule/executor.h"

typedef struct exchange_launch {
    bool is_pipeline;
    unsigned blocks, threads;
    exchange_t argument; /* The executor adds the header and the barrier. */
} exchange_launch_t;

/* All but `ranks` and `sms` must be equal on the ranks that work together. */
typedef struct {
    const call_t *call;
    const heap_t *heap;
    const team_t *team;
    rank_set_t ranks;    /* Those whose flows are included, in a pairwise call that has no vote. */
    size_t longest_flow; /* Of any two ranks, in a pairwise call that has one. */
    bool has_layouts;    /* On any rank. */
    size_t row_bytes;    /* For tiling_init(). */
    bool is_voted;
    bool is_one_gpu;
    bool multicasts;
    bool ends_in_barrier; /* Nothing else keeps a rank off its heap until its peers have ended. */
    unsigned lanes;       /* The most blocks that may wait at once. */
    unsigned sms;         /* If not 0, the pipeline has no more blocks than this. */
} exchange_request_t;

void exchange_make_packets(exchange_launch_t *launch, const exchange_request_t *request);
void exchange_make_pipeline(exchange_launch_t *launch, const exchange_request_t *request);

/* The schedule of an MPI call. */
typedef struct {
    exchange_launch_t launch;
    const call_t *call;
    await_t await;
    size_t shift, window; /* See avoid_overwriting(). */
} exchange_schedule_t;

/*
 * Returns how many blocks each rank's kernel may have, if `sharers` kernels run on one of the GPUs.
 * Then all their blocks are resident at once.
 */
unsigned exchange_lanes(const topology_t *topology, unsigned sharers);

/* Initialises the executor too. With AWAIT_WORKERS the call ends in a host barrier of all ranks. */
void exchange_schedule_init(exchange_schedule_t *schedule, executor_t *executor, team_t *team,
                            gpu_t *gpu, exchange_request_t *request, await_t await);

#endif
