/* Whether a team is alive: its time limit, its death, and the wait that watches for both. */
#include <stdio.h>

#include "base/log.h"
#include "base/wait.h"
#include "stream/team.h"

/* Thirty years, which fits the GPU's clock. */
#define MOST_SECONDS 1e9

shunt_status_t shunt_team_set_timeout(shunt_team_t *team, double seconds)
{
    if (!team)
        return log_failure(SHUNT_ERROR_ARGUMENT, "shunt_team_set_timeout was given no team");
    if (!(seconds > 0))
        return log_failure(SHUNT_ERROR_ARGUMENT,
                           "shunt_team_set_timeout: the limit is %g seconds, not above 0", seconds);
    team->timeout_ns = (uint64_t)((seconds < MOST_SECONDS ? seconds : MOST_SECONDS) * SECOND);
    return SHUNT_OK;
}

static void note_death(shunt_team_t *team)
{
    failure_t *failure = team->team.failure;
    failure->is_dead = true;
    snprintf(failure->cause, sizeof failure->cause, "%s", log_last_failure());
    log_at(LOG_ERROR, "a team of %d ranks is dead: %s", team->team.size, failure->cause);
}

static bool is_dead(const shunt_team_t *team)
{
    return team->team.failure->is_dead;
}

void stream_team_kill(shunt_team_t *team)
{
    if (is_dead(team))
        return;
    note_death(team);
    if (team->comm)
        comm_begin_abort(team->comm);
    else
        heap_break_barrier(team->heap, team->gpu->lockstep_stream);
}

/* A kernel that finds the barrier broken raises the rank's flag. */
static bool barrier_is_broken(const shunt_team_t *team)
{
    return team->heap && team->team.slots.flags[team->team.rank].word != 0;
}

static void check_nccl(shunt_team_t *team)
{
    bool is_enqueuing;
    context_scope_t scope;
    if (comm_check(team->comm, &is_enqueuing) != SHUNT_OK && gpu_enter(team->gpu, &scope)) {
        stream_team_kill(team);
        context_leave(&scope);
    }
}

shunt_status_t shunt_team_status(shunt_team_t *team)
{
    if (!team)
        return log_failure(SHUNT_ERROR_ARGUMENT, "shunt_team_status was given no team");
    if (!is_dead(team) && !*team->obstacle && !gpu_is_alive(team->gpu)) {
        log_failure(SHUNT_ERROR_DEAD, "its CUDA context has been reset");
        note_death(team);
    }
    if (!is_dead(team) && barrier_is_broken(team)) {
        log_failure(SHUNT_ERROR_DEAD, "a rank failed, or did not come within the time limit");
        note_death(team);
    }
    if (!is_dead(team) && team->comm && team->comm->handle)
        check_nccl(team);
    return is_dead(team)
               ? log_failure(SHUNT_ERROR_DEAD, "the team is dead: %s", team->team.failure->cause)
               : SHUNT_OK;
}

/* A fault of any kernel ends the context. Other errors are the stream's alone. */
static shunt_status_t check_stream(shunt_team_t *team, CUresult result)
{
    shunt_status_t status = cuda_check(result, "cuStreamQuery");
    bool is_fault = result >= CUDA_ERROR_ILLEGAL_ADDRESS && result < CUDA_ERROR_NOT_PERMITTED;
    if (is_fault && !is_dead(team))
        note_death(team);
    return status;
}

typedef struct {
    shunt_team_t *team;
    CUstream stream;
    CUresult result;
    team_wait_t wait;
} stream_wait_t;

/* The kernels have the team's time limit, so lateness only warns. NCCL's have none of their own. */
static bool test_stream(void *argument)
{
    static const awaited_t on_heap = {"the stream", .only_warns = true},
                           on_nccl = {"the stream", .yields = true, .only_warns = true};
    stream_wait_t *w = argument;
    shunt_team_t *team = w->team;
    if (w->wait.is_aborted && !is_dead(team)) {
        team_abort_failure(&team->team);
        stream_team_kill(team);
    }
    w->result = cuda.StreamQuery(w->stream);
    if (w->result != CUDA_ERROR_NOT_READY)
        return true;
    if (team->comm && shunt_team_status(team) == SHUNT_OK &&
        w->wait.loop.waited_ns > team->timeout_ns) {
        log_failure(SHUNT_ERROR_DEAD, "NCCL did not finish within the time limit");
        stream_team_kill(team);
    }
    return wait_goes_on(&w->wait, &team->team, team->comm ? &on_nccl : &on_heap, NULL);
}

shunt_status_t shunt_team_synchronize(shunt_team_t *team, shunt_stream_t stream)
{
    if (!team)
        return log_failure(SHUNT_ERROR_ARGUMENT, "shunt_team_synchronize was given no team");
    if (*team->obstacle)
        return log_failure(SHUNT_ERROR_UNAVAILABLE, "the team has no stream calls: %s",
                           team->obstacle);
    context_scope_t scope;
    shunt_status_t status = context_enter(team->gpu->context, &scope);
    if (status != SHUNT_OK)
        return status;
    stream_wait_t w = {team, .stream = stream};
    team_wait_init(&w.wait);
    wait_until(&w.wait.loop, test_stream, &w);
    status = check_stream(team, w.result);
    context_leave(&scope);
    return status == SHUNT_OK ? shunt_team_status(team) : status;
}
