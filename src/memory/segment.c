#include "memory/segment.h"

#include "base/log.h"
#include "base/system.h"
#include "base/text.h"
#include "kernels/launch.h"

#include <string.h>

static const char fabric_consequence[] =
    "this communicator's GPUs cannot share memory across hosts (is the IMEX service running, and "
    "may this user open a channel in /dev/nvidia-caps-imex-channels?)";

typedef struct {
    uint64_t id;
    size_t size, slab_size;
} slab_info_t;

static shunt_status_t map_all(segment_t *segment, const team_t *team, const slab_info_t infos[],
                              const handles_t *handles)
{
    const slab_t *slab = segment->slab;
    size_t stride = 0;
    segment->id = infos[0].id | 1;
    segment->size = segment->slab_size = SIZE_MAX;
    for (int rank = 0; rank < team->size; rank++) {
        segment->size = min_size(segment->size, infos[rank].size);
        segment->slab_size = min_size(segment->slab_size, infos[rank].slab_size);
        stride = max_size(stride, round_up(infos[rank].slab_size, slab->granularity));
    }
    shunt_status_t status = range_reserve(&segment->range, team->size, stride, slab->granularity);
    for (int rank = 0; rank < team->size && status == SHUNT_OK; rank++) {
        if (rank == team->rank || handles->has[rank])
            status = range_map(&segment->range, rank,
                               rank == team->rank ? slab->handle : handles->of[rank],
                               infos[rank].slab_size, slab->request.gpu->device);
    }
    return status;
}

static shunt_status_t share_slabs(segment_t *segment, const team_t *team, uint64_t id,
                                  const char *consequence)
{
    const slab_t *slab = segment->slab;
    slab_info_t infos[MAX_RANKS], mine = {id, slab->request.size, slab->size};
    handles_t handles;
    shunt_status_t status = team_allgather(team, &mine, infos, sizeof mine);
    if (status == SHUNT_OK)
        status = handles_exchange(team, slab->request.handle_type, &slab->handle, true, &handles,
                                  consequence);
    if (status != SHUNT_OK)
        return status;
    status = team_agree(team, map_all(segment, team, infos, &handles), consequence);
    handles_release(&handles); /* The mappings keep the memory alive from here on. */
    return status;
}

static shunt_status_t open_as(segment_t *segment, const team_t *team, segment_request_t request,
                              CUmemAllocationHandleType type, const char *consequence)
{
    *segment = (segment_t){.own_slot = team->rank};
    memcpy(segment->processes, team->processes, team->size * sizeof *team->processes);
    request.slab.handle_type = type;
    uint64_t id;
    shunt_status_t status = system_random(&id, sizeof id);
    if (status == SHUNT_OK)
        status = slab_acquire(&request.slab, &segment->slab);
    /* A GPU that is out of memory must not be reported as a fault of the fabric. */
    status = team_agree(team, status,
                        consequence && status == SHUNT_ERROR_NO_MEMORY ? request.consequence
                                                                       : consequence);
    if (status == SHUNT_OK && segment->slab)
        status = share_slabs(segment, team, id, consequence);
    if (status == SHUNT_OK && type == CU_MEM_HANDLE_TYPE_FABRIC)
        status =
            known_answer_mappings(&(slabs_t){team, &segment->range, consequence}, request.slab.gpu);
    if (status != SHUNT_OK)
        segment_close(segment);
    return status;
}

static shunt_status_t open_on_one_host(segment_t *segment, const team_t *team,
                                       const topology_t *topology, const segment_request_t *request)
{
    /* A host without IMEX reports fabric handles and then refuses them. Descriptors do as well. */
    if (topology->has_fabric_handles) {
        if (open_as(segment, team, *request, CU_MEM_HANDLE_TYPE_FABRIC, NULL) == SHUNT_OK)
            return SHUNT_OK;
        if (team->rank == 0)
            log_once(LOG_INFO, "fabric handles, which need an IMEX channel, do not work here; "
                               "memory travels as descriptors");
    }
    text_t consequence = {0};
    if (request->consequence)
        text_add(&consequence, "%s%s", request->consequence,
                 topology->is_one_gpu ? "" : launcher_peer_access_advice());
    return open_as(segment, team, *request, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
                   request->consequence ? consequence.chars : NULL);
}

