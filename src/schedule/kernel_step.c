#include "schedule/kernel_step.h"

#include "config/settings.h"
#include "kernels/launch.h"
#include "kernels/module.h"
#include "schedule/exchange.h"

typedef struct {
    const executor_t *executor;
    const address_table_t *table;
    launch_t launch;
    layout_batch_t layout_batch;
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

static bool has_layout(const executor_t *e, place_t place)
{
    return place.space != SPACE_HEAP && place.rank == e->team->rank &&
           e->call->layouts[place.space];
}

/* Such a buffer is only ever copied to the heap or from it. */
static void add_layout_copy(kernel_builder_t *builder, const move_t *move)
{
    layout_batch_t *batch = &builder->layout_batch;
    const place_t from = move->places[0], to = move->places[1];
    if (batch->count == COUNT_OF(batch->copies))
        launch_layout_copies(&builder->launch, batch, builder->executor->call);
    batch->copies[batch->count++] = (layout_copy_t){
        address_of(builder->table, from), address_of(builder->table, to), move->bytes,
        .from_space = (uint8_t)from.space, .to_space = (uint8_t)to.space};
}

static void add_move(void *context, const move_t *move)
{
    kernel_builder_t *builder = context;
    if (has_layout(builder->executor, move->places[0]) ||
        has_layout(builder->executor, move->places[1])) {
        add_layout_copy(builder, move);
        return;
    }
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
    return step->await != AWAIT_NOTHING && !step->defers_wait;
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
    builder->executor = e;
    builder->table = &e->table;
    builder->layout_batch.count = 0;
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
    if (builder->layout_batch.count > 0)
        launch_layout_copies(launch, &builder->layout_batch, e->call);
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

void kernel_step_post_moves(executor_t *e)
{
    kernel_builder_t builder;
    launch_t *launch = &builder.launch;
    build_kernel(e, &builder);
    if (launch_is_empty(launch) && e->step.sync == SYNC_NONE && !e->blocks &&
        !(e->has_deferred_wait && e->has_enqueued)) {
        if (!e->step.defers_wait)
            executor_end_own_work(e, VERDICT_OK);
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
    executor_end_own_work(e, launch->kernels > 0 || e->blocks ? VERDICT_FAILED
                                                              : VERDICT_CANNOT_LAUNCH);
}

/*
 * A block that waits holds a place on an SM. Another rank may need that place: for its own blocks,
 * if the program's kernels leave too few, or for the kernel that its default stream has yet to run.
 * So on one host a block pauses after this long, and once a process has seen that, much sooner.
 */
#define FIRST_PAUSE_NS (2 * SECOND)
#define LATER_PAUSE_NS MILLISECOND

/* Once a wait has lasted this long, each rank stays off the GPU until all others have paused too.
 */
#define YIELD_AFTER_NS (100 * MILLISECOND)

static atomic_bool has_paused;

/* A pause tells the others that this rank is not the late one, so it comes before their warning. */
static uint64_t pause_ns(void)
{
    return has_paused ? LATER_PAUSE_NS : min_size(FIRST_PAUSE_NS, settings()->late_after / 2);
}

static shunt_status_t launch_exchange(const executor_t *e)
{
    exchange_launch_t *launch = e->step.exchange;
    exchange_t *x = &launch->argument;
    const module_t *module = module_get(e->gpu);
    const kernel_variants_t *kernels = &module->kernels[x->kernel];
    const bool has_layouts = x->tiling.row_bytes > 0;
    CUfunction packets = has_layouts ? module->layout_packets : kernels->packets;
    CUfunction pipeline = has_layouts           ? module->layout_pipeline
                          : e->table.multicasts ? module->multicast_pipeline
                                                : kernels->pipeline;
    const grid_t grid = {
        launch->is_pipeline ? pipeline : packets, launch->blocks, launch->threads, x,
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
    x->may_pause = e->may_pause;
    if (e->may_pause)
        x->barrier.timeout_ns = pause_ns();
    x->header.flag = prepare_flag(e);
    x->header.flag_value = flag_byte_of(VERDICT_OK);
    x->header.counter = gpu_barrier_counter(e->gpu);
    return grid_replay(e->gpu, &grid, kernel_stream(e));
}

void kernel_step_post_exchange(executor_t *e)
{
    e->status = launch_exchange(e);
    e->has_enqueued |= e->status == SHUNT_OK;
    e->pending = is_awaited(&e->step) ? PENDING_KERNEL : PENDING_NOTHING;
    if (e->status == SHUNT_OK || e->is_on_stream)
        return;
    break_barrier(e);
    executor_end_own_work(e, e->has_enqueued ? VERDICT_FAILED : VERDICT_CANNOT_LAUNCH);
}

static const char broken_barrier[] =
    "another rank's GPU failed, or did not reach a barrier within SHUNT_BARRIER_TIMEOUT";

static void end_broken_exchange(executor_t *e)
{
    e->status = log_failure(SHUNT_ERROR_OTHER_RANK, "%s", broken_barrier);
    executor_end_own_work(e, VERDICT_BROKEN_BARRIER);
}

/* Launches a kernel again if it has paused, and fails the call if it has died. */
static void look_after_kernel(executor_t *e, uint64_t waited_ns)
{
    CUresult result = context_poll(kernel_stream(e));
    if (result == CUDA_ERROR_NOT_READY || host_barrier_has_arrived(e->team, e->team->rank))
        return;
    if (result != CUDA_SUCCESS || !e->may_pause) {
        if (cuda_check(result, "a kernel") == SHUNT_OK)
            log_failure(SHUNT_ERROR_DRIVER, "a kernel ended without raising its flag");
        e->status = SHUNT_ERROR_DRIVER;
        executor_end_own_work(e, VERDICT_FAILED);
        break_barrier(e);
    } else if (e->has_broken_barrier) {
        end_broken_exchange(e);
    } else if (e->resume_ns == 0) {
        has_paused = true;
        e->resume_ns =
            waited_ns + (waited_ns > YIELD_AFTER_NS ? e->call->ranks * LATER_PAUSE_NS : 0);
        if (e->follows_default_stream)
            default_stream_announce(&(default_stream_t){.team = e->team}, e->streams.vote);
    } else if (waited_ns >= e->resume_ns) {
        e->resume_ns = 0;
        e->step.exchange->argument.resumes = true;
        kernel_step_post_exchange(e);
    }
}

static bool any_rank_has_failed(const team_t *team)
{
    bool has_failed = false;
    for (int rank = 0; rank < team->size; rank++)
        has_failed |= host_barrier_verdict(team, rank) != VERDICT_OK;
    return has_failed;
}

/* A kernel that has begun by the break ends within this time. One that begins later writes nothing.
 */
#define BREAK_NS SECOND

/* A default stream may be busy for any time, so a kernel behind it has no time limit. */
static void watch_long_kernel(executor_t *e, const team_wait_t *wait)
{
    const uint64_t waited_ns = wait->loop.waited_ns;
    const bool is_overdue = e->may_pause && !e->follows_default_stream && waited_ns > e->timeout_ns;
    look_after_kernel(e, waited_ns);
    if (e->status != SHUNT_OK || !e->blocks)
        return;
    if (!e->has_broken_barrier &&
        (wait->is_aborted || is_overdue || any_rank_has_failed(e->team))) {
        break_barrier(e);
        e->broken_ns = waited_ns;
    } else if (e->has_broken_barrier && e->follows_default_stream && wait->is_aborted &&
               waited_ns > e->broken_ns + BREAK_NS) {
        end_broken_exchange(e);
    }
}

/* The kernel itself raises the rank's flag, which the host sees sooner than a stream's end. */
bool kernel_step_test(executor_t *e, team_wait_t *wait)
{
    static const awaited_t alone = {"its kernel", .only_warns = true},
                           together = {.words = "the other ranks' GPUs"};
    const team_t *team = e->team;
    if (host_barrier_has_arrived(team, team->rank)) {
        /* Blocks that had finished before a pause must see their notes before the next call's. */
        if (e->may_pause && !e->follows_default_stream && e->step.exchange->argument.resumes)
            CUDA_RELEASE(StreamSynchronize, kernel_stream(e));
        if (e->blocks && host_barrier_verdict(team, team->rank) != VERDICT_OK)
            e->status = log_failure(SHUNT_ERROR_OTHER_RANK, "%s", broken_barrier);
        executor_await_workers(e);
        return wait_is_over(wait);
    }
    if (wait_is_long(&wait->loop))
        watch_long_kernel(e, wait);
    if (e->status != SHUNT_OK)
        return wait_is_over(wait);
    return e->follows_default_stream
               ? default_streams_wait_goes_on(wait, &e->streams)
               : wait_goes_on(wait, team, e->blocks ? &together : &alone, NULL);
}

void kernel_step_post_before_nccl(executor_t *e)
{
    kernel_builder_t builder;
    build_kernel(e, &builder);
    e->has_moves = !launch_is_empty(&builder.launch);
    if (e->has_moves)
        e->status = launch_end(&builder.launch, &(launch_completion_t){0});
}
