/* A plan on a stream: one kernel for each phase, which ends in a meeting. */
#include "memory/symmetric.h"
#include "routes/nvls.h"
#include "routes/viewed.h"
#include "stream/transport.h"

typedef struct {
    request_t *request;
    const call_t *call;
    CUstream stream;
    view_t views[SPACE_COUNT];
    viewed_t viewed;
} phases_t;

static void view_buffer(const request_t *request, const call_t *call, space_t space, view_t *view)
{
    const buffer_t *buffer = space == SPACE_INPUT ? &call->input : &call->output;
    bool is_promised = request->options.flags & SHUNT_SYMMETRIC && space_is_shared(call, space);
    /* A rank that only sends has an empty one, which would also fit the end of the memory below. */
    const buffer_t place = {buffer->address, max_size(1, buffer->bytes), buffer->memory};
    const segment_t *segment = is_promised ? symmetric_holding(&place) : NULL;
    view->segment =
        segment && segment_slots(segment, &request->team->team, view->slots) ? segment : NULL;
    view->offset =
        view->segment ? buffer->address - segment_address(segment, segment->own_slot) : 0;
}

/* A view of more ranks than the team's would bring the others in. */
static bool can_multicast(const phases_t *phases)
{
    const request_t *request = phases->request;
    const call_t *call = phases->call;
    for (space_t space = SPACE_INPUT; space <= SPACE_OUTPUT; space++) {
        const segment_t *segment = phases->views[space].segment;
        if (segment && segment->range.slots != request->ranks)
            return false;
    }
    return segment_multicast(&request->team->scratch.segment) &&
           (call->pattern == PATTERN_ALLREDUCE || request->team->multicasts_all) &&
           nvls_has_operation(call) && nvls_fits(call, phases->views);
}

static size_t exchanged_with(const call_t *call, int rank)
{
    return max_size(call->portions[rank].input.bytes, call->portions[rank].output.bytes);
}

/* In an exchange, two ranks meet only while a window is on its way between them. */
static rank_set_t partners_in(const phases_t *phases, size_t phase)
{
    const plan_t *plan = &phases->viewed.plan;
    const call_t *call = phases->call;
    rank_set_t partners = {{0}};
    for (int rank = 0; rank < plan->ranks; rank++) {
        bool meets = call->pattern == PATTERN_ALLTOALL
                         ? phase * plan->window < exchanged_with(call, rank)
                         : phase + 1 < plan->phases || !plan->copies_out;
        if (meets && rank != phases->request->rank)
            rank_set_add(&partners, rank);
    }
    return partners;
}

static void begin(const phases_t *phases, rank_set_t partners, launch_t *launch)
{
    const request_t *request = phases->request;
    shunt_team_t *team = request->team;
    barrier_t barrier = scratch_barrier(&team->scratch, &team->team, team->timeout_ns);
    barrier.partners = partners;
    barrier.is_aliased = phases->viewed.multicast;
    kernel_t kernel = kernel_for(phases->call->op, phases->call->element);
    launch_begin(launch, team->gpu, &module_get(team->gpu)->kernels[kernel], team->crosses_gpus);
    launch_on_stream(launch, &barrier, phases->stream, (unsigned)request->options.sms);
}

static shunt_status_t end(const phases_t *phases, launch_t *launch)
{
    bool meets = !rank_set_is_empty(&launch->batch.barrier.partners);
    if (!meets && launch_is_empty(launch))
        return SHUNT_OK;
    shunt_status_t status =
        launch_end(launch, &(launch_completion_t){.syncs = meets ? SYNC_PAIRWISE : SYNC_NONE});
    phases->request->has_begun |= launch->kernels > 0;
    return status;
}

/* `own` is the portion that a rank sends itself in an exchange, which needs no heap. */
static shunt_status_t launch_all(const phases_t *phases, portion_t own)
{
    const call_t *call = phases->call;
    const plan_t *plan = &phases->viewed.plan;
    launch_t launch;
    shunt_status_t status = SHUNT_OK;
    /* There is no vote, so no rank touches another before a meeting. A copy-in ends in one. */
    if (!plan->lead) {
        begin(phases, partners_in(phases, 0), &launch);
        status = end(phases, &launch);
    }
    for (size_t phase = 0; phase < plan->phases && status == SHUNT_OK; phase++) {
        begin(phases, partners_in(phases, phase), &launch);
        if (phase == 0 && own.input.bytes > 0)
            launch_add(&launch, own.input.bytes,
                       (uint64_t[]){call->input.address + own.input.offset,
                                    call->output.address + own.output.offset},
                       1, 1);
        viewed_add_phase(&phases->viewed, phase, &launch);
        status = end(phases, &launch);
    }
    return status;
}

static void make_plan(phases_t *phases)
{
    const request_t *request = phases->request;
    const call_t *call = phases->call;
    for (space_t space = SPACE_INPUT; space <= SPACE_OUTPUT; space++)
        view_buffer(request, call, space, &phases->views[space]);
    scratch_view_heap(&request->team->scratch, &request->team->team, &phases->views[SPACE_HEAP]);
    bool in_place[MAX_RANKS]; /* It matters only to the rank itself. */
    size_t longest = 0;
    for (int rank = 0; rank < request->ranks; rank++) {
        in_place[rank] = call->in_place && rank == request->rank;
        if (call->pattern == PATTERN_ALLTOALL)
            longest = max_size(longest, exchanged_with(call, rank));
    }
    phases->viewed.views = phases->views;
    phases->viewed.rank = request->rank;
    phases->viewed.multicast = can_multicast(phases);
    viewed_make(&phases->viewed, call, request->ranks, in_place, longest);
}

shunt_status_t transport_in_phases(request_t *request, const call_t *call, CUstream stream)
{
    call_t planned = *call;
    portion_t portions[MAX_RANKS], own = {0};
    if (call->pattern == PATTERN_ALLTOALL) {
        for (int rank = 0; rank < request->ranks; rank++)
            portions[rank] = call->portions[rank];
        own = portions[request->rank];
        portions[request->rank].input.bytes = portions[request->rank].output.bytes = 0;
        planned.portions = portions;
    }
    phases_t phases;
    phases.request = request;
    phases.call = &planned;
    phases.stream = stream;
    make_plan(&phases);
    if (phases.viewed.multicast)
        request->team->route = route_name(ROUTE_NVLS);
    return launch_all(&phases, own);
}
