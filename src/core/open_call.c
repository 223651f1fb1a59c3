#include "core/open_call.h"

#include <stdio.h>
#include <stdlib.h>

#include "core/task.h"
#include "kernels/module.h"
#include "memory/ipc.h"

typedef struct mark {
    CUevent event;
    struct marks *home;
    SLIST_ENTRY(mark) link;
} mark_t;

/* A context's events that no call is using. */
typedef struct marks {
    pthread_mutex_t lock;
    SLIST_HEAD(, mark) idle;
} marks_t;

static shunt_status_t create_marks(const gpu_t *gpu, void *state)
{
    (void)gpu;
    *(marks_t *)state = (marks_t){.lock = PTHREAD_MUTEX_INITIALIZER};
    return SHUNT_OK;
}

static void destroy_marks(void *state, bool alive)
{
    marks_t *marks = state;
    for (mark_t *mark = SLIST_FIRST(&marks->idle), *next; mark; mark = next) {
        next = SLIST_NEXT(mark, link);
        if (alive)
            CUDA_RELEASE(EventDestroy, mark->event);
        free(mark);
    }
}

/* Returns NULL after a failure. */
static mark_t *take_mark(gpu_t *gpu)
{
    static const gpu_resource_t kind = {sizeof(marks_t), create_marks, .destroy = destroy_marks};
    marks_t *marks = gpu_resource(gpu, &kind);
    if (!marks)
        return NULL;
    pthread_mutex_lock(&marks->lock);
    mark_t *mark = SLIST_FIRST(&marks->idle);
    if (mark)
        SLIST_REMOVE_HEAD(&marks->idle, link);
    pthread_mutex_unlock(&marks->lock);
    if (mark)
        return mark;
    mark = malloc(sizeof *mark);
    if (mark && CUDA_CALL(EventCreate, &mark->event, CU_EVENT_DISABLE_TIMING) == SHUNT_OK) {
        mark->home = marks;
        return mark;
    }
    free(mark);
    return NULL;
}

static void return_mark(mark_t **mark)
{
    if (!*mark)
        return;
    marks_t *marks = (*mark)->home;
    pthread_mutex_lock(&marks->lock);
    SLIST_INSERT_HEAD(&marks->idle, *mark, link);
    pthread_mutex_unlock(&marks->lock);
    *mark = NULL;
}

static void note_fault(open_call_t *call, shunt_status_t status)
{
    if (status == SHUNT_OK || call->fault != SHUNT_OK)
        return;
    call->fault = status;
    snprintf(call->failure, sizeof call->failure, "%s", log_last_failure());
}

/* The GPU's blocking stream follows the default stream. Without an event, the start has to wait. */
static shunt_status_t mark_default_stream(open_call_t *call, space_t space)
{
    gpu_t *gpu = call->owners[space].gpu;
    if (!settings()->wait_default_stream)
        return SHUNT_OK;
    call->marks[space] = gpu ? take_mark(gpu) : NULL;
    return call->marks[space]
               ? cuda_check(cuda.EventRecord(call->marks[space]->event, gpu->stream),
                            "the default stream")
               : gpu_await_default_stream(gpu, &call->queue->background->rounds.progress);
}

/* Pool and VMM memory are used in the starting thread's context, which no other thread knows. */
static shunt_status_t find_owner(open_call_t *call, space_t space)
{
    const buffer_t *buffer = call_buffer(&call->call, space);
    buffer_owner_t *owner = &call->owners[space];
    memory_t memory = buffer->memory;
    context_scope_t scope;
    if (!memory_on_device(&memory))
        return SHUNT_OK;
    shunt_status_t status = context_find(&memory, buffer->address);
    if (status == SHUNT_OK && space == SPACE_OUTPUT &&
        memory.context == call->owners[SPACE_INPUT].context) {
        *owner = call->owners[SPACE_INPUT];
        return SHUNT_OK;
    }
    if (status == SHUNT_OK)
        status = context_enter(memory.context, &scope);
    if (status != SHUNT_OK)
        return status;
    owner->context = memory.context;
    if (module_get_gpu(memory.context, memory.device, &owner->gpu) != SHUNT_OK)
        owner->gpu = NULL;
    if (owner->gpu)
        mappings_close_deferred(owner->gpu);
    status = mark_default_stream(call, space);
    context_leave(&scope);
    return status;
}

static void count_as_open(const open_call_t *call, int change)
{
    gpu_t *gpu = call->owners[call->owners[SPACE_INPUT].gpu ? SPACE_INPUT : SPACE_OUTPUT].gpu;
    if (gpu)
        atomic_fetch_add_explicit(&gpu->open_calls, change, memory_order_relaxed);
}

open_call_t *open_call_create(const char *function, queue_t *queue, const call_t *description,
                              reason_t obstacle, shunt_status_t fault)
{
    open_call_t *call = calloc(1, sizeof *call);
    if (!call)
        return NULL;
    call->start_ns = clock_ns();
    call->function = function;
    call->queue = queue;
    queue->references++;
    call->obstacle = obstacle;
    call->references = 1;
    note_fault(call, fault);
    if (fault == SHUNT_OK)
        call->call = *description;
    if (fault == SHUNT_OK && obstacle == REASON_NONE)
        eager_note_large_gather(&queue->background->engine->team, description);
    for (space_t space = SPACE_INPUT; space <= SPACE_OUTPUT && call->fault == SHUNT_OK; space++)
        note_fault(call, find_owner(call, space));
    count_as_open(call, 1);
    return call;
}

