/* Finds the route of a team's stream calls, once. With no vote, no call can choose another. */
#include "base/log.h"
#include "config/settings.h"
#include "stream/team.h"

#include <stdio.h>

shunt_status_t stream_current_context(const char *function, CUcontext *context, CUdevice *device)
{
    if (!cuda_is_loaded() || cuda.CtxGetCurrent(context) != CUDA_SUCCESS || !*context)
        return log_failure(SHUNT_ERROR_ARGUMENT,
                           "%s needs a current CUDA context; call cudaSetDevice first", function);
    return CUDA_CALL(CtxGetDevice, device);
}

static shunt_status_t open_gpu(shunt_team_t *team)
{
    CUcontext context = NULL;
    CUdevice device = 0;
    shunt_status_t status = stream_current_context("making the team", &context, &device);
    if (status == SHUNT_OK)
        status = gpu_open(context, device, &team->gpu);
    for (size_t i = 0; i < COUNT_OF(team->milestones) && status == SHUNT_OK; i++)
        status = CUDA_CALL(EventCreate, &team->milestones[i].event, CU_EVENT_DISABLE_TIMING);
    return status;
}

/* What a rank's settings and GPU allow. Each counts only if it holds on all ranks. */
enum {
    IS_AUTO,
    ALLOWS_PEER,
    ALLOWS_NVLS,
    FORCES_NVLS,
    ALLOWS_NCCL,
    HAS_MPS,
    IS_DETERMINISTIC,
    WISHES
};

static void read_wishes(const gpu_t *gpu, uint64_t wishes[])
{
    const route_order_t *order = &settings()->routes;
    /* A stream call cannot be left to the MPI. */
    bool is_auto = order->count == 0 || order->routes[0] == ROUTE_MPI;
    wishes[IS_AUTO] = is_auto;
    wishes[ALLOWS_PEER] = is_auto || order->routes[0] != ROUTE_NCCL;
    wishes[FORCES_NVLS] = !is_auto && order->routes[0] == ROUTE_NVLS;
    wishes[ALLOWS_NVLS] = is_auto || wishes[FORCES_NVLS];
    wishes[ALLOWS_NCCL] = is_auto || route_order_has(order, ROUTE_NCCL);
    wishes[HAS_MPS] = gpu_has_mps(gpu);
    wishes[IS_DETERMINISTIC] = settings()->deterministic;
}

static shunt_status_t open_scratch(shunt_team_t *team, const bool all[])
{
    topology_t topology;
    if (!all[ALLOWS_PEER] || team->team.size > MAX_RANKS || team->team.obstacle != REASON_NONE)
        return log_failure(SHUNT_ERROR_UNAVAILABLE,
                           "the peer route is not allowed or not possible");
    shunt_status_t status = topology_find(&topology, &team->team, team->gpu);
    if (status != SHUNT_OK)
        return status;
    if (!topology.is_one_domain)
        return log_failure(SHUNT_ERROR_UNAVAILABLE, "the GPUs cannot map each other's memory");
    team->is_time_sliced = !topology.has_own_gpus && !all[HAS_MPS];
    team->crosses_gpus = !topology.is_one_gpu;
    team->multicasts_all = all[FORCES_NVLS];
    return scratch_open(&team->scratch, &team->team, &topology, team->gpu, all[ALLOWS_NVLS]);
}

static shunt_status_t open_link(shunt_team_t *team)
{
    reason_t reason = roster_make(&team->roster, &team->team, team->gpu);
    if (reason != REASON_NONE)
        return log_failure(SHUNT_ERROR_UNAVAILABLE, "it needs NCCL: %s", reason_name(reason));
    if (team->roster.gpu_count < team->team.size)
        return log_failure(SHUNT_ERROR_UNAVAILABLE,
                           "it needs NCCL, which refuses ranks that share a GPU");
    return link_open(&team->link, &team->team, &team->roster, team->gpu);
}

static void close_link(shunt_team_t *team)
{
    link_close(team->link);
    team->link = NULL;
    roster_close(&team->roster);
}

static bool is_distant(const shunt_team_t *team)
{
    bool answer = false;
    return !team->team.spans_hosts &&
           topology_find_distance(&team->team, team->gpu, &answer) == SHUNT_OK && answer;
}

static shunt_status_t open_route(shunt_team_t *team)
{
    uint64_t wishes[WISHES + 1] = {[WISHES] = (uint64_t)team->gpu->multiprocessors};
    bool all[WISHES];
    read_wishes(team->gpu, wishes);
    shunt_status_t status = team_sum(&team->team, wishes, COUNT_OF(wishes));
    if (status != SHUNT_OK)
        return status;
    team->multiprocessors = (int)(wishes[WISHES] / (uint64_t)team->team.size);
    for (int wish = 0; wish < WISHES; wish++)
        all[wish] = wishes[wish] == (uint64_t)team->team.size;
    if (wishes[IS_DETERMINISTIC] > 0 && !all[IS_DETERMINISTIC])
        return log_failure(SHUNT_ERROR_UNAVAILABLE, "its ranks differ in SHUNT_DETERMINISTIC");
    if (all[IS_AUTO] && is_distant(team)) {
        status = open_link(team);
        if (status == SHUNT_OK || status == SHUNT_ERROR_BOOTSTRAP)
            return status;
        close_link(team);
        return open_scratch(team, all);
    }
    status = open_scratch(team, all);
    if (status == SHUNT_OK || status == SHUNT_ERROR_BOOTSTRAP)
        return status;
    return all[ALLOWS_NCCL] ? open_link(team) : status;
}

shunt_status_t stream_team_equip(shunt_team_t *team)
{
    shunt_status_t status = team_agree(&team->team, open_gpu(team), NULL);
    if (status == SHUNT_ERROR_OTHER_RANK)
        log_failure(status, "another rank had no current CUDA context, or could not use it");
    if (status == SHUNT_OK)
        status = open_route(team);
    if (status != SHUNT_OK)
        snprintf(team->obstacle, sizeof team->obstacle, "%s", log_last_failure());
    return status == SHUNT_ERROR_BOOTSTRAP ? status : SHUNT_OK;
}

void stream_team_unequip(shunt_team_t *team)
{
    if (!team->gpu)
        return;
    context_scope_t scope;
    if (gpu_enter(team->gpu, &scope)) {
        lanes_close(&team->lanes);
        for (size_t i = 0; i < COUNT_OF(team->milestones) && team->milestones[i].event; i++)
            CUDA_RELEASE(EventDestroy, team->milestones[i].event);
        context_leave(&scope);
    }
    close_link(team);
    scratch_close(&team->scratch);
    gpu_close(team->gpu);
}
