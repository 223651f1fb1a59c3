/* The stream-ordered collectives. Each only checks and translates. */
#include "stream/call.h"

static shunt_status_t enqueue_and_close(const check_t *check, const call_t *call)
{
    stream_call_t *api = check->api;
    return stream_call_close(api, check->status == SHUNT_OK
                                      ? stream_call_enqueue(api, call, api->stream)
                                      : check->status);
}

shunt_status_t shunt_allreduce(shunt_team_t *team, const void *send, void *recv, size_t count,
                               shunt_type_t type, shunt_op_t op, const shunt_options_t *options,
                               shunt_stream_t stream)
{
    stream_call_t api;
    shunt_status_t status = stream_call_open(&api, __func__, team, options, stream);
    if (status != SHUNT_OK)
        return status;
    check_t check = check_begin(&api, type);
    call_t call = check_new_call(&check, ALLREDUCE, check_operation(&check, op));
    call.bytes = check_count(&check, "count", count);
    call.input = check_buffer(&check, "send", send, call.bytes);
    call.output = check_buffer(&check, "recv", recv, call.bytes);
    check_apart(&check, &call.input, &call.output, 0);
    check_symmetric(&check, "send", &call.input, call.bytes);
    check_symmetric(&check, "recv", &call.output, call.bytes);
    return enqueue_and_close(&check, &call);
}

/* A gather's input may lie in a gap of its output. */
static void check_gather_apart(check_t *check, const call_t *call, int rank)
{
    for (int other = 0; other < check->api->ranks; other++) {
        extent_t extent = call->portions[other].output;
        check_apart(check, &call->input,
                    &(buffer_t){call->output.address + extent.offset, .bytes = extent.bytes},
                    other == rank ? 0 : SIZE_MAX);
    }
}

shunt_status_t shunt_allgatherv(shunt_team_t *team, const void *send, void *recv,
                                const size_t counts[], const size_t displacements[],
                                shunt_type_t type, const shunt_options_t *options,
                                shunt_stream_t stream)
{
    stream_call_t api;
    shunt_status_t status = stream_call_open(&api, __func__, team, options, stream);
    if (status != SHUNT_OK)
        return status;
    check_t check = check_begin(&api, type);
    call_t call = check_new_call(&check, ALLGATHERV, OP_COPY);
    size_t span = check_blocks(&check, "counts", counts, displacements, SPACE_OUTPUT);
    extent_t own = call.portions[api.rank].output;
    for (int rank = 0; rank < api.ranks; rank++)
        call.bytes += call.portions[rank].output.bytes;
    call.input = check_buffer(&check, "send", send, own.bytes);
    call.output = check_buffer(&check, "recv", recv, span);
    call.in_place = call.input.address == call.output.address + own.offset;
    check_gather_apart(&check, &call, api.rank);
    check_symmetric(&check, "recv", &call.output, span);
    return enqueue_and_close(&check, &call);
}

/* In place, a piece's result replaces its own input, so the plan need not know. */
shunt_status_t shunt_reduce_scatter(shunt_team_t *team, const void *send, void *recv,
                                    const size_t counts[], shunt_type_t type, shunt_op_t op,
                                    const shunt_options_t *options, shunt_stream_t stream)
{
    stream_call_t api;
    shunt_status_t status = stream_call_open(&api, __func__, team, options, stream);
    if (status != SHUNT_OK)
        return status;
    check_t check = check_begin(&api, type);
    call_t call = check_new_call(&check, REDUCE_SCATTER, check_operation(&check, op));
    call.bytes = check_blocks(&check, "counts", counts, NULL, SPACE_INPUT);
    extent_t own = call.portions[api.rank].input;
    call.input = check_buffer(&check, "send", send, call.bytes);
    call.output = check_buffer(&check, "recv", recv, own.bytes);
    check_apart(&check, &call.output, &call.input, own.offset);
    check_symmetric(&check, "send", &call.input, call.bytes);
    return enqueue_and_close(&check, &call);
}

/* On a symmetric buffer, what a rank sends lands where its own portion lies in its own. */
static void check_exchange(check_t *check, call_t *call)
{
    const portion_t *own = &call->portions[check->api->rank];
    size_t reach = call->output.bytes;
    for (int rank = 0; rank < check->api->ranks; rank++) {
        size_t sent = call->portions[rank].input.bytes;
        reach = max_size(reach, sent ? own->output.offset + sent : 0);
    }
    (void)CHECK(check, own->input.bytes == own->output.bytes,
                "the rank sends itself %zu bytes, and expects %zu", own->input.bytes,
                own->output.bytes);
    check_apart(check, &call->input, &call->output, SIZE_MAX);
    check_symmetric(check, "recv", &call->output, reach);
}

shunt_status_t shunt_alltoallv(shunt_team_t *team, const void *send, const size_t send_counts[],
                               const size_t send_displacements[], void *recv,
                               const size_t recv_counts[], const size_t recv_displacements[],
                               shunt_type_t type, const shunt_options_t *options,
                               shunt_stream_t stream)
{
    stream_call_t api;
    shunt_status_t status = stream_call_open(&api, __func__, team, options, stream);
    if (status != SHUNT_OK)
        return status;
    check_t check = check_begin(&api, type);
    call_t call = check_new_call(&check, ALLTOALLV, OP_COPY);
    size_t sent = check_blocks(&check, "send_counts", send_counts, send_displacements, SPACE_INPUT);
    size_t received =
        check_blocks(&check, "recv_counts", recv_counts, recv_displacements, SPACE_OUTPUT);
    call.input = check_buffer(&check, "send", send, sent);
    call.output = check_buffer(&check, "recv", recv, received);
    check_exchange(&check, &call);
    return enqueue_and_close(&check, &call);
}

/* The bytes that go to or come from a neighbour, who may be nobody. */
static size_t check_peer(check_t *check, const char *name, int rank, size_t count)
{
    if (rank == SHUNT_NO_RANK ||
        !CHECK(check, rank >= 0 && rank < check->api->ranks,
               "`%s` is %d, and the team has %d ranks", name, rank, check->api->ranks))
        return 0;
    return check_count(check, "a count", count);
}

shunt_status_t shunt_sendrecv(shunt_team_t *team, const void *send, size_t send_count, int to,
                              void *recv, size_t recv_count, int from, shunt_type_t type,
                              const shunt_options_t *options, shunt_stream_t stream)
{
    stream_call_t api;
    shunt_status_t status = stream_call_open(&api, __func__, team, options, stream);
    if (status != SHUNT_OK)
        return status;
    check_t check = check_begin(&api, type);
    call_t call = check_new_call(&check, ALLTOALLV, OP_COPY);
    call.input = check_buffer(&check, "send", send, check_peer(&check, "to", to, send_count));
    call.output = check_buffer(&check, "recv", recv, check_peer(&check, "from", from, recv_count));
    if (call.input.bytes > 0)
        team->portions[to].input.bytes = call.input.bytes;
    if (call.output.bytes > 0)
        team->portions[from].output.bytes = call.output.bytes;
    check_exchange(&check, &call);
    return enqueue_and_close(&check, &call);
}
