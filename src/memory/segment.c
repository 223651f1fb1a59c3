#include "memory/segment.h"

#include "base/system.h"
#include "team/descriptors.h"

static shunt_status_t reserve(segment_t *segment, const size_t sizes[], size_t granularity)
{
    segment->size = sizes[0];
    for (int rank = 0; rank < segment->ranks; rank++) {
        segment->size = min_size(segment->size, sizes[rank]);
        segment->stride = max_size(segment->stride, round_up(sizes[rank], granularity));
    }
    CUdeviceptr base;
    shunt_status_t status =
        CUDA_CALL(MemAddressReserve, &base, segment->stride * segment->ranks, granularity, 0, 0);
    if (status == SHUNT_OK)
        segment->base = base;
    return status;
}

static shunt_status_t map(segment_t *segment, const gpu_t *gpu, int rank,
                          CUmemGenericAllocationHandle handle, size_t size)
{
    const CUmemAccessDesc access = {
        .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = gpu->device},
        .flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE,
    };
    CUdeviceptr address = segment_address(segment, rank);
    shunt_status_t status = CUDA_CALL(MemMap, address, size, 0, handle, 0);
    if (status != SHUNT_OK)
        return status;
    segment->mapped[rank] = size;
    return CUDA_CALL(MemSetAccess, address, size, &access, 1);
}

static shunt_status_t import(segment_t *segment, const gpu_t *gpu, int rank, int fd, size_t size)
{
    CUmemGenericAllocationHandle handle;
    shunt_status_t status = CUDA_CALL(MemImportFromShareableHandle, &handle, (void *)(intptr_t)fd,
                                      CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
    if (status != SHUNT_OK)
        return status;
    status = map(segment, gpu, rank, handle, size);
    CUDA_RELEASE(MemRelease, handle); /* The mapping holds the memory from here on. */
    return status;
}

static shunt_status_t map_all(segment_t *segment, const team_t *team, const gpu_t *gpu,
                              const slab_t *slab, const int fds[])
{
    size_t sizes[MAX_RANKS];
    shunt_status_t status = team_allgather(team, &slab->size, sizes, sizeof *sizes);
    if (status == SHUNT_OK)
        status = reserve(segment, sizes, slab->granularity);
    if (status == SHUNT_OK)
        status = map(segment, gpu, team->rank, slab->handle, slab->size);
    for (int rank = 0; rank < team->size && status == SHUNT_OK; rank++) {
        if (fds[rank] >= 0)
            status = import(segment, gpu, rank, fds[rank], sizes[rank]);
    }
    return status;
}

shunt_status_t segment_open(segment_t *segment, const team_t *team, const gpu_t *gpu,
                            const slab_t *slab, bool maps_peers, const char *consequence)
{
    *segment = (segment_t){.ranks = team->size};
    int mine = -1, fds[MAX_RANKS];
    shunt_status_t status = !slab ? SHUNT_ERROR_DRIVER
                                  : CUDA_CALL(MemExportToShareableHandle, &mine, slab->handle,
                                              CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0);
    status = team_agree(team, status, consequence);
    if (status == SHUNT_OK)
        status = descriptors_exchange(team, mine, maps_peers, fds, consequence);
    system_close(&mine);
    if (status != SHUNT_OK || !slab)
        return status;

    status = team_agree(team, map_all(segment, team, gpu, slab, fds), consequence);
    descriptors_close(team, fds);
    if (status != SHUNT_OK)
        segment_close(segment);
    return status;
}

void segment_close(segment_t *segment)
{
    if (!segment->base)
        return;
    for (int rank = 0; rank < segment->ranks; rank++) {
        if (segment->mapped[rank])
            CUDA_RELEASE(MemUnmap, segment_address(segment, rank), segment->mapped[rank]);
    }
    CUDA_RELEASE(MemAddressFree, segment->base, segment->stride * segment->ranks);
    segment->base = 0;
}
