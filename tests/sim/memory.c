/* Allocations of every kind but VMM, and what the driver says of a pointer. */
#include "capture.h"
#include "context.h"
#include "device.h"
#include "region.h"
#include "stream.h"

#include <string.h>

static CUresult allocate_region(CUdeviceptr *address, size_t size, region_kind_t kind)
{
    CUcontext context = context_current();
    region_t region = {.kind = kind,
                       .size = size,
                       .context = kind == REGION_POOL ? NULL : context,
                       .device = context->device,
                       .access = device_bit(context->device)};
    if (size == 0)
        return CUDA_ERROR_INVALID_VALUE;
    if (kind == REGION_MALLOC || kind == REGION_POOL) {
        region.backing = backing_create(device_gpu(context->device), size);
        if (!region.backing)
            return CUDA_ERROR_OUT_OF_MEMORY;
    }
    *address = region_add(region)->base;
    return CUDA_SUCCESS;
}

/* A free waits for the context's work, as the real one does, except that of pool memory. */
static void await_users(CUdeviceptr address)
{
    const region_t *region = region_find(address);
    if (!region || region->kind != REGION_POOL)
        stream_drain_all(context_current());
}

static CUresult free_region(CUdeviceptr address, bool pinned)
{
    region_t *region = region_find(address);
    if (!region || region->base != address || region->kind > REGION_PINNED ||
        pinned != (region->kind == REGION_PINNED))
        return violation(CUDA_ERROR_INVALID_VALUE, "a free of %#llx, not an allocation", address);
    region_destroy(region);
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t size)
{
    ENTER_OR_RETURN(NEEDS_NO_CAPTURE);
    return allocate_region(address, size, REGION_MALLOC);
}

CUresult cuMemAllocManaged(CUdeviceptr *address, size_t size, unsigned flags)
{
    ENTER_OR_RETURN(NEEDS_NO_CAPTURE);
    if (flags != CU_MEM_ATTACH_GLOBAL && flags != CU_MEM_ATTACH_HOST)
        return violation(CUDA_ERROR_INVALID_VALUE, "%s with the flags %#x", __func__, flags);
    return allocate_region(address, size, REGION_MANAGED);
}

/* A graph's own allocations are not simulated. */
static CUresult check_uncaptured(CUstream handle, const char *function)
{
    CUstream stream = stream_resolve(handle);
    return stream ? capture_forbid(stream, function) : CUDA_ERROR_INVALID_HANDLE;
}

CUresult cuMemAllocAsync(CUdeviceptr *address, size_t size, CUstream stream)
{
    ENTER_OR_RETURN(NEEDS_CONTEXT);
    CUresult result = check_uncaptured(stream, __func__);
    return result == CUDA_SUCCESS ? allocate_region(address, size, REGION_POOL) : result;
}

CUresult cuMemPrefetchAsync_v2(CUdeviceptr address, size_t size, CUmemLocation location,
                               unsigned flags, CUstream stream)
{
    ENTER_OR_RETURN(NEEDS_CONTEXT);
    const region_t *region = region_find(address);
    if (!region || region->kind != REGION_MANAGED || flags != 0 ||
        location.type != CU_MEM_LOCATION_TYPE_DEVICE)
        return violation(CUDA_ERROR_INVALID_VALUE, "only a prefetch to a GPU is simulated");
    region_migrate(region, address, size);
    return check_uncaptured(stream, __func__);
}

CUresult cuMemFree(CUdeviceptr address)
{
    ENTER_OR_RETURN(NEEDS_NO_CAPTURE);
    await_users(address);
    return free_region(address, false);
}

/* It waits for its own stream, so that the books are right when it returns, and for no other. */
CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream)
{
    ENTER_OR_RETURN(NEEDS_CONTEXT);
    CUresult result = check_uncaptured(stream, __func__);
    if (result != CUDA_SUCCESS)
        return result;
    stream_drain(stream_resolve(stream));
    return free_region(address, false);
}

