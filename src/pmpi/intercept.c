#include "pmpi/intercept.h"

#include "base/clock.h"
#include "base/lateness.h"
#include "base/settings.h"
#include "core/tally.h"
#include "core/trace.h"
#include "driver/pointer.h"
#include "pmpi/error.h"
#include "pmpi/fallback.h"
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
    return code == MPI_SUCCESS && outcome->route == ROUTE_MPI ? fallback(a, &d, &outcome->route)
                                                              : code;
}

/* A disabled rank joins a communicator's set-up too, where the others learn that it is disabled. */
static int make_call(const arguments_t *a, record_t *record)
{
    *record = (record_t){{ROUTE_MPI, REASON_ARGUMENTS}, 0};
    if (a->comm == MPI_COMM_NULL)
        return forward_untouched(a);
    communicator_t *communicator;
    int code = communicator_get(a->comm, a->function, &communicator);
    if (code != MPI_SUCCESS)
        return code;
    if (!settings()->disable)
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
    return type ? (size_t)(a->recv.count * type->size) : 0;
}

/* The commonest calls of all, on a few numbers of the host's, need no description and no wait. */
static bool declines_at_once(const arguments_t *a)
{
    const communicator_t *communicator = settings()->disable ? NULL : communicator_find(a->comm);
    dispatcher_t *dispatcher = communicator ? communicator->dispatcher : NULL;
    size_t bytes = dispatcher && dispatch_can_decline_at_once(dispatcher) ? bytes_on_host(a) : 0;
    if (bytes == 0)
        return false;
    dispatch_decline_at_once(dispatcher);
    tally_add(a->collective, (outcome_t){ROUTE_MPI, REASON_HOST_BUFFER}, bytes);
    return true;
}

int intercept(const arguments_t *a)
{
    if (!is_observed() && declines_at_once(a))
        return forward_untouched(a);
    record_t record;
    activity_t activity = {a->function, mpi_name_communicator, .place = &a->comm};
    activity_begin(&activity);
    int code = is_observed() ? make_observed_call(a, &record) : make_call(a, &record);
    activity_end(&activity);
    tally_add(a->collective, record.outcome, record.bytes);
    return code;
}
