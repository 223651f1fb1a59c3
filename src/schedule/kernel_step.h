/* The executor's steps that are kernels: their launch, and the wait for their flag. */
#ifndef SHUNT_SCHEDULE_KERNEL_STEP_H
#define SHUNT_SCHEDULE_KERNEL_STEP_H

#include "schedule/executor.h"

/* Each launches the executor's current step, and sets its `status` and what is `pending`. */
void kernel_step_post_moves(executor_t *executor);
void kernel_step_post_exchange(executor_t *executor);

/* Launches the moves of a STEP_NCCL, which raise no flag, and sets `has_moves`. */
void kernel_step_post_before_nccl(executor_t *executor);

/* The test for PENDING_KERNEL. */
bool kernel_step_test(executor_t *executor, team_wait_t *wait);

/* Goes on from this rank's own work to the step's host barrier, if it has one. */
static inline void executor_await_workers(executor_t *e)
{
    e->pending = e->step.await == AWAIT_WORKERS ? PENDING_WORKERS : PENDING_NOTHING;
}

/* The same, but arrives at the barrier from the host, since no kernel will raise the flag. */
static inline void executor_end_own_work(executor_t *e, verdict_t verdict)
{
    if (e->uses_flags)
        host_barrier_arrive(e->team, verdict);
    executor_await_workers(e);
}

#endif
