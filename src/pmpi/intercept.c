#include "pmpi/intercept.h"

#include "base/wait.h"
#include "config/settings.h"
#include "core/report.h"
#include "core/trace.h"
#include "driver/pointer.h"
#include "pmpi/error.h"
#include "pmpi/fallback.h"
#include "pmpi/identity.h"
#include "pmpi/verify.h"

#include <stdatomic.h>

/* What became of a call. */
typedef struct {
    outcome_t outcome;
    size_t bytes;
} record_t;

static shunt_status_t dispatch_and_verify(const arguments_t *a, dispatcher_t *dispatcher,
                                          const description_t *d, outcome_t *outcome)
{
    verification_t verification;
    verify_begin(&verification, d);
    shunt_status_t status = dispatch(dispatcher, &d->call, REASON_NONE, outcome);
    if (status == SHUNT_OK && outcome->route != ROUTE_MPI &&
        !verify_result(&verification, a, outcome->route))
        outcome->reason = REASON_DIFFERS;
    verify_end(&verification);
    return status;
}

/* A truncated message is an error of a call that has been made. */
static int note_result(dispatcher_t *dispatcher, int code)
{
    int class = MPI_ERR_OTHER;
    if (code == MPI_SUCCESS || !dispatcher)
        return code;
    MPI_CALL(Error_class, code, &class);
    if (class != MPI_ERR_TRUNCATE)
        dispatch_note_refusal(dispatcher);
    return code;
}

static int route_call(const arguments_t *a, const communicator_t *communicator, record_t *record)
{
    description_t d;
    int code = describe(a, communicator, &d);
    outcome_t *outcome = &record->outcome;
    *record = (record_t){{ROUTE_MPI, d.obstacle}, d.call.data_bytes};

    /* Even a rank whose arguments are wrong votes, so that the ranks' call numbers stay in step. */
    dispatcher_t *dispatcher = communicator->dispatcher;
    shunt_status_t status = SHUNT_OK;
    if (dispatcher && d.obstacle == REASON_NONE && settings()->verify)
        status = dispatch_and_verify(a, dispatcher, &d, outcome);
    else if (dispatcher)
        status = dispatch(dispatcher, &d.call, d.obstacle, outcome);
    if (status != SHUNT_OK)
        return mpi_raise(a->comm, a->function, status);
    if (code == MPI_SUCCESS && outcome->route == ROUTE_MPI)
        code = fallback(a, &d, &outcome->route);
    return note_result(dispatcher, code);
}

/* Whether no rank can finish the call before all have begun it. All ranks find the same. */
static bool waits_for_all(const arguments_t *a)
{
    return (a->collective == ALLREDUCE || a->collective == REDUCE_SCATTER_BLOCK ||
            a->collective == ALLGATHER || a->collective == ALLTOALL) &&
           a->recv.count > 0;
}

/* A disabled rank joins a start-up that is still due, where the others learn that it is disabled.
 */
static int make_call(const arguments_t *a, record_t *record)
{
    *record = (record_t){{ROUTE_MPI, REASON_ARGUMENTS}, 0};
    if (a->comm == MPI_COMM_NULL)
        return forward_untouched(a);
    communicator_t *communicator = NULL;
    int code =
        identity_is_disabled() ? MPI_SUCCESS : identity_get(a->comm, a->function, &communicator);
    if (code == MPI_SUCCESS && communicator && communicator->obstacle == REASON_UNSEEN &&
        waits_for_all(a))
        code = identity_catch_up(communicator, a->function);
    if (code != MPI_SUCCESS)
        return code;
    if (communicator && !settings()->disable)
        return route_call(a, communicator, record);
    record->outcome.reason = REASON_DISABLED;
    return forward_untouched(a);
}

static int make_observed_call(const arguments_t *a, record_t *record)
{
    trace_begin(a->function);
    uint64_t start = clock_ns();
    int code = make_call(a, record);
    tally_add_time(a->collective, record->outcome, clock_ns() - start);
    trace_end(record->outcome, record->bytes);
    return code;
}

/* One load, so that a call that nobody watches reads no clock and calls no tool. */
static bool is_observed(void)
{
    static _Atomic choice_t answer = CHOICE_AUTO;
    choice_t known = atomic_load_explicit(&answer, memory_order_relaxed);
    if (known == CHOICE_AUTO)
        answer = known = settings()->report.wanted || trace_is_on() ? CHOICE_YES : CHOICE_NO;
    return known == CHOICE_YES;
}

/* Of a call on one array of a predefined type, plainly the host's. 0 for any other. */
static size_t bytes_on_host(const arguments_t *a)
{
    if (pattern_has_portions(collective_pattern(a->collective)) || a->recv.count <= 0)
        return 0;
    bool has_one_buffer = a->send.buffer == MPI_IN_PLACE || a->collective == BCAST;
    uintptr_t recv = (uintptr_t)a->recv.buffer;
    if (!pointers_are_plainly_host(recv, has_one_buffer ? recv : (uintptr_t)a->send.buffer))
        return 0;
    const datatype_t *type = datatype_find(a->recv.type);
    bool may_need_warning = type && type->family == FAMILY_BYTE && a->collective != BCAST;
    return type && !may_need_warning ? (size_t)(a->recv.count * type->size) : 0;
}

/* The commonest calls of all, on a few numbers of the host's, need no description and no wait. */
static dispatcher_t *decline_at_once(const arguments_t *a)
{
    const communicator_t *communicator = settings()->disable ? NULL : communicator_find(a->comm);
    dispatcher_t *dispatcher = communicator ? communicator->dispatcher : NULL;
    size_t bytes = dispatcher && dispatch_can_decline_at_once(dispatcher) ? bytes_on_host(a) : 0;
    if (bytes == 0)
        return NULL;
    dispatch_decline_at_once(dispatcher);
    tally_add(a->collective, (outcome_t){ROUTE_MPI, REASON_HOST_BUFFER}, bytes);
    return dispatcher;
}

int intercept(const arguments_t *a)
{
    dispatcher_t *declined = is_observed() ? NULL : decline_at_once(a);
    if (declined)
        return note_result(declined, forward_untouched(a));

    record_t record;
    activity_t activity = {a->function, mpi_name_communicator, .place = &a->comm};
    activity_begin(&activity);
    int code = is_observed() ? make_observed_call(a, &record) : make_call(a, &record);
    activity_end(&activity);
    tally_add(a->collective, record.outcome, record.bytes);
    return code;
}
