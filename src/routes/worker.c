#include "routes/worker.h"

#include "team/settle.h"

static bool map_rank(worker_t *worker, cache_t *cache, int rank)
{
    const offer_t *offer = worker->job->offers[rank];
    owner_t *owner = mappings_hear(cache, &offer->withdrawals);
    for (space_t space = SPACE_INPUT; space <= SPACE_OUTPUT && owner; space++) {
        const buffer_name_t *name = &offer->buffers[space];
        if (!name->id || !plan_reaches(worker->plan, worker->team->rank, rank, space))
            continue;
        CUdeviceptr base;
        mapping_t *mapping = mappings_hold(owner, name->id, &offer->exports[space], &base);
        if (!mapping)
            return false;
        worker->held[worker->held_count++] = (held_t){mapping, !offer->wants_closing};
        worker->bases[rank][space] = base + name->offset;
    }
    return owner != NULL;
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
        mappings_hear(cache, &job->offers[rank]->withdrawals);
    mappings_unlock();
}

verdict_t worker_prepare(worker_t *worker, team_t *team, const job_t *job, const plan_t *plan,
                         const segment_t *heaps, bool crosses_gpus)
{
    worker->team = team;
    worker->job = job;
    worker->plan = plan;
    worker->crosses_gpus = crosses_gpus;
    worker->held_count = 0;
    for (int rank = 0; rank < team->size; rank++)
        worker->bases[rank][SPACE_HEAP] = segment_address(heaps, rank);
    worker->bases[team->rank][SPACE_INPUT] = job->call->input.address;
    worker->bases[team->rank][SPACE_OUTPUT] = job->call->output.address;

    const module_t *module = module_get(job->gpu);
    if (!module || board_show(&team->board, job->gpu) != SHUNT_OK)
        return STEP_FAILED;
    worker->kernel = &module->kernels[kernel_for(job->call->op, job->call->element)];
    if (!map_buffers(worker))
        return STEP_CANNOT_MAP;
    return settle_await(team, job->number) == SHUNT_OK ? STEP_OK : STEP_FAILED;
}

typedef struct {
    const worker_t *worker;
    launch_t launch;
} phase_t;

static void add_move(void *context, const move_t *move)
{
    phase_t *phase = context;
    uint64_t addresses[COUNT_OF(move->places)];
    for (int i = 0; i < move->sources + move->destinations; i++) {
        const place_t *place = &move->places[i];
        addresses[i] = phase->worker->bases[place->rank][place->space] + place->offset;
    }
    launch_add(&phase->launch, move->bytes, addresses, move->sources, move->destinations);
}

void worker_run(const worker_t *worker, size_t number)
{
    const team_t *team = worker->team;
    const gpu_t *gpu = worker->job->gpu;
    phase_t phase;
    phase.worker = worker;
    launch_begin(&phase.launch, gpu, worker->kernel, worker->crosses_gpus);
    plan_visit(worker->plan, number, team->rank, add_move, &phase);

    if (launch_is_empty(&phase.launch)) {
        step_post(team, STEP_OK);
    } else if (launch_end(&phase.launch, step_flag(team), step_flag_value(team)) == SHUNT_OK) {
        step_await_kernel(team, gpu->stream);
    } else {
        /* Earlier batches of the phase may be running, and must not outlast the call. */
        CUDA_RELEASE(StreamSynchronize, gpu->stream);
        step_post(team, STEP_FAILED);
    }
}

void worker_release(worker_t *worker)
{
    mappings_lock();
    for (int i = 0; i < worker->held_count; i++)
        mappings_release(worker->held[i].mapping, worker->held[i].keep);
    mappings_unlock();
}
