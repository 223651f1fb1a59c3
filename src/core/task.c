#include "core/task.h"

void task_start(task_t *task, engine_t *engine, const call_t *call, reason_t obstacle)
{
    task->status = SHUNT_OK;
    task->outcome = (outcome_t){ROUTE_MPI, obstacle};
    task->engine = engine;
    task->obstacle = obstacle;
    task->has_context = false;
    team_wait_init(&task->wait);
    task->offload.team = &engine->team;
    task->offload.routes = &engine->routes;
    task->offload.call = call;
    task->offload.holds_heap = false;
    agreement_begin(task);
}

/*
 * After SHUNT_ERROR_UNAVAILABLE the ranks vote again. That ends, since what failed is not proposed
 * again.
 */
static void conclude(task_t *task, shunt_status_t status)
{
    if (status == SHUNT_ERROR_UNAVAILABLE && task->offload.route)
        status = default_streams_check(task->offload.team, task->offload.gpu, task->offload.call);
    if (status == SHUNT_ERROR_UNAVAILABLE) {
        routes_unlock(&task->offload);
        agreement_repeat(task);
        return;
    }
    task->status = status == SHUNT_OK ? SHUNT_OK : SHUNT_ERROR_DRIVER;
    task->stage = STAGE_COMPLETE;
}

static void finish_route(task_t *task, shunt_status_t status)
{
    offload_t *offload = &task->offload;
    host_barrier_t *barrier = &offload->executor.barrier;
    conclude(task,
             offload->route->finish(offload, status == SHUNT_OK ? SHUNT_OK : SHUNT_ERROR_DRIVER));
    if (!offload->ends_in_barrier)
        return;
    host_barrier_begin(barrier, offload->team, offload->workers);
    if (host_barrier_has_worker(barrier, offload->team->rank))
        host_barrier_arrive(offload->team, VERDICT_OK);
    task->stage = STAGE_UNMAP;
}

static void begin_run(task_t *task)
{
    if (task->offload.is_timed)
        task->run_start_ns = clock_ns();
    task->stage = STAGE_RUN;
}

/* If a rank starts at once, the others learn that it is ready from its flag in the next barrier. */
static void report_ready(task_t *task, verdict_t verdict)
{
    const bool is_implied = task->offload.starts_at_once && verdict == VERDICT_OK;
    if (is_implied) {
        begin_run(task);
        return;
    }
    host_barrier_arrive(task->offload.team, verdict);
    task->stage = STAGE_READY;
}

/*
 * Across hosts there is no host barrier. Each rank has waited for its default stream before the
 * vote, and a failure to prepare counts as a failure of the run.
 */
static void get_ready(task_t *task, verdict_t verdict)
{
    offload_t *offload = &task->offload;
    team_t *team = offload->team;
    if (team->spans_hosts) {
        offload->executor.status = verdict == VERDICT_OK ? SHUNT_OK : SHUNT_ERROR_DRIVER;
        task->stage = STAGE_RUN;
        return;
    }
    host_barrier_begin(&offload->executor.barrier, team, offload->workers);
    if (!host_barrier_has_worker(&offload->executor.barrier, team->rank)) {
        task->stage = STAGE_READY;
    } else if (verdict != VERDICT_OK) {
        report_ready(task, verdict);
    } else {
        default_streams_post_wait(&task->default_streams, team, task->engine->vote.call);
        task->stage = STAGE_DEFAULT_STREAMS;
    }
}

static bool plan(task_t *task)
{
    offload_t *offload = &task->offload;
    const shunt_status_t status = routes_select(offload, &task->outcome.reason);
    if (status != SHUNT_OK || !offload->route) {
        conclude(task, status);
        return true;
    }
    offload->executor.follows_default_stream = false;
    task->verdict = offload->route->prepare(offload);
    task->outcome =
        (outcome_t){offload->route->id, offload->uses_heap ? REASON_HEAP : offload->route->reason};
    const bool follows_stream = offload->executor.follows_default_stream;
    if (task_is_small(task))
        task->engine->small_calls_follow_stream = follows_stream;
    if (follows_stream) {
        offload->executor.streams =
            (default_streams_t){offload->team, .vote = task->engine->vote.call};
        begin_run(task);
    } else if (task->defers_stream_wait) {
        default_stream_post(&task->default_stream, offload->team, offload->gpu, offload->call);
        task->stage = STAGE_OWN_STREAM;
    } else {
        get_ready(task, task->verdict);
    }
    return true;
}

