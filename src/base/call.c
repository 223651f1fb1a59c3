#include "base/call.h"

const char *collective_name(collective_t collective)
{
    static const char *const names[COLLECTIVE_COUNT] = {
        [ALLREDUCE] = "allreduce",
        [ALLGATHERV] = "allgatherv",
        [REDUCE_SCATTER] = "reduce_scatter",
    };
    return names[collective];
}
