#include "schedule/executor.h"

#include "config/settings.h"
#include "kernels/launch.h"
#include "kernels/module.h"
#include "schedule/exchange.h"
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
    e->crosses_gpus = e->uses_flags = e->is_on_stream = e->follows_default_stream = false;
    e->blocks = 0;
    e->topology = NULL;
    e->comm = NULL;
    e->timeout_ns = settings()->barrier_timeout;
    e->status = SHUNT_OK;
    e->has_enqueued = e->has_broken_barrier = e->is_sequel = false;
    e->steps = 0;
    e->pending = PENDING_NOTHING;
    e->table.multicasts = false;
}

/* Goes on from this rank's own work to the step's host barrier, if it has one. */
static void await_workers(executor_t *e)
{
    e->pending = e->step.await == AWAIT_WORKERS ? PENDING_WORKERS : PENDING_NOTHING;
}

/* The same, but arrives at the barrier from the host, since no kernel will raise the flag. */
static void end_own_work(executor_t *e, verdict_t verdict)
{
    if (e->uses_flags)
        host_barrier_arrive(e->team, verdict);
    await_workers(e);
}

typedef struct {
    const address_table_t *table;
    launch_t launch;
} kernel_builder_t;

static void add_unicast(launch_t *launch, const move_t *move, uint64_t addresses[], size_t skip,
                        size_t bytes)
{
    for (int i = 0; i < move->sources + move->destinations; i++)
        addresses[i] += skip;
    if (bytes > 0)
        launch_add(launch, bytes, addresses, move->sources, move->destinations);
}

/*
 * The switch takes whole vectors, so a move's unaligned ends stay peer accesses. A multicast store
 * cannot leave a rank out, so in place it writes the sender's own bytes again.
 */
static void add_multicast(kernel_builder_t *builder, const move_t *move, uint64_t addresses[])
{
    const uint64_t *bases = builder->table->multicast_bases;
    const place_t *from = move->places, *to = move->places + move->sources;
    const bool reduces = move->sources > 1, multicasts = move->destinations > 1;
    const uint64_t source =
        reduces ? bases[from->space] + from->offset : address_of(builder->table, *from);
    const uint64_t destination =
        multicasts ? bases[to->space] + to->offset : address_of(builder->table, *to);
    const size_t head = -(reduces ? source : destination) % VECTOR_BYTES;
    if (move->bytes < head + VECTOR_BYTES) {
        add_unicast(&builder->launch, move, addresses, 0, move->bytes);
        return;
    }
    const size_t body = round_down(move->bytes - head, VECTOR_BYTES);
    launch_add_multicast(&builder->launch, body, source + head, destination + head,
                         multicasts ? MOVE_MULTICASTS : MOVE_LOAD_REDUCES);
    add_unicast(&builder->launch, move, addresses, 0, head);
    add_unicast(&builder->launch, move, addresses, head + body, move->bytes - head - body);
}

static void add_move(void *context, const move_t *move)
{
    kernel_builder_t *builder = context;
    uint64_t addresses[COUNT_OF(move->places)];
    for (int i = 0; i < move->sources + move->destinations; i++)
        addresses[i] = address_of(builder->table, move->places[i]);
    if (builder->table->multicasts && (move->sources > 1 || move->destinations > 1))
        add_multicast(builder, move, addresses);
    else
        launch_add(&builder->launch, move->bytes, addresses, move->sources, move->destinations);
}

/*
 * A stream call enters no host barrier, so its kernels use the rank's flag to report a broken
 * barrier.
 */
static barrier_t barrier_of(const executor_t *e, bool multicasts)
{
    barrier_t barrier = heap_barrier(e->heap, multicasts, e->timeout_ns);
    barrier.alarm = e->is_on_stream ? host_barrier_flag(e->team) : 0;
    barrier.failure_value = flag_byte_of(VERDICT_BROKEN_BARRIER);
    return barrier;
}

static bool is_awaited(const step_t *step)
{
    return step->await != AWAIT_NOTHING && !step->has_sequel;
}

/* Returns the flag that the step's kernel raises, or 0. */
static CUdeviceptr prepare_flag(const executor_t *e)
{
    if (!is_awaited(&e->step))
        return 0;
    host_barrier_prepare_flag(e->team);
    return host_barrier_flag(e->team);
}

