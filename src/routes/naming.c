#include "routes/naming.h"

#include "config/settings.h"
#include "memory/mappings.h"
#include "memory/symmetric.h"
#include "routes/placement.h"

/*
 * While a freed allocation in a shared block stays mapped, the driver refuses to map its successor
 * there. Shunt hears of the free before it maps again, but the MPI does not, and UCX then aborts.
 */
static bool could_obstruct_mpi(const call_t *call, const memory_t *memory)
{
    return call->shares_ipc && memory->size < ALLOCATION_BLOCK &&
           (settings()->mappings == MAPPINGS_AUTO || settings()->mappings == MAPPINGS_KEEP);
}

/* On one GPU the first rank combines everything, so its buffers need be reached by no other. */
static bool is_reached(const team_t *team, const placement_t *placement)
{
    return team->spans_hosts || team->rank > 0 || placement->gpu_count > 1;
}

/*
 * A mapping keeps freed memory allocated, so by default it is made only where it saves the most: a
 * change of process on a GPU that ranks share.
 */
static bool may_export(const team_t *team, const job_t *job, const memory_t *memory)
{
    const mappings_t rule = settings()->mappings;
    return memory->kind == MEMORY_EXPORTABLE && !team->spans_hosts &&
           is_reached(team, job->placement) && rule != MAPPINGS_NONE &&
           (rule != MAPPINGS_AUTO || job->placement->all_gpus_are_shared) &&
           !could_obstruct_mpi(job->call, memory) && mapping_cost(memory->size) <= mappings_limit();
}

/* Of shunt_malloc memory that every rank of this team has mapped. */
static buffer_name_t symmetric_name(const team_t *team, const gpu_t *gpu, const buffer_t *buffer)
{
    int slots[MAX_RANKS];
    const segment_t *segment = symmetric_holding(buffer);
    if (!segment || segment->slab->request.gpu->device != gpu->device ||
        !segment_slots(segment, team, slots))
        return (buffer_name_t){0};
    return (buffer_name_t){segment->id,
                           buffer->address - segment_address(segment, segment->own_slot)};
}

shunt_status_t name_buffers(const team_t *team, const job_t *job, bool may_map, offer_t *offer)
{
    const call_t *call = job->call;
    const buffer_t *buffers[] = {[SPACE_INPUT] = &call->input, [SPACE_OUTPUT] = &call->output};
    const memory_t *exported[2];
    buffer_name_t names[2] = {0};
    for (int i = 0; i < 2; i++) {
        bool is_named = may_map && buffers[i]->bytes > 0;
        exported[i] =
            is_named && may_export(team, job, &buffers[i]->memory) ? &buffers[i]->memory : NULL;
        if (is_named && !exported[i])
            names[i] = symmetric_name(team, job->gpu, buffers[i]);
    }
    const export_budget_t budget = {team->board.block, job->gpu};
    bool has_budget = settings()->mappings == MAPPINGS_AUTO && settings()->cache_size == SIZE_AUTO;
    shunt_status_t status = exports_publish(exported, offer->exports, 2,
                                            has_budget ? &budget : NULL, &offer->invalidations);

    bool hidden[2];
    offer->symmetric_spaces = (names[0].id != 0) | (names[1].id != 0) << 1;
    for (int i = 0; i < 2; i++) {
        if (exported[i])
            names[i] = (buffer_name_t){exported[i]->id, buffers[i]->address - exported[i]->base};
        offer->buffers[i] = names[i];
        hidden[i] = !names[i].id && buffers[i]->bytes > 0 && is_reached(team, job->placement);
    }
    offer->part =
        plan_part(call, team->rank, call->in_place, hidden[SPACE_INPUT], hidden[SPACE_OUTPUT]);
    offer->wants_closing = settings()->mappings == MAPPINGS_CLOSE;
    return status;
}
