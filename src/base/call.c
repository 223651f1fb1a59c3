#include "base/call.h"

#include "base/util.h"

static ranks_t only(int rank)
{
    return (ranks_t){rank, 1};
}

static ranks_t everyone(const call_t *call)
{
    return (ranks_t){0, call->ranks};
}

static flow_t allreduce(const call_t *call, int k, int j)
{
    (void)k, (void)j;
    return (flow_t){everyone(call), everyone(call), .portion = {WHOLE_BUFFER, WHOLE_BUFFER}};
}

static flow_t reduce(const call_t *call, int k, int j)
{
    (void)k, (void)j;
    return (flow_t){everyone(call), only(call->root), .portion = {WHOLE_BUFFER, WHOLE_BUFFER}};
}

static flow_t bcast(const call_t *call, int k, int j)
{
    (void)k, (void)j;
    return (flow_t){only(call->root), everyone(call), .portion = {WHOLE_BUFFER, WHOLE_BUFFER}};
}

static flow_t allgather(const call_t *call, int k, int j)
{
    (void)j;
    return (flow_t){only(k), everyone(call), .portion = {WHOLE_BUFFER, k}};
}

static flow_t reduce_scatter(const call_t *call, int k, int j)
{
    (void)j;
    return (flow_t){everyone(call), only(k), .portion = {k, WHOLE_BUFFER}};
}

static flow_t scan(const call_t *call, int k, int j)
{
    (void)call, (void)j;
    return (flow_t){{0, k + 1}, only(k), .portion = {WHOLE_BUFFER, WHOLE_BUFFER}};
}

static flow_t exscan(const call_t *call, int k, int j)
{
    (void)call, (void)j;
    return (flow_t){{0, k}, only(k), .portion = {WHOLE_BUFFER, WHOLE_BUFFER}};
}

/* What the buffers hold decides which of the portions have data. */
static flow_t pairwise(const call_t *call, int k, int j)
{
    (void)call;
    return (flow_t){only(k), only(j), .portion = {j, k}};
}

#define DENSE(name)                                                                                \
    name, pairwise, HOLDS_BLOCK_OF_EACH_RANK, HOLDS_BLOCK_OF_EACH_RANK, FLOW_PER_PAIR
#define SPARSE(name, input, output)                                                                \
    name, pairwise, HOLDS_##input, HOLDS_##output, FLOW_PER_PAIR, .is_sparse = true

const collective_info_t collectives[COLLECTIVE_COUNT] = {
    [ALLREDUCE] = {"allreduce", allreduce, HOLDS_VECTOR, HOLDS_VECTOR, ONE_FLOW, .reduces = true,
                   .has_common_size = true, .synchronizes = true},
    [ALLGATHERV] = {"allgatherv", allgather, HOLDS_OWN_BLOCK, HOLDS_BLOCK_OF_EACH_RANK,
                    FLOW_PER_RANK, .has_common_size = true},
    [REDUCE_SCATTER] = {"reduce_scatter", reduce_scatter, HOLDS_BLOCK_OF_EACH_RANK, HOLDS_OWN_BLOCK,
                        FLOW_PER_RANK, .reduces = true, .has_common_size = true},
    [ALLGATHER] = {"allgather", allgather, HOLDS_OWN_BLOCK, HOLDS_BLOCK_OF_EACH_RANK, FLOW_PER_RANK,
                   .has_common_size = true, .synchronizes = true},
    [REDUCE_SCATTER_BLOCK] = {"reduce_scatter_block", reduce_scatter, HOLDS_BLOCK_OF_EACH_RANK,
                              HOLDS_OWN_BLOCK, FLOW_PER_RANK, .reduces = true,
                              .has_common_size = true, .synchronizes = true},
    [REDUCE] = {"reduce", reduce, HOLDS_VECTOR, HOLDS_VECTOR_AT_ROOT, ONE_FLOW, OTHERS_SEND,
                .reduces = true, .has_common_size = true},
    [BCAST] = {"bcast", bcast, HOLDS_VECTOR_AT_ROOT, HOLDS_VECTOR_ELSEWHERE, ONE_FLOW, ROOT_SENDS,
               .has_common_size = true},
    [ALLTOALL] = {DENSE("alltoall"), .has_common_size = true, .synchronizes = true},
    [ALLTOALLV] = {DENSE("alltoallv"), .has_common_size = false},
    [ALLTOALLW] = {DENSE("alltoallw"), .has_common_size = false},
    [GATHER] = {SPARSE("gather", OWN_BLOCK, BLOCKS_AT_ROOT), .senders = OTHERS_SEND,
                .has_common_size = true},
    [GATHERV] = {SPARSE("gatherv", OWN_BLOCK, BLOCKS_AT_ROOT), .senders = OTHERS_SEND},
    [SCATTER] = {SPARSE("scatter", BLOCKS_AT_ROOT, OWN_BLOCK), .senders = ROOT_SENDS,
                 .has_common_size = true},
    [SCATTERV] = {SPARSE("scatterv", BLOCKS_AT_ROOT, OWN_BLOCK), .senders = ROOT_SENDS},
    [SCAN] = {"scan", scan, HOLDS_VECTOR, HOLDS_VECTOR, FLOW_PER_RANK, ROOT_SENDS, .reduces = true,
              .has_common_size = true},
    [EXSCAN] = {"exscan", exscan, HOLDS_VECTOR, HOLDS_VECTOR_AFTER_FIRST, FLOW_PER_RANK, ROOT_SENDS,
                .reduces = true, .has_common_size = true},
    [NEIGHBOR_ALLGATHER] = {SPARSE("neighbor_allgather", VECTOR, BLOCK_OF_EACH_NEIGHBOR)},
    [NEIGHBOR_ALLGATHERV] = {SPARSE("neighbor_allgatherv", VECTOR, BLOCK_OF_EACH_NEIGHBOR)},
    [NEIGHBOR_ALLTOALL] = {SPARSE("neighbor_alltoall", BLOCK_OF_EACH_NEIGHBOR,
                                  BLOCK_OF_EACH_NEIGHBOR)},
    [NEIGHBOR_ALLTOALLV] = {SPARSE("neighbor_alltoallv", BLOCK_OF_EACH_NEIGHBOR,
                                   BLOCK_OF_EACH_NEIGHBOR)},
    [NEIGHBOR_ALLTOALLW] = {SPARSE("neighbor_alltoallw", BLOCK_OF_EACH_NEIGHBOR,
                                   BLOCK_OF_EACH_NEIGHBOR)},
};