shunt_status_t segment_open(segment_t *segment, const team_t *team, const topology_t *topology,
                            gpu_t *gpu, const segment_request_t *request)
{
    if (team->spans_hosts)
        return open_as(segment, team, *request, CU_MEM_HANDLE_TYPE_FABRIC, fabric_consequence);
    shunt_status_t status = open_on_one_host(segment, team, topology, request);
    if (status != SHUNT_OK || topology->is_one_gpu)
        return status;
    const slabs_t slabs = {team, &segment->range, "these GPUs go without peer access"};
    status = known_answer_access(&slabs, gpu, segment->id);
    if (status != SHUNT_OK)
        segment_close(segment);
    return status;
}

shunt_status_t segment_open_alone(segment_t *segment, const slab_request_t *request)
{
    *segment = (segment_t){.size = request->size};
    shunt_status_t status = slab_acquire(request, &segment->slab);
    const slab_t *slab = segment->slab;
    if (status == SHUNT_OK)
        status = range_reserve(&segment->range, 1, slab->size, slab->granularity);
    if (status == SHUNT_OK)
        status = range_map(&segment->range, 0, slab->handle, slab->size, request->gpu->device);
    if (status != SHUNT_OK)
        segment_close(segment);
    return status;
}

static barrier_t test_barrier(const segment_t *segment, size_t scratch, bool multicast)
{
    return segment_barrier(segment, scratch, multicast,
                           min_size(settings()->barrier_timeout, 20 * SECOND));
}

shunt_status_t segment_check_peers(const segment_t *segment, const team_t *team, gpu_t *gpu,
                                   size_t scratch, const char *consequence)
{
    const barrier_t barrier = test_barrier(segment, scratch, false);
    return known_answer_reductions(&barrier, team, gpu, consequence, &(bool){false});
}

void segment_add_multicast(segment_t *segment, const team_t *team, gpu_t *gpu, size_t scratch)
{
    if (segment_multicast(segment) || segment->switch_failed ||
        multicast_open(&segment->multicast, team, segment->slab, segment->slab_size) != SHUNT_OK)
        return;
    const barrier_t barrier = test_barrier(segment, scratch, true);
    bool extremes_are_right;
    segment->switch_failed = known_answer_reductions(&barrier, team, gpu, multicast_consequence,
                                                     &extremes_are_right) != SHUNT_OK;
    if (segment->switch_failed)
        multicast_close(&segment->multicast);
    else
        segment->switch_ignores_nan =
            team_agree(team, extremes_are_right ? SHUNT_OK : SHUNT_ERROR_DRIVER, NULL) == SHUNT_OK;
}

void segment_close(segment_t *segment)
{
    multicast_close(&segment->multicast);
    range_close(&segment->range);
    if (segment->slab)
        slab_release(segment->slab);
    segment->slab = NULL;
}

bool segment_slots(const segment_t *segment, const team_t *team, int slots[])
{
    const int count = segment->range.slots;
    for (int rank = 0; rank < team->size; rank++) {
        int tried = 0; /* The search starts at the slot that matches if the order is the same. */
        while (tried < count && segment->processes[(rank + tried) % count] != team->processes[rank])
            tried++;
        if (tried == count)
            return false;
        slots[rank] = (rank + tried) % count;
    }
    return true;
}

shunt_status_t segment_barrier_reset(const segment_t *segment, size_t offset, const team_t *team)
{
    barrier_state_t state;
    barrier_state_init(&state);
    return gpu_copy(segment->slab->request.gpu,
                    segment_address(segment, segment->own_slot) + offset, (uintptr_t)&state,
                    sizeof state, &team->progress);
}

barrier_t segment_barrier(const segment_t *segment, size_t offset, bool multicast,
                          uint64_t timeout_ns)
{
    return (barrier_t){
        .own = segment_address(segment, segment->own_slot) + offset,
        .first = segment_address(segment, 0) + offset,
        .stride = segment->range.stride,
        .multicast =
            multicast && segment_multicast(segment) ? segment_multicast(segment) + offset : 0,
        .timeout_ns = timeout_ns,
        .rank = (uint16_t)segment->own_slot,
        .ranks = (uint16_t)segment->range.slots,
    };
}

void segment_barrier_break(const segment_t *segment, size_t offset, CUstream stream)
{
    const barrier_t barrier = segment_barrier(segment, offset, false, 0);
    barrier_enqueue_break(&barrier, stream);
}
