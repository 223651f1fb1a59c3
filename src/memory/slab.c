#include "memory/slab.h"

#include "base/util.h"

shunt_status_t slab_create(slab_t *slab, const gpu_t *gpu, size_t size)
{
    const CUmemAllocationProp properties = {
        .type = CU_MEM_ALLOCATION_TYPE_PINNED,
        .requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
        .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = gpu->device},
    };
    *slab = (slab_t){0};
    shunt_status_t status = CUDA_CALL(MemGetAllocationGranularity, &slab->granularity, &properties,
                                      CU_MEM_ALLOC_GRANULARITY_MINIMUM);
    if (status != SHUNT_OK)
        return status;
    size = round_up(size, slab->granularity);
    status = CUDA_CALL(MemCreate, &slab->handle, size, &properties, 0);
    if (status == SHUNT_OK)
        slab->size = size;
    return status;
}

void slab_release(slab_t *slab)
{
    if (slab->size)
        CUDA_RELEASE(MemRelease, slab->handle);
    slab->size = 0;
}
