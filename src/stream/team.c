#include "stream/team.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/log.h"
#include "base/wait.h"
#include "config/settings.h"
#include "kernels/module.h"
#include "memory/symmetric.h"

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
    for (size_t i = 0; i < COUNT_OF(team->last_calls) && status == SHUNT_OK; i++)
        status = CUDA_CALL(EventCreate, &team->last_calls[i].event, CU_EVENT_DISABLE_TIMING);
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
    FACTS
};

static void read_facts(const gpu_t *gpu, uint64_t facts[])
{
    const route_order_t *order = &settings()->routes;
    /* A stream call cannot be left to the MPI. */
    bool is_auto = order->count == 0 || order->routes[0] == ROUTE_MPI;
    facts[IS_AUTO] = is_auto;
    facts[ALLOWS_PEER] = is_auto || order->routes[0] != ROUTE_NCCL;
    facts[FORCES_NVLS] = !is_auto && order->routes[0] == ROUTE_NVLS;
    facts[ALLOWS_NVLS] = is_auto || facts[FORCES_NVLS];
    facts[ALLOWS_NCCL] = is_auto || route_order_has(order, ROUTE_NCCL);
    facts[HAS_MPS] = gpu->has_mps;
    facts[IS_DETERMINISTIC] = settings()->deterministic;
}

static shunt_status_t open_heap(shunt_team_t *team, const bool all[])
{
    const topology_t *topology = &team->topology;
    if (!all[ALLOWS_PEER] || team->team.size > MAX_RANKS || team->team.obstacle != REASON_NONE)
        return log_failure(SHUNT_ERROR_UNAVAILABLE,
                           "the peer route is not allowed or not possible");
    if (!topology->is_one_domain)
        return log_failure(SHUNT_ERROR_UNAVAILABLE, "the GPUs cannot map each other's memory");
    team->is_time_sliced = !topology->has_own_gpus && !all[HAS_MPS];
    team->multicasts_all = all[FORCES_NVLS];
    return heap_open_own(&team->heap, &team->team, topology, team->gpu, all[ALLOWS_NVLS]);
}

static shunt_status_t open_nccl(shunt_team_t *team)
{
    reason_t reason = comm_check_team(&team->team, &team->topology, team->gpu);
    if (reason != REASON_NONE)
        return log_failure(SHUNT_ERROR_UNAVAILABLE, "it needs NCCL: %s", reason_name(reason));
    if (team->topology.gpu_count < team->team.size)
        return log_failure(SHUNT_ERROR_UNAVAILABLE,
                           "it needs NCCL, which refuses ranks that share a GPU");
    /* Within a call, loading the kernels would wait for NCCL's, and so for the other ranks. */
    const shunt_status_t status =
        team_agree(&team->team, module_get(team->gpu) ? SHUNT_OK : SHUNT_ERROR_DRIVER, NULL);
    if (status != SHUNT_OK)
        return status;
    return comm_open(&team->comm, &team->team, &team->topology, team->gpu);
}

static shunt_status_t open_route(shunt_team_t *team)
{
    uint64_t facts[FACTS + 1] = {[FACTS] = (uint64_t)team->gpu->multiprocessors};
    bool all[FACTS];
    read_facts(team->gpu, facts);
    shunt_status_t status = team_sum(&team->team, facts, COUNT_OF(facts));
    if (status != SHUNT_OK)
        return status;
    team->multiprocessors = (int)(facts[FACTS] / (uint64_t)team->team.size);
    team->may_be_partitioned =
        team->gpu->has_mps || !context_is_primary(team->gpu->context, team->gpu->device);
    for (int fact = 0; fact < FACTS; fact++)
        all[fact] = facts[fact] == (uint64_t)team->team.size;
    if (facts[IS_DETERMINISTIC] > 0 && !all[IS_DETERMINISTIC])
        return log_failure(SHUNT_ERROR_UNAVAILABLE, "its ranks differ in SHUNT_DETERMINISTIC");
    status = topology_find(&team->topology, &team->team, team->gpu, NULL);
    if (status == SHUNT_OK)
        status = rates_find(&team->rates, &team->team, &team->topology, team->gpu);
    if (status != SHUNT_OK)
        return status;
    if (all[IS_AUTO])
        topology_find_distance(&team->topology, &team->team, team->gpu);

    const bool prefers_nccl = team->topology.is_distant;
    status = prefers_nccl ? open_nccl(team) : open_heap(team, all);
    if (status == SHUNT_OK || status == SHUNT_ERROR_BOOTSTRAP)
        return status;
    comm_close(team->comm);
    team->comm = NULL;
    return prefers_nccl ? open_heap(team, all) : all[ALLOWS_NCCL] ? open_nccl(team) : status;
}

/*
 * Collective. Sets the team up for stream calls, or notes the obstacle. Only the bootstrap fails
 * it.
 */
static shunt_status_t init_gpu(shunt_team_t *team)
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

static void close_gpu(shunt_team_t *team)
{
    if (!team->gpu)
        return;
    context_scope_t scope;
    if (gpu_enter(team->gpu, &scope)) {
        side_streams_close(&team->streams);
        for (size_t i = 0; i < COUNT_OF(team->last_calls) && team->last_calls[i].event; i++)
            CUDA_RELEASE(EventDestroy, team->last_calls[i].event);
        context_leave(&scope);
    }
    comm_close(team->comm);
    heap_leave(&team->heap);
    topology_close(&team->topology);
    gpu_close(team->gpu);
}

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
    for (const segment_t *segment; (segment = symmetric_of_team(&team->team, 0));)
        symmetric_free(segment);
    slots_close(&team->team.slots); /* The flags may be registered in the context of `gpu`. */
    close_gpu(team);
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
        status = team_connect(&team->team);
    if (status == SHUNT_OK)
        status = init_gpu(team);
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
        shunt_team_status(
            team); /* Aborts an NCCL communicator that has failed, whose kernels would never end. */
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

/* Whether a team is alive: its time limit, its death, and the wait that watches for both. */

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
    snprintf(failure->cause_of_death, sizeof failure->cause_of_death, "%s", log_last_failure());
    log_at(LOG_ERROR, "a team of %d ranks is dead: %s", team->team.size, failure->cause_of_death);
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
        heap_break_barrier(team->heap, team->gpu->barrier_stream);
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
    return is_dead(team) ? log_failure(SHUNT_ERROR_DEAD, "the team is dead: %s",
                                       team->team.failure->cause_of_death)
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

/*
 * The kernels have the team's time limit, so a late wait only warns. NCCL's have none of their own.
 */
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
