#include "schedule/executor.h"

#include "config/settings.h"
#include "schedule/kernel_step.h"
#include "schedule/nccl.h"

/* The table and the steps' state are large, so they are written only when they are used. */
void executor_init(executor_t *e, const schedule_t *schedule, void *state, const call_t *call,
                   team_t *team, gpu_t *gpu)
{
    e->schedule = schedule;
    e->state = state;
    e->call = call;
    e->team = team;
    e->gpu = gpu;
    e->crosses_gpus = e->uses_flags = e->is_on_stream = e->may_pause = e->follows_default_stream =
        false;
    e->resume_ns = 0;
    e->blocks = 0;
    e->topology = NULL;
    e->comm = NULL;
    e->timeout_ns = settings()->barrier_timeout;
    e->status = SHUNT_OK;
    e->has_enqueued = e->has_broken_barrier = e->has_deferred_wait = false;
    e->steps = 0;
    e->pending = PENDING_NOTHING;
    e->table.multicasts = false;
}

static void enqueue_copy(void *context, const move_t *move)
{
    executor_t *e = context;
    e->has_moves = true;
    if (e->status == SHUNT_OK)
        e->status = CUDA_CALL(MemcpyAsync, address_of(&e->table, move->places[1]),
                              address_of(&e->table, move->places[0]), move->bytes,
                              e->is_on_stream ? e->stream : e->gpu->stream);
}

static void post_moves_before_nccl(executor_t *e)
{
    e->has_moves = false;
    if (e->step.kernel == KERNEL_NONE) {
        e->schedule->list_moves(e->state, &e->step, enqueue_copy, e);
        return;
    }
    kernel_step_post_before_nccl(e);
}

static shunt_status_t post_nccl_group(void *argument)
{
    const executor_t *e = argument;
    nccl_group_t group = nccl_group_begin(e->comm, e->is_on_stream ? e->stream : e->comm->stream,
                                          e->topology, e->call);
    e->schedule->list_transfers(e->state, &e->table, &group);
    return nccl_group_end(&group);
}

/* This ends the other GPUs' operations, which would otherwise wait for this one. */
static void abort_nccl(const executor_t *e)
{
    if (e->comm && !e->is_on_stream)
        comm_abort(e->comm);
}

static void fail_nccl_step(executor_t *e)
{
    abort_nccl(e);
    CUDA_RELEASE(StreamSynchronize, e->gpu->stream);
    executor_end_own_work(e, VERDICT_FAILED);
}

/* A stream call stays on the caller's thread, which may be capturing the stream. */
static void post_nccl(executor_t *e)
{
    e->has_enqueued = true; /* NCCL's state is unknown after any failure. */
    post_moves_before_nccl(e);
    if (e->status == SHUNT_OK)
        e->status = e->is_on_stream ? post_nccl_group(e)
                                    : nccl_thread_run(e->gpu->context, post_nccl_group, e);
    if (e->status == SHUNT_OK)
        e->pending = e->is_on_stream ? PENDING_NCCL_ENQUEUE : PENDING_NCCL;
    else if (!e->is_on_stream)
        fail_nccl_step(e);
}

static bool test_nccl_enqueue(executor_t *e, team_wait_t *wait)
{
    static const awaited_t awaited = {.yields = true};
    bool is_enqueuing;
    e->status = comm_check(e->comm, &is_enqueuing);
    if (e->status == SHUNT_OK && is_enqueuing && wait->loop.waited_ns <= e->timeout_ns)
        return wait_goes_on(wait, e->team, &awaited, NULL);
    if (e->status == SHUNT_OK && is_enqueuing)
        e->status =
            log_failure(SHUNT_ERROR_OTHER_RANK, "NCCL did not connect within the time limit");
    e->pending = PENDING_NOTHING;
    return wait_is_over(wait);
}

static bool test_nccl(executor_t *e, team_wait_t *wait)
{
    if (!comm_test(e->comm, e->team, wait, &e->status)) {
        if (wait->loop.waited_ns <= e->timeout_ns)
            return false;
        e->status =
            log_failure(SHUNT_ERROR_OTHER_RANK, "NCCL did not finish within SHUNT_BARRIER_TIMEOUT");
    }
    if (e->status != SHUNT_OK)
        fail_nccl_step(e);
    else if (e->has_moves)
        e->pending = PENDING_COPIES;
    else
        executor_end_own_work(e, VERDICT_OK);
    return wait_is_over(wait);
}

