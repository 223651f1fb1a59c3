/* Making, splitting and destroying teams. */
#include "stream/team.h"

#include "base/log.h"
#include "config/settings.h"
#include "memory/symmetric.h"

#include <stdlib.h>

const char *shunt_last_error(void)
{
    return log_last_failure();
}

shunt_status_t stream_team_finish(const shunt_team_t *team, shunt_status_t status)
{
    const bootstrap_t *bootstrap = &team->team.bootstrap;
    shunt_status_t finished =
        bootstrap->methods->finish ? bootstrap->methods->finish(bootstrap->context) : SHUNT_OK;
    return finished == SHUNT_OK ? status : finished;
}

static void free_team(shunt_team_t *team)
{
    for (const segment_t *segment; (segment = symmetric_owned(&team->team, 0));)
        symmetric_free(segment);
    board_close(&team->team.board); /* While the GPU that it is shown to is open. */
    stream_team_unequip(team);
    team_close(&team->team);
    free(team->portions);
    free(team->counts);
    free(team);
}

static shunt_status_t allocate_arrays(shunt_team_t *team)
{
    team->portions = calloc((size_t)team->team.size, sizeof *team->portions);
    team->counts = calloc((size_t)team->team.size, sizeof *team->counts);
    return team->portions && team->counts ? SHUNT_OK : log_no_memory("a team");
}

shunt_status_t stream_team_create(bootstrap_t *bootstrap, shunt_team_t **result)
{
    shunt_team_t *team = calloc(1, sizeof *team);
    if (!team)
        return team_refuse(bootstrap, log_no_memory("a team"));
    team->timeout_ns = settings()->barrier_timeout;
    team->route = "";
    team_begin(&team->team, bootstrap);
    shunt_status_t status = team_agree(&team->team, allocate_arrays(team), NULL);
    if (status == SHUNT_OK)
        status = team_convene(&team->team);
    if (status == SHUNT_OK)
        status = stream_team_equip(team);
    status = stream_team_finish(team, status);
    if (status == SHUNT_OK)
        *result = team;
    else
        free_team(team);
    return status;
}

static shunt_status_t check_split(int colour, shunt_team_t **part)
{
    if (!part)
        return log_failure(SHUNT_ERROR_ARGUMENT, "shunt_team_split has nowhere to put its result");
    return colour < 0 ? log_failure(SHUNT_ERROR_ARGUMENT,
                                    "shunt_team_split: the colour is %d, not 0 or more", colour)
                      : SHUNT_OK;
}

shunt_status_t shunt_team_split(shunt_team_t *team, int colour, int key, shunt_team_t **part)
{
    if (!team)
        return log_failure(SHUNT_ERROR_ARGUMENT, "shunt_team_split was given no team");
    const bootstrap_t *whole = &team->team.bootstrap;
    bootstrap_t bootstrap;
    shunt_status_t status = team_agree(&team->team, check_split(colour, part), NULL);
    if (status == SHUNT_OK)
        status = whole->methods->split(whole->context, colour, key, &bootstrap);
    return status == SHUNT_OK ? stream_team_create(&bootstrap, part)
                              : stream_team_finish(team, status);
}

void shunt_team_destroy(shunt_team_t *team)
{
    if (!team)
        return;
    context_scope_t scope;
    if (team->gpu && gpu_enter(team->gpu, &scope)) {
        shunt_team_status(team); /* Aborts a link that has failed, whose kernels would never end. */
        cuda_check_release(cuda.CtxSynchronize(), "cuCtxSynchronize");
        context_leave(&scope);
    }
    /* No rank is still in a call on the memory. If this fails there is no one to wait for. */
    stream_team_finish(team, team_agree(&team->team, SHUNT_OK, NULL));
    free_team(team);
}

int shunt_team_rank(const shunt_team_t *team)
{
    return team ? team->team.rank : -1;
}

int shunt_team_size(const shunt_team_t *team)
{
    return team ? team->team.size : -1;
}

const char *shunt_team_route(const shunt_team_t *team)
{
    return team ? team->route : "";
}
