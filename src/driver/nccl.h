/* Loads NCCL when a team first needs it, and calls it on threads that belong to Shunt. */
#ifndef SHUNT_DRIVER_NCCL_H
#define SHUNT_DRIVER_NCCL_H

#include <pthread.h>

#include "base/util.h"
#include "driver/abi.h"
#include "driver/cuda.h"

typedef struct {
#define DECLARE(name, result, parameters) result(*name) parameters; // NOLINT(bugprone-macro-*)
    NCCL_FUNCTIONS(DECLARE)
#undef DECLARE
} nccl_t;

/* This table is valid once nccl_load() has succeeded. */
extern nccl_t nccl;

shunt_status_t nccl_load(int *version);

/* Converts the result of NCCL's function `name`, and logs a failure. In progress is success. */
shunt_status_t nccl_check(nccl_result_t result, const char *name);

/* Calls nccl<name> and returns a shunt_status_t. */
#define NCCL_CALL(name, ...) nccl_check(nccl.name(__VA_ARGS__), "nccl" #name)

/*
 * NCCL keeps one group for each thread. Inside a group that the program has opened, Shunt's
 * operations would not start, and Shunt would mistake the idle stream for their completion. So
 * Shunt posts them from a worker thread.
 */

typedef shunt_status_t nccl_work_t(void *argument);

/*
 * Runs `work` on the worker thread in `context`, sleeps until it returns, and returns its status.
 */
shunt_status_t nccl_thread_run(CUcontext context, nccl_work_t *work, void *argument);

void nccl_thread_stop(void);

/*
 * ncclCommAbort stops NCCL's kernels at once, but returns only when every graph that captured the
 * communicator is destroyed. The program cannot do that during a call, so each abort has a thread.
 */
typedef struct {
    pthread_t thread;
    bool is_running;
} nccl_abort_t;

nccl_abort_t nccl_abort_begin(CUcontext context, nccl_comm_t comm);

/* Waits up to 30 seconds for the abort, and then detaches its thread. */
void nccl_abort_end(nccl_abort_t *abort);

#endif
