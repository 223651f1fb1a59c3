#include "routes/offer.h"

#include "kernels/catalog.h"

#include <string.h>

static uint64_t hash_of_transfer(int from, int to, size_t bytes)
{
    return hash_add(hash_add(hash_add(1, (uint64_t)from), (uint64_t)to), bytes);
}

/* No rank knows the sizes of an exchange, so each vouches for what it sends and expects. */
static void describe_exchange(offer_t *offer, const call_t *call, int rank, int ranks)
{
    uint64_t balance = 0;
    size_t longest = 0;
    for (int other = 0; other < ranks; other++) {
        const portion_t *portion = &call->portions[other];
        balance += hash_of_transfer(rank, other, portion->input.bytes) -
                   hash_of_transfer(other, rank, portion->output.bytes);
        longest = max_size(longest, portion->input.bytes);
    }
    offer->balance = balance;
    offer->longest_portion = longest;
}

static uint64_t signature_of(const call_t *call, int ranks)
{
    uint64_t signature = hash_add(call->collective + 1, kernel_for(call->op, call->element) << 8);
    if (call->pattern == PATTERN_ALLTOALL)
        return signature;
    for (int index = 0; index < piece_count(call, ranks); index++)
        signature = hash_add(signature, piece_at(call, index, 0).bytes);
    return hash_add(signature, (uint64_t)call->root);
}

static uint64_t layout_of(const call_t *call, int ranks)
{
    uint64_t layout = 0;
    for (int other = 0; other < ranks; other++) {
        const extent_t *output = &call->portions[other].output;
        layout = hash_add(layout, output->bytes ? output->offset + 2 : 1);
    }
    return layout;
}

void offer_describe(offer_t *offer, const call_t *call, int rank, int ranks)
{
    /* A scatter's portions are the same on all ranks. */
    bool has_own_portions = call->pattern == PATTERN_ALLGATHER || call->pattern == PATTERN_ALLTOALL;
    offer->signature = signature_of(call, ranks);
    offer->layout = has_own_portions ? layout_of(call, ranks) : 0;
    offer->balance = 0;
    if (call->pattern == PATTERN_ALLTOALL)
        describe_exchange(offer, call, rank, ranks);
    if (has_own_portions && ranks <= MAX_RANKS)
        memcpy(offer->portions, call->portions, (size_t)ranks * sizeof(portion_t));
}

consensus_t offer_consensus(const offer_t *const offers[], int ranks, pattern_t pattern)
{
    consensus_t consensus = {~0U, true};
    uint64_t balance = 0;
    for (int rank = 0; rank < ranks; rank++) {
        consensus.traits &= offers[rank]->traits;
        consensus.agrees &= offers[rank]->signature == offers[0]->signature;
        balance += pattern == PATTERN_ALLTOALL ? offers[rank]->balance : 0;
    }
    consensus.agrees &= balance == 0;
    return consensus;
}

size_t offer_longest_portion(const offer_t *const offers[], int ranks, pattern_t pattern)
{
    size_t longest = 0;
    for (int rank = 0; rank < ranks && pattern == PATTERN_ALLTOALL; rank++)
        longest = max_size(longest, offers[rank]->longest_portion);
    return longest;
}
