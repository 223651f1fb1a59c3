#include "pmpi/intercept.h"

#include "base/wait.h"
#include "config/settings.h"
#include "core/report.h"
#include "core/task.h"
#include "driver/pointer.h"
#include "pmpi/eager_call.h"
#include "pmpi/error.h"
#include "pmpi/fallback.h"
#include "pmpi/lifetime.h"
#include "pmpi/verify.h"

#include <stdatomic.h>

/*
 * Tells the engine if the MPI has refused a call on this rank, and returns `code`. A truncated
 * message is no refusal, because that call has taken place.
 */
static int note_result(engine_t *engine, int code)
{
    int class = MPI_ERR_OTHER;
    if (code == MPI_SUCCESS || !engine)
        return code;
    MPI_CALL(Error_class, code, &class);
    if (class != MPI_ERR_TRUNCATE)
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

/* Describes the call, runs it as a task, and falls back to the MPI if it was not offloaded. */
static int make_call(const arguments_t *a, outcome_t *outcome, size_t *bytes)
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

    /* Even a rank with illegal arguments votes, so that the ranks' call numbers stay in step. */
    engine_t *engine = communicator->engine;
    bool is_sender = false;
    if (engine) {
        verification_t verification;
        const bool verifies = d.obstacle == REASON_NONE && settings()->verify;
        if (verifies)
            verify_begin(&verification, a, &d);
        task_t task;
        task_start(&task, engine, &d.call, d.obstacle);
        wait_until(task_loop(&task), task_test, &task);
        const shunt_status_t status = task.status;
        *outcome = task.outcome;
        if (verifies)
            verify_end(&verification, status, outcome);
        if (status != SHUNT_OK)
            return error_raise(a->comm, a->function, status);
        if (task.is_eager)
            return code == MPI_SUCCESS ? eager_call(a, &d, engine, outcome) : code;
        is_sender = task.is_sender;
    }
    if (code == MPI_SUCCESS && outcome->route == ROUTE_MPI)
        code = fallback(a, &d, is_sender, &outcome->route);
    return note_result(engine, code);
}

/* Whether a report or a tracing tool wants calls timed. After the first call this is one load. */
static bool calls_are_observed(void)
{
    static _Atomic choice_t answer = CHOICE_AUTO;
    choice_t known = atomic_load_explicit(&answer, memory_order_relaxed);
    if (known == CHOICE_AUTO)
        answer = known = settings()->report.wanted || trace_is_on() ? CHOICE_YES : CHOICE_NO;
    return known == CHOICE_YES;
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

/*
 * The quick path for the commonest calls, those on a few numbers in host memory. It declines with
 * one store, and describes nothing. Returns the engine if it has declined, or else NULL.
 */
static engine_t *decline_at_once(const arguments_t *a)
{
    const communicator_t *communicator = settings()->disable ? NULL : communicator_find(a->comm);
    engine_t *engine = communicator ? communicator->engine : NULL;
    size_t bytes = engine && engine_can_decline_at_once(engine) ? host_vector_bytes(a) : 0;
    if (bytes == 0 || !engine_decline_unless_eager(engine, a->collective))
        return NULL;
    tally_add(a->collective, (outcome_t){ROUTE_MPI, REASON_HOST_BUFFER}, bytes);
    return engine;
}

int intercept(const arguments_t *a)
{
    const bool is_observed = calls_are_observed();
    engine_t *declined = is_observed ? NULL : decline_at_once(a);
    if (declined)
        return note_result(declined, a->forward(a));

    outcome_t outcome = {ROUTE_MPI, REASON_ARGUMENTS};
    size_t bytes = 0;
    uint64_t start = 0;
    activity_t activity = {a->function, error_name_communicator, .place = &a->comm};
    activity_begin(&activity);
    if (is_observed) {
        trace_begin(a->function);
        start = clock_ns();
    }
    int code = make_call(a, &outcome, &bytes);
    if (is_observed) {
        tally_add_time(a->collective, outcome, clock_ns() - start);
        trace_end(outcome, bytes);
    }
    activity_end(&activity);
    tally_add(a->collective, outcome, bytes);
    return code;
}
