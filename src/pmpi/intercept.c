#include "pmpi/intercept.h"

#include "base/wait.h"
#include "config/settings.h"
#include "core/report.h"
#include "core/task.h"
#include "driver/pointer.h"
#include "pmpi/awareness.h"
#include "pmpi/eager_call.h"
#include "pmpi/error.h"
#include "pmpi/fallback.h"
#include "pmpi/lifetime.h"
#include "pmpi/nonblocking.h"
#include "pmpi/request.h"
#include "pmpi/verify.h"

#include <stdatomic.h>

/*
 * Tells the engine if the MPI has refused a call on this rank, and returns `code`. A truncated
 * message is no refusal, because that call has taken place.
 */
static int note_result(engine_t *engine, int code)
{
    if (code != MPI_SUCCESS && engine && !error_is_truncation(code))
        engine_note_refusal(engine);
    return code;
}

/*
 * Leaves *communicator NULL if Shunt is disabled. A communicator whose constructor Shunt has missed
 * is set up here, but only in a call that waits for all ranks anyway. A disabled rank takes part in
 * that set-up too, so that the others learn that it is disabled.
 */
static int get_communicator(const arguments_t *a, communicator_t **communicator)
{
    if (setup_is_disabled())
        return MPI_SUCCESS;
    int code = setup_get(a->comm, a->function, communicator);
    if (code == MPI_SUCCESS && (*communicator)->obstacle == REASON_UNSEEN &&
        collectives[a->collective].synchronizes && a->recv.count > 0)
        code = lifetime_set_up_late(*communicator, a->function);
    if (settings()->disable)
        *communicator = NULL;
    return code;
}

/* CUDA-aware Open MPI stages these itself, through pageable memory, and takes twice as long. */
static bool staging_is_faster(reason_t obstacle)
{
    return (obstacle == REASON_USER_OPERATION || obstacle == REASON_DATATYPE) && is_open_mpi();
}

static int fall_back(const arguments_t *a, description_t *d, bool is_sender, route_id_t *route)
{
    const bool must_stage = is_sender || staging_is_faster(d->obstacle);
    const shunt_status_t status = d->obstacle == REASON_OVERRUN
                                      ? SHUNT_ERROR_ARGUMENT
                                      : fallback_await_default_stream(a, &d->buffers, must_stage);
    return status == SHUNT_OK ? fallback(a, &d->buffers, must_stage, route)
                              : error_raise_alone(a->comm, a->function, status);
}

/* Runs the call as a task, and falls back to the MPI if it was not offloaded. */
static int run_described(const arguments_t *a, description_t *d, int code, engine_t *engine,
                         outcome_t *outcome)
{
    /* Even a rank with illegal arguments votes, so that the ranks' call numbers stay in step. */
    bool is_sender = false;
    if (engine) {
        verification_t verification;
        const bool verifies = d->obstacle == REASON_NONE && settings()->verify;
        if (verifies)
            verify_begin(&verification, a, d);
        task_t task;
        task_start(&task, engine, &d->call, d->obstacle);
        wait_until(task_loop(&task), task_test, &task);
        const shunt_status_t status = task.status;
        *outcome = task.outcome;
        if (verifies)
            verify_end(&verification, status, outcome);
        if (status != SHUNT_OK)
            return error_raise(a->comm, a->function, status);
        if (task.is_eager)
            return code == MPI_SUCCESS ? eager_call(a, d, engine, outcome) : code;
        is_sender = task.is_sender;
    }
    if (code == MPI_SUCCESS && outcome->route == ROUTE_MPI)
        code = fall_back(a, d, is_sender, &outcome->route);
    if (code == MPI_SUCCESS && d->obstacle == REASON_DERIVED_REDUCTION)
        type_cache_note_reduction(d->buffers.input.type);
    return note_result(engine, code);
}

static int offload(const arguments_t *a, outcome_t *outcome, size_t *bytes)
{
    communicator_t *communicator = NULL;
    if (a->comm == MPI_COMM_NULL)
        return a->forward(a);
    int code = get_communicator(a, &communicator);
    if (code != MPI_SUCCESS)
        return code;
    if (!communicator) {
        outcome->reason = REASON_DISABLED;
        return a->forward(a);
    }

    description_t d;
    code = describe(a, communicator, &d);
    outcome->reason = d.obstacle;
    *bytes = d.call.data_bytes;
    code = run_described(a, &d, code, communicator->engine, outcome);
    description_release(&d);
    return code;
}

typedef enum {
    WATCH_UNKNOWN,
    WATCH_NOTHING, /* Calls that Shunt never offloads go uncounted if they need no staging. */
    WATCH_COUNTS,  /* Another rank wants a report, or this one a log. */
    WATCH_TIMES,   /* This rank wants a report, or a tracing tool listens. */
} watch_t;