static void build_kernel(const executor_t *e, kernel_builder_t *builder)
{
    launch_t *launch = &builder->launch;
    builder->table = &e->table;
    launch_begin(launch, e->gpu, &module_get(e->gpu)->kernels[e->step.kernel], e->crosses_gpus);
    if (e->is_on_stream) {
        barrier_t barrier = barrier_of(e, false);
        barrier.partners = e->step.partners;
        barrier.is_aliased = e->table.multicasts;
        launch_on_stream(launch, &barrier, e->stream, e->sms);
    } else if (e->blocks) {
        const barrier_t barrier = barrier_of(e, e->table.multicasts);
        launch_with_block_barrier(launch, &barrier, e->blocks);
    } else if (e->step.kind == STEP_NCCL && call_reduces(e->call)) {
        launch->stream = e->comm->stream; /* NCCL reads the result. Mere copies run beside it. */
    }
    e->schedule->list_moves(e->state, &e->step, add_move, builder);
}

/* The stream of an MPI call's kernels. */
static CUstream kernel_stream(const executor_t *e)
{
    return e->blocks && !e->follows_default_stream ? e->gpu->barrier_stream : e->gpu->stream;
}

/* Makes the waiting kernels exit. It uses the stream that they do not block. */
static void break_barrier(executor_t *e)
{
    CUstream stream = e->follows_default_stream ? e->gpu->barrier_stream : e->gpu->stream;
    if (!e->blocks)
        return;
    heap_break_barrier(e->heap, stream);
    CUDA_RELEASE(StreamSynchronize, stream);
    e->has_broken_barrier = true;
}

static void post_kernel(executor_t *e)
{
    kernel_builder_t builder;
    launch_t *launch = &builder.launch;
    build_kernel(e, &builder);
    if (launch_is_empty(launch) && e->step.sync == SYNC_NONE && !e->blocks &&
        !(e->is_sequel && e->has_enqueued)) {
        if (!e->step.has_sequel)
            end_own_work(e, VERDICT_OK);
        return;
    }
    e->status = launch_end(
        launch, &(launch_completion_t){e->step.sync, prepare_flag(e), flag_byte_of(VERDICT_OK)});
    e->has_enqueued |= launch->kernels > 0;
    e->pending = is_awaited(&e->step) ? PENDING_KERNEL : PENDING_NOTHING;
    if (e->status == SHUNT_OK || e->is_on_stream)
        return;
    /* Earlier kernels may be running, and must not outlast the call. */
    break_barrier(e);
    CUDA_RELEASE(StreamSynchronize, launch->stream);
    end_own_work(e, launch->kernels > 0 || e->blocks ? VERDICT_FAILED : VERDICT_CANNOT_LAUNCH);
}

static shunt_status_t launch_exchange(const executor_t *e)
{
    exchange_launch_t *launch = e->step.exchange;
    exchange_t *x = &launch->argument;
    const module_t *module = module_get(e->gpu);
    const kernel_variants_t *kernels = &module->kernels[x->kernel];
    CUfunction pipeline = e->table.multicasts ? module->multicast_pipeline : kernels->pipeline;
    const grid_t grid = {
        launch->is_pipeline ? pipeline : kernels->packets, launch->blocks, launch->threads, x,
        offsetof(exchange_t, entries) + (size_t)e->call->ranks * sizeof *x->entries};
    const rank_set_t partners = x->barrier.partners;
    x->barrier = barrier_of(e, launch->is_pipeline && e->table.multicasts);
    x->barrier.partners = partners;
    x->header.crosses_gpus = e->crosses_gpus;
    if (e->is_on_stream)
        return grid_launch(&grid, 0, e->stream);
    const shunt_status_t status = slots_map_flags(&e->team->slots, e->gpu);
    if (status != SHUNT_OK)
        return status;
    x->may_pause = e->follows_default_stream;
    x->header.flag = prepare_flag(e);
    x->header.flag_value = flag_byte_of(VERDICT_OK);
    x->header.counter = gpu_barrier_counter(e->gpu);
    return grid_replay(e->gpu, &grid, kernel_stream(e));
}

