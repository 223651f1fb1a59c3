/*
 * The pipelined all-to-all. In step s a rank sends to the one s above it and hears from the one s
 * below, into alternate halves of the scratch, while the caller's stream unpacks the step before.
 */
#include "base/log.h"
#include "stream/call.h"

enum { HALF_ALIGNMENT = 256 };

static size_t half_for(check_t *check, const size_t recv_counts[])
{
    const stream_call_t *api = check->api;
    size_t longest = 0;
    for (int rank = 0; rank < api->ranks && CHECK(check, recv_counts, "recv_counts is null");
         rank++) {
        if (rank != api->rank)
            longest = max_size(longest, check_count(check, "a count", recv_counts[rank]));
    }
    return round_up(longest, HALF_ALIGNMENT);
}

static size_t scratch_for(size_t half, int ranks)
{
    return ranks > 2 ? 2 * half : half;
}

shunt_status_t shunt_alltoallv_scratch(const shunt_team_t *team, const size_t recv_counts[],
                                       shunt_type_t type, size_t *bytes)
{
    if (!team || !bytes)
        return log_failure(SHUNT_ERROR_ARGUMENT, "%s was given no team, or a null result",
                           __func__);
    stream_call_t api = {__func__, .rank = team->team.rank, team->team.size};
    check_t check = check_begin(&api, type);
    size_t half = half_for(&check, recv_counts);
    if (check.status == SHUNT_OK)
        *bytes = scratch_for(half, api.ranks);
    return check.status;
}

typedef struct {
    check_t check;
    buffer_t input, scratch;
    size_t half;
    const size_t *send_counts, *recv_counts;
    const size_t *send_offsets; /* In bytes. */
    shunt_unpack_t *unpack;
    void *context;
} pipeline_t;

static uintptr_t block_of(const pipeline_t *pipeline, int step)
{
    if (step == 0)
        return pipeline->input.address + pipeline->send_offsets[pipeline->check.api->rank];
    return pipeline->scratch.address + (size_t)(step - 1) % 2 * pipeline->half;
}

static shunt_status_t transfer(const pipeline_t *pipeline, int step, CUstream stream)
{
    stream_call_t *api = pipeline->check.api;
    portion_t *portions = api->team->portions;
    size_t element_bytes = pipeline->check.element_bytes;
    int to = (api->rank + step) % api->ranks, from = stream_call_sender(api, step);
    call_t call = check_new_call(&pipeline->check, ALLTOALLV, OP_COPY);
    portions[to].input =
        (extent_t){pipeline->send_offsets[to], pipeline->send_counts[to] * element_bytes};
    portions[from].output.bytes = pipeline->recv_counts[from] * element_bytes;
    call.input = pipeline->input;
    call.output = (buffer_t){block_of(pipeline, step), .bytes = portions[from].output.bytes};
    return stream_call_enqueue(api, &call, stream);
}

static shunt_status_t unpack_block(const pipeline_t *pipeline, int step)
{
    stream_call_t *api = pipeline->check.api;
    int from = stream_call_sender(api, step);
    if (pipeline->recv_counts[from] == 0)
        return SHUNT_OK;
    api->has_begun = true;
    int result = pipeline->unpack(pipeline->context, from, (const void *)block_of(pipeline, step),
                                  pipeline->recv_counts[from], api->stream);
    return result ? log_failure(SHUNT_ERROR_BOOTSTRAP, "the unpack callback returned %d", result)
                  : SHUNT_OK;
}

/*
 * Step s reuses the half of the scratch that step s-2 had, so it waits only for that step's
 * unpacking.
 */
static shunt_status_t take_step(const pipeline_t *pipeline, int step)
{
    const stream_call_t *api = pipeline->check.api;
    const side_streams_t *streams = &api->team->streams;
    shunt_status_t status = side_streams_order(streams, api->stream, streams->communication);
    if (status != SHUNT_OK)
        return status;
    status = transfer(pipeline, step, streams->communication);
    if (status == SHUNT_OK)
        status = unpack_block(pipeline, step - 1);
    /* Even after a failure, since a capture can end only with its streams joined. */
    shunt_status_t joined = side_streams_order(streams, streams->communication, api->stream);
    return status == SHUNT_OK ? joined : status;
}

static shunt_status_t run(const pipeline_t *pipeline)
{
    stream_call_t *api = pipeline->check.api;
    shunt_team_t *team = api->team;
    api->options.flags = 0;
    team->route = route_name(team->comm ? ROUTE_NCCL : ROUTE_PEER);
    shunt_status_t status = stream_call_open_streams(api, false);
    for (int step = 1; step < api->ranks && status == SHUNT_OK; step++)
        status = take_step(pipeline, step);
    return status == SHUNT_OK ? unpack_block(pipeline, api->ranks - 1) : status;
}

shunt_status_t shunt_alltoallv_pipelined(shunt_team_t *team, const void *send,
                                         const size_t send_counts[],
                                         const size_t send_displacements[],
                                         const size_t recv_counts[], shunt_type_t type,
                                         void *scratch, size_t scratch_bytes,
                                         shunt_unpack_t *unpack, void *context,
                                         const shunt_options_t *options, shunt_stream_t stream)
{
    stream_call_t api;
    shunt_status_t status = stream_call_open(&api, __func__, team, options, stream);
    if (status != SHUNT_OK)
        return status;
    pipeline_t pipeline = {check_begin(&api, type),    .send_counts = send_counts,
                           .recv_counts = recv_counts, .send_offsets = team->counts,
                           .unpack = unpack,           .context = context};
    check_t *check = &pipeline.check;
    size_t sent = check_blocks(check, "send_counts", send_counts, send_displacements, SPACE_INPUT);
    for (int rank = 0; rank < api.ranks; rank++)
        team->counts[rank] = team->portions[rank].input.offset;
    pipeline.half = half_for(check, recv_counts);
    size_t needed = scratch_for(pipeline.half, api.ranks);
    (void)CHECK(check, unpack, "unpack is null");
    (void)CHECK(check, send_counts[api.rank] == recv_counts[api.rank],
                "the rank sends itself another count than it expects");
    (void)CHECK(check, scratch_bytes >= needed, "the scratch has %zu bytes, and needs %zu",
                scratch_bytes, needed);
    pipeline.input = check_buffer(check, "send", send, sent);
    pipeline.scratch = check_buffer(check, "scratch", scratch, needed);
    check_apart(check, &pipeline.input, &pipeline.scratch, SIZE_MAX);
    return stream_call_close(&api, check->status == SHUNT_OK ? run(&pipeline) : check->status);
}