/* After the first call this is one load. */
static watch_t watched(void)
{
    static _Atomic watch_t answer;
    watch_t known = atomic_load_explicit(&answer, memory_order_relaxed);
    if (known == WATCH_UNKNOWN)
        answer = known = settings()->report.wanted || trace_is_on()   ? WATCH_TIMES
                         : setup_has_report() || log_wants(LOG_DEBUG) ? WATCH_COUNTS
                                                                      : WATCH_NOTHING;
    return known;
}

/* Such a call is counted and timed when it is complete, since only then is its way known. */
static bool is_open(const arguments_t *a, outcome_t outcome)
{
    return outcome.route == ROUTE_PEER && functions[a->id].form == FORM_NONBLOCKING;
}

/* shunt_last_route() tells of the collectives, and of other calls if Shunt acts on them. */
static void count_call(const arguments_t *a, outcome_t outcome, size_t bytes)
{
    if (!is_open(a, outcome))
        function_count_call(a->id, outcome, bytes);
    if (functions[a->id].kind == KIND_COLLECTIVE || outcome.route != ROUTE_MPI ||
        outcome.reason == REASON_REFUSED)
        tally_set_last(outcome);
}

/* Returns the size of a call on one vector of a predefined type in host memory, or else 0. */
static size_t host_vector_bytes(const arguments_t *a)
{
    const collective_info_t *info = &collectives[a->collective];
    if (holds_blocks(info->input) || holds_blocks(info->output) || a->recv.count <= 0)
        return 0;
    const void *send = a->send.buffer == MPI_IN_PLACE ? a->recv.buffer : a->send.buffer;
    if (!pointers_are_surely_host((uintptr_t)a->recv.buffer, (uintptr_t)send))
        return 0;
    const datatype_t *type = datatype_find(a->recv.type);
    bool may_need_warning = type && type->family == FAMILY_BYTE && info->reduces;
    return type && !may_need_warning ? (size_t)(a->recv.count * type->size) : 0;
}

/* Unless calls are counted, a copy on the host needs no size, and so none of its types is read. */
static bool is_uncounted_host_copy(const arguments_t *a)
{
    return !collectives[a->collective].reduces && watched() == WATCH_NOTHING &&
           buffers_are_surely_host(a);
}

/*
 * The quick path for the commonest calls, those in host memory. It declines with one store, and
 * describes nothing. Returns the engine if it has declined, or else NULL.
 */
static engine_t *decline_at_once(const arguments_t *a)
{
    const communicator_t *communicator = settings()->disable ? NULL : communicator_find(a->comm);
    engine_t *engine = communicator ? communicator->engine : NULL;
    if (!engine || !engine_can_decline_at_once(engine, a->collective))
        return NULL;
    const size_t bytes = host_vector_bytes(a);
    if ((bytes == 0 && !is_uncounted_host_copy(a)) ||
        !engine_decline_unless_eager(engine, a->collective))
        return NULL;
    count_call(a, (outcome_t){ROUTE_MPI, REASON_HOST_BUFFER}, bytes);
    return engine;
}

typedef int handler_t(const arguments_t *a, outcome_t *outcome, size_t *bytes);

static int observe(const arguments_t *a, handler_t *handle)
{
    const bool is_observed = watched() == WATCH_TIMES;
    outcome_t outcome = {ROUTE_MPI, REASON_ARGUMENTS};
    size_t bytes = 0;
    uint64_t start = 0;
    activity_t activity = {a->function, error_name_communicator, .place = &a->comm};
    activity_begin(&activity);
    if (is_observed) {
        trace_begin(a->function);
        start = clock_ns();
    }
    int code = handle(a, &outcome, &bytes);
    if (is_observed && !is_open(a, outcome))
        tally_add_time(a->id, outcome, clock_ns() - start);
    if (is_observed)
        trace_end(outcome, bytes);
    activity_end(&activity);
    count_call(a, outcome, bytes);
    return code;
}

int intercept_offloaded(const arguments_t *a)
{
    engine_t *declined = watched() == WATCH_TIMES ? NULL : decline_at_once(a);
    return requests_after_call(declined ? note_result(declined, a->forward(a))
                                        : observe(a, offload));
}

/* A quick test that needs no description. It may fail for a call that needs nothing. */
static bool goes_to_mpi_at_once(const arguments_t *a)
{
    return watched() == WATCH_NOTHING &&
           (settings()->disable || !fallback_may_be_needed(&functions[a->id]) ||
            buffers_are_surely_host(a));
}

static reason_t reason_for_passing_on(const buffers_t *b)
{
    return !b->names_memory             ? REASON_ARGUMENTS
           : buffers_on_device(b)       ? REASON_PASSED_ON
           : buffers_data_bytes(b) == 0 ? REASON_EMPTY
                                        : REASON_HOST_BUFFER;
}

