/*
 * A queue has the open calls that all ranks start in one order: a communicator's nonblocking calls,
 * or the starts of one persistent request. A communicator's queues share its background engine,
 * which has slots of its own and never calls the MPI.
 */
#ifndef SHUNT_CORE_QUEUE_H
#define SHUNT_CORE_QUEUE_H

#include "core/engine.h"
#include "team/shared_rounds.h"

/* What a collective's latest calls have shown. Threads may race on it: any decision is safe. */
typedef struct {
    atomic_int calls_to_forward;
    _Atomic size_t least_bytes; /* Smaller calls are still offloaded. */
    _Atomic reason_t reason;
    int slow_calls; /* In a row. */
} history_t;

typedef struct {
    engine_t *engine;
    shared_rounds_t rounds;
    char name[NAME_BYTES * 2]; /* The communicator's, for warnings. */
    history_t history[COLLECTIVE_COUNT];
    atomic_int references;
} background_t;

/*
 * Only a call's run shows that the MPI would have been faster. So after a few large calls in a row
 * that have a `reason` to think so, the second function gives it for a run of similar ones.
 */
void background_note_call(background_t *background, const call_t *call, reason_t reason);
reason_t background_prefers_mpi(background_t *background, const call_t *call);

typedef struct queue {
    background_t *background;
    slots_t slots; /* It has only an entry. */
    atomic_int references;
    bool is_persistent;
    atomic_int eager_calls; /* Those that this rank has left, and that have yet to run. */

    /* Private to progress.c. */
    STAILQ_HEAD(, open_call) calls;
    LIST_ENTRY(queue) link;
    uint64_t submitted;
    uint64_t stalled_ns; /* Since when the first call has been seen to lack a rank, or 0. */
    uint16_t arrivals;   /* The entry's count before the first call's. */
    bool has_arrived;    /* At the first call. */
    bool parity;         /* Of the calls that have ended. */
    team_wait_t wait;
} queue_t;

/* Each eager call keeps a copy of its data, so a sender that is always ahead must be stopped. */
static inline bool queue_is_far_ahead(const queue_t *queue)
{
    return queue->eager_calls >= 256;
}

/*
 * Local. Makes a communicator's first queue, and its background engine. `team` is that of its
 * blocking calls, and `key` is as for engine_create(). If the control block is full, all ranks get
 * an engine that `lacks_slots`.
 */
shunt_status_t queue_create(const team_t *team, uint64_t key, const char *name, progress_t progress,
                            queue_t **queue);

/* Local. Makes a persistent request's queue on the same engine. All ranks give the same new `key`.
 */
shunt_status_t queue_create_beside(const queue_t *first, uint64_t key, queue_t **queue);

/* Frees the queue with its last reference, and the engine with its last queue. NULL is allowed. */
void queue_release(queue_t *queue);

#endif
