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
 * Only an all-to-all qualifies, which a CUDA-aware MPI makes with one copy of each block through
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
    return is_unmapped && !is_in_place &&
           bytes >
               (traits & TRAIT_CONCURRENT ? LEAST_FOR_CONCURRENT_MPI : LEAST_FOR_TIME_SLICED_MPI);
}

bool rules_mpi_is_equivalent(const call_t *call)
{
    return !element_has_16_bit_floats(call->element) &&
           !(settings()->deterministic && call_depends_on_order(call));
}
