#include "routes/peer.h"

#include "base/log.h"
#include "routes/detour.h"
#include "team/settle.h"

/* A rank may give up in the set-up's last round, so each then says again that it is still there. */
static run_result_t open_heaps(peer_t *peer, team_t *team, const job_t *job)
{
    bool launches = job->placement->launcher_of[team->rank] == team->rank;
    peer->has_no_heap =
        heaps_join(&peer->heaps, team, job->gpu, job->placement->key, launches) != SHUNT_OK;
    peer->is_broken |= peer->has_no_heap && job->placement->gpu_count > 1;
    /* If the check's kernel has faulted, no other route can get that rank's data either. */
    if (peer->has_no_heap)
        return team_agree(team, settle_alone(team, job->gpu, job->call), NULL) == SHUNT_OK
                   ? RUN_STEP_DOWN
                   : RUN_FAILED;
    return settle_together(team, job->number) ? RUN_DONE : RUN_FAILED;
}

static void make_plan(plan_t *plan, const peer_t *peer, const team_t *team, const job_t *job)
{
    plan->call = job->call;
    plan->ranks = team->size;
    plan->heap_bytes = peer->heaps ? peer->heaps->segment.size - HEAP_DATA : 0;
    plan->launcher_of = job->placement->launcher_of;
    plan->longest_portion = offer_longest_portion(job->offers, team->size, job->call->pattern);
    for (int rank = 0; rank < team->size; rank++) {
        plan->parts[rank] = job->offers[rank]->part;
        plan->portions[rank] = job->call->pattern == PATTERN_REDUCE_SCATTER
                                   ? job->call->portions
                                   : job->offers[rank]->portions;
    }
    plan_make(plan);
}

static run_result_t step_down(peer_t *peer, const team_t *team, verdict_t worst, int culprit)
{
    /* Even with nothing to map, a worker needs memory for its books on the other ranks. */
    peer->is_broken |= worst != STEP_CANNOT_MAP || peer->cannot_map;
    peer->cannot_map = true;
    if (culprit == team->rank)
        log_step_down(!peer->is_broken ? "this communicator's buffers go through the heap"
                                       : "this communicator goes without the peer route");
    return RUN_STEP_DOWN;
}

/* The ready round: nothing is launched until every worker has all that it needs. */
static run_result_t get_ready(peer_t *peer, team_t *team, const job_t *job, const plan_t *plan,
                              verdict_t mine)
{
    int culprit = -1;
    step_begin(team);
    if (plan->workers[team->rank] && plan->worker_count == 1 && mine == STEP_OK)
        return RUN_DONE; /* The others learn it from its next step. */
    if (plan->workers[team->rank])
        step_post(team, mine);
    verdict_t worst = step_await(team, plan->workers, &culprit);
    if (worst == STEP_OK)
        return RUN_DONE;
    if (worst != STEP_UNSETTLED)
        return step_down(peer, team, worst, culprit);
    settle_explain(team, job->number);
    return RUN_FAILED;
}

static void note_move(void *has_moves, const move_t *move)
{
    (void)move;
    *(bool *)has_moves = true;
}

/* After a failed phase. The verdicts stay on the board, so all ranks find the same. */
static bool outputs_are_untouched(const team_t *team, const plan_t *plan, size_t phase)
{
    bool has_launched = phase > 0;
    for (int rank = 0; rank < team->size && !has_launched; rank++) {
        if (plan->workers[rank] && step_verdict(team, rank) != STEP_CANNOT_LAUNCH)
            plan_visit(plan, phase, rank, note_move, &has_launched);
    }
    return !has_launched || phase < plan->lead;
}

/* `worker` is NULL on a rank that only waits. */
static run_result_t run_phases(peer_t *peer, team_t *team, const plan_t *plan,
                               const worker_t *worker)
{
    for (size_t phase = 0; phase < plan->phases; phase++) {
        int culprit = -1;
        step_begin(team);
        if (worker && detour_run(worker, phase))
            step_post(team, STEP_OK);
        else if (worker)
            worker_run(worker, phase);
        verdict_t worst = step_await(team, plan->workers, &culprit);
        if (worst == STEP_OK)
            continue;
        if (worst == STEP_CANNOT_LAUNCH && outputs_are_untouched(team, plan, phase))
            return step_down(peer, team, worst, culprit);
        if (culprit != team->rank)
            log_failure(SHUNT_ERROR_OTHER_RANK, "the kernel of rank %d failed", culprit);
        peer->is_broken = true;
        return RUN_FAILED;
    }
    return RUN_DONE;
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
        mine = worker_prepare(&worker, team, job, plan, peer->heaps);
    else
        worker_stand_by(team, job);

    run_result_t result = get_ready(peer, team, job, plan, mine);
    if (result == RUN_DONE)
        result = run_phases(peer, team, plan, works ? &worker : NULL);
    if (works)
        worker_release(&worker);
    if (result == RUN_DONE)
        await_closing(team, job, plan);
    return result;
}

run_result_t peer_run(peer_t *peer, team_t *team, const job_t *job, reason_t *reason)
{
    bool uses_heap = false;
    for (int rank = 0; rank < team->size; rank++)
        uses_heap |= part_uses_heap(job->offers[rank]->part);
    bool lacks_heaps = (uses_heap && !peer->heaps) || peer_must_check_access(peer, job->placement);
    run_result_t result = lacks_heaps ? open_heaps(peer, team, job) : RUN_DONE;
    if (result != RUN_DONE)
        return result;
    *reason = uses_heap ? REASON_HEAP : REASON_NONE;

    plan_t plan;
    make_plan(&plan, peer, team, job);
    return run_plan(peer, team, job, &plan);
}

void peer_close(peer_t *peer)
{
    heaps_leave(&peer->heaps);
}
