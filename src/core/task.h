/*
 * A task is one call on its way through the engine: agree, plan, run, complete. Every wait in it is
 * a post and a test, so a blocking call is a start and a loop of tests. Set-up blocks, in a team's
 * first calls, and so does the handling of an error.
 */
#ifndef SHUNT_CORE_TASK_H
#define SHUNT_CORE_TASK_H

#include "core/engine.h"
#include "team/default_stream.h"

typedef enum {
    STAGE_AGREE,           /* The ranks vote on whether to offload the call. */
    STAGE_PLAN,            /* They select a route, and each makes its schedule. */
    STAGE_OWN_STREAM,      /* A rank waits for its default stream, if it has put that off. */
    STAGE_DEFAULT_STREAMS, /* The workers wait for the program's earlier work on all ranks. */
    STAGE_LOAD,            /* A route that has a load() makes this rank's input readable. */
    STAGE_READY,           /* All ranks wait for the workers to say that they can launch. */
    STAGE_RUN,             /* The executor runs the schedule. */
    STAGE_COMPARE,         /* The ranks find out whether the run has failed on any. */
    STAGE_UNMAP,           /* They wait for the workers to unmap the buffers, if any wants that. */
    STAGE_COMPLETE,        /* The rank lets go of the heap and the context. */
    STAGE_DONE,
} stage_t;

typedef struct task task_t;

/* A part of the agreement. It returns false if it has to be tested again. */
typedef bool agreement_step_t(task_t *task);

struct task {
    /*
     * The result. With SHUNT_OK and ROUTE_MPI, as on all ranks then, no buffer has been touched and
     * the call is still to be made. SHUNT_ERROR_ARGUMENT means that the program is at fault.
     */
    shunt_status_t status;
    outcome_t outcome;
    bool is_eager;  /* It is to be made through the rings of eager.h, and not by the MPI. */
    bool is_sender; /* This rank only sends, and must not wait where the MPI would not. */

    /* The rest is private to src/core. */
    engine_t *engine;
    reason_t obstacle;
    stage_t stage;
    team_wait_t wait;
    bool has_context;
    context_scope_t scope;

    agreement_step_t *step, *after_vote;
    bool is_unanimous;
    bool defers_stream_wait; /* The rank has voted without waiting for its default stream. */
    verdict_t verdict;       /* That of the route's prepare(). */
    bool may_be_eager;       /* The call's first vote on one host is not over. */
    uint64_t failures;
    uint64_t run_start_ns; /* Only for a run that is timed. */
    union {
        default_stream_t default_stream;
        default_streams_t default_streams;
        round_t round;
        network_round_t network_round;
    };
    offload_t offload;
};

/*
 * Collective. `obstacle` is why this rank cannot offload the call, and with one only the call's
 * collective and `data_bytes` are read. With REASON_OVERRUN all ranks fail with this thread's last
 * failure. If another rank has declined already, the outcome has that reason instead.
 */
void task_start(task_t *task, engine_t *engine, const call_t *call, reason_t obstacle);

/*
 * Advances a task_t as far as it can without waiting for a GPU or another rank, and returns true
 * when it is done. Until then the task keeps its buffers' context current on this thread.
 */
bool task_test(void *task);

/* Whether the call may be one block of packets, which needs no wait for the default stream. */
static inline bool task_is_small(const task_t *task)
{
    const call_t *call = task->offload.call;
    return call->bytes <= (size_t)PACKET_BLOCK_BYTES * (size_t)call_flow_count(call);
}

/* What wait_until() needs to repeat that test. */
static inline wait_t *task_loop(task_t *task)
{
    return &task->wait.loop;
}

/*
 * These two are in agreement.c. They make STAGE_AGREE begin with the first vote, or with another.
 */
void agreement_begin(task_t *task);
void agreement_repeat(task_t *task);

#endif