/*
 * Waits for work on the GPU's own stream that raises no flag: a bounce, or the moves beside NCCL.
 */
static bool test_stream(executor_t *e, team_wait_t *wait)
{
    static const awaited_t awaited = {"its GPU", .only_warns = true};
    const CUresult result = context_poll(e->gpu->stream);
    if (result == CUDA_ERROR_NOT_READY)
        return wait_goes_on(wait, e->team, &awaited, NULL);
    const shunt_status_t status = cuda_check(result, "cuStreamQuery");
    if (status != SHUNT_OK && e->pending == PENDING_BOUNCE) {
        bounce_give_up(e);
        kernel_step_post_moves(e);
    } else {
        e->status = status;
        executor_end_own_work(e, status == SHUNT_OK ? VERDICT_OK : VERDICT_FAILED);
    }
    return wait_is_over(wait);
}

static bool test_round(executor_t *e, team_wait_t *wait)
{
    if (!round_test(&e->round, wait))
        return false;
    e->status = e->round.status;
    e->pending = PENDING_NOTHING;
    return true;
}

static bool test_workers(executor_t *e, team_wait_t *wait)
{
    if (!host_barrier_test(&e->barrier, wait))
        return false;
    const int culprit = e->barrier.culprit;
    if (culprit >= 0 && culprit != e->team->rank && e->topology)
        e->status =
            log_failure(SHUNT_ERROR_OTHER_RANK, "the call failed on rank %d, which shares this GPU",
                        e->topology->group[culprit]);
    else if (culprit >= 0 && culprit != e->team->rank)
        e->status = log_failure(SHUNT_ERROR_OTHER_RANK, "the kernel of rank %d %s", culprit,
                                e->barrier.worst == VERDICT_CANNOT_LAUNCH ? "could not be launched"
                                : e->barrier.worst == VERDICT_BROKEN_BARRIER
                                    ? "waited for longer than SHUNT_BARRIER_TIMEOUT"
                                    : "failed");
    e->pending = PENDING_NOTHING;
    return true;
}

static void post_step(executor_t *e)
{
    const step_t *step = &e->step;
    /* Steps that are launched all at once share one barrier, so that any of them can fail in it. */
    if (e->uses_flags && !e->has_deferred_wait && (step->await == AWAIT_WORKERS || e->steps == 0))
        host_barrier_begin(&e->barrier, e->team, step->workers);
    e->steps++;
    switch (step->kind) {
    case STEP_IDLE:
        if (!step->defers_wait)
            executor_await_workers(e);
        break;
    case STEP_MOVES:
        if (step->may_bounce && bounce_post(e))
            e->pending = PENDING_BOUNCE;
        else
            kernel_step_post_moves(e);
        break;
    case STEP_EXCHANGE:
        kernel_step_post_exchange(e);
        break;
    case STEP_NCCL:
        post_nccl(e);
        break;
    case STEP_GATHER_PORTIONS:
        round_post_allgather(&e->round, e->team, e->call->portions, step->gathered,
                             (size_t)e->call->ranks * sizeof(portion_t));
        e->pending = PENDING_ROUND;
        break;
    }
}

bool executor_test(executor_t *e, team_wait_t *wait)
{
    static bool (*const tests[])(executor_t *, team_wait_t *) = {
        [PENDING_ROUND] = test_round,        [PENDING_BOUNCE] = test_stream,
        [PENDING_KERNEL] = kernel_step_test, [PENDING_NCCL_ENQUEUE] = test_nccl_enqueue,
        [PENDING_NCCL] = test_nccl,          [PENDING_COPIES] = test_stream,
        [PENDING_WORKERS] = test_workers,
    };
    for (;;) {
        while (e->pending != PENDING_NOTHING) {
            if (!tests[e->pending](e, wait))
                return false;
        }
        if (e->status != SHUNT_OK) {
            abort_nccl(e);
            return true;
        }
        e->has_deferred_wait = e->steps > 0 && e->step.defers_wait;
        e->step = (step_t){0};
        if (!e->schedule->next_step(e->state, e->steps, &e->step))
            return true;
        post_step(e);
    }
}
