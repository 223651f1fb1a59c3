#include "routes/offer.h"

#include <string.h>

#include "config/settings.h"
#include "memory/ipc.h"
#include "memory/symmetric.h"

/* An empty flow counts for nothing, since only one of its ends may list the other. */
static uint64_t hash_of_flow(const flow_t *flow)
{
    if (flow->bytes == 0)
        return 0;
    return hash_add(hash_add(hash_add(1, (uint64_t)flow->from.first), (uint64_t)flow->to.first),
                    flow->bytes);
}

/* No rank knows all sizes of a pairwise call, so each vouches for what it sends and expects. */
static void describe_pairwise(offer_t *offer, const call_t *call)
{
    uint64_t balance = 0;
    size_t longest = 0;
    for (int index = 0; index < call_partner_count(call); index++) {
        const int other = call_partner(call, index);
        const flow_t sent = call_flow(call, SPACE_INPUT, other),
                     expected = call_flow(call, SPACE_OUTPUT, other);
        balance += hash_of_flow(&sent) - hash_of_flow(&expected);
        longest = max_size(longest, sent.bytes);
    }
    offer->balance = balance;
    offer->longest_flow = longest;
}

static uint64_t signature_of(const call_t *call)
{
    uint64_t signature = hash_add(call->collective + 1, kernel_for(call->op, call->element) << 8);
    for (int index = 0; index < call_flow_count(call) && !call_is_pairwise(call); index++)
        signature = hash_add(signature, call_flow(call, SPACE_INPUT, index).bytes);
    return hash_add(signature, (uint64_t)call->root);
}

static uint64_t layout_of(const call_t *call)
{
    uint64_t layout = 0;
    for (int other = 0; other < call->ranks; other++) {
        const extent_t *output = &call->portions[other].output;
        layout = hash_add(layout, output->bytes ? output->offset + 2 : 1);
    }
    return layout;
}

void offer_describe_call(offer_t *offer, const call_t *call)
{
    offer->signature = signature_of(call);
    const bool shares_portions = call_has_own_layout(call) && call->ranks <= MAX_RANKS;
    offer->layout = shares_portions ? layout_of(call) : 0;
    offer->balance = 0;
    offer->row_bytes = call_row_bytes(call);
    if (call_is_pairwise(call))
        describe_pairwise(offer, call);
    if (shares_portions)
        memcpy(offer->portions, call->portions, (size_t)call->ranks * sizeof(portion_t));
}

/*
 * While a freed allocation in a shared block stays mapped, the driver refuses to map its successor
 * there. Shunt learns of the free before it maps again, but the MPI does not, and UCX then aborts.
 */
static bool could_obstruct_mpi(const call_t *call, const memory_t *memory)
{
    return call->shares_ipc && memory->size < ALLOCATION_BLOCK &&
           (settings()->mappings == MAPPINGS_AUTO || settings()->mappings == MAPPINGS_KEEP);
}

/* On one GPU the leader combines everything, so no other rank needs to reach its buffers. */
static bool is_reached(const team_t *team, const topology_t *topology)
{
    return team->spans_hosts || team->rank > 0 || topology->gpu_count > 1;
}

/*
 * A mapping keeps freed memory allocated, so by default it is made only where it saves the most: a
 * change of process on a GPU that ranks share.
 */
static bool may_export(const call_t *call, const team_t *team, const topology_t *topology,
                       const memory_t *memory)
{
    const mappings_t rule = settings()->mappings;
    return memory->kind == MEMORY_EXPORTABLE && !team->spans_hosts && is_reached(team, topology) &&
           rule != MAPPINGS_NONE && (rule != MAPPINGS_AUTO || topology->all_gpus_are_shared) &&
           !could_obstruct_mpi(call, memory) && mapping_cost(memory->size) <= mappings_limit();
}

/* The name is empty unless the buffer is shunt_malloc() memory that all the ranks have mapped. */
static buffer_name_t symmetric_name(const team_t *team, const gpu_t *gpu, const buffer_t *buffer)
{
    int slots[MAX_RANKS];
    const segment_t *segment = symmetric_containing(buffer);
    if (!segment || segment->slab->request.gpu->device != gpu->device ||
        !segment_slots(segment, team, slots))
        return (buffer_name_t){0};
    return (buffer_name_t){segment->id,
                           buffer->address - segment_address(segment, segment->own_slot)};
}

