#include "routes/nvls.h"

#include "config/settings.h"

bool nvls_has_operation(const call_t *call)
{
    return call->pattern != PATTERN_ALLTOALL &&
           kernel_is_on_switch(kernel_for(call->op, call->element)) &&
           !(settings()->deterministic && call_depends_on_order(call));
}

static bool needs_nan_rule(const call_t *call)
{
    return (call->op == OP_MIN || call->op == OP_MAX) &&
           (call->element == ELEMENT_F16 || call->element == ELEMENT_BF16);
}

bool nvls_fits(const call_t *call, const view_t views[])
{
    for (space_t space = SPACE_INPUT; space <= SPACE_OUTPUT; space++) {
        const segment_t *segment = views[views[space].segment ? space : SPACE_HEAP].segment;
        if (space_is_shared(call, space) &&
            (!segment_multicast(segment) || (needs_nan_rule(call) && !segment->switch_ignores_nan)))
            return false;
    }
    /* A space that has no view goes through the heap, where it is aligned; its offset is 0. */
    size_t input = views[SPACE_INPUT].offset, output = views[SPACE_OUTPUT].offset;
    return input % element_alignment(call->element) == 0 &&
           (call->pattern != PATTERN_ALLREDUCE || (input - output) % VECTOR_BYTES == 0);
}

static uint64_t multicast_address(const view_t views[], const place_t *place)
{
    const view_t *view = &views[place->space];
    return segment_multicast(view->segment) + view->offset + place->offset;
}

static void add_by_peer_accesses(launch_t *launch, const move_t *move, uint64_t addresses[],
                                 size_t skip, size_t bytes)
{
    for (int i = 0; i < move->sources + move->destinations; i++)
        addresses[i] += skip;
    if (bytes > 0)
        launch_add(launch, bytes, addresses, move->sources, move->destinations);
}

void nvls_add_move(launch_t *launch, const view_t views[], const move_t *move, uint64_t addresses[])
{
    bool reduces = move->sources > 1, multicasts = move->destinations > 1;
    uint64_t source = reduces ? multicast_address(views, move->places) : addresses[0];
    uint64_t destination = multicasts ? multicast_address(views, move->places + move->sources)
                                      : addresses[move->sources];
    size_t head = -(reduces ? source : destination) % VECTOR_BYTES;
    if ((!reduces && !multicasts) || move->bytes < head + VECTOR_BYTES) {
        add_by_peer_accesses(launch, move, addresses, 0, move->bytes);
        return;
    }
    size_t body = round_down(move->bytes - head, VECTOR_BYTES);
    launch_add_multicast(launch, body, source + head, destination + head,
                         multicasts ? MOVE_MULTICASTS : MOVE_LOAD_REDUCES);
    add_by_peer_accesses(launch, move, addresses, 0, head);
    add_by_peer_accesses(launch, move, addresses, head + body, move->bytes - head - body);
}
