#include "stream/transport.h"

static size_t longest_piece(const call_t *call, int ranks)
{
    size_t longest = 0;
    for (int index = 0; index < piece_count(call, ranks); index++)
        longest = max_size(longest, piece_at(call, index, 0).bytes);
    return longest;
}

/* No rank knows the size of an exchange, so each pair of ranks goes by its own two portions. */
static shunt_status_t exchange(request_t *request, const call_t *call, CUstream stream)
{
    portion_t large[MAX_RANKS];
    bool goes[MAX_RANKS], has_small = false, has_large = false;
    for (int rank = 0; rank < request->ranks; rank++) {
        const portion_t *portion = &call->portions[rank];
        size_t bytes = max_size(portion->input.bytes, portion->output.bytes);
        goes[rank] = bytes > 0 && bytes <= request->team->scratch.packet_limit;
        large[rank] = *portion;
        if (goes[rank])
            large[rank].input.bytes = large[rank].output.bytes = 0;
        has_small |= goes[rank];
        has_large |= bytes > 0 && !goes[rank];
    }
    shunt_status_t status =
        has_small ? transport_by_packets(request, call, goes, stream) : SHUNT_OK;
    call_t rest = *call;
    rest.portions = large;
    return status == SHUNT_OK && has_large ? transport_in_phases(request, &rest, stream) : status;
}

shunt_status_t transport_enqueue(request_t *request, const call_t *call, CUstream stream)
{
    request->team->route = route_name(ROUTE_PEER);
    if (call->pattern == PATTERN_ALLTOALL)
        return exchange(request, call, stream);
    if (longest_piece(call, request->ranks) > request->team->scratch.packet_limit)
        return transport_in_phases(request, call, stream);
    bool goes[MAX_RANKS];
    for (int rank = 0; rank < request->ranks; rank++)
        goes[rank] = true;
    return transport_by_packets(request, call, goes, stream);
}
