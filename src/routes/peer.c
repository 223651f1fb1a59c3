#include "routes/peer.h"

#include "base/log.h"
#include "base/settings.h"
#include "memory/heap.h"
#include "routes/worker.h"

static bool may_map(const peer_t *peer, const memory_t *memory)
{
    return memory->kind == MEMORY_EXPORTABLE && !peer->cannot_map &&
           settings()->mappings != MAPPINGS_NONE &&
           mapping_cost(memory->size) <= settings()->cache_size;
}

reason_t peer_offer(const peer_t *peer, const team_t *team, const call_t *call, offer_t *offer)
{
    const buffer_t *buffers[] = {[SPACE_INPUT] = &call->input, [SPACE_OUTPUT] = &call->output};
    const memory_t *exported[2];
    bool hidden[2];
    for (int i = 0; i < 2; i++)
        exported[i] =
            team->size > 1 && may_map(peer, &buffers[i]->memory) ? &buffers[i]->memory : NULL;
    if (peer->is_broken ||
        exports_publish(exported, offer->exports, 2, &offer->withdrawals) != SHUNT_OK)
        return REASON_FAILURE;

    for (int i = 0; i < 2; i++) {
        hidden[i] = !exported[i] && buffers[i]->bytes > 0 && team->size > 1;
        offer->buffers[i].id = exported[i] ? exported[i]->id : 0;
        offer->buffers[i].offset = buffers[i]->address - buffers[i]->memory.base;
    }
    part_t part = plan_part(call, team->rank, hidden[SPACE_INPUT], hidden[SPACE_OUTPUT]);
    offer->part = part;
    offer->wants_closing = settings()->mappings == MAPPINGS_CLOSE;
    return part_uses_heap(part) && peer->has_no_heap ? REASON_FAILURE : REASON_NONE;
}

static bool open_heaps(peer_t *peer, const team_t *team, gpu_t *gpu)
{
    if (peer->heaps.base)
        return true;
    bool launches = peer->placement.launcher_of[team->rank] == team->rank;
    peer->has_no_heap = segment_open(&peer->heaps, team, gpu, heap_get(gpu), launches,
                                     "calls that need the heap go to the MPI") != SHUNT_OK;
    return !peer->has_no_heap;
}

static void make_plan(plan_t *plan, const peer_t *peer, const team_t *team, const job_t *job)
{
    plan->call = job->call;
    plan->ranks = team->size;
    plan->heap_bytes = peer->heaps.size;
    plan->launcher_of = peer->placement.launcher_of;
    for (int rank = 0; rank < team->size; rank++) {
        plan->parts[rank] = job->offers[rank]->part;
        plan->output_offsets[rank] = job->offers[rank]->piece_offsets;
    }
    plan_make(plan);
}

/* The ready round: nothing is launched until every worker has all that it needs. */
static bool all_are_ready(peer_t *peer, team_t *team, const plan_t *plan, verdict_t mine)
{
    int culprit = -1;
    step_begin(team);
    if (plan->workers[team->rank] && plan->worker_count == 1 && mine == STEP_OK)
        return true; /* The others learn it from its next step. */
    if (plan->workers[team->rank])
        step_post(team, mine);
    verdict_t worst = step_await(team, plan->workers, &culprit);
    peer->cannot_map |= worst == STEP_CANNOT_MAP;
    peer->is_broken |= worst == STEP_FAILED;
    if (culprit == team->rank)
        log_step_down(worst == STEP_CANNOT_MAP ? "this communicator's buffers go through the heap"
                                               : "this communicator's calls go to the MPI");
    return worst == STEP_OK;
}

/* `worker` is NULL on a rank that only waits. */
static bool run_phases(team_t *team, const plan_t *plan, const worker_t *worker)
{
    for (size_t phase = 0; phase < plan->phases; phase++) {
        int culprit = -1;
        step_begin(team);
        if (worker)
            worker_run(worker, phase);
        if (step_await(team, plan->workers, &culprit) == STEP_OK)
            continue;
        if (culprit != team->rank)
            log_failure(SHUNT_ERROR_OTHER_RANK, "the kernel of rank %d failed", culprit);
        return false;
    }
    return true;
}

/* An owner that wants its buffers unmapped must not return before they are. */
static void await_closing(team_t *team, const job_t *job, const plan_t *plan)
{
    bool wanted = false;
    for (int rank = 0; rank < team->size; rank++)
        wanted |= job->offers[rank]->wants_closing;
    if (!wanted)
        return;
    int culprit;
    step_begin(team);
    if (plan->workers[team->rank])
        step_post(team, STEP_OK);
    step_await(team, plan->workers, &culprit);
}

static run_result_t run_plan(peer_t *peer, team_t *team, const job_t *job, const plan_t *plan)
{
    worker_t worker;
    bool works = plan->workers[team->rank];
    verdict_t mine = STEP_OK;
    if (works)
        mine =
            worker_prepare(&worker, team, job, plan, &peer->heaps, peer->placement.gpu_count > 1);
    else
        worker_stand_by(team, job);

    run_result_t result = RUN_STEP_DOWN;
    if (all_are_ready(peer, team, plan, mine))
        result = run_phases(team, plan, works ? &worker : NULL) ? RUN_DONE : RUN_FAILED;
    if (works)
        worker_release(&worker);
    if (result == RUN_DONE)
        await_closing(team, job, plan);
    peer->is_broken |= result == RUN_FAILED;
    return result;
}

run_result_t peer_run(peer_t *peer, team_t *team, const job_t *job, reason_t *reason)
{
    if (placement_update(&peer->placement, job->offers, team->size))
        segment_close(&peer->heaps);

    bool uses_heap = false;
    for (int rank = 0; rank < team->size; rank++)
        uses_heap |= part_uses_heap(job->offers[rank]->part);
    if (uses_heap && !open_heaps(peer, team, job->gpu))
        return RUN_STEP_DOWN;
    *reason = uses_heap ? REASON_HEAP : REASON_NONE;

    plan_t plan;
    make_plan(&plan, peer, team, job);
    return run_plan(peer, team, job, &plan);
}

void peer_close(peer_t *peer)
{
    segment_close(&peer->heaps);
}