static bool await_own_stream(task_t *task)
{
    if (!default_stream_test(&task->default_stream, &task->wait))
        return false;
    default_stream_announce(&task->default_stream, task->engine->vote.call);
    get_ready(task, task->verdict);
    return true;
}

static bool await_default_streams(task_t *task)
{
    if (!default_streams_test(&task->default_streams, &task->wait))
        return false;
    if (task->default_streams.verdict == VERDICT_OK && task->offload.route->load)
        task->stage = STAGE_LOAD;
    else
        report_ready(task, task->default_streams.verdict);
    return true;
}

static bool load(task_t *task)
{
    verdict_t verdict;
    if (!task->offload.route->load(&task->offload, &task->wait, &verdict))
        return false;
    report_ready(task, verdict);
    return true;
}

static bool await_ready(task_t *task)
{
    host_barrier_t *barrier = &task->offload.executor.barrier;
    if (!host_barrier_test(barrier, &task->wait))
        return false;
    if (barrier->worst == VERDICT_OK) {
        begin_run(task);
        return true;
    }
    finish_route(task, SHUNT_ERROR_DRIVER);
    if (task->status != SHUNT_OK)
        default_streams_share_failure(barrier->team, task->engine->vote.call);
    return true;
}

/* If an error ends the job anyway, the ranks save the round that compares their results. */
static bool run(task_t *task)
{
    offload_t *offload = &task->offload;
    if (offload->route->run ? !offload->route->run(offload, &task->wait)
                            : !executor_test(&offload->executor, &task->wait))
        return false;
    if (offload->is_timed)
        kernel_timing_note(&offload->routes->host_slots.timing, clock_ns() - task->run_start_ns);
    if (offload->route->can_fail_on_some && !(offload->consensus.traits & TRAIT_ERRORS_END_JOB)) {
        task->failures = offload->executor.status != SHUNT_OK;
        round_post_sum(&task->round, offload->team, &task->failures, 1);
        task->stage = STAGE_COMPARE;
    } else {
        finish_route(task, offload->executor.status);
    }
    return true;
}

static bool compare(task_t *task)
{
    if (!round_test(&task->round, &task->wait))
        return false;
    shunt_status_t status = task->round.status;
    if (status == SHUNT_OK && task->failures > 0)
        status = team_share_failure(task->offload.team, task->offload.executor.status, NULL);
    finish_route(task, status);
    return true;
}

static bool await_unmapping(task_t *task)
{
    if (!host_barrier_test(&task->offload.executor.barrier, &task->wait))
        return false;
    task->stage = STAGE_COMPLETE;
    return true;
}

/* An abort does not undo a call that has run to its end. It makes any other call fail. */
static bool complete(task_t *task)
{
    const team_t *team = task->offload.team;
    routes_unlock(&task->offload);
    if (task->has_context)
        context_leave(&task->scope);
    const bool has_run = task->status == SHUNT_OK && task->outcome.route != ROUTE_MPI;
    /* A host buffer is why the MPI gets a call that the host slots have not taken. */
    if (task->status == SHUNT_OK && !has_run && task->obstacle == REASON_NONE &&
        call_has_host_buffer(task->offload.call))
        task->outcome.reason = REASON_HOST_BUFFER;
    if (!has_run && team_is_aborted(team)) {
        team_leave(team);
        task->outcome = (outcome_t){ROUTE_MPI, REASON_TEAM_ENDED};
        task->status = team_abort_failure(team);
    }
    task->stage = STAGE_DONE;
    return true;
}

/* Each stage returns false if it has to wait, and otherwise has chosen the stage that follows. */
bool task_test(void *argument)
{
    task_t *task = argument;
    for (bool advances = true; advances;) {
        switch (task->stage) {
        case STAGE_AGREE:
            advances = task->step(task);
            break;
        case STAGE_PLAN:
            advances = plan(task);
            break;
        case STAGE_OWN_STREAM:
            advances = await_own_stream(task);
            break;
        case STAGE_DEFAULT_STREAMS:
            advances = await_default_streams(task);
            break;
        case STAGE_LOAD:
            advances = load(task);
            break;
        case STAGE_READY:
            advances = await_ready(task);
            break;
        case STAGE_RUN:
            advances = run(task);
            break;
        case STAGE_COMPARE:
            advances = compare(task);
            break;
        case STAGE_UNMAP:
            advances = await_unmapping(task);
            break;
        case STAGE_COMPLETE:
            advances = complete(task);
            break;
        case STAGE_DONE:
            return true;
        }
    }
    return false;
}
