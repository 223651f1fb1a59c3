/*
 * An offloaded nonblocking call, or one start of a persistent one. It follows the work that the
 * default stream had at its start, and nothing later. progress.h says when and where it runs.
 */
#ifndef SHUNT_CORE_OPEN_CALL_H
#define SHUNT_CORE_OPEN_CALL_H

#include "core/queue.h"
#include "schedule/host_pass.h"

typedef struct open_call {
    /* Release and acquire: once this is set, the buffers and the result are the program's. */
    atomic_bool is_complete;
    shunt_status_t status;
    outcome_t outcome;
    uint64_t start_ns, end_ns;
    char failure[FAILURE_BYTES];

    /* The rest is private to src/core. */
    const char *function;
    queue_t *queue;
    uint64_t key; /* The same on all ranks, and unique on the host. */
    call_t call;  /* What it points to lasts until the call is complete. */
    reason_t obstacle;
    shunt_status_t fault; /* This rank cannot take part, for `failure`. */
    buffer_owner_t owners[2];
    struct mark *marks[2]; /* The events that follow the default streams, until they have passed. */
    host_pass_t *pass;
    atomic_int references;
    STAILQ_ENTRY(open_call) link;
} open_call_t;

/*
 * Call this on the thread that starts the call. With an obstacle, the call goes through host memory
 * on all ranks. With a `fault`, it fails on all ranks for this thread's last failure, and `call` is
 * not read. Returns NULL if there is no memory.
 */
open_call_t *open_call_create(const char *function, queue_t *queue, const call_t *call,
                              reason_t obstacle, shunt_status_t fault);

/* Does nothing with NULL. */
void open_call_release(open_call_t *call);

/* Only one thread at a time may be in any of the rest, whatever its call. */

/* Whether the work that preceded the start has ended. */
bool open_call_is_ready(open_call_t *call);

/* Collective, once the call is ready on all ranks. Runs it to its end. */
void open_call_run(open_call_t *call);

/* Ends a call that has not run with this thread's last failure. */
void open_call_fail(open_call_t *call, shunt_status_t status);

/*
 * A rank must not wait for others whose data it does not need, as in core/eager.h. If this one is
 * ready, has waited enough and can detach from a host pass, this completes the call, which still
 * runs.
 */
void open_call_leave_if_eager(open_call_t *call, uint64_t waited_ns);

/* Names the call in the watchdog's warnings. */
activity_t open_call_activity(const open_call_t *call);

#endif
