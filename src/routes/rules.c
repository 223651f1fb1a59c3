/* The order in which a team would like to try the routes for a call. */
#include "base/util.h"
#include "routes/route.h"

bool rules_insist(void)
{
    return settings()->routes.count > 0;
}

void rules_init(rules_t *rules, int ranks)
{
    rules->insists = rules_insist();
    for (collective_t collective = 0; collective < COLLECTIVE_COUNT; collective++)
        rules->policies[collective] = policy_for(settings(), collective, ranks);
}

void rules_init_with(rules_t *rules, route_order_t order)
{
    rules->insists = order.count > 0;
    for (collective_t collective = 0; collective < COLLECTIVE_COUNT; collective++)
        rules->policies[collective] = policy_of_order(order);
}

static const route_order_t *order_for(const rules_t *rules, const call_t *call)
{
    return route_table_at(&rules->policies[call->collective].routes, call->data_bytes);
}

reason_t rules_exemption(const rules_t *rules, const call_t *call)
{
    if (call->data_bytes < rules->policies[call->collective].min_size)
        return REASON_BELOW_MIN_SIZE;
    return route_order_has(order_for(rules, call), ROUTE_MPI) ? REASON_MPI_WANTED : REASON_NONE;
}

bool rules_name_routes(const rules_t *rules, const call_t *call)
{
    return order_for(rules, call)->count > 0;
}

route_order_t rules_choose(const rules_t *rules, const call_t *call, circumstances_t circumstances)
{
    const route_order_t *named = order_for(rules, call);
    if (named->count > 0)
        return *named;
    if (circumstances.is_distant)
        return (route_order_t){2, {ROUTE_NCCL, ROUTE_PEER}};
    if (multicast_is_faster(call, circumstances.is_symmetric))
        return (route_order_t){3, {ROUTE_NVLS, ROUTE_PEER, ROUTE_NCCL}};
    return (route_order_t){2, {ROUTE_PEER, ROUTE_NCCL}};
}

/* Beyond this the heap takes each rank's kernel, and without MPS each is a change of process. */
#define LEAST_FOR_TIME_SLICED_MPI (2 * MIB)

/* On one GPU the heap copies each block twice, which from here on outweighs the MPI's latency. */
#define LEAST_FOR_CONCURRENT_MPI (16 * MIB)

/*
 * Only a pairwise call qualifies, which a CUDA-aware MPI makes with one copy of each block through
 * CUDA IPC. Many set-ups of such an MPI take their broadcasts and reductions through the host.
 */
bool rules_prefer_mpi(const offload_t *offload)
{
    const call_t *call = offload->call;
    const unsigned traits = offload->consensus.traits;
    if (!(traits & TRAIT_MPI_CAN_MAP) || !call_is_pairwise(call) || offload->team->spans_hosts ||
        !offload->routes->topology.all_gpus_are_shared)
        return false;
    bool is_unmapped = false, is_in_place = false;
    for (int rank = 0; rank < call->ranks; rank++) {
        is_unmapped |= offload->offers[rank]->access.copies_itself;
        is_in_place |= offload->offers[rank]->access.in_place; /* The MPI then copies twice too. */
    }
    const size_t bytes = offers_longest_flow(offload->offers, call) * (size_t)call->ranks;
    /* The receivers of a scatter copy at once, and wait for no change of process. */
    const size_t least = traits & TRAIT_CONCURRENT ? LEAST_FOR_CONCURRENT_MPI
                         : collectives[call->collective].senders == ROOT_SENDS
                             ? HOST_SLOT_BYTES
                             : LEAST_FOR_TIME_SLICED_MPI;
    return is_unmapped && !is_in_place && bytes > least;
}

/* By then the allocations are mapped, if they ever will be. Later votes notice any change. */
enum { VOTES_AT_FIRST = 33, CALLS_PER_VOTE = 64 };

static uint64_t hash_of_call(const call_t *call)
{
    const uint64_t kind = call->collective << 2 | call->in_place << 1 | call_has_layouts(call);
    return hash_add(hash_add(hash_add(kind, call->data_bytes), call->input.memory.id),
                    call->output.memory.id);
}

static uint64_t *find_repeats(rules_t *rules, const call_t *call)
{
    if (rules->forwarded_count == 0)
        return NULL;
    const uint64_t hash = hash_of_call(call);
    for (size_t i = 0; i < min_size(rules->forwarded_count, COUNT_OF(rules->forwarded)); i++) {
        if (rules->forwarded[i].call == hash)
            return &rules->forwarded[i].repeats;
    }
    return NULL;
}

void rules_note_vote(rules_t *rules, const call_t *call, bool prefers_mpi)
{
    uint64_t *repeats = find_repeats(rules, call);
    if (repeats) {
        *repeats = prefers_mpi ? *repeats + 1 : 0;
    } else if (prefers_mpi) {
        const size_t oldest = rules->forwarded_count++ % COUNT_OF(rules->forwarded);
        rules->forwarded[oldest].call = hash_of_call(call);
        rules->forwarded[oldest].repeats = 1;
    }
}

bool rules_skip_vote(rules_t *rules, const call_t *call)
{
    uint64_t *repeats = find_repeats(rules, call);
    if (!repeats || *repeats < VOTES_AT_FIRST || *repeats % CALLS_PER_VOTE == 0 ||
        rules_name_routes(rules, call))
        return false;
    ++*repeats;
    return true;
}

bool rules_mpi_is_equivalent(const call_t *call)
{
    return !element_has_16_bit_floats(call->element) &&
           !(settings()->deterministic && call_depends_on_order(call));
}
