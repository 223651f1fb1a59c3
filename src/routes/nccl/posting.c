#include "routes/nccl/posting.h"

#include "config/settings.h"
#include "kernels/catalog.h"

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

/* By kernel, which is what the ranks have agreed on, and makes a complex sum one of reals. */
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

bool posting_has_operation(const call_t *call)
{
    return operation_of(call)->bytes > 0 &&
           !(settings()->deterministic && call_depends_on_order(call));
}

size_t posting_alignment(const call_t *call)
{
    return operation_of(call)->bytes;
}

posting_t posting_begin(link_t *link, const roster_t *roster, const call_t *call)
{
    const operation_t *operation = operation_of(call);
    shunt_status_t status = nccl_check(nccl.GroupStart(), "ncclGroupStart");
    return (posting_t){link,
                       link->stream,
                       roster->gpu_of,
                       operation->type,
                       operation->op,
                       operation->bytes,
                       .is_open = status == SHUNT_OK,
                       status};
}

/* Calls nccl<name> on the posting's link, unless there has been a failure. */
#define POST(posting, name, ...)                                                                   \
    ((posting)->status =                                                                           \
         (posting)->status != SHUNT_OK                                                             \
             ? (posting)->status                                                                   \
             : NCCL_CALL(name, __VA_ARGS__, (posting)->link->comm, (posting)->stream))

void posting_add_piece(posting_t *p, piece_t piece, uintptr_t input, uintptr_t output)
{
    void *send = (void *)input, *recv = (void *)output;
    size_t count = piece.bytes / p->element_bytes;
    if (count == 0)
        return;
    if (piece.from != EVERY_RANK)
        POST(p, Broadcast, send, recv, count, p->type, p->gpu_of[piece.from]);
    else if (piece.to != EVERY_RANK)
        POST(p, Reduce, send, recv, count, p->type, p->op, p->gpu_of[piece.to]);
    else
        POST(p, AllReduce, send, recv, count, p->type, p->op);
}

void posting_add_regular(posting_t *p, pattern_t pattern, size_t bytes, uintptr_t input,
                         uintptr_t output)
{
    size_t count = bytes / p->element_bytes;
    if (pattern == PATTERN_ALLGATHER)
        POST(p, AllGather, (void *)input, (void *)output, count, p->type);
    else
        POST(p, ReduceScatter, (void *)input, (void *)output, count, p->type, p->op);
}

void posting_add_send(posting_t *p, int to, uintptr_t address, size_t bytes)
{
    if (bytes > 0)
        POST(p, Send, (void *)address, bytes, NCCL_UINT8, p->gpu_of[to]);
}

void posting_add_receive(posting_t *p, int from, uintptr_t address, size_t bytes)
{
    if (bytes > 0)
        POST(p, Recv, (void *)address, bytes, NCCL_UINT8, p->gpu_of[from]);
}

shunt_status_t posting_submit(posting_t *posting)
{
    nccl_result_t ended = posting->is_open ? nccl.GroupEnd() : NCCL_SUCCESS;
    return posting->status == SHUNT_OK ? nccl_check(ended, "ncclGroupEnd") : posting->status;
}

static shunt_status_t post_order(void *argument)
{
    const posting_order_t *order = argument;
    posting_t posting = posting_begin(order->link, order->roster, order->call);
    order->add(&posting, order->argument);
    return posting_submit(&posting);
}

shunt_status_t posting_run(posting_order_t order, const team_t *team)
{
    shunt_status_t status = nccl_thread_run(order.link->gpu->context, post_order, &order);
    if (status == SHUNT_OK)
        return link_await(order.link, team);
    link_abort(order.link);
    return status;
}
