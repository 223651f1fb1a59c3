#include "memory/range.h"

shunt_status_t range_reserve(range_t *range, int slots, size_t stride, size_t alignment)
{
    CUdeviceptr base;
    shunt_status_t status = CUDA_CALL(MemAddressReserve, &base, stride * slots, alignment, 0, 0);
    if (status == SHUNT_OK)
        *range = (range_t){.base = base, .stride = stride, .slots = slots};
    return status;
}

shunt_status_t range_map(range_t *range, int slot, CUmemGenericAllocationHandle handle, size_t size,
                         CUdevice device)
{
    const CUmemAccessDesc access = {
        .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device},
        .flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE,
    };
    shunt_status_t status = CUDA_CALL(MemMap, range_address(range, slot), size, 0, handle, 0);
    if (status != SHUNT_OK)
        return status;
    range->mapped[slot] = size;
    return CUDA_CALL(MemSetAccess, range_address(range, slot), size, &access, 1);
}

void range_close(range_t *range)
{
    for (int slot = 0; slot < range->slots; slot++) {
        if (range->mapped[slot])
            CUDA_RELEASE(MemUnmap, range_address(range, slot), range->mapped[slot]);
    }
    if (range->base)
        CUDA_RELEASE(MemAddressFree, range->base, range->stride * range->slots);
    *range = (range_t){0};
}
