#include "base/call.h"

// clang-format off
const collective_info_t collectives[COLLECTIVE_COUNT] = {
    [ALLREDUCE] = {"allreduce", HOLDS_VECTOR, HOLDS_VECTOR, .reduces = true, .has_common_size = true, .synchronizes = true},
    [ALLGATHERV] = {"allgatherv", HOLDS_OWN_BLOCK, HOLDS_BLOCK_OF_EACH_RANK, .has_common_size = true},
    [REDUCE_SCATTER] = {"reduce_scatter", HOLDS_BLOCK_OF_EACH_RANK, HOLDS_OWN_BLOCK, .reduces = true, .has_common_size = true},
    [ALLGATHER] = {"allgather", HOLDS_OWN_BLOCK, HOLDS_BLOCK_OF_EACH_RANK, .has_common_size = true, .synchronizes = true},
    [REDUCE_SCATTER_BLOCK] = {"reduce_scatter_block", HOLDS_BLOCK_OF_EACH_RANK, HOLDS_OWN_BLOCK, .reduces = true, .has_common_size = true, .synchronizes = true},
    [REDUCE] = {"reduce", HOLDS_VECTOR, HOLDS_VECTOR_AT_ROOT, .reduces = true, .has_common_size = true},
    [BCAST] = {"bcast", HOLDS_VECTOR_AT_ROOT, HOLDS_VECTOR_ELSEWHERE, .has_common_size = true},
    [ALLTOALL] = {"alltoall", HOLDS_BLOCK_OF_EACH_RANK, HOLDS_BLOCK_OF_EACH_RANK, .has_common_size = true, .synchronizes = true},
    [ALLTOALLV] = {"alltoallv", HOLDS_BLOCK_OF_EACH_RANK, HOLDS_BLOCK_OF_EACH_RANK},
};
// clang-format on

const char *collective_name(collective_t collective)
{
    return collectives[collective].name;
}

pattern_t collective_pattern(collective_t collective)
{
    static const pattern_t patterns[] = {
        PATTERN_ALLREDUCE, PATTERN_ALLGATHER,      PATTERN_REDUCE_SCATTER,
        PATTERN_ALLGATHER, PATTERN_REDUCE_SCATTER, PATTERN_REDUCE,
        PATTERN_BROADCAST, PATTERN_ALLTOALL,       PATTERN_ALLTOALL};
    return patterns[collective];
}
