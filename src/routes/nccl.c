/*
 * The nccl route, for a team whose GPUs cannot all map each other's memory. Only the ranks of one
 * GPU are limited to MAX_RANKS here.
 */
#include <stdlib.h>

#include "base/log.h"
#include "kernels/module.h"
#include "routes/route.h"

static const char consequence[] = "calls that NCCL cannot make on the buffers go to the MPI";

/* Each group takes a communicator from the program, and MPICH has only 2,046. */
enum { MAX_SPLITS = 32 };
static atomic_int splits;

static reason_t propose(offload_t *offload, const offer_t *offer, unsigned *traits)
{
    const struct nccl_state *state = &offload->routes->nccl;
    const call_t *call = offload->call;
    (void)offer;
    if (state->obstacle != REASON_NONE)
        return state->obstacle;
    const reason_t obstacle = nccl_obstacle(call);
    if (obstacle != REASON_NONE)
        return obstacle;
    const bool is_direct = direct_schedule_suits(call);
    const bool needs_group = !is_direct || offload->routes->topology.gpu_count < call->ranks;
    /* The communicator is shared, so another team may have aborted it. */
    if (state->has_failed || (state->comm && !state->comm->handle) ||
        (needs_group && state->has_no_group))
        return REASON_FAILURE;
    *traits |= (is_direct ? TRAIT_DIRECT : 0) |
               (direct_schedule_is_regular(call) ? TRAIT_REGULAR : 0) |
               (leader_schedule_has_few_partners(call) ? TRAIT_FEW_PARTNERS : 0);
    return REASON_NONE;
}

static shunt_status_t split_team(struct nccl_state *state, const team_t *team,
                                 const topology_t *topology, bootstrap_t *part)
{
    state->has_split = true;
    shunt_status_t status = SHUNT_OK;
    if (++splits > MAX_SPLITS)
        status = log_failure(SHUNT_ERROR_UNAVAILABLE,
                             "%d communicators share GPUs across hosts already", MAX_SPLITS);
    status = team_agree(team, status, consequence);
    if (status != SHUNT_OK)
        return status;
    status = team->bootstrap.methods->subset(team->bootstrap.context, topology->group,
                                             topology->group_size, part);
    return team_agree(team, status, consequence);
}

/* Makes a team of the ranks on this GPU. Where no GPU is shared, that needs no communicator. */
static shunt_status_t connect_group(struct nccl_state *state, const team_t *team,
                                    const topology_t *topology)
{
    bootstrap_t part = topology->gpu_count == team->size ? bootstrap_alone() : (bootstrap_t){0};
    shunt_status_t status = part.methods ? SHUNT_OK : split_team(state, team, topology, &part);
    if (status != SHUNT_OK) {
        bootstrap_release(&part);
        return status;
    }
    part.block = team->bootstrap.block;
    team_begin(&state->group, &part);
    state->group.progress = team->progress;
    status = team_connect(&state->group);
    return status == SHUNT_OK && state->group.obstacle != REASON_NONE ? SHUNT_ERROR_SYSTEM : status;
}

static shunt_status_t prepare_group(struct nccl_state *state, const team_t *team, gpu_t *gpu)
{
    state->portions = calloc((size_t)state->group.size * (size_t)team->size, sizeof(portion_t));
    if (!state->portions)
        return log_no_memory("an all-to-all's layout");
    return module_get(gpu) ? slots_map_flags(&state->group.slots, gpu) : SHUNT_ERROR_DRIVER;
}

/* Collective; succeeds on all ranks or on none. A group that fails in its own rounds has warned. */
static shunt_status_t open_group(const offload_t *offload)
{
    struct nccl_state *state = &offload->routes->nccl;
    const team_t *team = offload->team;
    topology_t of_group;
    shunt_status_t status = connect_group(state, team, &offload->routes->topology);
    if (status == SHUNT_OK)
        status = topology_find(&of_group, &state->group, offload->gpu, consequence);
    if (status == SHUNT_OK)
        status = heap_join_shared(&state->heap, &state->group, &of_group, offload->gpu);
    status = team_agree(team, status, NULL);
    return status == SHUNT_OK
               ? team_agree(team, prepare_group(state, team, offload->gpu), consequence)
               : status;
}

static void close_group(struct nccl_state *state)
{
    heap_leave(&state->heap);
    team_close(&state->group);
    free(state->portions);
    splits -= state->has_split;
    state->portions = NULL;
    state->has_split = false;
}

static void connect(const offload_t *offload)
{
    routes_t *routes = offload->routes;
    struct nccl_state *state = &routes->nccl;
    team_t *team = offload->team;
    state->is_connected = true;
    state->obstacle = comm_check_team(team, &routes->topology, offload->gpu);
    if (state->obstacle == REASON_NONE)
        state->obstacle = comm_join(&state->comm, team, &routes->topology, offload->gpu);
}

static shunt_status_t set_up(offload_t *offload)
{
    routes_t *routes = offload->routes;
    struct nccl_state *state = &routes->nccl;
    team_t *team = offload->team;
    if (!state->is_connected)
        connect(offload);
    /* Across hosts, a team that has no route left saves itself the network round of each vote. */
    if (state->obstacle != REASON_NONE && !routes_need_offers(routes, team))
        team->obstacle = routes->nvls.obstacle == REASON_FAILURE ? REASON_FAILURE : state->obstacle;
    if (state->obstacle != REASON_NONE)
        return SHUNT_ERROR_UNAVAILABLE;

    offload->uses_heap =
        !(offload->consensus.traits & TRAIT_DIRECT) || routes->topology.gpu_count < team->size;
    if (!offload->uses_heap || state->heap || open_group(offload) == SHUNT_OK)
        return SHUNT_OK;
    close_group(state);
    state->has_no_group = true;
    return SHUNT_ERROR_UNAVAILABLE;
}

static verdict_t prepare(offload_t *offload)
{
    struct nccl_state *state = &offload->routes->nccl;
    const topology_t *topology = &offload->routes->topology;
    executor_t *executor = &offload->executor;
    if (offload->uses_heap)
        leader_schedule_init(&offload->leader, executor, offload->call, topology, &state->group,
                             offload->gpu, state->heap, state->portions,
                             offload->consensus.traits & TRAIT_FEW_PARTNERS);
    else
        direct_schedule_init(&offload->direct, executor, offload->call, offload->team, offload->gpu,
                             offload->consensus.traits & TRAIT_REGULAR);
    executor->topology = topology;
    executor->comm = state->comm;
    return VERDICT_OK;
}

static shunt_status_t finish(offload_t *offload, shunt_status_t status)
{
    offload->routes->nccl.has_failed = offload->executor.status != SHUNT_OK;
    return status;
}

static void close_route(routes_t *routes)
{
    close_group(&routes->nccl);
    routes->nccl = (struct nccl_state){0};
}

const route_t nccl_route = {
    ROUTE_NCCL, propose, set_up, prepare, finish, close_route, .can_fail_on_some = true};
