#include "routes/worker.h"

#include "base/log.h"
#include "memory/symmetric.h"
#include "team/settle.h"

/* shunt_malloc memory is mapped already, unless this rank has changed its GPU since. */
static bool find_symmetric(worker_t *worker, int rank, space_t space)
{
    const buffer_name_t *name = &worker->job->offers[rank]->buffers[space];
    view_t view = {symmetric_named(name->id), .offset = name->offset};
    if (!view.segment || view.segment->slab->request.gpu->device != worker->job->gpu->device ||
        !segment_slots(view.segment, worker->team, view.slots)) {
        log_failure(SHUNT_ERROR_ARGUMENT,
                    "rank %d's shunt_malloc memory is not mapped for this GPU", rank);
        return false;
    }
    worker->bases[rank][space] = view_address(&view, rank);
    return true;
}

static bool map_buffer(worker_t *worker, owner_t *owner, int rank, space_t space)
{
    const offer_t *offer = worker->job->offers[rank];
    const buffer_name_t *name = &offer->buffers[space];
    if (!name->id || !plan_reaches(worker->plan, worker->team->rank, rank, space))
        return true;
    if (offer_is_symmetric(offer, space))
        return find_symmetric(worker, rank, space);
    CUdeviceptr base;
    mapping_t *mapping =
        mappings_hold(owner, name->id, &offer->exports[space], worker->team->board.block, &base);
    if (!mapping)
        return false;
    worker->held[worker->held_count++] = (held_t){mapping, !offer->wants_closing};
    worker->bases[rank][space] = base + name->offset;
    return true;
}

static bool map_rank(worker_t *worker, cache_t *cache, int rank)
{
    owner_t *owner = mappings_update(cache, &worker->job->offers[rank]->invalidations);
    return owner && map_buffer(worker, owner, rank, SPACE_INPUT) &&
           map_buffer(worker, owner, rank, SPACE_OUTPUT);
}

static bool map_buffers(worker_t *worker)
{
    const team_t *team = worker->team;
    cache_t *cache = mappings_cache(worker->job->gpu);
    bool mapped = cache != NULL;
    mappings_lock();
    for (int rank = 0; rank < team->size && mapped; rank++)
        mapped = rank == team->rank || map_rank(worker, cache, rank);
    mappings_unlock();
    return mapped;
}

void worker_stand_by(const team_t *team, const job_t *job)
{
    cache_t *cache = mappings_find_cache(job->gpu);
    if (!cache)
        return;
    mappings_lock();
    for (int rank = 0; rank < team->size; rank++)
        mappings_update(cache, &job->offers[rank]->invalidations);
    mappings_unlock();
}

/* Only a launcher combines. The copy's kernel has more loads in flight, but would copy padding. */
static kernel_t kernel_of(const job_t *job, int rank)
{
    const call_t *call = job->call;
    bool only_copies = job->placement->launcher_of[rank] != rank;
    return only_copies && !element_has_padding(call->element) ? KERNEL_COPY_U8
                                                              : kernel_for(call->op, call->element);
}

verdict_t worker_prepare(worker_t *worker, team_t *team, const job_t *job, const plan_t *plan,
                         const heaps_t *heaps)
{
    worker->team = team;
    worker->job = job;
    worker->plan = plan;
    worker->held_count = 0;
    view_t heap;
    view_of_heaps(&heap, heaps, team);
    for (int rank = 0; rank < team->size && heap.segment; rank++)
        worker->bases[rank][SPACE_HEAP] = view_address(&heap, rank);
    worker->bases[team->rank][SPACE_INPUT] = job->call->input.address;
    worker->bases[team->rank][SPACE_OUTPUT] = job->call->output.address;

    const module_t *module = module_get(job->gpu);
    if (!module || board_show(&team->board, job->gpu) != SHUNT_OK)
        return STEP_FAILED;
    worker->kernel = &module->kernels[kernel_of(job, team->rank)];
    if (!map_buffers(worker))
        return STEP_CANNOT_MAP;
    return settle_await(team, job->number);
}

typedef struct {
    const worker_t *worker;
    launch_t launch;
} phase_t;

static void add_move(void *context, const move_t *move)
{
    phase_t *phase = context;
    uint64_t addresses[COUNT_OF(move->places)];
    for (int i = 0; i < move->sources + move->destinations; i++)
        addresses[i] = worker_address(phase->worker, &move->places[i]);
    launch_add(&phase->launch, move->bytes, addresses, move->sources, move->destinations);
}

void worker_launch_step(const team_t *team, launch_t *launch)
{
    const launch_completion_t ending = {.flag = step_flag(team),
                                        .flag_value = step_flag_value(team)};
    if (launch_is_empty(launch)) {
        step_post(team, STEP_OK);
    } else if (launch_end(launch, &ending) == SHUNT_OK) {
        step_await_kernel(team, launch->stream, NULL);
    } else {
        /* Earlier batches of the phase may be running, and must not outlast the call. */
        CUDA_RELEASE(StreamSynchronize, launch->stream);
        step_post(team, launch->kernels > 0 ? STEP_FAILED : STEP_CANNOT_LAUNCH);
    }
}

void worker_run(const worker_t *worker, size_t number)
{
    const job_t *job = worker->job;
    phase_t phase;
    phase.worker = worker;
    launch_begin(&phase.launch, job->gpu, worker->kernel, job->placement->gpu_count > 1);
    plan_visit(worker->plan, number, worker->team->rank, add_move, &phase);
    worker_launch_step(worker->team, &phase.launch);
}

void worker_release(worker_t *worker)
{
    mappings_lock();
    for (int i = 0; i < worker->held_count; i++)
        mappings_release(worker->held[i].mapping, worker->held[i].keep);
    mappings_unlock();
}
