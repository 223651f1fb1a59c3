#include "schedule/symmetric.h"

#include "config/settings.h"

bool view_make(view_t *view, const segment_t *segment, size_t offset, const team_t *team)
{
    view->segment = segment && segment_slots(segment, team, view->slots) ? segment : NULL;
    view->offset = view->segment ? offset : 0;
    return view->segment != NULL;
}

bool multicast_has_operation(const call_t *call)
{
    return kernel_is_on_switch(kernel_for(call->op, call->element)) && call_flows_span_team(call) &&
           !call_has_layouts(call) && !(settings()->deterministic && call_depends_on_order(call));
}

/*
 * What a link of an H100 carries each way, in GB/s, by published figures for eight on an NVSwitch.
 * The switch's reductions are slower than plain accesses, and more so with the copies of the heap.
 */
enum { PEER_RATE = 360, SWITCH_RATE = 309, SWITCH_RATE_THROUGH_HEAP = 297 };

/*
 * For each byte of an Allreduce, the busiest link carries (p+1)/p through the switch and 2(p-1)/p
 * by peer accesses. In no other collective does the switch save it anything. A small call is bound
 * by latency, where packets win.
 */
bool multicast_is_faster(const call_t *call, bool is_symmetric)
{
    const int p = call->ranks, rate = is_symmetric ? SWITCH_RATE : SWITCH_RATE_THROUGH_HEAP;
    return call->collective == ALLREDUCE && p <= MAX_RANKS && call->bytes > heap_packet_limit(p) &&
           (p + 1) * PEER_RATE < 2 * (p - 1) * rate;
}

static bool needs_nan_rule(const call_t *call)
{
    return (call->op == OP_MIN || call->op == OP_MAX) &&
           (call->element == ELEMENT_F16 || call->element == ELEMENT_BF16);
}

bool multicast_fits(const call_t *call, const view_t views[])
{
    for (space_t space = SPACE_INPUT; space <= SPACE_OUTPUT; space++) {
        const segment_t *segment = views[views[space].segment ? space : SPACE_HEAP].segment;
        if (plan_shares_space(call, space) &&
            (!segment_multicast(segment) || (needs_nan_rule(call) && !segment->switch_ignores_nan)))
            return false;
    }
    /* A space that has no view goes through the heap, where it is aligned; its offset is 0. */
    const size_t input = views[SPACE_INPUT].offset, output = views[SPACE_OUTPUT].offset;
    const flow_t flow = call_flow(call, SPACE_INPUT, 0);
    const bool multicasts_both_ends = flow.from.count > 1 && flow.to.count > 1;
    return input % element_alignment(call->element) == 0 &&
           (!multicasts_both_ends || (input - output) % VECTOR_BYTES == 0);
}

static bool is_hidden(const call_t *call, const view_t views[], space_t space)
{
    return call->ranks > 1 && plan_shares_space(call, space) && !views[space].segment;
}

bool views_suffice(const call_t *call, view_t views[], const bool in_place[])
{
    bool suffice = !is_hidden(call, views, SPACE_INPUT) && !is_hidden(call, views, SPACE_OUTPUT);
    for (int rank = 0; rank < call->ranks && suffice && in_place; rank++)
        suffice = !in_place[rank] || !call_overwrites_input(call, rank);
    for (space_t space = SPACE_INPUT; space <= SPACE_OUTPUT && !suffice; space++)
        view_make(&views[space], NULL, 0, NULL);
    return suffice;
}

static void fill_table(address_table_t *table, const call_t *call, const view_t *view,
                       space_t space)
{
    if (!view->segment) {
        table->bases[call->rank][space] = call_buffer(call, space)->address;
        return;
    }
    for (int rank = 0; rank < call->ranks; rank++)
        table->bases[rank][space] = view_address(view, rank);
    table->multicast_bases[space] = segment_multicast(view->segment) + view->offset;
}

void plan_symmetric(plan_t *plan, address_table_t *table, const call_t *call, const view_t views[],
                    bool multicasts)
{
    plan->call = call;
    plan->multicasts = multicasts;
    for (int rank = 0; rank < call->ranks; rank++) {
        plan->leaders[rank] = rank;
        plan->access[rank] = (access_t){.in_place = plan->access[rank].in_place};
        plan->portions[rank] = call->portions; /* The other ranks' are the same, or are not read. */
    }
    plan_make(plan);
    table->multicasts = multicasts;
    for (space_t space = SPACE_INPUT; space <= SPACE_OUTPUT; space++)
        fill_table(table, call, &views[space], space);
}
