#include "routes/lockstep.h"

#include "base/log.h"
#include "config/settings.h"
#include "memory/known_answer.h"
#include "memory/segment.h"
#include "routes/nvls.h"
#include "routes/viewed.h"
#include "team/settle.h"
#include "team/step.h"

/* A block for every so many bytes of the vector, since each block costs a barrier. */
#define BYTES_PER_BLOCK (16 * KIB)

static const char consequence[] = "this communicator goes without multicast and multi-node NVLink";

static shunt_status_t equip(const heaps_t *heaps, team_t *team, gpu_t *gpu)
{
    slab_t *slab = heaps->segment.slab;
    if (!module_get(gpu))
        return SHUNT_ERROR_DRIVER;
    shunt_status_t status = board_show(&team->board, gpu);
    if (status != SHUNT_OK || slab->has_barrier_state)
        return status;
    /* Once for each heap: every team's barriers count on from where the last one's stopped. */
    status = barrier_reset(&heaps->segment, HEAP_BARRIER, team);
    slab->has_barrier_state = status == SHUNT_OK;
    return status;
}

static reason_t set_up(lockstep_t *lockstep, team_t *team, const job_t *job)
{
    shunt_status_t status = heaps_join(&lockstep->heaps, team, job->gpu, job->placement->key, true);
    if (status == SHUNT_ERROR_ARGUMENT)
        return REASON_SEVERAL_HOSTS;
    if (status == SHUNT_OK)
        status = team_agree(team, equip(lockstep->heaps, team, job->gpu), consequence);
    if (status == SHUNT_OK && team->spans_hosts && !lockstep->heaps->is_checked) {
        status =
            known_answer_peers(&lockstep->heaps->segment, team, job->gpu, HEAP_DATA, consequence);
        lockstep->heaps->is_checked = status == SHUNT_OK;
    }
    if (status == SHUNT_OK)
        return REASON_NONE;
    heaps_leave(&lockstep->heaps);
    return REASON_FAILURE;
}

/* Each team tries once, since a slot of the switch may have come free. */
static void try_multicast(lockstep_t *lockstep, const team_t *team, gpu_t *gpu)
{
    heaps_t *heaps = lockstep->heaps;
    if (heaps && heaps->topology.has_multicast)
        segment_add_multicast(&heaps->segment, team, gpu, HEAP_DATA);
    lockstep->lacks_multicast = !heaps || !segment_multicast(&heaps->segment);
}

bool lockstep_prepare(lockstep_t *lockstep, team_t *team, const job_t *job, bool multicast,
                      view_t views[])
{
    if (!lockstep->heaps && lockstep->obstacle == REASON_NONE)
        lockstep->obstacle = set_up(lockstep, team, job);
    if (multicast && !lockstep->lacks_multicast)
        try_multicast(lockstep, team, job->gpu);
    if (!lockstep->heaps)
        return false;

    view_of_heaps(&views[SPACE_HEAP], lockstep->heaps, team);
    for (space_t space = SPACE_INPUT; space <= SPACE_OUTPUT; space++)
        view_of_buffers(&views[space], team, job, space);
    return !multicast || nvls_fits(job->call, views);
}

static void make_plan(viewed_t *viewed, const team_t *team, const job_t *job)
{
    bool in_place[MAX_RANKS];
    for (int rank = 0; rank < team->size; rank++)
        in_place[rank] = job->offers[rank]->part.in_place;
    viewed_make(viewed, job->call, team->size, in_place,
                offer_longest_portion(job->offers, team->size, job->call->pattern));
}

/* Equal on all ranks, as the barrier needs, and few enough to be resident together. */
static unsigned block_count(const heaps_t *heaps, const plan_t *plan)
{
    size_t bytes = plan->call->pattern == PATTERN_ALLTOALL ? plan->longest_portion * plan->ranks
                                                           : plan->call->bytes;
    size_t resident = (size_t)heaps->topology.multiprocessors * BLOCKS_PER_MULTIPROCESSOR;
    return (unsigned)min_size(divide_up(bytes, BYTES_PER_BLOCK),
                              min_size(resident, settings()->lockstep_blocks));
}

/*
 * The vote is the barrier before the first phase. A last phase that only copies out needs none
 * after it: no peer touches this rank's heap again until it has voted again.
 */
static shunt_status_t launch_phases(const heaps_t *heaps, const team_t *team, const job_t *job,
                                    const viewed_t *viewed)
{
    const call_t *call = job->call;
    const plan_t *plan = &viewed->plan;
    const kernel_variants_t *kernel =
        &module_get(job->gpu)->kernels[kernel_for(call->op, call->element)];
    barrier_t barrier =
        barrier_in(&heaps->segment, HEAP_BARRIER, viewed->multicast, settings()->barrier_timeout);
    barrier.failure_bits = STEP_FAILED;
    shunt_status_t status = SHUNT_OK;
    for (size_t number = 0; number < plan->phases && status == SHUNT_OK; number++) {
        bool is_last = number + 1 == plan->phases;
        launch_t launch;
        launch_begin(&launch, job->gpu, kernel, true);
        launch_in_lockstep(&launch, &barrier, block_count(heaps, plan));
        viewed_add_phase(viewed, number, &launch);
        status =
            launch_end(&launch, &(launch_completion_t){
                                    .syncs = is_last && plan->copies_out ? SYNC_NONE : SYNC_BLOCKS,
                                    .flag = is_last ? step_flag(team) : 0,
                                    .flag_value = step_flag_value(team),
                                });
    }
    return status;
}

typedef struct {
    const heaps_t *heaps;
    const gpu_t *gpu;
} party_t;

/* Without this, the ranks' kernels would wait out their time limit. They hold the other stream. */
static void break_barrier(const void *argument)
{
    const party_t *party = argument;
    barrier_break(&party->heaps->segment, HEAP_BARRIER, party->gpu->stream);
    CUDA_RELEASE(StreamSynchronize, party->gpu->stream);
}

static bool run_phases(const heaps_t *heaps, team_t *team, const job_t *job, const viewed_t *viewed)
{
    const party_t party = {heaps, job->gpu};
    step_begin(team);
    if (launch_phases(heaps, team, job, viewed) != SHUNT_OK) {
        break_barrier(&party);
        CUDA_RELEASE(StreamSynchronize, job->gpu->lockstep_stream);
        step_post(team, STEP_FAILED);
        return false;
    }
    if (!step_await_kernel(team, job->gpu->lockstep_stream, &(rescue_t){break_barrier, &party})) {
        break_barrier(&party);
        return false;
    }
    if (step_verdict(team, team->rank) == STEP_OK)
        return true;
    log_failure(
        SHUNT_ERROR_OTHER_RANK,
        "another rank's GPU failed, or did not reach a barrier within SHUNT_BARRIER_TIMEOUT");
    return false;
}

run_result_t lockstep_run(lockstep_t *lockstep, team_t *team, const job_t *job, bool multicast,
                          const view_t views[], reason_t *reason)
{
    viewed_t viewed;
    viewed.views = views;
    viewed.rank = team->rank;
    viewed.multicast = multicast;
    make_plan(&viewed, team, job);
    if (!settle_together(team, job->number))
        return RUN_FAILED;
    *reason = viewed.plan.lead || viewed.plan.copies_out ? REASON_HEAP : REASON_NONE;
    if (run_phases(lockstep->heaps, team, job, &viewed))
        return RUN_DONE;
    heap_poison();
    return RUN_FAILED;
}

void lockstep_close(lockstep_t *lockstep)
{
    heaps_leave(&lockstep->heaps);
    *lockstep = (lockstep_t){0};
}
