/*
 * Linked with the library's own objects, this lets the nvls route run on one GPU without a switch,
 * under MPS. It swaps in kernels whose multimem primitives are loops, and changes the driver's
 * table so that each rank seems to have a GPU of its own, with multicast.
 */
#include "driver/cuda.h"
#include "kernels/embed.h"
#include "views.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

/* The linker's --wrap gives these their names. */
EMBED_FILE(__wrap_kernel_image, "tests/gpu/switchless.fatbin");
EMBED_FILE(__wrap_exchange_image, "tests/gpu/switchless_exchange.fatbin");
bool driver_is_loaded(void) __asm__("__real_cuda_is_loaded");
bool load_and_disguise(void) __asm__("__wrap_cuda_is_loaded");

#define PAGE ((size_t)2 << 20)

enum { MAX_MODULES = 16 };

static cuda_t real;
static CUmodule modules[MAX_MODULES]; /* The MPI calls have two, as has each stream team. */
static view_t views[MAX_VIEWS];

/* A set-up is never interleaved with another in the tests that use this. */
static struct {
    CUdeviceptr base;
    size_t size;
} latest_range, bound_range;
static CUmemGenericAllocationHandle object;

static CUresult get_uuid(CUuuid *uuid, CUdevice device)
{
    pid_t pid = getpid();
    CUresult result = real.DeviceGetUuid(uuid, device);
    memcpy(uuid, &pid, sizeof pid);
    return result;
}

static CUresult get_attribute(int *value, CUdevice_attribute attribute, CUdevice device)
{
    CUresult result = real.DeviceGetAttribute(value, attribute, device);
    *value = attribute == CU_DEVICE_ATTRIBUTE_MULTICAST_SUPPORTED ? 1 : *value;
    return result;
}

static CUresult publish_views(void)
{
    PFN_cuModuleGetGlobal_v3020 get_global;
    *(void **)&get_global = dlsym(RTLD_DEFAULT, "cuModuleGetGlobal_v2");
    CUresult result = CUDA_SUCCESS;
    for (int i = 0; i < MAX_MODULES && result == CUDA_SUCCESS; i++) {
        CUdeviceptr table = 0;
        if (!modules[i])
            continue;
        result = get_global(&table, NULL, modules[i], "switchless_views");
        if (result == CUDA_SUCCESS)
            result = real.MemcpyAsync(table, (CUdeviceptr)views, sizeof views, NULL);
    }
    return result == CUDA_SUCCESS ? real.StreamSynchronize(NULL) : result;
}

static bool replace_module(CUmodule old, CUmodule with)
{
    for (int i = 0; i < MAX_MODULES; i++) {
        if (modules[i] == old) {
            modules[i] = with;
            return true;
        }
    }
    return false;
}

static CUresult load_module(CUmodule *handle, const void *image)
{
    CUresult result = real.ModuleLoadData(handle, image);
    if (result != CUDA_SUCCESS)
        return result;
    return replace_module(NULL, *handle) ? publish_views() : CUDA_ERROR_OUT_OF_MEMORY;
}

static CUresult unload_module(CUmodule handle)
{
    replace_module(handle, NULL);
    return real.ModuleUnload(handle);
}

static CUresult get_granularity(size_t *granularity, const CUmulticastObjectProp *properties,
                                CUmulticastGranularity_flags option)
{
    (void)properties, (void)option;
    *granularity = PAGE;
    return CUDA_SUCCESS;
}

/* An ordinary allocation stands in for the object, so that it can be exported and released. */
static CUresult create_object(CUmemGenericAllocationHandle *handle, const CUmulticastObjectProp *p)
{
    const CUmemAllocationProp properties = {CU_MEM_ALLOCATION_TYPE_PINNED, p->handleTypes,
                                            .location.type = CU_MEM_LOCATION_TYPE_DEVICE};
    return real.MemCreate(handle, PAGE, &properties, 0);
}

static CUresult add_device(CUmemGenericAllocationHandle handle, CUdevice device)
{
    (void)handle, (void)device;
    return CUDA_SUCCESS;
}

static CUresult reserve(CUdeviceptr *base, size_t size, size_t alignment, CUdeviceptr hint,
                        unsigned long long flags)
{
    CUresult result = real.MemAddressReserve(base, size, alignment, hint, flags);
    latest_range.base = *base;
    latest_range.size = size;
    return result;
}

/* The segment that is being bound has the latest range. */
static CUresult bind(CUmemGenericAllocationHandle handle, size_t offset,
                     CUmemGenericAllocationHandle memory, size_t memory_offset, size_t size,
                     unsigned long long flags)
{
    (void)offset, (void)memory, (void)memory_offset, (void)size, (void)flags;
    bound_range = latest_range;
    object = handle;
    return CUDA_SUCCESS;
}

static CUresult unbind(CUmemGenericAllocationHandle handle, CUdevice device, size_t offset,
                       size_t size)
{
    (void)handle, (void)device, (void)offset, (void)size;
    return CUDA_SUCCESS;
}

static view_t *view_at(CUdeviceptr address)
{
    for (int i = 0; i < MAX_VIEWS; i++) {
        if (views[i].multicast == address)
            return &views[i];
    }
    return NULL;
}

/* Nothing is mapped at a multicast address, so an ordinary access to one faults. */
static CUresult map(CUdeviceptr address, size_t size, size_t offset,
                    CUmemGenericAllocationHandle handle, unsigned long long flags)
{
    if (!object || handle != object)
        return real.MemMap(address, size, offset, handle, flags);
    object = 0;
    view_t *view = view_at(0);
    if (!view)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *view = (view_t){address, size, bound_range.base, bound_range.size / size};
    return publish_views();
}

static CUresult set_access(CUdeviceptr address, size_t size, const CUmemAccessDesc *access,
                           size_t count)
{
    return view_at(address) ? CUDA_SUCCESS : real.MemSetAccess(address, size, access, count);
}

static CUresult unmap(CUdeviceptr address, size_t size)
{
    view_t *view = view_at(address);
    if (!view)
        return real.MemUnmap(address, size);
    *view = (view_t){0};
    return CUDA_SUCCESS;
}

static void disguise(void)
{
    real = cuda;
    cuda.DeviceGetUuid = get_uuid;
    cuda.DeviceGetAttribute = get_attribute;
    cuda.ModuleLoadData = load_module;
    cuda.ModuleUnload = unload_module;
    cuda.MulticastGetGranularity = get_granularity;
    cuda.MulticastCreate = create_object;
    cuda.MulticastAddDevice = add_device;
    cuda.MulticastBindMem = bind;
    cuda.MulticastUnbind = unbind;
    cuda.MemAddressReserve = reserve;
    cuda.MemMap = map;
    cuda.MemSetAccess = set_access;
    cuda.MemUnmap = unmap;
}

bool load_and_disguise(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    return driver_is_loaded() && pthread_once(&once, disguise) == 0;
}
