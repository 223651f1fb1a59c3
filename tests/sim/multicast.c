#include "multicast.h"

#include "device.h"
#include "handle.h"

#include <stdatomic.h>
#include <unistd.h>

enum { PATIENCE_MS = 20000 };

typedef struct {
    _Atomic int gpu_plus_one;
    _Atomic size_t bound;
    backing_name_t memory;
} member_t;

typedef struct {
    size_t size;
    int wanted;
    _Atomic int added;
    member_t members[SIM_MAX_MEMBERS];
} object_t;

/* This process's bindings, which hold their memory and their object. */
typedef struct binding {
    backing_t *object, *memory;
    member_t *member;
    LIST_ENTRY(binding) link;
} binding_t;

static LIST_HEAD(, binding) bindings = LIST_HEAD_INITIALIZER(bindings);

static size_t granularity(void)
{
    return (size_t)sim_option("SIM_MULTICAST_MIB", 2) << 20;
}

static object_t *object_of(CUmemGenericAllocationHandle handle)
{
    backing_t *backing = handle_backing(handle);
    return backing && backing->header->gpu == SWITCH ? (object_t *)backing->data : NULL;
}

static member_t *member_on(object_t *object, int gpu)
{
    for (int i = 0; i < object->wanted; i++) {
        if (object->members[i].gpu_plus_one == gpu + 1)
            return &object->members[i];
    }
    return NULL;
}

CUresult cuMulticastGetGranularity(size_t *bytes, const CUmulticastObjectProp *properties,
                                   CUmulticastGranularity_flags option)
{
    ENTER_OR_RETURN(NEEDS_INIT);
    (void)option;
    *bytes = granularity();
    if (!sim_option("SIM_NVLS", 0))
        return CUDA_ERROR_NOT_SUPPORTED;
    return properties->numDevices > 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMulticastCreate(CUmemGenericAllocationHandle *handle, const CUmulticastObjectProp *p)
{
    ENTER_OR_RETURN(NEEDS_INIT);
    if (!sim_option("SIM_NVLS", 0))
        return CUDA_ERROR_NOT_SUPPORTED;
    if (p->numDevices < 2 || p->numDevices > SIM_MAX_MEMBERS || p->size == 0 ||
        p->size % granularity() != 0 || p->flags != 0)
        return violation(CUDA_ERROR_INVALID_VALUE, "a multicast object is malformed");
    if (!handle_type_is_permitted((unsigned)p->handleTypes))
        return CUDA_ERROR_NOT_PERMITTED;
    if (world->used[SWITCH] >= sim_option("SIM_SLOTS", 128) * (int64_t)sizeof(object_t))
        return CUDA_ERROR_OUT_OF_MEMORY;
    backing_t *backing = backing_create(SWITCH, sizeof(object_t));
    *(object_t *)backing->data = (object_t){p->size, .wanted = (int)p->numDevices};
    backing->header->handle_types = (unsigned)p->handleTypes;
    *handle = handle_add(backing);
    return CUDA_SUCCESS;
}

CUresult cuMulticastAddDevice(CUmemGenericAllocationHandle handle, CUdevice device)
{
    ENTER_OR_RETURN(NEEDS_INIT);
    object_t *object = object_of(handle);
    if (!object || !device_is_valid(device) || member_on(object, device_gpu(device)))
        return violation(CUDA_ERROR_INVALID_DEVICE, "a device is added twice, or to no object");
    for (int i = 0; i < object->wanted; i++) {
        int vacant = 0;
        if (atomic_compare_exchange_strong(&object->members[i].gpu_plus_one, &vacant,
                                           device_gpu(device) + 1)) {
            object->added++;
            return CUDA_SUCCESS;
        }
    }
    return violation(CUDA_ERROR_INVALID_DEVICE, "a multicast object is given too many devices");
}

static CUresult await_members(const object_t *object)
{
    for (int waited = 0; object->added < object->wanted; waited++) {
        if (waited == PATIENCE_MS)
            return violation(CUDA_ERROR_TIMEOUT, "a bind or a map would have blocked for ever");
        usleep(1000);
    }
    return CUDA_SUCCESS;
}

CUresult cuMulticastBindMem(CUmemGenericAllocationHandle handle, size_t offset,
                            CUmemGenericAllocationHandle memory_handle, size_t memory_offset,
                            size_t size, unsigned long long flags)
{
    ENTER_OR_RETURN(NEEDS_INIT);
    object_t *object = object_of(handle);
    backing_t *memory = handle_backing(memory_handle);
    if (offset != 0 || memory_offset != 0)
        return violation(CUDA_ERROR_NOT_SUPPORTED, "binds at an offset are not simulated");
    if (!object || !memory || flags != 0 || size == 0 || size % granularity() != 0 ||
        size > object->size || size > memory->header->size ||
        memory->header->handle_types != handle_backing(handle)->header->handle_types)
        return violation(CUDA_ERROR_INVALID_VALUE, "a bind of %zu bytes is malformed", size);
    CUresult result = await_members(object);
    member_t *member = member_on(object, memory->header->gpu);
    if (result != CUDA_SUCCESS || !member || member->bound)
        return violation(CUDA_ERROR_INVALID_DEVICE, "a bind is not a member's first");

    binding_t *binding = allocate(sizeof *binding);
    *binding = (binding_t){handle_backing(handle), memory, .member = member};
    binding->object->holds++;
    memory->holds++;
    member->memory = backing_name(memory);
    member->bound = size;
    LIST_INSERT_HEAD(&bindings, binding, link);
    count_object(SIM_BINDINGS, 1);
    return CUDA_SUCCESS;
}

CUresult cuMulticastUnbind(CUmemGenericAllocationHandle handle, CUdevice device, size_t offset,
                           size_t size)
{
    ENTER_OR_RETURN(NEEDS_INIT);
    object_t *object = object_of(handle);
    member_t *member =
        object && device_is_valid(device) ? member_on(object, device_gpu(device)) : NULL;
    binding_t *binding = LIST_FIRST(&bindings);
    while (binding && binding->member != member)
        binding = LIST_NEXT(binding, link);
    if (!binding || !member || offset != 0 || size != member->bound || binding->memory->holds == 1)
        return violation(CUDA_ERROR_INVALID_VALUE,
                         "an unbind is not of a bound range of live memory");
    member->bound = 0;
    LIST_REMOVE(binding, link);
    count_object(SIM_BINDINGS, -1);
    backing_drop(binding->memory);
    backing_drop(binding->object);
    free(binding);
    return CUDA_SUCCESS;
}

CUresult multicast_check_mapping(const backing_t *backing, CUdeviceptr address, size_t size)
{
    const object_t *object = (const object_t *)backing->data;
    if (size != object->size || address % granularity() != 0)
        return violation(CUDA_ERROR_INVALID_VALUE, "a multicast mapping is malformed");
    return await_members(object);
}

static backing_t *open_member(region_t *view, const object_t *object, int index)
{
    pthread_mutex_lock(&driver_lock);
    if (!view->members[index])
        view->members[index] = backing_open(object->members[index].memory);
    pthread_mutex_unlock(&driver_lock);
    return view->members[index];
}

int multicast_resolve(region_t *view, size_t offset, size_t bytes, void *words[])
{
    const object_t *object = (const object_t *)view->data;
    for (int i = 0; i < object->wanted; i++) {
        if (offset + bytes > object->members[i].bound)
            return 0;
        backing_t *memory = view->members[i] ? view->members[i] : open_member(view, object, i);
        if (!memory)
            return 0;
        words[i] = memory->data + offset;
    }
    return object->wanted;
}