bool call_uses_buffer(const call_t *call, int rank, space_t space)
{
    const collective_info_t *info = &collectives[call->collective];
    const holds_t holds = space == SPACE_INPUT ? info->input : info->output;
    if (holds_depends_on_root(holds))
        return (rank == call->root) != (holds == HOLDS_VECTOR_ELSEWHERE);
    return holds != HOLDS_VECTOR_AFTER_FIRST || rank > 0;
}

flow_t call_flow_between(const call_t *call, space_t side, int other)
{
    if (call_is_pairwise(call))
        return call_flow(call, side, other);
    const int from = side == SPACE_INPUT ? call->rank : other;
    const int to = side == SPACE_INPUT ? other : call->rank;
    flow_t flow = call_flow(call, side, call_has_one_flow(call) ? 0 : to);
    if (!call_has_one_flow(call) && !(ranks_include(flow.from, from) && ranks_include(flow.to, to)))
        flow = call_flow(call, side, from);
    if (!ranks_include(flow.from, from) || !ranks_include(flow.to, to))
        flow.bytes = 0;
    return flow;
}

size_t call_longest_flow(const call_t *call)
{
    size_t longest = 0;
    const int count = call_has_one_flow(call) ? 1 : call_partner_count(call);
    for (int i = 0; i < count; i++) {
        const int index = call_partner(call, i);
        longest = max_size(longest, call_flow(call, SPACE_INPUT, index).bytes);
        if (call_is_pairwise(call))
            longest = max_size(longest, call_flow(call, SPACE_OUTPUT, index).bytes);
    }
    return longest;
}

bool call_flows_span_team(const call_t *call)
{
    bool all_do = !call_is_pairwise(call);
    for (int index = 0; index < call_flow_count(call) && all_do; index++) {
        const flow_t flow = call_flow(call, SPACE_INPUT, index);
        const int from = flow.from.count, to = flow.to.count;
        all_do =
            from == call->ranks ? to == call->ranks || to == 1 : from == 1 && to == call->ranks;
    }
    return all_do;
}

/*
 * A pairwise call receives each block over the one that it sends. Other copies keep theirs apart.
 * In a reduction a rank receives one flow, and its input and output start at the same address.
 */
bool call_overwrites_input(const call_t *call, int rank)
{
    if (call_has_one_flow(call) || !call_reduces(call))
        return call_is_pairwise(call);
    const flow_t result = call_flow(call, SPACE_OUTPUT, rank);
    const buffer_t written = {flow_offset(&result, call->portions, SPACE_OUTPUT),
                              .bytes = result.bytes};
    const bool is_shifted = flow_offset(&result, call->portions, SPACE_INPUT) != written.address;
    if (is_shifted || result.bytes == 0)
        return result.bytes > 0;
    for (int index = 0; index < call->ranks; index++) {
        const flow_t flow = call_flow(call, SPACE_INPUT, index);
        if (index != rank && ranks_include(flow.from, rank) &&
            buffer_overlaps(&written, flow_offset(&flow, call->portions, SPACE_INPUT), flow.bytes))
            return true;
    }
    return false;
}
