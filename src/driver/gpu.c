#include "driver/gpu.h"

#include "base/log.h"
#include "base/wait.h"
#include "config/settings.h"
#include "driver/pointer.h"

#include <stdlib.h>

static gpu_t *gpus;
static _Atomic uint32_t last_serial;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* An older driver fails on attributes that it does not know, which counts as false. */
static bool has_attribute(const gpu_t *gpu, CUdevice_attribute attribute)
{
    int value = 0;
    return cuda.DeviceGetAttribute(&value, attribute, gpu->device) == CUDA_SUCCESS && value;
}

/* A green context has only some of its device's SMs. */
static void limit_multiprocessors(gpu_t *gpu)
{
    CUdevResource own;
    if (cuda.has_green &&
        cuda.CtxGetDevResource(gpu->context, &own, CU_DEV_RESOURCE_TYPE_SM) == CUDA_SUCCESS &&
        own.sm.smCount > 0 && (int)own.sm.smCount < gpu->multiprocessors)
        gpu->multiprocessors = (int)own.sm.smCount;
}

static shunt_status_t query_device(gpu_t *gpu, int ordinal)
{
    shunt_status_t status = CUDA_CALL(DeviceGet, &gpu->device, ordinal);
    if (status == SHUNT_OK)
        status = CUDA_CALL(DeviceGetUuid, &gpu->uuid, gpu->device);
    if (status == SHUNT_OK)
        status = CUDA_CALL(DeviceGetAttribute, &gpu->multiprocessors,
                           CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, gpu->device);
    if (status == SHUNT_OK)
        status = CUDA_CALL(DeviceTotalMem, &gpu->memory_bytes, gpu->device);
    /* Bulk copies have no attribute, but every GPU with clusters has them. */
    if (status == SHUNT_OK && cuda.has_bulk &&
        has_attribute(gpu, CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH))
        status = CUDA_CALL(DeviceGetAttribute, &gpu->bulk_shared_bytes,
                           CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, gpu->device);
    limit_multiprocessors(gpu);
    gpu->has_multicast =
        cuda.has_multicast && has_attribute(gpu, CU_DEVICE_ATTRIBUTE_MULTICAST_SUPPORTED);
    gpu->has_mps = has_attribute(gpu, CU_DEVICE_ATTRIBUTE_MPS_ENABLED);
    gpu->has_rdma = has_attribute(gpu, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED);
    gpu->has_fabric_handles = has_attribute(gpu, CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_FABRIC_SUPPORTED);
    return status;
}

shunt_status_t gpu_create_stream(CUstream *result, unsigned flags)
{
    int lowest, highest;
    CUstream stream;
    shunt_status_t status = CUDA_CALL(CtxGetStreamPriorityRange, &lowest, &highest);
    if (status == SHUNT_OK)
        status = CUDA_CALL(StreamCreateWithPriority, &stream, flags, highest);
    if (status == SHUNT_OK)
        *result = stream;
    return status;
}

static shunt_status_t create_streams(gpu_t *gpu)
{
    const bool follows = settings()->wait_default_stream && !gpu_is_background(gpu);
    unsigned flags = follows ? CU_STREAM_DEFAULT : CU_STREAM_NON_BLOCKING;
    CUevent event = NULL;
    shunt_status_t status = gpu_create_stream(&gpu->stream, flags);
    if (status == SHUNT_OK)
        status = gpu_create_stream(&gpu->barrier_stream, CU_STREAM_NON_BLOCKING);
    if (status == SHUNT_OK)
        status = CUDA_CALL(EventCreate, &event, CU_EVENT_DISABLE_TIMING);
    gpu->default_stream_event = status == SHUNT_OK ? event : NULL;
    return status;
}

static shunt_status_t create_counter(gpu_t *gpu)
{
    const size_t bytes = 3 * sizeof(uint32_t);
    CUdeviceptr counter;
    shunt_status_t status = CUDA_CALL(MemAlloc, &counter, bytes);
    if (status != SHUNT_OK)
        return status;
    gpu->counter = counter;
    gpu->counter_id = pointer_query(counter).id;
    status = CUDA_CALL(MemsetD8Async, counter, 0, bytes, gpu->barrier_stream);
    return status == SHUNT_OK ? CUDA_CALL(StreamSynchronize, gpu->barrier_stream) : status;
}

