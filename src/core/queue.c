#include "core/queue.h"

#include <stdio.h>
#include <stdlib.h>

enum { SLOW_CALLS_IN_A_ROW = 2, CALLS_TO_FORWARD = 64 };

void background_note_call(background_t *background, const call_t *call, reason_t reason)
{
    history_t *history = &background->history[call->collective];
    if (call->data_bytes <= HOST_SLOT_BYTES)
        return;
    history->slow_calls = reason != REASON_NONE ? history->slow_calls + 1 : 0;
    if (history->slow_calls < SLOW_CALLS_IN_A_ROW)
        return;
    history->reason = reason;
    history->least_bytes = max_size(call->data_bytes / 2, HOST_SLOT_BYTES + 1);
    history->calls_to_forward = CALLS_TO_FORWARD;
}

reason_t background_prefers_mpi(background_t *background, const call_t *call)
{
    history_t *history = &background->history[call->collective];
    if (history->calls_to_forward <= 0 || call->data_bytes < history->least_bytes)
        return REASON_NONE;
    history->calls_to_forward--;
    return history->reason;
}

static void release_background(background_t *background)
{
    if (--background->references > 0)
        return;
    if (background->engine)
        engine_destroy(background->engine);
    free(background);
}

static shunt_status_t add_queue(background_t *background, uint64_t key, queue_t **result)
{
    const team_t *team = &background->engine->team;
    queue_t *queue = calloc(1, sizeof *queue);
    if (!queue)
        return log_no_memory("a queue of calls");
    queue->background = background;
    queue->references = 1;
    background->references++;
    STAILQ_INIT(&queue->calls);
    team_wait_init(&queue->wait);
    const shunt_status_t status =
        slots_join(&queue->slots, team->bootstrap.block, key, 0, team->size);
    if (status == SHUNT_OK)
        *result = queue;
    else
        queue_release(queue);
    return status;
}

/* NCCL's communicators and the switch's slots belong to blocking calls, so it takes only `peer`. */
static shunt_status_t create_engine(background_t *background, const team_t *team, uint64_t key)
{
    const bootstrap_t bootstrap =
        bootstrap_in_slots(&background->rounds, team->rank, team->size, team->bootstrap.block);
    const shunt_status_t status = engine_create(&bootstrap, key, &background->engine);
    if (status != SHUNT_OK)
        return status;
    engine_t *engine = background->engine;
    background->rounds.team = &engine->team;
    slots_mark_used(&engine->team.slots);
    engine->is_background = engine->has_rules = true;
    rules_init_with(&engine->routes.rules, (route_order_t){1, {ROUTE_PEER}});
    /* A rank may die before it has started any call. */
    for (int rank = 0; rank < team->size; rank++)
        engine->team.neighbours[rank] = team_process(team, rank);
    return SHUNT_OK;
}

shunt_status_t queue_create(const team_t *team, uint64_t key, const char *name, progress_t progress,
                            queue_t **queue)
{
    background_t *background = calloc(1, sizeof *background);
    if (!background)
        return log_no_memory("a queue of calls");
    background->references = 1;
    background->rounds.progress = progress;
    snprintf(background->name, sizeof background->name, "%s", name);
    shunt_status_t status = create_engine(background, team, key);
    if (status == SHUNT_OK)
        status = add_queue(background, hash_add(key, 0), queue);
    release_background(background);
    return status;
}

shunt_status_t queue_create_beside(const queue_t *first, uint64_t key, queue_t **queue)
{
    const shunt_status_t status = add_queue(first->background, key, queue);
    if (status == SHUNT_OK)
        (*queue)->is_persistent = true;
    return status;
}

void queue_release(queue_t *queue)
{
    if (!queue || --queue->references > 0)
        return;
    slots_close(&queue->slots);
    release_background(queue->background);
    free(queue);
}
