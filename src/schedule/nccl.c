#include "schedule/nccl.h"

#include "config/settings.h"

typedef struct {
    unsigned bytes; /* 0 if NCCL lacks it. */
    nccl_type_t type;
    nccl_op_t op;
} operation_t;

// clang-format off
#define ENTRY(op, element, bytes, type) [KERNEL_##op##_##element] = {bytes, NCCL_##type, NCCL_##op},
#define UNSIGNED_AND_REAL(op) \
    ENTRY(op, U8, 1, UINT8) ENTRY(op, U32, 4, UINT32) ENTRY(op, U64, 8, UINT64) \
    ENTRY(op, F16, 2, FLOAT16) ENTRY(op, BF16, 2, BFLOAT16) \
    ENTRY(op, F32, 4, FLOAT32) ENTRY(op, F64, 8, FLOAT64)
#define SIGNED(op) ENTRY(op, I8, 1, INT8) ENTRY(op, I32, 4, INT32) ENTRY(op, I64, 8, INT64)

/* The index is the kernel, which the ranks have agreed on. It makes a complex sum one of reals. */
static const operation_t operations[KERNEL_COUNT] = {
    [KERNEL_COPY_U8] = {1, NCCL_UINT8, NCCL_SUM},
    UNSIGNED_AND_REAL(SUM) UNSIGNED_AND_REAL(PROD)
    UNSIGNED_AND_REAL(MIN) SIGNED(MIN)
    UNSIGNED_AND_REAL(MAX) SIGNED(MAX)
};
// clang-format on

static const operation_t *operation_of(const call_t *call)
{
    return &operations[kernel_for(call->op, call->element)];
}

bool nccl_has_operation(const call_t *call)
{
    return operation_of(call)->bytes > 0 &&
           (call_is_pairwise(call) || call_flows_span_team(call)) &&
           !(settings()->deterministic && call_depends_on_order(call));
}

nccl_group_t nccl_group_begin(const comm_t *comm, CUstream stream, const topology_t *topology,
                              const call_t *call)
{
    shunt_status_t status = nccl_check(nccl.GroupStart(), "ncclGroupStart");
    return (nccl_group_t){comm, stream, topology, call, status == SHUNT_OK, status};
}

/* Calls nccl<name> on the group's communicator, unless there has been a failure. */
#define POST(group, name, ...)                                                                     \
    ((group)->status = (group)->status != SHUNT_OK                                                 \
                           ? (group)->status                                                       \
                           : NCCL_CALL(name, __VA_ARGS__, (group)->comm->handle, (group)->stream))

void nccl_group_add_flow(nccl_group_t *group, const flow_t *flow, uint64_t input, uint64_t output)
{
    const operation_t *operation = operation_of(group->call);
    void *send = (void *)input, *recv = (void *)output;
    const size_t count = flow->bytes / operation->bytes;
    if (count == 0)
        return;
    if (!call_reduces(group->call))
        POST(group, Broadcast, send, recv, count, operation->type,
             topology_gpu(group->topology, flow->from.first));
    else if (flow->to.count < group->call->ranks)
        POST(group, Reduce, send, recv, count, operation->type, operation->op,
             topology_gpu(group->topology, flow->to.first));
    else
        POST(group, AllReduce, send, recv, count, operation->type, operation->op);
}

void nccl_group_add_pairwise(nccl_group_t *group, space_t side, int other, uint64_t address,
                             size_t bytes)
{
    if (bytes > 0 && side == SPACE_INPUT)
        POST(group, Send, (void *)address, bytes, NCCL_UINT8, topology_gpu(group->topology, other));
    else if (bytes > 0)
        POST(group, Recv, (void *)address, bytes, NCCL_UINT8, topology_gpu(group->topology, other));
}

shunt_status_t nccl_group_end(nccl_group_t *group)
{
    nccl_result_t ended = group->is_open ? nccl.GroupEnd() : NCCL_SUCCESS;
    return group->status == SHUNT_OK ? nccl_check(ended, "ncclGroupEnd") : group->status;
}

static bool is_aligned(const call_t *call, const buffer_t *buffer)
{
    return buffer->bytes == 0 || buffer->address % operation_of(call)->bytes == 0;
}

bool direct_schedule_suits(const call_t *call)
{
    return !(call->in_place && call_overwrites_input(call, call->rank)) &&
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

static void add_regular(const call_t *call, nccl_group_t *group)
{
    const operation_t *operation = operation_of(call);
    void *send = (void *)call->input.address, *recv = (void *)call->output.address;
    const size_t count = call->bytes / (size_t)call->ranks / operation->bytes;
    if (call_reduces(call))
        POST(group, ReduceScatter, send, recv, count, operation->type, operation->op);
    else
        POST(group, AllGather, send, recv, count, operation->type);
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
        add_regular(call, group);
    for (int index = 0; index < call_flow_count(call) && !schedule->is_regular; index++)
        (call_is_pairwise(call) ? add_pairwise : add_flow)(call, index, table, group);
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
