#include "stream/call.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/log.h"

shunt_status_t stream_call_refuse(const stream_call_t *api, const char *format, ...)
{
    char text[MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    return log_failure(SHUNT_ERROR_ARGUMENT, "%s: %s", api->function, text);
}

static shunt_status_t check_options(const stream_call_t *api)
{
    const shunt_options_t *options = &api->options;
    if (options->flags & ~(SHUNT_SYMMETRIC | SHUNT_EQUAL_K))
        return stream_call_refuse(api, "the options have unknown flags, %#x", options->flags);
    if (options->sms < 0 || options->chunks < 0)
        return stream_call_refuse(api,
                                  "the options have %d sms and %d chunks; neither may be negative",
                                  options->sms, options->chunks);
    for (size_t i = 0; i < COUNT_OF(options->reserved); i++) {
        if (options->reserved[i] != 0)
            return stream_call_refuse(api, "the options' reserved members are not 0");
    }
    return SHUNT_OK;
}

static last_call_t *last_call_of(const stream_call_t *api)
{
    return &api->team->last_calls[api->capture != 0];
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
static shunt_status_t follow_last_call(stream_call_t *api)
{
    shunt_status_t status = find_capture(api->stream, &api->capture);
    const last_call_t *last = last_call_of(api);
    if (status != SHUNT_OK || !last->is_recorded || last->capture != api->capture)
        return status;
    return CUDA_CALL(StreamWaitEvent, api->stream, last->event, 0);
}

static shunt_status_t check_team(const stream_call_t *api)
{
    shunt_team_t *team = api->team;
    if (*team->obstacle)
        return log_failure(SHUNT_ERROR_UNAVAILABLE, "%s: the team has no stream calls: %s",
                           api->function, team->obstacle);
    if (!gpu_is_alive(team->gpu))
        return log_failure(SHUNT_ERROR_DEAD, "the team is dead: its CUDA context has been reset");
    if (team->is_time_sliced && api->rank == 0)
        log_once(LOG_WARN, "ranks share a GPU without MPS, so each wait in a stream call takes "
                           "milliseconds; the results are right");
    team->is_time_sliced = false;
    return shunt_team_status(team);
}

shunt_status_t stream_call_open(stream_call_t *api, const char *function, shunt_team_t *team,
                                const shunt_options_t *options, CUstream stream)
{
    if (!team)
        return log_failure(SHUNT_ERROR_ARGUMENT, "%s was given no team", function);
    *api = (stream_call_t){function, team, team->team.rank, team->team.size, .stream = stream};
    if (options)
        api->options = *options;
    shunt_status_t status = check_options(api);
    if (status == SHUNT_OK)
        status = check_team(api);
    if (status == SHUNT_OK)
        status = context_enter(team->gpu->context, &api->scope);
    if (status != SHUNT_OK)
        return status;
    status = follow_last_call(api);
    if (status != SHUNT_OK)
        context_leave(&api->scope);
    return status;
}

/* The communication stream is the first to join a capture, and all stay in it until it ends. */
shunt_status_t stream_call_open_streams(const stream_call_t *api, bool with_gemms)
{
    side_streams_t *streams = &api->team->streams;
    cuuint64_t capture = 0;
    shunt_status_t status =
        streams->communication ? find_capture(streams->communication, &capture) : SHUNT_OK;
    if (status == SHUNT_OK && capture != 0 && capture != api->capture)
        return stream_call_refuse(api, "the team's own streams are in a capture that has not "
                                       "ended, and `stream` is not in it");
    return status == SHUNT_OK ? side_streams_open(streams, with_gemms) : status;
}

shunt_status_t stream_call_close(stream_call_t *api, shunt_status_t status)
{
    last_call_t *last = last_call_of(api);
    if (status == SHUNT_OK)
        status = CUDA_CALL(EventRecord, last->event, api->stream);
    if (status == SHUNT_OK)
        *last = (last_call_t){last->event, true, api->capture};
    else if (api->has_begun)
        stream_team_kill(api->team);
    context_leave(&api->scope);
    return status;
}
