#include "team/team.h"

#include "base/log.h"
#include "base/system.h"

#include <unistd.h>

shunt_status_t team_allgather(const team_t *team, const void *mine, void *all, size_t bytes)
{
    return team->bootstrap.allgather(team->bootstrap.context, mine, all, bytes);
}

shunt_status_t team_agree(const team_t *team, shunt_status_t mine, const char *consequence)
{
    shunt_status_t all[MAX_RANKS];
    shunt_status_t status = team_allgather(team, &mine, all, sizeof mine);
    for (int rank = 0; rank < team->size && status == SHUNT_OK; rank++) {
        if (all[rank] == SHUNT_OK)
            continue;
        if (rank == team->rank)
            log_step_down(consequence);
        status = mine != SHUNT_OK ? mine : SHUNT_ERROR_OTHER_RANK;
    }
    return status;
}

static const char no_board[] = "this communicator's calls go to the MPI";

static shunt_status_t share_one_host(const team_t *team, bool *shared)
{
    uint64_t mine = 0, hosts[MAX_RANKS];
    shunt_status_t status = team_agree(team, system_host_id(&mine), no_board);
    if (status == SHUNT_OK)
        status = team_allgather(team, &mine, hosts, sizeof mine);
    *shared = true;
    for (int rank = 0; rank < team->size && status == SHUNT_OK; rank++)
        *shared &= hosts[rank] == mine;
    return status;
}

static shunt_status_t build_board(team_t *team)
{
    bool shared;
    shunt_status_t status = share_one_host(team, &shared);
    if (status == SHUNT_OK && !shared)
        team->obstacle = REASON_SEVERAL_HOSTS;
    else if (status == SHUNT_OK)
        status = board_open(&team->board, team, no_board);
    return status;
}

shunt_status_t team_init(team_t *team, const bootstrap_t *bootstrap)
{
    *team = (team_t){
        .bootstrap = *bootstrap,
        .rank = bootstrap->rank,
        .size = bootstrap->size,
        .progress = {bootstrap->progress, bootstrap->context,
                     .crowded = bootstrap->size >= sysconf(_SC_NPROCESSORS_ONLN)},
    };
    if (team->size > MAX_RANKS) {
        team->obstacle = REASON_TOO_MANY_RANKS;
        return SHUNT_OK;
    }
    shunt_status_t status = build_board(team);
    if (status != SHUNT_OK)
        team->obstacle = REASON_FAILURE;
    return status == SHUNT_ERROR_BOOTSTRAP ? status : SHUNT_OK;
}

void team_close(team_t *team)
{
    board_close(&team->board);
}
