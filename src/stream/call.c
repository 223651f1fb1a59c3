#include "stream/call.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/log.h"
#include "driver/pointer.h"
#include "gemm/overlap.h"
#include "memory/symmetric.h"

shunt_status_t stream_call_refuse(const stream_call_t *request, const char *format, ...)
{
    char text[MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    return log_failure(SHUNT_ERROR_ARGUMENT, "%s: %s", request->function, text);
}

static shunt_status_t check_options(const stream_call_t *request)
{
    const shunt_options_t *options = &request->options;
    if (options->flags & ~(SHUNT_SYMMETRIC | SHUNT_EQUAL_K))
        return stream_call_refuse(request, "the options have unknown flags, %#x", options->flags);
    if (options->sms < 0 || options->chunks < 0)
        return stream_call_refuse(request,
                                  "the options have %d sms and %d chunks; neither may be negative",
                                  options->sms, options->chunks);
    for (size_t i = 0; i < COUNT_OF(options->reserved); i++) {
        if (options->reserved[i] != 0)
            return stream_call_refuse(request, "the options' reserved members are not 0");
    }
    return SHUNT_OK;
}

static last_call_t *last_call_of(const stream_call_t *request)
{
    return &request->team->last_calls[request->capture != 0];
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
static shunt_status_t follow_last_call(stream_call_t *request)
{
    shunt_status_t status = find_capture(request->stream, &request->capture);
    const last_call_t *last = last_call_of(request);
    if (status != SHUNT_OK || !last->is_recorded || last->capture != request->capture)
        return status;
    return CUDA_CALL(StreamWaitEvent, request->stream, last->event, 0);
}

static shunt_status_t check_team(const stream_call_t *request)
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

shunt_status_t stream_call_open(stream_call_t *request, const char *function, shunt_team_t *team,
                                const shunt_options_t *options, CUstream stream)
{
    if (!team)
        return log_failure(SHUNT_ERROR_ARGUMENT, "%s was given no team", function);
    *request = (stream_call_t){function, team, team->team.rank, team->team.size, .stream = stream};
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

/* The communication stream is the first to join a capture, and all stay in it until it ends. */
shunt_status_t stream_call_open_streams(const stream_call_t *request, bool with_gemms)
{
    side_streams_t *streams = &request->team->streams;
    cuuint64_t capture = 0;
    shunt_status_t status =
        streams->communication ? find_capture(streams->communication, &capture) : SHUNT_OK;
    if (status == SHUNT_OK && capture != 0 && capture != request->capture)
        return stream_call_refuse(request, "the team's own streams are in a capture that has not "
                                           "ended, and `stream` is not in it");
    return status == SHUNT_OK ? side_streams_open(streams, with_gemms) : status;
}

shunt_status_t stream_call_close(stream_call_t *request, shunt_status_t status)
{
    last_call_t *last = last_call_of(request);
    if (status == SHUNT_OK)
        status = CUDA_CALL(EventRecord, last->event, request->stream);
    if (status == SHUNT_OK)
        *last = (last_call_t){last->event, true, request->capture};
    else if (request->has_begun)
        stream_team_kill(request->team);
    context_leave(&request->scope);
    return status;
}

/* Far beyond any GPU, and small enough for the sum of a million not to overflow. */
#define MOST_BYTES (4 * MIB * MIB)

check_t check_begin(stream_call_t *request, shunt_type_t type)
{
    static const element_t elements[] = {
        [SHUNT_INT8] = ELEMENT_I8,    [SHUNT_UINT8] = ELEMENT_U8,  [SHUNT_INT32] = ELEMENT_I32,
        [SHUNT_UINT32] = ELEMENT_U32, [SHUNT_INT64] = ELEMENT_I64, [SHUNT_UINT64] = ELEMENT_U64,
        [SHUNT_FP16] = ELEMENT_F16,   [SHUNT_BF16] = ELEMENT_BF16, [SHUNT_FP32] = ELEMENT_F32,
        [SHUNT_FP64] = ELEMENT_F64,
    };
    check_t check = {request, SHUNT_OK, ELEMENT_U8, 1};
    if (CHECK(&check, (size_t)type < COUNT_OF(elements), "%d is no shunt_type_t", (int)type)) {
        check.element = elements[type];
        check.element_bytes = element_size(check.element);
    }
    return check;
}

op_t check_operation(check_t *check, shunt_op_t op)
{
    static const op_t ops[] = {
        [SHUNT_SUM] = OP_SUM, [SHUNT_PROD] = OP_PROD, [SHUNT_MIN] = OP_MIN, [SHUNT_MAX] = OP_MAX};
    return CHECK(check, (size_t)op < COUNT_OF(ops), "%d is no shunt_op_t", (int)op) ? ops[op]
                                                                                    : OP_SUM;
}

size_t check_count(check_t *check, const char *name, size_t count)
{
    return CHECK(check, count <= MOST_BYTES / check->element_bytes, "%s is too large: %zu", name,
                 count)
               ? count * check->element_bytes
               : 0;
}

static bool lies_in_memory(const buffer_t *buffer)
{
    return allocation_bytes_left(&buffer->memory, buffer->address, buffer->bytes) == buffer->bytes;
}

buffer_t check_buffer(check_t *check, const char *name, const void *pointer, size_t bytes)
{
    const stream_call_t *request = check->request;
    buffer_t buffer = {(uintptr_t)pointer, .bytes = bytes};
    if (bytes == 0 || !CHECK(check, pointer, "%s is null", name) ||
        !CHECK(check, buffer.address % check->element_bytes == 0,
               "%s is not aligned to its elements", name))
        return buffer;
    buffer.memory = pointer_query(buffer.address);
    /* What a graph allocates has an address before the driver knows of it. */
    if (request->capture && !memory_on_device(&buffer.memory) &&
        !is_surely_host_memory(buffer.address))
        return buffer;
    if (CHECK(check, memory_on_device(&buffer.memory), "%s is not device memory", name) &&
        CHECK(check, buffer.memory.device == request->team->gpu->device,
              "%s is on another GPU than the team", name))
        (void)CHECK(check, lies_in_memory(&buffer), "%s, of %zu bytes, leaves its allocation", name,
                    bytes);
    return buffer;
}

void check_symmetric(check_t *check, const char *name, buffer_t *buffer, size_t bytes)
{
    const stream_call_t *request = check->request;
    if (!(request->options.flags & SHUNT_SYMMETRIC) || request->team->comm || bytes == 0)
        return;
    int slots[MAX_RANKS];
    buffer->memory.kind = MEMORY_PRIVATE; /* Even if this rank's own part of it is empty. */
    const segment_t *segment =
        symmetric_containing(&(buffer_t){buffer->address, bytes, buffer->memory});
    (void)CHECK(check, segment && segment_slots(segment, &request->team->team, slots),
                "with SHUNT_SYMMETRIC, %s must lie in the team's shunt_malloc memory", name);
}

void check_apart(check_t *check, const buffer_t *first, const buffer_t *second, size_t allowed)
{
    (void)CHECK(check,
                !buffer_overlaps(first, second->address, second->bytes) ||
                    (allowed != SIZE_MAX && first->address == second->address + allowed),
                "the buffers overlap, and not as a call in place does");
}

/* Two blocks that arrive in one place would race. */
static void check_place_is_free(check_t *check, int rank)
{
    const portion_t *portions = check->request->team->portions;
    extent_t own = portions[rank].output;
    for (int other = 0; other < rank && own.bytes > 0; other++) {
        extent_t taken = portions[other].output;
        (void)CHECK(check,
                    taken.bytes == 0 || taken.offset >= own.offset + own.bytes ||
                        own.offset >= taken.offset + taken.bytes,
                    "the blocks from ranks %d and %d overlap", other, rank);
    }
}

size_t check_blocks(check_t *check, const char *name, const size_t counts[],
                    const size_t displacements[], space_t space)
{
    size_t next = 0, span = 0;
    for (int rank = 0; rank < check->request->ranks && CHECK(check, counts, "%s is null", name);
         rank++) {
        portion_t *portion = &check->request->team->portions[rank];
        extent_t extent = {
            displacements ? check_count(check, "a displacement", displacements[rank]) : next,
            check_count(check, "a count", counts[rank]),
        };
        *(space == SPACE_INPUT ? &portion->input : &portion->output) = extent;
        if (displacements && space == SPACE_OUTPUT)
            check_place_is_free(check, rank);
        next = extent.offset + extent.bytes;
        span = max_size(span, extent.bytes ? next : 0);
    }
    return span;
}

call_t check_new_call(const check_t *check, collective_t collective, op_t op)
{
    const stream_call_t *request = check->request;
    if (collectives[collective].flows != ONE_FLOW)
        memset(request->team->portions, 0, (size_t)request->ranks * sizeof(portion_t));
    return (call_t){collective,     op == OP_COPY ? ELEMENT_U8 : check->element, op, request->rank,
                    request->ranks, .portions = request->team->portions};
}
