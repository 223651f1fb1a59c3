#include "stream/request.h"

#include "base/log.h"
#include "routes/nccl/direct.h"
#include "stream/cost.h"
#include "stream/transport.h"

#include <stdarg.h>
#include <stdio.h>

shunt_status_t request_refuse(const request_t *request, const char *format, ...)
{
    char text[MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    return log_failure(SHUNT_ERROR_ARGUMENT, "%s: %s", request->function, text);
}

static shunt_status_t check_options(const request_t *request)
{
    const shunt_options_t *options = &request->options;
    if (options->flags & ~(SHUNT_SYMMETRIC | SHUNT_EQUAL_K))
        return request_refuse(request, "the options have unknown flags, %#x", options->flags);
    if (options->sms < 0 || options->chunks < 0)
        return request_refuse(request,
                              "the options have %d sms and %d chunks; neither may be negative",
                              options->sms, options->chunks);
    for (size_t i = 0; i < COUNT_OF(options->reserved); i++) {
        if (options->reserved[i] != 0)
            return request_refuse(request, "the options' reserved members are not 0");
    }
    return SHUNT_OK;
}

static milestone_t *milestone_of(const request_t *request)
{
    return &request->team->milestones[request->capture != 0];
}

static shunt_status_t find_capture(CUstream stream, cuuint64_t *capture)
{
    CUstreamCaptureStatus state = CU_STREAM_CAPTURE_STATUS_NONE;
    cuuint64_t id = 0;
    shunt_status_t status = CUDA_CALL(StreamGetCaptureInfo, stream, &state, &id, NULL, NULL, NULL);
    *capture = state == CU_STREAM_CAPTURE_STATUS_NONE ? 0 : id + 1;
    return status;
}

/* Work in a capture can wait only for work of the same capture. */
static shunt_status_t follow_last_call(request_t *request)
{
    shunt_status_t status = find_capture(request->stream, &request->capture);
    const milestone_t *last = milestone_of(request);
    if (status != SHUNT_OK || !last->is_recorded || last->capture != request->capture)
        return status;
    return CUDA_CALL(StreamWaitEvent, request->stream, last->event, 0);
}

static shunt_status_t check_team(const request_t *request)
{
    shunt_team_t *team = request->team;
    if (*team->obstacle)
        return log_failure(SHUNT_ERROR_UNAVAILABLE, "%s: the team has no stream calls: %s",
                           request->function, team->obstacle);
    if (!gpu_is_alive(team->gpu))
        return log_failure(SHUNT_ERROR_DEAD, "the team is dead: its CUDA context has been reset");
    if (team->is_time_sliced && request->rank == 0)
        log_once(LOG_WARN, "ranks share a GPU without MPS, so each wait in a stream call takes "
                           "milliseconds; the results are right");
    team->is_time_sliced = false;
    return shunt_team_status(team);
}

shunt_status_t request_open(request_t *request, const char *function, shunt_team_t *team,
                            const shunt_options_t *options, CUstream stream)
{
    if (!team)
        return log_failure(SHUNT_ERROR_ARGUMENT, "%s was given no team", function);
    *request = (request_t){function, team, team->team.rank, team->team.size, .stream = stream};
    if (options)
        request->options = *options;
    shunt_status_t status = check_options(request);
    if (status == SHUNT_OK)
        status = check_team(request);
    if (status == SHUNT_OK)
        status = context_enter(team->gpu->context, &request->scope);
    if (status != SHUNT_OK)
        return status;
    status = follow_last_call(request);
    if (status != SHUNT_OK)
        context_leave(&request->scope);
    return status;
}

/* The lane for communication is the first to join a capture, and all stay in it until it ends. */
shunt_status_t request_open_lanes(const request_t *request, bool with_gemms)
{
    lanes_t *lanes = &request->team->lanes;
    cuuint64_t capture = 0;
    shunt_status_t status =
        lanes->communication ? find_capture(lanes->communication, &capture) : SHUNT_OK;
    if (status == SHUNT_OK && capture != 0 && capture != request->capture)
        return request_refuse(request, "the team's own streams are in a capture that has not "
                                       "ended, and `stream` is not in it");
    return status == SHUNT_OK ? lanes_open(lanes, with_gemms) : status;
}

shunt_status_t request_close(request_t *request, shunt_status_t status)
{
    milestone_t *milestone = milestone_of(request);
    if (status == SHUNT_OK)
        status = CUDA_CALL(EventRecord, milestone->event, request->stream);
    if (status == SHUNT_OK)
        *milestone = (milestone_t){milestone->event, true, request->capture};
    else if (request->has_begun)
        stream_team_kill(request->team);
    context_leave(&request->scope);
    return status;
}

/*
 * All ranks must choose NCCL's own form of a call, or none. A scatter's layout follows from its
 * counts. A gather's displacements are each rank's own, and so is whether it gives any.
 */
static bool is_regular_everywhere(const request_t *request, const call_t *call)
{
    return call->pattern == PATTERN_REDUCE_SCATTER &&
           direct_traits(call, &request->team->team) & TRAIT_REGULAR;
}

shunt_status_t request_check_route(const request_t *request, const call_t *call)
{
    if (!request->team->link || posting_has_operation(call))
        return SHUNT_OK;
    return log_failure(SHUNT_ERROR_UNAVAILABLE,
                       "%s: SHUNT_DETERMINISTIC rules out NCCL's order of rounding",
                       request->function);
}

static shunt_status_t enqueue_on_nccl(request_t *request, const call_t *call, CUstream stream)
{
    shunt_team_t *team = request->team;
    shunt_status_t status = request_check_route(request, call);
    if (status != SHUNT_OK)
        return status;
    team->route = route_name(ROUTE_NCCL);
    request->has_begun = true; /* NCCL's state is unknown after any failure. */
    posting_t posting = posting_begin(team->link, &team->roster, call);
    posting.stream = stream;
    direct_post(&posting, call, &team->team, is_regular_everywhere(request, call));
    status = posting_submit(&posting);
    if (status == SHUNT_OK)
        status = link_await_enqueued(team->link, &team->team, team->timeout_ns);
    return status == SHUNT_OK ? direct_copy_own(call, request->rank, stream) : status;
}

shunt_status_t request_enqueue(request_t *request, const call_t *call, CUstream stream)
{
    shunt_team_t *team = request->team;
    team->link_bytes += cost_link_bytes(call, request->rank, request->ranks);
    if (call->pattern != PATTERN_ALLTOALL && call->bytes == 0) {
        team->route = route_name(team->link ? ROUTE_NCCL : ROUTE_PEER);
        return SHUNT_OK;
    }
    return team->link ? enqueue_on_nccl(request, call, stream)
                      : transport_enqueue(request, call, stream);
}
