#include "handle.h"

#include "device.h"
#include "region.h"

#include <fcntl.h>
#include <string.h>

enum { LINUX_TYPES = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR | CU_MEM_HANDLE_TYPE_FABRIC };

typedef struct handle {
    CUmemGenericAllocationHandle number;
    backing_t *backing;
    LIST_ENTRY(handle) link;
} handle_t;

static LIST_HEAD(, handle) handles = LIST_HEAD_INITIALIZER(handles);

bool handle_type_is_permitted(unsigned types)
{
    return !(types & CU_MEM_HANDLE_TYPE_FABRIC) || sim_option("SIM_FABRIC", 0);
}

CUmemGenericAllocationHandle handle_add(backing_t *backing)
{
    static CUmemGenericAllocationHandle last;
    handle_t *handle = allocate(sizeof *handle);
    *handle = (handle_t){.number = ++last, .backing = backing};
    LIST_INSERT_HEAD(&handles, handle, link);
    count_object(SIM_HANDLES, 1);
    return handle->number;
}

static handle_t *find(CUmemGenericAllocationHandle number)
{
    handle_t *handle;
    LIST_FOREACH (handle, &handles, link) {
        if (handle->number == number)
            return handle;
    }
    violation(CUDA_ERROR_INVALID_VALUE, "allocation handle %llu is not live", number);
    return NULL;
}

backing_t *handle_backing(CUmemGenericAllocationHandle number)
{
    handle_t *handle = find(number);
    return handle ? handle->backing : NULL;
}

static bool are_valid(const CUmemAllocationProp *properties)
{
    return properties->type == CU_MEM_ALLOCATION_TYPE_PINNED &&
           properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE &&
           device_is_valid(properties->location.id) &&
           !(properties->requestedHandleTypes & ~(unsigned)LINUX_TYPES);
}

CUresult cuMemGetAllocationGranularity(size_t *granularity, const CUmemAllocationProp *properties,
                                       CUmemAllocationGranularity_flags option)
{
    ENTER_OR_RETURN(NEEDS_INIT);
    (void)option;
    *granularity = GRANULE;
    return are_valid(properties) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size,
                     const CUmemAllocationProp *properties, unsigned long long flags)
{
    ENTER_OR_RETURN(NEEDS_INIT);
    if (!are_valid(properties) || size == 0 || size % GRANULE != 0 || flags != 0)
        return violation(CUDA_ERROR_INVALID_VALUE, "cuMemCreate of %zu bytes is malformed", size);
    if (properties->allocFlags.gpuDirectRDMACapable && !sim_option("SIM_RDMA", 1))
        return violation(CUDA_ERROR_INVALID_DEVICE, "memory for RDMA on a GPU that has none");
    if (!properties->allocFlags.gpuDirectRDMACapable && sim_option("SIM_RDMA", 1) &&
        fault_count() == 0 && is_in_library(__builtin_return_address(0)))
        violation(CUDA_SUCCESS, "the library's memory could not be registered with InfiniBand");
    if (!handle_type_is_permitted(properties->requestedHandleTypes))
        return CUDA_ERROR_NOT_PERMITTED;
    backing_t *backing = backing_create(device_gpu(properties->location.id), size);
    if (!backing)
        return CUDA_ERROR_OUT_OF_MEMORY;
    backing->header->handle_types = properties->requestedHandleTypes;
    *handle = handle_add(backing);
    return CUDA_SUCCESS;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle number)
{
    ENTER_OR_RETURN(NEEDS_INIT);
    handle_t *handle = find(number);
    if (!handle)
        return CUDA_ERROR_INVALID_VALUE;
    LIST_REMOVE(handle, link);
    count_object(SIM_HANDLES, -1);
    backing_drop(handle->backing);
    free(handle);
    return CUDA_SUCCESS;
}

static bool is_one_type(CUmemAllocationHandleType type)
{
    return type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR || type == CU_MEM_HANDLE_TYPE_FABRIC;
}

CUresult cuMemExportToShareableHandle(void *shareable, CUmemGenericAllocationHandle handle,
                                      CUmemAllocationHandleType type, unsigned long long flags)
{
    ENTER_OR_RETURN(NEEDS_INIT);
    const backing_t *backing = handle_backing(handle);
    if (!backing || flags != 0 || !is_one_type(type) || !(backing->header->handle_types & type))
        return violation(CUDA_ERROR_INVALID_VALUE, "an export as a type that was not requested");
    if (type == CU_MEM_HANDLE_TYPE_FABRIC) {
        backing_name_t name = backing_name(backing);
        memcpy(memset(shareable, 0, sizeof(CUmemFabricHandle)), &name, sizeof name);
        return CUDA_SUCCESS;
    }
    *(int *)shareable = fcntl(backing->fd, F_DUPFD_CLOEXEC, 0);
    return *(int *)shareable >= 0 ? CUDA_SUCCESS : CUDA_ERROR_OPERATING_SYSTEM;
}

/* A fault that only a known-answer check can find: the import succeeds, with other memory. */
static backing_t *open_fabric(const void *shareable)
{
    backing_name_t name;
    memcpy(&name, shareable, sizeof name);
    backing_t *backing = backing_open(name);
    if (!backing || backing->header->gpu == SWITCH || !sim_option("SIM_WRONG_FABRIC_MEMORY", 0))
        return backing;
    backing_t *other = backing_create(backing->header->gpu, backing->header->size);
    backing_drop(backing);
    return other;
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle *handle, void *shareable,
                                        CUmemAllocationHandleType type)
{
    ENTER_OR_RETURN(NEEDS_INIT);
    bool by_fabric = type == CU_MEM_HANDLE_TYPE_FABRIC;
    if (!is_one_type(type))
        return violation(CUDA_ERROR_INVALID_VALUE, "an import of the handle type %#x", type);
    if (!handle_type_is_permitted(type))
        return CUDA_ERROR_NOT_PERMITTED;
    backing_t *backing =
        by_fabric ? open_fabric(shareable) : backing_from_fd((int)(intptr_t)shareable);
    if (!backing)
        return violation(CUDA_ERROR_INVALID_VALUE, "an import of what is not exported");
    int host = backing->header->host;
    if (by_fabric ? sim_clique(host) != sim_clique(sim_host()) : host != sim_host()) {
        backing_drop(backing);
        return violation(CUDA_ERROR_INVALID_VALUE,
                         "a handle came from a host that it cannot leave");
    }
    *handle = handle_add(backing);
    return CUDA_SUCCESS;
}
