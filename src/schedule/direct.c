/* The direct schedule, which nccl.h describes. */
#include "schedule/nccl.h"

static bool is_aligned(const call_t *call, const buffer_t *buffer)
{
    return buffer->bytes == 0 || buffer->address % nccl_alignment(call) == 0;
}

bool direct_schedule_suits(const call_t *call)
{
    return !call_has_layouts(call) &&
           !(call->in_place && call_overwrites_input(call, call->rank)) &&
           is_aligned(call, &call->input) && is_aligned(call, &call->output);
}

bool direct_schedule_is_regular(const call_t *call)
{
    const space_t space = call_reduces(call) ? SPACE_INPUT : SPACE_OUTPUT;
    const size_t bytes = call->bytes / (size_t)call->ranks;
    bool is_regular = !call_has_one_flow(call) && !call_is_pairwise(call);
    for (int index = 0; index < call->ranks && is_regular; index++) {
        const flow_t flow = call_flow(call, space, index);
        is_regular = flow.bytes == bytes &&
                     flow_offset(&flow, call->portions, space) == (size_t)index * bytes;
    }
    return is_regular;
}

/* The team may be larger than the address table, so this rank's buffers are in row 0. */
static place_t place_of(const call_t *call, const flow_t *flow, space_t space)
{
    return (place_t){0, space, flow_offset(flow, call->portions, space)};
}

static bool next_step(void *state, size_t number, step_t *step)
{
    (void)state;
    step->kind = STEP_NCCL;
    step->await = AWAIT_OWN_WORK;
    return number == 0;
}

/*
 * NCCL would spend its few blocks on the flow from a rank to itself, so that is a copy beside it.
 */
static void list_moves(const void *state, const step_t *step, move_visitor_t *visit, void *context)
{
    const call_t *call = ((const direct_schedule_t *)state)->call;
    (void)step;
    if (!call_is_pairwise(call))
        return;
    const flow_t own = call_flow(call, SPACE_INPUT, call->rank);
    visit_copy(visit, context, place_of(call, &own, SPACE_INPUT),
               place_of(call, &own, SPACE_OUTPUT), own.bytes);
}

static void add_pairwise(const call_t *call, int other, const address_table_t *table,
                         nccl_group_t *group)
{
    for (space_t side = SPACE_INPUT; side <= SPACE_OUTPUT && other != call->rank; side++) {
        const flow_t flow = call_flow(call, side, other);
        nccl_group_add_pairwise(group, side, other, address_of(table, place_of(call, &flow, side)),
                                flow.bytes);
    }
}

/* NCCL reads a broadcast's input only at its root, and writes a reduction's output only there. */
static void add_flow(const call_t *call, int index, const address_table_t *table,
                     nccl_group_t *group)
{
    const flow_t flow = call_flow(call, SPACE_INPUT, index);
    const space_t source = ranks_include(flow.from, call->rank) ? SPACE_INPUT : SPACE_OUTPUT;
    const bool receives = ranks_include(flow.to, call->rank);
    nccl_group_add_flow(group, &flow, address_of(table, place_of(call, &flow, source)),
                        receives ? address_of(table, place_of(call, &flow, SPACE_OUTPUT)) : 0);
}

static void list_transfers(const void *state, const address_table_t *table, nccl_group_t *group)
{
    const direct_schedule_t *schedule = state;
    const call_t *call = schedule->call;
    if (schedule->is_regular)
        nccl_group_add_regular(group);
    else if (call_is_pairwise(call))
        for (int index = 0; index < call_partner_count(call); index++)
            add_pairwise(call, call_partner(call, index), table, group);
    else
        for (int index = 0; index < call_flow_count(call); index++)
            add_flow(call, index, table, group);
}

void direct_schedule_init(direct_schedule_t *schedule, executor_t *executor, const call_t *call,
                          team_t *team, gpu_t *gpu, bool is_regular)
{
    static const schedule_t methods = {next_step, list_moves, list_transfers};
    *schedule = (direct_schedule_t){call, is_regular};
    executor_init(executor, &methods, schedule, call, team, gpu);
    executor->table.bases[0][SPACE_INPUT] = call->input.address;
    executor->table.bases[0][SPACE_OUTPUT] = call->output.address;
}
