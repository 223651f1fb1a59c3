#include "stream/cost.h"

/* In bytes a second, beside a GEMM, which takes a third off. */
#define SM_RATE 30e9
#define NVLINK_RATE 270e9
#define NETWORK_RATE 40e9

double cost_link_bytes(const call_t *call, int rank, int ranks)
{
    if (call->pattern != PATTERN_ALLTOALL)
        return (call->pattern == PATTERN_ALLREDUCE ? 2 : 1) * (double)call->bytes * (ranks - 1) /
               ranks;
    size_t sent = 0, received = 0;
    for (int other = 0; other < ranks; other++) {
        sent += other == rank ? 0 : call->portions[other].input.bytes;
        received += other == rank ? 0 : call->portions[other].output.bytes;
    }
    return (double)max_size(sent, received);
}

double cost_of_communication(const shunt_team_t *team, double link_bytes, int sms)
{
    double rate = sms * SM_RATE < NVLINK_RATE ? sms * SM_RATE : NVLINK_RATE;
    return link_bytes / (team->link ? NETWORK_RATE : rate);
}

double cost_of_column(const shunt_gemm_t *gemm, int sms)
{
    double operations_per_second =
        gemm->type == SHUNT_FP16 || gemm->type == SHUNT_BF16 ? 5e12 : 4e11;
    return 2 * (double)gemm->m * (double)gemm->k / (operations_per_second * sms);
}