void open_call_release(open_call_t *call)
{
    if (!call || --call->references > 0)
        return;
    host_pass_destroy(call->pass);
    queue_release(call->queue);
    free(call);
}

static bool has_passed_mark(open_call_t *call, space_t space)
{
    context_scope_t scope;
    shunt_status_t status = context_enter(call->owners[space].context, &scope);
    if (status == SHUNT_OK) {
        const CUresult result = cuda.EventQuery(call->marks[space]->event);
        context_leave(&scope);
        if (result == CUDA_ERROR_NOT_READY)
            return false;
        status = cuda_check(result, "the default stream");
    }
    note_fault(call, status);
    return true;
}

bool open_call_is_ready(open_call_t *call)
{
    for (space_t space = SPACE_INPUT; space <= SPACE_OUTPUT; space++) {
        if (call->marks[space] && !has_passed_mark(call, space))
            return false;
        return_mark(&call->marks[space]);
    }
    return true;
}

/* A rank that has left has had its result. A later failure is for the other ranks to report. */
static void complete(open_call_t *call, shunt_status_t status, outcome_t outcome)
{
    if (call->is_complete)
        return;
    return_mark(&call->marks[SPACE_INPUT]);
    return_mark(&call->marks[SPACE_OUTPUT]);
    count_as_open(call, -1);
    call->status = status;
    call->outcome = outcome;
    if (status != SHUNT_OK)
        snprintf(call->failure, sizeof call->failure, "%s", log_last_failure());
    call->end_ns = clock_ns();
    atomic_store_explicit(&call->is_complete, true, memory_order_release);
}

void open_call_fail(open_call_t *call, shunt_status_t status)
{
    complete(call, status, (outcome_t){ROUTE_PEER, REASON_TEAM_ENDED});
}

static shunt_status_t load(open_call_t *call)
{
    if (call->fault != SHUNT_OK)
        return log_failure(call->fault, "%s", call->failure);
    return call->pass ? SHUNT_OK
                      : host_pass_load(&call->pass, &call->call, call->owners,
                                       &call->queue->background->engine->team);
}

/* A nonblocking call that is far ahead goes to the MPI, but a start cannot, and so has to wait. */
void open_call_leave_if_eager(open_call_t *call, uint64_t waited_ns)
{
    const queue_t *queue = call->queue;
    const team_t *team = &queue->background->engine->team;
    if (call->fault != SHUNT_OK || !eager_is_small(&call->call) ||
        (queue->is_persistent && queue_is_far_ahead(queue)) ||
        !eager_has_waited_enough(team, &call->call, waited_ns) ||
        !host_pass_can_detach(&call->call, team, call->key) || !open_call_is_ready(call))
        return;
    shunt_status_t status = load(call);
    if (status == SHUNT_OK)
        status = host_pass_detach(call->pass, call->key);
    note_fault(call, status);
    call->obstacle = REASON_SENDER_LEFT;
    if (status == SHUNT_OK)
        complete(call, status, (outcome_t){ROUTE_PEER, REASON_HOST_SLOTS});
}

/* Whatever keeps this rank from offering, it votes, so that the engine's ranks stay in step. */
static shunt_status_t run_task(open_call_t *call, outcome_t *outcome, bool *mpi_is_faster)
{
    const buffer_owner_t *owners = call->owners;
    CUcontext context = owners[owners[SPACE_INPUT].context ? SPACE_INPUT : SPACE_OUTPUT].context;
    context_scope_t scope;
    reason_t obstacle = call->fault != SHUNT_OK ? REASON_FAILURE : call->obstacle;
    const bool enters = context && obstacle == REASON_NONE;
    if (enters && context_enter(context, &scope) != SHUNT_OK)
        obstacle = REASON_FAILURE;
    task_t task;
    task_start(&task, call->queue->background->engine, &call->call, obstacle);
    wait_until(task_loop(&task), task_test, &task);
    if (enters && obstacle == REASON_NONE)
        context_leave(&scope);
    *outcome = task.outcome;
    *mpi_is_faster = task.status == SHUNT_OK && outcome->reason == REASON_HEAP &&
                     rules_prefer_mpi(&task.offload);
    return task.status;
}

void open_call_run(open_call_t *call)
{
    background_t *background = call->queue->background;
    activity_t activity = open_call_activity(call);
    activity_begin(&activity);
    outcome_t outcome;
    bool mpi_is_faster;
    shunt_status_t status = run_task(call, &outcome, &mpi_is_faster);
    const bool takes_host_pass = status == SHUNT_OK && outcome.route == ROUTE_MPI;
    if (takes_host_pass) {
        const shunt_status_t loaded = load(call);
        status = host_pass_run(call->pass, &background->engine->team, loaded);
        outcome.reason = REASON_HOST_SLOTS;
    }
    /* After an abort, a rank that has not voted may still be reading them. */
    if (!team_is_aborted(&background->engine->team))
        host_pass_withdraw(call->pass);
    outcome.route = ROUTE_PEER;
    background_note_call(background, &call->call,
                         takes_host_pass ? REASON_AFTER_HOST_PASSES
                         : mpi_is_faster ? REASON_MPI_IS_FASTER
                                         : REASON_NONE);
    activity_end(&activity);
    complete(call, status, outcome);
}

static void name_communicator(const void *background, text_t *text)
{
    text_add(text, "%s", ((const background_t *)background)->name);
}

activity_t open_call_activity(const open_call_t *call)
{
    return (activity_t){call->function, name_communicator, .place = call->queue->background};
}
