/* Address ranges, and the mappings of allocation handles into them. */
#include "device.h"
#include "handle.h"
#include "multicast.h"

static bool has_mappings(CUdeviceptr address, size_t size)
{
    for (size_t offset = 0; offset < size; offset += GRANULE) {
        if (region_find(address + offset))
            return true;
    }
    return false;
}

static bool is_whole_mappings(CUdeviceptr address, size_t size)
{
    CUdeviceptr end = address + size;
    while (address < end) {
        const region_t *region = region_find(address);
        if (!region || region->kind != REGION_VMM || region->base != address)
            return false;
        address += region->size;
    }
    return address == end && size > 0;
}

CUresult cuMemAddressReserve(CUdeviceptr *address, size_t size, size_t alignment, CUdeviceptr hint,
                             unsigned long long flags)
{
    ENTER_OR_RETURN(NEEDS_INIT);
    (void)hint;
    if (size == 0 || size % GRANULE != 0 || (alignment & (alignment - 1)) != 0 || flags != 0)
        return violation(CUDA_ERROR_INVALID_VALUE, "a reservation of %zu bytes is malformed", size);
    reservation_t *range = allocate(sizeof *range);
    *range = (reservation_t){.base = address_reserve(size, alignment), .size = size};
    LIST_INSERT_HEAD(&reservations, range, link);
    count_object(SIM_RESERVATIONS, 1);
    *address = range->base;
    return CUDA_SUCCESS;
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t size)
{
    ENTER_OR_RETURN(NEEDS_INIT);
    reservation_t *range = reservation_find(address, size);
    if (!range || range->size != size || has_mappings(address, size))
        return violation(CUDA_ERROR_INVALID_VALUE, "%#llx is not a whole, empty range", address);
    address_free(address, size);
    LIST_REMOVE(range, link);
    count_object(SIM_RESERVATIONS, -1);
    free(range);
    return CUDA_SUCCESS;
}

/* The ordinal under which this process sees a GPU, or 0 if it is hidden. */
static CUdevice ordinal_of(int gpu)
{
    for (CUdevice device = 0; device_is_valid(device); device++) {
        if (device_gpu(device) == gpu)
            return device;
    }
    return 0;
}

CUresult cuMemMap(CUdeviceptr address, size_t size, size_t offset,
                  CUmemGenericAllocationHandle handle, unsigned long long flags)
{
    ENTER_OR_RETURN(NEEDS_INIT);
    backing_t *backing = handle_backing(handle);
    if (!backing || offset != 0 || flags != 0 || address % GRANULE != 0 ||
        !reservation_find(address, size) || has_mappings(address, size))
        return violation(CUDA_ERROR_INVALID_VALUE, "a mapping at %#llx is malformed", address);
    CUresult result = size == backing->header->size ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
    if (backing->header->gpu == SWITCH)
        result = multicast_check_mapping(backing, address, size);
    if (result != CUDA_SUCCESS)
        return violation(result, "a mapping of %zu bytes is not of a whole allocation", size);
    backing->holds++;
    region_add((region_t){.kind = REGION_VMM,
                          .base = address,
                          .size = size,
                          .backing = backing,
                          .device = ordinal_of(backing->header->gpu)});
    return CUDA_SUCCESS;
}

CUresult cuMemUnmap(CUdeviceptr address, size_t size)
{
    ENTER_OR_RETURN(NEEDS_INIT);
    if (!is_whole_mappings(address, size))
        return violation(CUDA_ERROR_INVALID_VALUE, "an unmap at %#llx of part of a mapping",
                         address);
    for (CUdeviceptr end = address + size; address < end;) {
        region_t *region = region_find(address);
        address += region->size;
        region_destroy(region);
    }
    return CUDA_SUCCESS;
}

static CUresult grant(region_t *region, const CUmemAccessDesc *access)
{
    CUdevice device = access->location.id;
    if (access->location.type != CU_MEM_LOCATION_TYPE_DEVICE ||
        (access->flags != CU_MEM_ACCESS_FLAGS_PROT_NONE &&
         access->flags != CU_MEM_ACCESS_FLAGS_PROT_READWRITE))
        return violation(CUDA_ERROR_NOT_SUPPORTED, "only a device's full access is simulated");
    if (!device_is_valid(device) || !device_reaches(device, region->backing->header->gpu))
        return CUDA_ERROR_INVALID_DEVICE;
    if (access->flags == CU_MEM_ACCESS_FLAGS_PROT_NONE)
        region->access &= ~device_bit(device);
    else
        region->access |= device_bit(device);
    return CUDA_SUCCESS;
}

CUresult cuMemGetAccess(unsigned long long *flags, const CUmemLocation *location,
                        CUdeviceptr address)
{
    ENTER_OR_RETURN(NEEDS_INIT);
    const region_t *region = region_find(address);
    if (!region || !reservation_find(address, 1) || location->type != CU_MEM_LOCATION_TYPE_DEVICE)
        return CUDA_ERROR_INVALID_VALUE;
    *flags = region->access >> location->id & 1 ? CU_MEM_ACCESS_FLAGS_PROT_READWRITE
                                                : CU_MEM_ACCESS_FLAGS_PROT_NONE;
    return CUDA_SUCCESS;
}

CUresult cuMemSetAccess(CUdeviceptr address, size_t size, const CUmemAccessDesc *access,
                        size_t count)
{
    ENTER_OR_RETURN(NEEDS_INIT);
    if (!is_whole_mappings(address, size))
        return violation(CUDA_ERROR_INVALID_VALUE, "access to %#llx, not whole mappings", address);
    CUresult result = CUDA_SUCCESS;
    for (CUdeviceptr end = address + size; address < end; address += region_find(address)->size) {
        for (size_t i = 0; i < count && result == CUDA_SUCCESS; i++)
            result = grant(region_find(address), &access[i]);
    }
    return result;
}