static int stage_buffers(const arguments_t *a, buffers_t *b, outcome_t *outcome)
{
    outcome->reason = reason_for_passing_on(b);
    if (!fallback_is_needed(a, &b->input) && !fallback_is_needed(a, &b->output))
        return a->forward(a);
    const shunt_status_t status = buffers_check_bounds(b);
    outcome->reason = status == SHUNT_OK ? REASON_NOT_OFFLOADED : REASON_OVERRUN;
    return status == SHUNT_OK
               ? fallback(a, b, false, &outcome->route)
               : error_raise_unmade(a->comm, a->function, functions[a->id].kind == KIND_COLLECTIVE,
                                    status);
}

static int stage_or_pass_on(const arguments_t *a, outcome_t *outcome, size_t *bytes)
{
    if (settings()->disable) {
        outcome->reason = REASON_DISABLED;
        return a->forward(a);
    }
    buffers_t buffers;
    int code = buffers_find(a, NULL, &buffers);
    *bytes = buffers_data_bytes(&buffers);
    if (code == MPI_SUCCESS)
        code = stage_buffers(a, &buffers, outcome);
    buffers_release(&buffers);
    return code;
}

static int start_described(const arguments_t *a, communicator_t *communicator, description_t *d,
                           outcome_t *outcome)
{
    reason_t reason;
    int code = nonblocking_decide(a, communicator, d, &reason);
    if (code == MPI_SUCCESS && reason == REASON_NONE) {
        code = nonblocking_start(a, communicator, d);
        if (code == MPI_SUCCESS)
            *outcome = (outcome_t){ROUTE_PEER, REASON_NONE};
    } else if (code == MPI_SUCCESS) {
        code = stage_buffers(a, &d->buffers, outcome);
        outcome->reason = reason;
    }
    return nonblocking_note_start(communicator, code);
}

static int start_or_fall_back(const arguments_t *a, outcome_t *outcome, size_t *bytes)
{
    communicator_t *communicator;
    if (settings()->disable)
        outcome->reason = REASON_DISABLED;
    if (settings()->disable || a->comm == MPI_COMM_NULL)
        return a->forward(a);
    int code = setup_get(a->comm, a->function, &communicator);
    if (code != MPI_SUCCESS)
        return code;
    description_t d;
    code = describe(a, communicator, &d);
    *bytes = d.call.data_bytes;
    if (code == MPI_SUCCESS)
        code = start_described(a, communicator, &d, outcome);
    description_release(&d);
    return code;
}

/* A call in host memory that no other rank has offloaded is not described. */
int intercept_nonblocking(const arguments_t *a)
{
    communicator_t *communicator =
        watched() == WATCH_NOTHING && !settings()->disable ? communicator_find(a->comm) : NULL;
    if (!communicator || !buffers_are_surely_host(a) || !nonblocking_decline(communicator))
        return requests_after_call(observe(a, start_or_fall_back));
    tally_set_last((outcome_t){ROUTE_MPI, REASON_HOST_BUFFER});
    return requests_after_call(nonblocking_note_start(communicator, a->forward(a)));
}

int intercept_staged(const arguments_t *a)
{
    const int code = goes_to_mpi_at_once(a) ? a->forward(a) : observe(a, stage_or_pass_on);
    /* An operation's function may make a local call from within the MPI. */
    return functions[a->id].kind == KIND_LOCAL ? code : requests_after_call(code);
}

int intercept_unstaged(const unstaged_call_t *call)
{
    const arguments_t *a = &call->arguments;
    const bool is_collective = a->id == FUNCTION_WIN_CREATE;
    if (!call->compare && !is_collective && goes_to_mpi_at_once(a))
        return MPI_SUCCESS;
    if (settings()->disable) {
        count_call(a, (outcome_t){ROUTE_MPI, REASON_DISABLED}, 0);
        return MPI_SUCCESS;
    }
    buffers_t b;
    int code = buffers_find(a, NULL, &b);
    if (code != MPI_SUCCESS)
        return code;
    operand_t compare = b.input;
    compare.base = call->compare;
    if (call->compare)
        operand_locate(&compare);
    bool is_refused = fallback_is_needed(a, &b.input) || fallback_is_needed(a, &b.output) ||
                      fallback_is_needed(a, &compare);
    if (is_collective)
        code = refusal_share(a, &is_refused);
    count_call(a, (outcome_t){ROUTE_MPI, is_refused ? REASON_REFUSED : reason_for_passing_on(&b)},
               buffers_data_bytes(&b));
    return is_refused && code == MPI_SUCCESS ? refusal_raise(call) : code;
}
