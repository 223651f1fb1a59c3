#include "memory/segment.h"

#include <string.h>

#include "base/log.h"
#include "base/system.h"
#include "base/text.h"
#include "memory/handles.h"
#include "memory/known_answer.h"

static const char fabric_consequence[] =
    "this communicator's GPUs cannot share memory across hosts (is the IMEX service running, and "
    "may this user open a channel in /dev/nvidia-caps-imex-channels?)";

typedef struct {
    uint64_t id;
    size_t size, slab_size;
} share_t;

static shunt_status_t map_all(segment_t *segment, const team_t *team, const share_t shares[],
                              const handles_t *handles)
{
    const slab_t *slab = segment->slab;
    size_t stride = 0;
    segment->id = shares[0].id | 1;
    segment->size = segment->slab_size = SIZE_MAX;
    for (int rank = 0; rank < team->size; rank++) {
        segment->size = min_size(segment->size, shares[rank].size);
        segment->slab_size = min_size(segment->slab_size, shares[rank].slab_size);
        stride = max_size(stride, round_up(shares[rank].slab_size, slab->granularity));
    }
    shunt_status_t status = range_reserve(&segment->range, team->size, stride, slab->granularity);
    for (int rank = 0; rank < team->size && status == SHUNT_OK; rank++) {
        if (rank == team->rank || handles->has[rank])
            status = range_map(&segment->range, rank,
                               rank == team->rank ? slab->handle : handles->of[rank],
                               shares[rank].slab_size, slab->request.gpu->device);
    }
    return status;
}

static shunt_status_t share_slabs(segment_t *segment, const team_t *team, uint64_t id,
                                  const char *consequence)
{
    const slab_t *slab = segment->slab;
    share_t shares[MAX_RANKS], mine = {id, slab->request.size, slab->size};
    handles_t handles;
    shunt_status_t status = team_allgather(team, &mine, shares, sizeof mine);
    if (status == SHUNT_OK)
        status = handles_exchange(team, slab->request.handle_type, &slab->handle,
                                  segment->maps_peers, &handles, consequence);
    if (status != SHUNT_OK)
        return status;
    status = team_agree(team, map_all(segment, team, shares, &handles), consequence);
    handles_release(&handles); /* The mappings hold the memory from here on. */
    return status;
}

static shunt_status_t open_as(segment_t *segment, const team_t *team, segment_request_t request,
                              CUmemAllocationHandleType type, const char *consequence)
{
    *segment = (segment_t){.own_slot = team->rank, .maps_peers = request.maps_peers};
    memcpy(segment->processes, team->processes, team->size * sizeof *team->processes);
    request.slab.handle_type = type;
    uint64_t id;
    shunt_status_t status = system_random(&id, sizeof id);
    if (status == SHUNT_OK)
        status = slab_hold(&request.slab, &segment->slab);
    /* A full GPU is no fault of the fabric's. */
    status = team_agree(team, status,
                        consequence && status == SHUNT_ERROR_NO_MEMORY ? request.consequence
                                                                       : consequence);
    if (status == SHUNT_OK && segment->slab)
        status = share_slabs(segment, team, id, consequence);
    if (status == SHUNT_OK && type == CU_MEM_HANDLE_TYPE_FABRIC)
        status = known_answer_mappings(segment, team, consequence);
    if (status != SHUNT_OK)
        segment_close(segment);
    return status;
}

static shunt_status_t open_on_one_host(segment_t *segment, const team_t *team,
                                       const topology_t *topology, const segment_request_t *request)
{
    /* Hosts without IMEX claim fabric handles and then refuse them. On one host nothing is lost. */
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
    status = known_answer_access(segment, team, gpu, "these GPUs go without peer access");
    if (status != SHUNT_OK)
        segment_close(segment);
    return status;
}

shunt_status_t segment_open_alone(segment_t *segment, const slab_request_t *request)
{
    *segment = (segment_t){.size = request->size};
    shunt_status_t status = slab_hold(request, &segment->slab);
    const slab_t *slab = segment->slab;
    if (status == SHUNT_OK)
        status = range_reserve(&segment->range, 1, slab->size, slab->granularity);
    if (status == SHUNT_OK)
        status = range_map(&segment->range, 0, slab->handle, slab->size, request->gpu->device);
    if (status != SHUNT_OK)
        segment_close(segment);
    return status;
}

void segment_add_multicast(segment_t *segment, const team_t *team, gpu_t *gpu, size_t scratch)
{
    if (segment_multicast(segment) || segment->distrusts_switch ||
        multicast_open(&segment->multicast, team, segment->slab, segment->slab_size) != SHUNT_OK)
        return;
    segment->distrusts_switch = known_answer_multicast(segment, team, gpu, scratch) != SHUNT_OK;
    if (segment->distrusts_switch)
        multicast_close(&segment->multicast);
}

void segment_close(segment_t *segment)
{
    multicast_close(&segment->multicast);
    range_close(&segment->range);
    if (segment->slab)
        slab_drop(segment->slab);
    segment->slab = NULL;
}

bool segment_slots(const segment_t *segment, const team_t *team, int slots[])
{
    const int count = segment->range.slots;
    for (int rank = 0; rank < team->size; rank++) {
        int tried = 0; /* Starting at the rank, which is right unless the order differs. */
        while (tried < count && segment->processes[(rank + tried) % count] != team->processes[rank])
            tried++;
        if (tried == count)
            return false;
        slots[rank] = (rank + tried) % count;
    }
    return true;
}

/* Just short of the wrap, so that every job crosses it early and a fault there cannot hide. */
#define FIRST_COUNT (UINT32_MAX - 100)

shunt_status_t barrier_reset(const segment_t *segment, size_t offset, const team_t *team)
{
    barrier_state_t state = {0};
    for (int block = 0; block < BARRIER_BLOCKS; block++)
        state.slots[block].arrived = state.slots[block].expected = FIRST_COUNT;
    return gpu_copy(segment->slab->request.gpu,
                    segment_address(segment, segment->own_slot) + offset, (uintptr_t)&state,
                    sizeof state, &team->progress);
}

barrier_t barrier_in(const segment_t *segment, size_t offset, bool multicast, uint64_t timeout_ns)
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

void barrier_break(const segment_t *segment, size_t offset, CUstream stream)
{
    for (int slot = 0; slot < segment->range.slots; slot++)
        CUDA_RELEASE(MemsetD8Async,
                     segment_address(segment, slot) + offset + offsetof(barrier_state_t, broken), 1,
                     sizeof(uint32_t), stream);
}
