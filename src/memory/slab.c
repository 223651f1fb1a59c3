#include "memory/slab.h"

#include <stdlib.h>

#include "base/log.h"
#include "base/util.h"

static LIST_HEAD(, slab) slabs = LIST_HEAD_INITIALIZER(slabs);
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* Memory is bound to a multicast object in that object's pages, which can be far larger. */
static void fit_multicast(slab_t *slab)
{
    const CUmulticastObjectProp properties = {
        .numDevices = 2,
        .size = round_up(slab->request.size, slab->granularity),
        .handleTypes = slab->request.handle_type,
    };
    size_t granularity;
    /* If this fails, so does the multicast set-up, which then says why. */
    if (CUDA_CALL(MulticastGetGranularity, &granularity, &properties,
                  CU_MULTICAST_GRANULARITY_MINIMUM) == SHUNT_OK)
        slab->granularity = max_size(slab->granularity, granularity);
}

static CUmemAllocationProp properties_of(const slab_request_t *request)
{
    return (CUmemAllocationProp){
        .type = CU_MEM_ALLOCATION_TYPE_PINNED,
        .requestedHandleTypes = request->handle_type,
        .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = request->gpu->device},
        /* Without it, an MPI or NCCL cannot register the memory with InfiniBand. */
        .allocFlags.gpuDirectRDMACapable = request->gpu->has_rdma,
    };
}

static shunt_status_t measure(slab_t *slab)
{
    const slab_request_t *request = &slab->request;
    const CUmemAllocationProp properties = properties_of(request);
    shunt_status_t status = CUDA_CALL(MemGetAllocationGranularity, &slab->granularity, &properties,
                                      CU_MEM_ALLOC_GRANULARITY_MINIMUM);
    if (status != SHUNT_OK)
        return status;
    if (request->for_multicast)
        fit_multicast(slab);
    slab->size = round_up(request->size, slab->granularity);
    return SHUNT_OK;
}

static shunt_status_t create(const slab_t *measured, slab_t **result)
{
    slab_t *slab = malloc(sizeof *slab);
    if (!slab)
        return log_no_memory("a segment");
    *slab = *measured;
    const CUmemAllocationProp properties = properties_of(&slab->request);
    shunt_status_t status = CUDA_CALL(MemCreate, &slab->handle, slab->size, &properties, 0);
    if (status != SHUNT_OK) {
        free(slab);
        return status;
    }
    LIST_INSERT_HEAD(&slabs, slab, link);
    *result = slab;
    return SHUNT_OK;
}

static slab_t *find_heap(const slab_t *measured)
{
    const slab_request_t *request = &measured->request;
    slab_t *slab;
    LIST_FOREACH (slab, &slabs, link) {
        if (slab->request.is_heap && slab->request.gpu == request->gpu &&
            slab->request.handle_type == request->handle_type &&
            slab->granularity >= measured->granularity)
            break;
    }
    return slab;
}

shunt_status_t slab_hold(const slab_request_t *request, slab_t **slab)
{
    slab_t measured = {.request = *request};
    shunt_status_t status = measure(&measured);
    if (status != SHUNT_OK)
        return status;
    pthread_mutex_lock(&lock);
    *slab = request->is_heap ? find_heap(&measured) : NULL;
    status = *slab ? SHUNT_OK : create(&measured, slab);
    if (*slab)
        (*slab)->holds++;
    pthread_mutex_unlock(&lock);
    return status;
}

void slab_drop(slab_t *slab)
{
    pthread_mutex_lock(&lock);
    if (--slab->holds == 0) {
        LIST_REMOVE(slab, link);
        CUDA_RELEASE(MemRelease, slab->handle);
        free(slab);
    }
    pthread_mutex_unlock(&lock);
}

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