static void close_stream(CUstream stream)
{
    if (!stream)
        return;
    CUDA_RELEASE(StreamSynchronize, stream);
    CUDA_RELEASE(StreamDestroy, stream);
}

/* Frees everything except the gpu_t itself, which teams may still point to. */
static void destroy_contents(gpu_t *gpu, bool alive)
{
    if (alive) {
        close_stream(gpu->stream);
        close_stream(gpu->barrier_stream);
    }
    if (alive && gpu->default_stream_event)
        CUDA_RELEASE(EventDestroy, gpu->default_stream_event);
    for (int i = GPU_MAX_RESOURCES - 1; i >= 0; i--) {
        const gpu_resource_t *kind = gpu->resources[i].kind;
        if (!kind)
            continue;
        gpu->resources[i].kind = NULL;
        kind->destroy(gpu->resources[i].state, alive);
        free(gpu->resources[i].state);
    }
    if (alive && gpu->counter)
        CUDA_RELEASE(MemFree, gpu->counter);
    gpu->dead = true;
}

static shunt_status_t create(CUcontext context, int ordinal, gpu_t *foreground, gpu_t **result)
{
    gpu_t *gpu = malloc(sizeof *gpu);
    if (!gpu)
        return log_no_memory("a GPU's state");
    *gpu = (gpu_t){.context = context,
                   .foreground = foreground,
                   .serial = ++last_serial,
                   .resources_lock = PTHREAD_MUTEX_INITIALIZER};

    shunt_status_t status = query_device(gpu, ordinal);
    if (status == SHUNT_OK)
        status = create_streams(gpu);
    if (status == SHUNT_OK)
        status = create_counter(gpu);
    if (status != SHUNT_OK) {
        destroy_contents(gpu, true);
        free(gpu);
        return status;
    }
    *result = gpu;
    return SHUNT_OK;
}

shunt_status_t gpu_open(CUcontext context, int ordinal, gpu_t **gpu)
{
    return create(context, ordinal, NULL, gpu);
}

bool gpu_is_alive(const gpu_t *gpu)
{
    return pointer_is_alive(gpu->counter, gpu->counter_id);
}

static gpu_t *find(CUcontext context)
{
    for (gpu_t *gpu = gpus; gpu; gpu = gpu->next) {
        if (!gpu->dead && !gpu_is_background(gpu) && gpu->context == context && gpu_is_alive(gpu))
            return gpu;
    }
    return NULL;
}

static void clean_up_dead(void)
{
    for (gpu_t *gpu = gpus; gpu; gpu = gpu->next) {
        if (!gpu->dead && !gpu_is_alive(gpu))
            destroy_contents(gpu, false);
    }
}

shunt_status_t gpu_get(CUcontext context, int ordinal, gpu_t **gpu)
{
    shunt_status_t status = SHUNT_OK;
    pthread_mutex_lock(&lock);
    *gpu = find(context);
    if (!*gpu) {
        clean_up_dead();
        status = gpu_open(context, ordinal, gpu);
        if (*gpu) {
            (*gpu)->next = gpus;
            gpus = *gpu;
        }
    }
    pthread_mutex_unlock(&lock);
    return status;
}

/* It precedes its foreground in the list, and so is closed before the resources that they share. */
shunt_status_t gpu_get_background(gpu_t *foreground, gpu_t **gpu)
{
    *gpu = foreground->background;
    if (*gpu)
        return SHUNT_OK;
    const shunt_status_t status = create(foreground->context, foreground->device, foreground, gpu);
    if (!*gpu)
        return status;
    pthread_mutex_lock(&lock);
    (*gpu)->next = gpus;
    gpus = *gpu;
    foreground->background = *gpu;
    pthread_mutex_unlock(&lock);
    return SHUNT_OK;
}

bool gpu_enter(const gpu_t *gpu, context_scope_t *scope)
{
    return gpu_is_alive(gpu) && context_enter(gpu->context, scope) == SHUNT_OK;
}

/* Below this size the driver uploads by way of the SMs, unless the copy has several rows. */
#define LEAST_PLAIN_UPLOAD (64 * KIB)