static void post_exchange(executor_t *e)
{
    e->status = launch_exchange(e);
    e->has_enqueued |= e->status == SHUNT_OK;
    e->pending = is_awaited(&e->step) ? PENDING_KERNEL : PENDING_NOTHING;
    if (e->status == SHUNT_OK || e->is_on_stream)
        return;
    break_barrier(e);
    end_own_work(e, e->has_enqueued ? VERDICT_FAILED : VERDICT_CANNOT_LAUNCH);
}

/* Launches a kernel again if it has paused, and fails the call if it has died. */
static void look_after_kernel(executor_t *e)
{
    CUresult result = context_poll(kernel_stream(e));
    if (result == CUDA_ERROR_NOT_READY || host_barrier_has_arrived(e->team, e->team->rank))
        return;
    if (result == CUDA_SUCCESS && e->follows_default_stream) {
        e->step.exchange->argument.has_sent = true;
        post_exchange(e);
        return;
    }
    if (cuda_check(result, "a kernel") == SHUNT_OK)
        log_failure(SHUNT_ERROR_DRIVER, "a kernel ended without raising its flag");
    e->status = SHUNT_ERROR_DRIVER;
    end_own_work(e, VERDICT_FAILED);
    break_barrier(e);
}

static bool any_rank_has_failed(const team_t *team)
{
    bool has_failed = false;
    for (int rank = 0; rank < team->size; rank++)
        has_failed |= host_barrier_verdict(team, rank) != VERDICT_OK;
    return has_failed;
}

/* The kernel itself raises the rank's flag, which the host sees sooner than a stream's end. */
static bool test_kernel(executor_t *e, team_wait_t *wait)
{
    static const awaited_t alone = {"its kernel", .only_warns = true},
                           together = {.words = "the other ranks' GPUs"};
    const team_t *team = e->team;
    if (host_barrier_has_arrived(team, team->rank)) {
        if (e->blocks && host_barrier_verdict(team, team->rank) != VERDICT_OK)
            e->status =
                log_failure(SHUNT_ERROR_OTHER_RANK, "another rank's GPU failed, or did not reach a "
                                                    "barrier within SHUNT_BARRIER_TIMEOUT");
        await_workers(e);
        return wait_is_over(wait);
    }
    if (wait_is_long(&wait->loop))
        look_after_kernel(e);
    if (e->status != SHUNT_OK)
        return wait_is_over(wait);
    if (wait_is_long(&wait->loop) && e->blocks && !e->has_broken_barrier &&
        (wait->is_aborted || any_rank_has_failed(team)))
        break_barrier(e);
    return wait_goes_on(wait, team, e->blocks ? &together : &alone, NULL);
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
    kernel_builder_t builder;
    build_kernel(e, &builder);
    e->has_moves = !launch_is_empty(&builder.launch);
    if (e->has_moves)
        e->status = launch_end(&builder.launch, &(launch_completion_t){0});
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
    end_own_work(e, VERDICT_FAILED);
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
        end_own_work(e, VERDICT_OK);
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
        post_kernel(e);
    } else {
        e->status = status;
        end_own_work(e, status == SHUNT_OK ? VERDICT_OK : VERDICT_FAILED);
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
    if (e->uses_flags && !e->is_sequel && (step->await == AWAIT_WORKERS || e->steps == 0))
        host_barrier_begin(&e->barrier, e->team, step->workers);
    e->steps++;
    switch (step->kind) {
    case STEP_IDLE:
        if (!step->has_sequel)
            await_workers(e);
        break;
    case STEP_MOVES:
        if (step->may_bounce && bounce_post(e))
            e->pending = PENDING_BOUNCE;
        else
            post_kernel(e);
        break;
    case STEP_EXCHANGE:
        post_exchange(e);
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
        [PENDING_ROUND] = test_round,     [PENDING_BOUNCE] = test_stream,
        [PENDING_KERNEL] = test_kernel,   [PENDING_NCCL_ENQUEUE] = test_nccl_enqueue,
        [PENDING_NCCL] = test_nccl,       [PENDING_COPIES] = test_stream,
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
        e->is_sequel = e->steps > 0 && e->step.has_sequel;
        e->step = (step_t){0};
        if (!e->schedule->next_step(e->state, e->steps, &e->step))
            return true;
        post_step(e);
    }
}
