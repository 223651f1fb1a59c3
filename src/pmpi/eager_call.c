#include "pmpi/eager_call.h"

#include "kernels/host_reduce.h"
#include "pmpi/error.h"
#include "pmpi/fallback.h"
#include "pmpi/staged.h"

/* Where the CPU finds an operand's first byte. */
static void *host_address(const operand_t *operand, uintptr_t shift)
{
    return (void *)(operand->span.address + shift);
}

/* What is left of a broadcast's message, which fills the runs of the output in their order. */
typedef struct {
    char *next;
    size_t bytes_left;
    uintptr_t shift;
} message_t;

static void unpack_run(void *context, uintptr_t address, size_t bytes)
{
    message_t *message = context;
    bytes = min_size(bytes, message->bytes_left);
    memcpy((void *)(address + message->shift), message->next, bytes);
    message->next += bytes;
    message->bytes_left -= bytes;
}

static void pack_run(void *context, uintptr_t address, size_t bytes)
{
    message_t *message = context;
    memcpy(message->next, (void *)(address + message->shift), bytes);
    message->next += bytes;
}

/* A reduction's input keeps the padding of its elements. */
static shunt_status_t leave_input(const staged_call_t *staged, const buffers_t *b, char *ring)
{
    if (!b->info->reduces)
        return operand_visit(&b->input, pack_run, &(message_t){ring, .shift = staged->input.shift});
    memcpy(ring, host_address(&b->input, staged->input.shift), b->input.span.bytes);
    return SHUNT_OK;
}

static shunt_status_t receive_copy(staged_call_t *staged, const buffers_t *b, engine_t *engine,
                                   ranks_t senders)
{
    const operand_t *output = &b->output;
    const eager_t *eager = &engine->eager;
    const team_t *team = &engine->team;
    message_t message = {eager_data(eager, team, senders.first), eager_record(eager, team)->bytes,
                         staged->output.shift};
    /* What a short message leaves of the output must be copied back unchanged. */
    shunt_status_t status = message.bytes_left < output->data_bytes
                                ? staged_copy(&staged->output, TO_STAGING)
                                : SHUNT_OK;
    if (status == SHUNT_OK)
        status = eager_await(eager, team, senders);
    return status == SHUNT_OK ? operand_visit(output, unpack_run, &message) : status;
}

static shunt_status_t receive_reduction(staged_call_t *staged, const buffers_t *b, engine_t *engine,
                                        const call_t *call, ranks_t senders)
{
    const operand_t *output = &b->output;
    const shunt_status_t status = eager_await(&engine->eager, &engine->team, senders);
    if (status != SHUNT_OK)
        return status;
    const void *sources[MAX_RANKS];
    for (int i = 0; i < senders.count; i++)
        sources[i] = eager_data(&engine->eager, &engine->team, senders.first + i);
    host_reduce(call->op, call->element, host_address(output, staged->output.shift), sources,
                senders.count, output->span.bytes);
    return SHUNT_OK;
}

static shunt_status_t move_data(staged_call_t *staged, const buffers_t *b, engine_t *engine,
                                const call_t *call)
{
    const flow_t flow = collectives[call->collective].flow(call, call->rank, 0);
    shunt_status_t status = staged_copy(&staged->input, TO_STAGING);
    if (status == SHUNT_OK && call_uses_buffer(call, call->rank, SPACE_INPUT))
        status = leave_input(staged, b, eager_data(&engine->eager, &engine->team, call->rank));
    if (status != SHUNT_OK || !call_uses_buffer(call, call->rank, SPACE_OUTPUT))
        return status;
    status = !call_reduces(call) ? receive_copy(staged, b, engine, flow.from)
                                 : receive_reduction(staged, b, engine, call, flow.from);
    return status == SHUNT_OK ? staged_copy(&staged->output, FROM_STAGING) : status;
}

static shunt_status_t stage_and_move(const arguments_t *a, buffers_t *b, engine_t *engine,
                                     const call_t *call)
{
    staged_call_t staged;
    shunt_status_t status = leave_migrated_on_host(b);
    if (status != SHUNT_OK)
        return status;
    status = staged_open(&staged, a, b, STAGE_PINNED);
    if (status == SHUNT_OK)
        status = move_data(&staged, b, engine, call);
    staged_close(&staged);
    return status;
}

/*
 * Describes what the ranks must agree on, since a description with an obstacle lacks most of it.
 * Fails for arguments that an MPI refuses. The MPI cannot be left to judge them: if it accepted
 * them, it would wait for data that is in the rings.
 */
static shunt_status_t read_call(const arguments_t *a, const description_t *d, call_t *call)
{
    *call =
        (call_t){a->collective, ELEMENT_U8, OP_COPY, d->call.rank, d->call.ranks, .root = a->root};
    const shunt_status_t status = describe_operation(a, d, call);
    const operand_t *input = &d->buffers.input;
    call->bytes = status == SHUNT_OK && d->buffers.info->reduces
                      ? (size_t)(input->block.count * input->type->extent)
                      : d->call.data_bytes;
    return status;
}

int eager_call(const arguments_t *a, description_t *d, engine_t *engine, outcome_t *outcome)
{
    call_t call;
    *outcome = (outcome_t){ROUTE_MPI, REASON_ARGUMENTS};
    shunt_status_t status = read_call(a, d, &call);
    /* A refused call stays unfinished, so that the program can repeat it as it could in the MPI. */
    if (status != SHUNT_OK)
        return error_raise(a->comm, a->function, status);

    const bool overruns = d->obstacle == REASON_OVERRUN;
    outcome->reason = overruns ? REASON_OVERRUN : REASON_MISMATCH;
    status =
        overruns ? SHUNT_ERROR_ARGUMENT : eager_check_call(&engine->eager, &engine->team, &call);
    if (status == SHUNT_OK) {
        *outcome = (outcome_t){ROUTE_PEER, REASON_HOST_SLOTS};
        status = stage_and_move(a, &d->buffers, engine, &call);
    }
    /* This follows the upload, so that a sender's next call can tell that this rank is busy. */
    eager_finish(&engine->eager, &engine->team, status != SHUNT_OK);
    if (status == SHUNT_OK)
        return MPI_SUCCESS;
    if (team_is_aborted(&engine->team))
        *outcome = (outcome_t){ROUTE_MPI, REASON_TEAM_ENDED};
    return error_raise(a->comm, a->function, status);
}
