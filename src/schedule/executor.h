/* The executor runs a schedule: it posts each step, and tests for what the step awaits. */
#ifndef SHUNT_SCHEDULE_EXECUTOR_H
#define SHUNT_SCHEDULE_EXECUTOR_H

#include "memory/heap.h"
#include "schedule/schedule.h"
#include "team/default_stream.h"
#include "team/nccl_comm.h"
#include "team/rounds.h"

typedef enum {
    PENDING_NOTHING,
    PENDING_ROUND,
    PENDING_BOUNCE,
    PENDING_KERNEL,
    PENDING_NCCL_ENQUEUE,
    PENDING_NCCL,
    PENDING_COPIES,
    PENDING_WORKERS,
} pending_t;

typedef struct {
    const schedule_t *schedule;
    void *state;
    const call_t *call;
    team_t *team; /* The ranks of the host barriers. */
    gpu_t *gpu;   /* Its context is current. */

    /*
     * These are off or at their default after executor_init(). The caller sets those that it needs.
     */
    bool crosses_gpus;  /* A move may write to another GPU. */
    bool uses_flags;    /* This rank arrives at a host barrier when its own work ends or fails. */
    const heap_t *heap; /* It holds the GPUs' barrier and the packets. */
    unsigned blocks; /* If an MPI call's kernels wait for each other: the blocks for its moves. */
    bool may_pause;  /* An exchange that has waited long leaves the GPU. See FIRST_PAUSE_NS. */
    /* The exchange is launched behind the default stream, for the vote of `streams`. */
    bool follows_default_stream;
    default_streams_t streams;
    const topology_t *topology; /* NCCL steps need this on all ranks, and `comm` on leaders. */
    comm_t *comm;
    bool is_on_stream; /* All is enqueued on `stream`, within a budget of `sms`, or of all for 0. */
    CUstream stream;
    unsigned sms;
    uint64_t timeout_ns; /* It limits a wait for another GPU. */

    /* The state of the run. */
    shunt_status_t status;
    bool has_enqueued; /* Other ranks count on some of its work, or an output may be written. */
    size_t steps;      /* The number that have been posted. */
    pending_t pending;
    bool has_moves, has_broken_barrier;
    uint64_t resume_ns, broken_ns; /* Times within a wait: when to resume, or 0, and the break. */
    bool has_deferred_wait;        /* The step before has not been waited for. */
    step_t step;
    host_barrier_t barrier;
    round_t round;

    address_table_t table; /* The schedule's maker fills it in. */
} executor_t;

void executor_init(executor_t *executor, const schedule_t *schedule, void *state,
                   const call_t *call, team_t *team, gpu_t *gpu);

/*
 * Takes as many steps as it can without waiting. True after the last, or after one that has failed,
 * which `status` tells. Unless it is on a stream, none of its GPU work is then still running.
 */
bool executor_test(executor_t *executor, team_wait_t *wait);

/*
 * Without MPS, the processes on a GPU take turns on its SMs, and each change takes about 140
 * microseconds. A copy within the GPU needs SMs, but one to or from the host does not. So this
 * enqueues the step's copies as a bounce through host memory, if they are small enough to gain.
 * If it returns false, no copy is under way. The caller holds the heap's lock.
 */
bool bounce_post(const executor_t *executor);

/*
 * Cleans up after a failed bounce. A step's moves do not write what they read, so they can be
 * repeated.
 */
void bounce_give_up(const executor_t *executor);

#endif