shunt_status_t gpu_enqueue_upload(CUdeviceptr to, uintptr_t from, size_t bytes, CUstream stream)
{
    if (bytes >= LEAST_PLAIN_UPLOAD || bytes < 2)
        return CUDA_CALL(MemcpyAsync, to, from, bytes, stream);
    const size_t width = bytes / 2;
    shunt_status_t status = gpu_enqueue_copy_2d(to, width, from, width, width, 2, stream);
    if (status == SHUNT_OK && bytes % 2)
        status = gpu_enqueue_copy_2d(to + bytes - 2, 1, from + bytes - 2, 1, 1, 2, stream);
    return status;
}

shunt_status_t gpu_copy(const gpu_t *gpu, uintptr_t to, uintptr_t from, size_t bytes,
                        const progress_t *progress)
{
    shunt_status_t status = CUDA_CALL(MemcpyAsync, to, from, bytes, gpu->barrier_stream);
    /*
     * Wait even if the copy failed: the caller then frees memory that earlier work may still use.
     */
    shunt_status_t waited = context_wait(gpu->barrier_stream, progress);
    return status != SHUNT_OK ? status : waited;
}

/* Another thread may record the event again, which can only make the wait longer. */
CUresult gpu_mark_default_stream(const gpu_t *gpu)
{
    return gpu ? cuda.EventRecord(gpu->default_stream_event, gpu->stream) : CUDA_SUCCESS;
}

CUresult gpu_poll_default_stream(const gpu_t *gpu)
{
    return gpu ? cuda.EventQuery(gpu->default_stream_event) : cuda.StreamQuery(CU_STREAM_LEGACY);
}

typedef struct {
    const gpu_t *gpu;
    CUresult result;
} default_stream_poll_t;

static bool has_passed_mark(void *argument)
{
    default_stream_poll_t *poll = argument;
    poll->result = gpu_poll_default_stream(poll->gpu);
    return poll->result != CUDA_ERROR_NOT_READY;
}

shunt_status_t gpu_await_default_stream(const gpu_t *gpu, const progress_t *progress)
{
    default_stream_poll_t poll = {gpu, gpu_mark_default_stream(gpu)};
    if (poll.result == CUDA_SUCCESS)
        wait_until(&(wait_t){progress, .awaited = "its default stream"}, has_passed_mark, &poll);
    return cuda_check(poll.result, "the default stream");
}

void *gpu_find_resource(const gpu_t *gpu, const gpu_resource_t *kind)
{
    if (gpu_is_background(gpu) && !kind->is_exclusive)
        gpu = gpu->foreground;
    for (int i = 0; i < GPU_MAX_RESOURCES; i++) {
        if (gpu->resources[i].kind == kind)
            return gpu->resources[i].state;
    }
    return NULL;
}

static void *add_resource(gpu_t *gpu, const gpu_resource_t *kind)
{
    int slot = 0;
    while (slot < GPU_MAX_RESOURCES && gpu->resources[slot].kind)
        slot++;
    void *state = slot < GPU_MAX_RESOURCES ? calloc(1, kind->size) : NULL;
    if (!state) {
        log_no_memory("a GPU's state");
        return NULL;
    }
    if (kind->create(gpu, state) != SHUNT_OK) {
        kind->destroy(state, true);
        free(state);
        return NULL;
    }
    /* The atomic store of `kind` publishes `state` to the unlocked load in gpu_find_resource(). */
    gpu->resources[slot].state = state;
    gpu->resources[slot].kind = kind;
    return state;
}

void *gpu_resource(gpu_t *gpu, const gpu_resource_t *kind)
{
    void *state = gpu_find_resource(gpu, kind);
    if (state)
        return state;
    if (gpu_is_background(gpu) && !kind->is_exclusive)
        gpu = gpu->foreground;
    pthread_mutex_lock(&gpu->resources_lock);
    state = gpu_find_resource(gpu, kind);
    if (!state)
        state = add_resource(gpu, kind);
    pthread_mutex_unlock(&gpu->resources_lock);
    return state;
}

void gpu_close(gpu_t *gpu)
{
    context_scope_t scope;
    bool alive = !gpu->dead && gpu_enter(gpu, &scope);
    if (!gpu->dead)
        destroy_contents(gpu, alive);
    if (alive)
        context_leave(&scope);
    free(gpu);
}

void gpu_close_all(void)
{
    pthread_mutex_lock(&lock);
    while (gpus) {
        gpu_t *gpu = gpus;
        gpus = gpu->next;
        gpu_close(gpu);
    }
    pthread_mutex_unlock(&lock);
    context_release_all();
}
