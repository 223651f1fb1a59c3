/* Whether a team is alive: its time limit, its death, and the wait that watches for both. */
#include "base/log.h"
#include "base/wait.h"
#include "stream/team.h"
#include "team/vigil.h"

#include <stdio.h>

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
    snprintf(team->death, sizeof team->death, "%s", log_last_failure());
    log_at(LOG_ERROR, "a team of %d ranks is dead: %s", team->team.size, team->death);
}

void stream_team_kill(shunt_team_t *team)
{
    if (*team->death)
        return;
    note_death(team);
    if (team->link)
        link_begin_abort(team->link);
    else
        scratch_break(&team->scratch, team->gpu);
}

static void check_link(shunt_team_t *team)
{
    bool is_enqueuing;
    context_scope_t scope;
    if (link_check(team->link, &is_enqueuing) != SHUNT_OK && gpu_enter(team->gpu, &scope)) {
        stream_team_kill(team);
        context_leave(&scope);
    }
}

shunt_status_t shunt_team_status(shunt_team_t *team)
{
    if (!team)
        return log_failure(SHUNT_ERROR_ARGUMENT, "shunt_team_status was given no team");
    if (!*team->death && !*team->obstacle && !gpu_is_alive(team->gpu)) {
        log_failure(SHUNT_ERROR_DEAD, "its CUDA context has been reset");
        note_death(team);
    }
    if (!*team->death && scratch_is_open(&team->scratch) && scratch_has_alarm(&team->team)) {
        log_failure(SHUNT_ERROR_DEAD, "a rank failed, or did not come within the time limit");
        note_death(team);
    }
    if (!*team->death && team->link && team->link->comm)
        check_link(team);
    return *team->death ? log_failure(SHUNT_ERROR_DEAD, "the team is dead: %s", team->death)
                        : SHUNT_OK;
}

/* A fault of any kernel ends the context. Other errors are the stream's alone. */
static shunt_status_t check_stream(shunt_team_t *team, CUresult result)
{
    shunt_status_t status = cuda_check(result, "cuStreamQuery");
    bool is_fault = result >= CUDA_ERROR_ILLEGAL_ADDRESS && result < CUDA_ERROR_NOT_PERMITTED;
    if (is_fault && !*team->death)
        note_death(team);
    return status;
}

/* The kernels have the team's time limit, so lateness only warns. */
static shunt_status_t await_stream(shunt_team_t *team, CUstream stream)
{
    const awaited_t awaited = {"the stream", .yields = team->link != NULL, .is_binding = true};
    for (vigil_t vigil = vigil_begin(&team->team, &awaited);;) {
        CUresult result = cuda.StreamQuery(stream);
        if (result != CUDA_ERROR_NOT_READY)
            return check_stream(team, result);
        if (team->link && shunt_team_status(team) == SHUNT_OK &&
            vigil.wait.waited_ns > team->timeout_ns) {
            log_failure(SHUNT_ERROR_DEAD, "NCCL did not finish within the time limit");
            stream_team_kill(team);
        }
        if (!vigil_turn(&vigil) && !*team->death) {
            fate_failure(&team->team);
            stream_team_kill(team);
        }
    }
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
    status = await_stream(team, stream);
    context_leave(&scope);
    return status == SHUNT_OK ? shunt_team_status(team) : status;
}
