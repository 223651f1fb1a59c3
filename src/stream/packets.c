/* The host's side of kernels/packet.cu. */
#include "kernels/catalog.h"
#include "kernels/module.h"
#include "stream/transport.h"

/* The piece that one rank sends another. In an allreduce that is the whole vector. */
static piece_t piece_between(const call_t *call, int from, int to, size_t exchanged)
{
    if (call->pattern == PATTERN_ALLTOALL)
        return (piece_t){from, to, 0, exchanged};
    return piece_at(call, call->pattern == PATTERN_ALLGATHER ? from : to, 0);
}

static packet_peer_t leg_to(const call_t *call, int rank, int other)
{
    portion_t portion = call->pattern == PATTERN_ALLTOALL ? call->portions[other] : (portion_t){0};
    piece_t sent = piece_between(call, rank, other, portion.input.bytes);
    piece_t expected = piece_between(call, other, rank, portion.output.bytes);
    return (packet_peer_t){
        call->input.address + piece_offset(sent, call->pattern, call->portions, SPACE_INPUT),
        call->output.address + piece_offset(expected, call->pattern, call->portions, SPACE_OUTPUT),
        (uint32_t)sent.bytes,
        (uint32_t)expected.bytes,
    };
}

shunt_status_t transport_by_packets(request_t *request, const call_t *call, const bool goes[],
                                    CUstream stream)
{
    shunt_team_t *team = request->team;
    packet_batch_t batch = {scratch_barrier(&team->scratch, &team->team, team->timeout_ns),
                            .kernel = kernel_for(call->op, call->element)};
    scratch_locate_packets(&team->scratch, &batch);
    size_t longest = 1;
    for (int rank = 0; rank < request->ranks; rank++) {
        if (!goes[rank])
            continue;
        packet_peer_t leg = batch.peers[rank] = leg_to(call, request->rank, rank);
        longest = max_size(longest, max_size(leg.sent, leg.expected));
        if (rank != request->rank)
            rank_set_add(&batch.barrier.partners, rank);
    }
    shunt_status_t status = CUDA_CALL(LaunchKernel, packet_module_get(team->gpu)->packets,
                                      (unsigned)divide_up(longest, PACKET_BLOCK_BYTES), 1, 1,
                                      PACKET_THREADS, 1, 1, 0, stream, (void *[]){&batch}, NULL);
    request->has_begun |= status == SHUNT_OK;
    return status;
}
