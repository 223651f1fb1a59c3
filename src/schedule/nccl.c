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

reason_t nccl_obstacle(const call_t *call)
{
    if (!call_is_pairwise(call) && !call_flows_span_team(call))
        return REASON_NCCL_SCAN;
    if (operation_of(call)->bytes == 0)
        return REASON_NCCL_LACKS;
    return settings()->deterministic && call_depends_on_order(call) ? REASON_NCCL_ROUNDS
                                                                    : REASON_NONE;
}

size_t nccl_alignment(const call_t *call)
{
    return operation_of(call)->bytes;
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

void nccl_group_add_regular(nccl_group_t *group)
{
    const call_t *call = group->call;
    const operation_t *operation = operation_of(call);
    void *send = (void *)call->input.address, *recv = (void *)call->output.address;
    const size_t count = call->bytes / (size_t)call->ranks / operation->bytes;
    if (call_reduces(call))
        POST(group, ReduceScatter, send, recv, count, operation->type, operation->op);
    else
        POST(group, AllGather, send, recv, count, operation->type);
}

shunt_status_t nccl_group_end(nccl_group_t *group)
{
    nccl_result_t ended = group->is_open ? nccl.GroupEnd() : NCCL_SUCCESS;
    return group->status == SHUNT_OK ? nccl_check(ended, "ncclGroupEnd") : group->status;
}