CUresult cuMemHostAlloc(void **host, size_t size, unsigned flags)
{
    ENTER_OR_RETURN(NEEDS_NO_CAPTURE);
    if (flags & ~(unsigned)(CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP |
                            CU_MEMHOSTALLOC_WRITECOMBINED))
        return violation(CUDA_ERROR_INVALID_VALUE, "%s with the flags %#x", __func__, flags);
    CUdeviceptr address = 0;
    CUresult result = allocate_region(&address, size, REGION_PINNED);
    *host = (void *)address;
    return result;
}

CUresult cuMemAllocHost(void **host, size_t size)
{
    return cuMemHostAlloc(host, size, 0);
}

CUresult cuMemFreeHost(void *host)
{
    ENTER_OR_RETURN(NEEDS_NO_CAPTURE);
    await_users((CUdeviceptr)host);
    return free_region((CUdeviceptr)host, true);
}

static bool overlaps_registration(uintptr_t host, size_t size)
{
    const region_t *region;
    LIST_FOREACH (region, &regions, link) {
        uintptr_t start = (uintptr_t)region->data;
        if (region->kind == REGION_REGISTERED && start < host + size && host < start + region->size)
            return true;
    }
    return false;
}

CUresult cuMemHostRegister(void *host, size_t size, unsigned flags)
{
    ENTER_OR_RETURN(NEEDS_NO_CAPTURE);
    if (flags & ~(unsigned)(CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP))
        return violation(CUDA_ERROR_NOT_SUPPORTED, "registration flags %#x are not simulated",
                         flags);
    if (!host || size == 0 || address_is_device((CUdeviceptr)host))
        return violation(CUDA_ERROR_INVALID_VALUE, "%p is no pageable memory to register", host);
    if (overlaps_registration((uintptr_t)host, size))
        return violation(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED, "%p is registered twice", host);
    region_add((region_t){.kind = REGION_REGISTERED,
                          .size = size,
                          .data = host,
                          .context = context_current(),
                          .access = flags & CU_MEMHOSTREGISTER_DEVICEMAP});
    return CUDA_SUCCESS;
}

CUresult cuMemHostUnregister(void *host)
{
    ENTER_OR_RETURN(NEEDS_NO_CAPTURE);
    stream_drain_all(context_current());
    region_t *region = region_find_registered(host);
    if (!region || region->data != host)
        return violation(CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED, "%p is not registered", host);
    region_destroy(region);
    return CUDA_SUCCESS;
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr *address, void *host, unsigned flags)
{
    ENTER_OR_RETURN(NEEDS_CONTEXT);
    region_t *region = region_find((CUdeviceptr)host);
    if (!region || region->kind != REGION_PINNED)
        region = region_find_registered(host);
    if (flags != 0 || !region || !region->access)
        return violation(CUDA_ERROR_INVALID_VALUE, "%p is not mapped for the device", host);
    *address = region->base + (CUdeviceptr)((char *)host - region->data);
    return CUDA_SUCCESS;
}

CUresult cuMemGetInfo(size_t *free_bytes, size_t *total_bytes)
{
    ENTER_OR_RETURN(NEEDS_CONTEXT);
    *total_bytes = GPU_MEMORY;
    *free_bytes = (size_t)(GPU_MEMORY - world->used[device_gpu(context_current()->device)]);
    return CUDA_SUCCESS;
}

