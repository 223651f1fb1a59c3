#include "memory/vmm.h"

#include "base/log.h"
#include "base/system.h"
#include "base/util.h"
#include "team/descriptors.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>

static LIST_HEAD(, slab) slabs = LIST_HEAD_INITIALIZER(slabs);
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* Memory is bound to a multicast object at that object's granularity, which can be far larger. */
static void fit_multicast(slab_t *slab)
{
    const CUmulticastObjectProp properties = {
        .numDevices = 2,
        .size = round_up(slab->request.size, slab->granularity),
        .handleTypes = slab->request.handle_type,
    };
    size_t granularity;
    /* If this fails, multicast_open() fails too, and reports the cause. */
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

static shunt_status_t compute_size(slab_t *slab)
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

static shunt_status_t create_slab(const slab_t *wanted, slab_t **result)
{
    slab_t *slab = malloc(sizeof *slab);
    if (!slab)
        return log_no_memory("a segment");
    *slab = *wanted;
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

static slab_t *find_heap(const slab_t *wanted)
{
    const slab_request_t *request = &wanted->request;
    slab_t *slab;
    LIST_FOREACH (slab, &slabs, link) {
        if (slab->request.is_heap && slab->request.gpu == request->gpu &&
            slab->request.handle_type == request->handle_type &&
            slab->granularity >= wanted->granularity)
            break;
    }
    return slab;
}

shunt_status_t slab_acquire(const slab_request_t *request, slab_t **slab)
{
    slab_t wanted = {.request = *request};
    shunt_status_t status = compute_size(&wanted);
    if (status != SHUNT_OK)
        return status;
    pthread_mutex_lock(&lock);
    *slab = request->is_heap ? find_heap(&wanted) : NULL;
    status = *slab ? SHUNT_OK : create_slab(&wanted, slab);
    if (*slab)
        (*slab)->references++;
    pthread_mutex_unlock(&lock);
    return status;
}

void slab_release(slab_t *slab)
{
    pthread_mutex_lock(&lock);
    if (--slab->references == 0) {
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

static shunt_status_t import_handle(handles_t *handles, int rank, void *shareable,
                                    CUmemAllocationHandleType type)
{
    shunt_status_t status =
        CUDA_CALL(MemImportFromShareableHandle, &handles->of[rank], shareable, type);
    handles->has[rank] = status == SHUNT_OK;
    return status;
}

static shunt_status_t export_handle(const team_t *team, const CUmemGenericAllocationHandle *mine,
                                    void *shareable, CUmemAllocationHandleType type,
                                    const char *consequence)
{
    shunt_status_t status =
        mine ? CUDA_CALL(MemExportToShareableHandle, shareable, *mine, type, 0) : SHUNT_OK;
    /* The driver does not promise close-on-exec, and a child's copy would keep the memory alive. */
    if (mine && status == SHUNT_OK && type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR &&
        fcntl(*(int *)shareable, F_SETFD, FD_CLOEXEC) != 0)
        status = log_system_failure("fcntl");
    return team_agree(team, status, consequence);
}

static shunt_status_t exchange_fabric_handles(const team_t *team,
                                              const CUmemGenericAllocationHandle *mine, bool wants,
                                              handles_t *handles, const char *consequence)
{
    struct {
        CUmemFabricHandle handle;
        bool is_present;
    } all[MAX_RANKS], own = {.is_present = mine != NULL};
    shunt_status_t status =
        export_handle(team, mine, &own.handle, CU_MEM_HANDLE_TYPE_FABRIC, consequence);
    if (status == SHUNT_OK)
        status = team_allgather(team, &own, all, sizeof own);
    if (status != SHUNT_OK)
        return status;
    for (int rank = 0; rank < team->size && wants && status == SHUNT_OK; rank++) {
        if (rank != team->rank && all[rank].is_present)
            status = import_handle(handles, rank, &all[rank].handle, CU_MEM_HANDLE_TYPE_FABRIC);
    }
    return team_agree(team, status, consequence);
}

static shunt_status_t exchange_descriptors(const team_t *team,
                                           const CUmemGenericAllocationHandle *mine, bool wants,
                                           handles_t *handles, const char *consequence)
{
    const CUmemAllocationHandleType type = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
    int own = -1, fds[MAX_RANKS];
    shunt_status_t status = export_handle(team, mine, &own, type, consequence);
    if (status == SHUNT_OK)
        status = descriptors_exchange(team, own, wants, fds, consequence);
    system_close(&own);
    if (status != SHUNT_OK)
        return status;
    for (int rank = 0; rank < team->size && status == SHUNT_OK; rank++) {
        if (fds[rank] >= 0)
            status = import_handle(handles, rank, (void *)(intptr_t)fds[rank], type);
    }
    descriptors_close(team, fds);
    return team_agree(team, status, consequence);
}

shunt_status_t handles_exchange(const team_t *team, CUmemAllocationHandleType type,
                                const CUmemGenericAllocationHandle *mine, bool wants,
                                handles_t *handles, const char *consequence)
{
    *handles = (handles_t){0};
    shunt_status_t status = (type == CU_MEM_HANDLE_TYPE_FABRIC
                                 ? exchange_fabric_handles
                                 : exchange_descriptors)(team, mine, wants, handles, consequence);
    if (status != SHUNT_OK)
        handles_release(handles);
    return status;
}

void handles_release(handles_t *handles)
{
    for (int rank = 0; rank < MAX_RANKS; rank++) {
        if (handles->has[rank])
            CUDA_RELEASE(MemRelease, handles->of[rank]);
        handles->has[rank] = false;
    }
}

const char multicast_consequence[] = "these GPUs go without multicast (is the fabric manager "
                                     "running, and has the switch a free slot?)";

static atomic_int open_multicasts;

/*
 * A full switch and a broken fabric both report that memory has run out. If multicast already works
 * in this process, the switch is full, which needs no warning.
 */
static shunt_status_t agree_on_multicast(const team_t *team, shunt_status_t mine)
{
    bool is_full = mine == SHUNT_ERROR_NO_MEMORY && open_multicasts > 0;
    return team_agree(team, mine, is_full ? NULL : multicast_consequence);
}

static shunt_status_t create_multicast(multicast_t *multicast,
                                       const CUmulticastObjectProp *properties)
{
    size_t granularity;
    shunt_status_t status = CUDA_CALL(MulticastGetGranularity, &granularity, properties,
                                      CU_MULTICAST_GRANULARITY_MINIMUM);
    if (status != SHUNT_OK)
        return status;
    if (properties->size % granularity != 0)
        return log_failure(SHUNT_ERROR_DRIVER, "multicast needs a multiple of %zu bytes, not %zu",
                           granularity, properties->size);
    status = CUDA_CALL(MulticastCreate, &multicast->handle, properties);
    multicast->has_handle = status == SHUNT_OK;
    return status;
}

static shunt_status_t create_and_share(multicast_t *multicast, const team_t *team,
                                       CUmemAllocationHandleType type, size_t size)
{
    const CUmulticastObjectProp properties = {(unsigned)team->size, size, type, 0};
    bool creates = team->rank == 0;
    handles_t handles;
    shunt_status_t status =
        agree_on_multicast(team, creates ? create_multicast(multicast, &properties) : SHUNT_OK);
    if (status == SHUNT_OK)
        status = handles_exchange(team, type, creates ? &multicast->handle : NULL, !creates,
                                  &handles, multicast_consequence);
    if (status == SHUNT_OK && !creates) {
        multicast->handle = handles.of[0];
        multicast->has_handle = true;
    }
    return status;
}

static shunt_status_t bind_and_map(multicast_t *multicast, const slab_t *slab, size_t size)
{
    shunt_status_t status =
        CUDA_CALL(MulticastBindMem, multicast->handle, 0, slab->handle, 0, size, 0);
    if (status != SHUNT_OK)
        return status;
    multicast->bound = size;
    status = range_reserve(&multicast->view, 1, size, slab->granularity);
    return status == SHUNT_OK
               ? range_map(&multicast->view, 0, multicast->handle, size, multicast->device)
               : status;
}

static void release_multicast(multicast_t *multicast)
{
    if (multicast->bound)
        CUDA_RELEASE(MulticastUnbind, multicast->handle, multicast->device, 0, multicast->bound);
    range_close(&multicast->view);
    if (multicast->has_handle)
        CUDA_RELEASE(MemRelease, multicast->handle);
    *multicast = (multicast_t){0};
}

shunt_status_t multicast_open(multicast_t *multicast, const team_t *team, const slab_t *slab,
                              size_t size)
{
    *multicast = (multicast_t){.device = slab->request.gpu->device};
    shunt_status_t status = create_and_share(multicast, team, slab->request.handle_type, size);
    /* Binding and mapping block until every device is added, so the ranks first agree on that. */
    if (status == SHUNT_OK)
        status = agree_on_multicast(
            team, CUDA_CALL(MulticastAddDevice, multicast->handle, multicast->device));
    if (status == SHUNT_OK)
        status = agree_on_multicast(team, bind_and_map(multicast, slab, size));
    if (status == SHUNT_OK)
        open_multicasts++;
    else
        release_multicast(multicast);
    return status;
}

void multicast_close(multicast_t *multicast)
{
    open_multicasts -= multicast->has_handle;
    release_multicast(multicast);
}