shunt_status_t offer_name_buffers(offer_t *offer, const call_t *call, const team_t *team,
                                  const topology_t *topology, const gpu_t *gpu, bool may_map)
{
    const buffer_t *exported[2];
    buffer_name_t names[2] = {0};
    for (space_t space = SPACE_INPUT; space <= SPACE_OUTPUT; space++) {
        const buffer_t *buffer = call_buffer(call, space);
        const bool is_named = may_map && buffer->bytes > 0 && !call->layouts[space];
        exported[space] =
            is_named && may_export(call, team, topology, &buffer->memory) ? buffer : NULL;
        if (is_named && !exported[space])
            names[space] = symmetric_name(team, gpu, buffer);
    }
    const export_budget_t budget = {team->slots.block, gpu};
    const bool is_default = settings()->mappings == MAPPINGS_AUTO;
    const bool has_budget = is_default && settings()->cache_size == SIZE_AUTO;
    shunt_status_t status = exports_publish(exported, offer->exports, has_budget ? &budget : NULL,
                                            !is_default, &offer->invalidations);

    bool hidden[2];
    offer->symmetric_spaces = (names[0].id != 0) | (names[1].id != 0) << 1;
    for (space_t space = SPACE_INPUT; space <= SPACE_OUTPUT; space++) {
        const buffer_t *buffer = call_buffer(call, space);
        if (exported[space])
            names[space] =
                (buffer_name_t){buffer->memory.id, buffer->address - buffer->memory.base};
        offer->buffers[space] = names[space];
        hidden[space] = call->layouts[space] ||
                        (!names[space].id && buffer->bytes > 0 && is_reached(team, topology));
    }
    offer->access =
        plan_access(call, team->rank, call->in_place, hidden[SPACE_INPUT], hidden[SPACE_OUTPUT]);
    offer->wants_closing = settings()->mappings == MAPPINGS_CLOSE;
    return status;
}

consensus_t offers_consensus(const offer_t *const offers[], int ranks, bool is_pairwise)
{
    consensus_t consensus = {~0U, true};
    uint64_t balance = 0;
    for (int rank = 0; rank < ranks; rank++) {
        consensus.traits &= offers[rank]->traits;
        consensus.agrees &= offers[rank]->signature == offers[0]->signature;
        balance += is_pairwise ? offers[rank]->balance : 0; /* It is in another cache line. */
    }
    consensus.agrees &= balance == 0;
    return consensus;
}

size_t offers_longest_flow(const offer_t *const offers[], const call_t *call)
{
    size_t longest = 0;
    for (int rank = 0; rank < call->ranks && call_is_pairwise(call); rank++)
        longest = max_size(longest, offers[rank]->longest_flow);
    return longest;
}

exchange_request_t offers_request_exchange(const offer_t *const offers[], consensus_t consensus,
                                           const call_t *call, const topology_t *topology)
{
    const bool has_layouts = !(consensus.traits & TRAIT_NO_LAYOUTS);
    size_t sharers = 1, row_bytes = 0;
    for (int rank = 0; rank < call->ranks; rank++) {
        sharers = max_size(sharers, offers[rank]->sharers);
        row_bytes = has_layouts ? max_size(row_bytes, offers[rank]->row_bytes) : 0;
    }
    return (exchange_request_t){call,
                                .longest_flow = offers_longest_flow(offers, call),
                                .has_layouts = has_layouts,
                                .row_bytes = row_bytes,
                                .is_one_gpu = topology->is_one_gpu,
                                .lanes = exchange_lanes(topology, (unsigned)sharers)};
}

void offers_close_invalid_mappings(const offer_t *const offers[], int ranks, const gpu_t *gpu)
{
    cache_t *cache = mappings_find_cache(gpu);
    if (!cache)
        return;
    mappings_lock(gpu);
    for (int rank = 0; rank < ranks; rank++)
        mappings_update(cache, &offers[rank]->invalidations);
    mappings_unlock();
}