CUresult cuMemGetAddressRange(CUdeviceptr *base, size_t *size, CUdeviceptr address)
{
    ENTER_OR_RETURN(NEEDS_CONTEXT);
    const region_t *region = region_find(address);
    if (region && base)
        *base = region->base;
    if (region && size)
        *size = region->size;
    return region ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

/* What lies at an address. One that is reserved but not mapped has only the reservation. */
typedef struct {
    const region_t *region;
    const reservation_t *reservation;
} pointee_t;

static pointee_t pointee_at(CUdeviceptr address)
{
    const region_t *region = region_find(address);
    return (pointee_t){region ? region : region_find_registered((void *)address),
                       reservation_find(address, 1)};
}

/*
 * The range of VMM memory is its whole reservation, mapped or not. Of an unknown address the real
 * driver leaves the value as it was, although cuda.h promises NULL.
 */
static void get_range(void *value, CUpointer_attribute attribute, pointee_t at)
{
    if (!at.reservation && !at.region)
        return;
    if (attribute == CU_POINTER_ATTRIBUTE_RANGE_START_ADDR)
        *(CUdeviceptr *)value = at.reservation ? at.reservation->base : at.region->base;
    else
        *(size_t *)value = at.reservation ? at.reservation->size : at.region->size;
}

/* GPU memory is mapped in whole granules, so a mapping says nothing of an allocation's end. */
static size_t mapping_size(const region_t *region)
{
    return region->backing ? (region->size + GRANULE - 1) / GRANULE * GRANULE : region->size;
}

static CUmemoryPool pool_of(const region_t *region)
{
    static char pools[MAX_DEVICES];
    return region->kind == REGION_POOL ? (CUmemoryPool)&pools[region->device] : NULL;
}

static CUmemorytype type_of(const region_t *region)
{
    bool on_host = region->kind == REGION_PINNED || region->kind == REGION_REGISTERED;
    return on_host ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
}

/* Where nothing is mapped, every attribute but the range is 0. */
static CUresult get_attribute(void *value, CUpointer_attribute attribute, pointee_t at)
{
    static const region_t unknown = {.kind = REGION_PINNED};
    const region_t *r = at.region ? at.region : &unknown;
    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        *(unsigned *)value = at.region ? type_of(r) : 0;
        break;
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
        *(unsigned *)value = r->kind == REGION_MANAGED;
        break;
    case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
        *(unsigned *)value = r->kind == REGION_MALLOC;
        break;
    case CU_POINTER_ATTRIBUTE_MAPPED:
        *(unsigned *)value = at.region != NULL;
        break;
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        *(int *)value = r->device;
        break;
    case CU_POINTER_ATTRIBUTE_CONTEXT:
        *(CUcontext *)value = r->context;
        break;
    case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE:
        *(CUmemoryPool *)value = pool_of(r);
        break;
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
        *(uint64_t *)value = r->id;
        break;
    case CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR:
        *(CUdeviceptr *)value = r->base;
        break;
    case CU_POINTER_ATTRIBUTE_MAPPING_SIZE:
        *(size_t *)value = mapping_size(r);
        break;
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
        get_range(value, attribute, at);
        break;
    default:
        return violation(CUDA_ERROR_NOT_SUPPORTED, "pointer attribute %d is not simulated",
                         attribute);
    }
    return CUDA_SUCCESS;
}

static bool applies_to_reservations(CUpointer_attribute attribute)
{
    return attribute == CU_POINTER_ATTRIBUTE_RANGE_START_ADDR ||
           attribute == CU_POINTER_ATTRIBUTE_RANGE_SIZE || attribute == CU_POINTER_ATTRIBUTE_MAPPED;
}

CUresult cuPointerGetAttribute(void *value, CUpointer_attribute attribute, CUdeviceptr address)
{
    ENTER_OR_RETURN(NEEDS_INIT);
    pointee_t at = pointee_at(address);
    bool is_known = at.region || (at.reservation && applies_to_reservations(attribute));
    return is_known ? get_attribute(value, attribute, at) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *attributes, void **values,
                                CUdeviceptr address)
{
    ENTER_OR_RETURN(NEEDS_INIT);
    pointee_t at = pointee_at(address);
    CUresult result = CUDA_SUCCESS;
    for (unsigned i = 0; i < count && result == CUDA_SUCCESS; i++)
        result = get_attribute(values[i], attributes[i], at);
    return result;
}
