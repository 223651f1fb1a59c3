#include "core/dispatch.h"

#include "base/log.h"
#include "core/vote.h"
#include "kernels/catalog.h"
#include "memory/heap.h"
#include "routes/peer.h"
#include "team/settle.h"

#include <stdlib.h>
#include <string.h>

struct dispatcher {
    team_t team;
    vote_t vote;
    peer_t peer;
    gpu_t *gpu;       /* Of the latest call, */
    uint64_t witness; /* and the id of a buffer of its context. */
};

shunt_status_t dispatcher_create(const bootstrap_t *bootstrap, dispatcher_t **result)
{
    dispatcher_t *dispatcher = calloc(1, sizeof *dispatcher);
    if (!dispatcher)
        return log_no_memory("a team");
    shunt_status_t status = team_init(&dispatcher->team, bootstrap);
    if (status == SHUNT_OK)
        *result = dispatcher;
    else
        dispatcher_destroy(dispatcher);
    return status;
}

void dispatcher_destroy(dispatcher_t *dispatcher)
{
    peer_close(&dispatcher->peer);
    team_close(&dispatcher->team);
    free(dispatcher);
}

static uint64_t signature_of(const call_t *call, int ranks)
{
    uint64_t hash = hash_add(call->collective + 1, kernel_for(call->op, call->element) << 8);
    hash = hash_add(hash, call->bytes);
    for (int rank = 0; rank < ranks && call->collective != ALLREDUCE; rank++)
        hash = hash_add(hash, call->piece_bytes[rank]);
    return hash;
}

static reason_t write_offer(const dispatcher_t *dispatcher, const job_t *job, offer_t *offer)
{
    const team_t *team = &dispatcher->team;
    const call_t *call = job->call;
    /* This comes first: its locks would wait for any store to the offer's shared cache lines. */
    reason_t reason = peer_offer(&dispatcher->peer, team, call, offer);
    offer->signature = signature_of(call, team->size);
    offer->gpu_serial = job->gpu->serial;
    offer->uuid = job->gpu->uuid;
    if (call->collective == ALLGATHERV)
        memcpy(offer->piece_offsets, call->piece_offsets, team->size * sizeof(size_t));
    return reason;
}

/* Votes with the offer that has been written, and collects the others'. */
static reason_t gather_offers(dispatcher_t *dispatcher, job_t *job)
{
    const team_t *team = &dispatcher->team;
    vote_offer(&dispatcher->vote, team);
    job->number = dispatcher->vote.call;
    settle(team, job->number);
    if (!vote_count(&dispatcher->vote, team))
        return REASON_OTHER_RANK;
    for (int rank = 0; rank < team->size; rank++) {
        job->offers[rank] = vote_last_offer(&dispatcher->vote, team, rank);
        __builtin_prefetch(&team->board.seats[rank].settled);
        if (job->call->collective == ALLGATHERV)
            __builtin_prefetch(job->offers[rank]->piece_offsets);
    }
    for (int rank = 1; rank < team->size; rank++) {
        if (job->offers[rank]->signature != job->offers[0]->signature)
            return REASON_MISMATCH;
    }
    return REASON_NONE;
}

static run_result_t decline(dispatcher_t *dispatcher, reason_t reason, outcome_t *outcome)
{
    vote_decline(&dispatcher->vote, &dispatcher->team);
    *outcome = (outcome_t){ROUTE_MPI, reason};
    return RUN_DONE;
}

/* One vote, and the run that follows if it is unanimous. */
static run_result_t attempt(dispatcher_t *dispatcher, job_t *job, outcome_t *outcome)
{
    offer_t *offer = vote_next_offer(&dispatcher->vote, &dispatcher->team);
    reason_t reason = write_offer(dispatcher, job, offer);
    if (reason != REASON_NONE)
        return decline(dispatcher, reason, outcome);
    bool needs_heap = part_uses_heap(offer->part);
    if (needs_heap && !heap_try_lock())
        return decline(dispatcher, REASON_HEAP_BUSY, outcome);

    run_result_t result = RUN_DONE;
    *outcome = (outcome_t){ROUTE_MPI, gather_offers(dispatcher, job)};
    if (outcome->reason == REASON_NONE) {
        outcome->route = ROUTE_PEER;
        result = peer_run(&dispatcher->peer, &dispatcher->team, job, &outcome->reason);
    }
    if (needs_heap)
        heap_unlock();
    return result;
}

static run_result_t decline_after_failure(dispatcher_t *dispatcher, outcome_t *outcome)
{
    log_step_down("calls on this GPU go to the MPI");
    return decline(dispatcher, REASON_FAILURE, outcome);
}

/* A context's buffers die with it, so meeting one again saves asking whether it was reset. */
static gpu_t *find_gpu(dispatcher_t *dispatcher, const memory_t *memory, CUcontext context)
{
    if (dispatcher->gpu && memory->context && memory->id == dispatcher->witness)
        return dispatcher->gpu;
    dispatcher->witness = memory->id;
    if (gpu_get(context, memory->device, &dispatcher->gpu) != SHUNT_OK)
        dispatcher->gpu = NULL;
    return dispatcher->gpu;
}

static run_result_t offload_in_context(dispatcher_t *dispatcher, const call_t *call,
                                       const memory_t *memory, CUcontext context,
                                       outcome_t *outcome)
{
    job_t job;
    job.call = call;
    job.gpu = find_gpu(dispatcher, memory, context);
    if (!job.gpu)
        return decline_after_failure(dispatcher, outcome);

    /* Each step down rules something out for good, so this ends. */
    run_result_t result;
    do
        result = attempt(dispatcher, &job, outcome);
    while (result == RUN_STEP_DOWN);
    return result;
}

/* The buffer whose context the call works in, or NULL if no one context serves both. */
static const memory_t *leading_memory(const call_t *call)
{
    const memory_t *input = &call->input.memory, *output = &call->output.memory;
    if (input->kind == MEMORY_NONE || output->kind == MEMORY_NONE)
        return input->kind == MEMORY_NONE ? output : input;
    if (input->device != output->device)
        return NULL;
    if (!input->context || !output->context)
        return input->context ? input : output;
    return input->context == output->context ? input : NULL;
}

static run_result_t offload(dispatcher_t *dispatcher, const call_t *call, outcome_t *outcome)
{
    const memory_t *memory = leading_memory(call);
    if (!memory)
        return decline(dispatcher, REASON_TWO_CONTEXTS, outcome);
    CUcontext context;
    context_scope_t scope;
    if (context_of(memory, &context) != SHUNT_OK || context_enter(context, &scope) != SHUNT_OK)
        return decline_after_failure(dispatcher, outcome);
    run_result_t result = offload_in_context(dispatcher, call, memory, context, outcome);
    context_leave(&scope);
    return result;
}

shunt_status_t dispatch(dispatcher_t *dispatcher, const call_t *call, reason_t obstacle,
                        outcome_t *outcome)
{
    reason_t lasting = dispatcher->team.obstacle;
    if (lasting != REASON_NONE) {
        *outcome = (outcome_t){ROUTE_MPI, obstacle != REASON_NONE ? obstacle : lasting};
        return SHUNT_OK;
    }
    run_result_t result = obstacle != REASON_NONE ? decline(dispatcher, obstacle, outcome)
                                                  : offload(dispatcher, call, outcome);
    return result == RUN_FAILED ? SHUNT_ERROR_DRIVER : SHUNT_OK;
}
