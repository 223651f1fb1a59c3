#include "driver/context.h"

#include "base/log.h"
#include "base/wait.h"
#include "driver/pointer.h"

#include <pthread.h>

enum { MAX_DEVICES = 128 };

/* Each stays retained, because releasing the last reference after a call would destroy it. */
static struct {
    CUdevice device;
    CUcontext context;
} primaries[MAX_DEVICES];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void release_primary(int ordinal)
{
    if (primaries[ordinal].context)
        CUDA_RELEASE(DevicePrimaryCtxRelease, primaries[ordinal].device);
    primaries[ordinal].context = NULL;
}

static shunt_status_t retain_primary(int ordinal)
{
    CUdevice device;
    unsigned flags;
    int active = 0;
    shunt_status_t status = CUDA_CALL(DeviceGet, &device, ordinal);
    if (status == SHUNT_OK)
        status = CUDA_CALL(DevicePrimaryCtxGetState, device, &flags, &active);
    if (status != SHUNT_OK || (active && primaries[ordinal].context))
        return status;

    /*
     * This is the first use, or a device reset has made the context inactive until it is retained.
     */
    CUcontext context;
    status = CUDA_CALL(DevicePrimaryCtxRetain, &context, device);
    if (status != SHUNT_OK)
        return status;
    release_primary(ordinal);
    primaries[ordinal].device = device;
    primaries[ordinal].context = context;
    return SHUNT_OK;
}

static bool primary_is_active(CUdevice device)
{
    unsigned flags;
    int active = 0;
    return CUDA_CALL(DevicePrimaryCtxGetState, device, &flags, &active) == SHUNT_OK && active;
}

/* VMM memory can reside on one GPU while only another GPU has access to it. */
static bool owner_lacks_access(const memory_t *memory, uintptr_t address)
{
    const CUmemLocation owner = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = memory->device};
    unsigned long long flags = 0;
    return pointer_is_vmm(memory, address) &&
           CUDA_CALL(MemGetAccess, &flags, &owner, address) == SHUNT_OK &&
           flags != CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
}

/*
 * The current context is preferred, because its default stream holds the program's pending copies.
 */
static bool use_current_context(memory_t *memory, uintptr_t address)
{
    CUcontext context = NULL;
    CUdevice device;
    if (CUDA_CALL(CtxGetCurrent, &context) != SHUNT_OK || !context ||
        CUDA_CALL(CtxGetDevice, &device) != SHUNT_OK ||
        (device != memory->device && !owner_lacks_access(memory, address)))
        return false;
    memory->context = context;
    memory->device = device;
    return true;
}

shunt_status_t context_find(memory_t *memory, uintptr_t address)
{
    if (memory->context || use_current_context(memory, address))
        return SHUNT_OK;
    if (memory->device < 0 || memory->device >= MAX_DEVICES)
        return log_failure(SHUNT_ERROR_DRIVER, "a buffer is on device %d", memory->device);
    pthread_mutex_lock(&lock);
    shunt_status_t status = retain_primary(memory->device);
    memory->context = primaries[memory->device].context;
    pthread_mutex_unlock(&lock);
    return status;
}

bool context_is_primary(CUcontext context, CUdevice device)
{
    CUcontext primary;
    /* Retaining an inactive primary context would create it. */
    if (!primary_is_active(device) ||
        CUDA_CALL(DevicePrimaryCtxRetain, &primary, device) != SHUNT_OK)
        return false;
    CUDA_RELEASE(DevicePrimaryCtxRelease, device);
    return primary == context;
}

void context_release_all(void)
{
    pthread_mutex_lock(&lock);
    for (int ordinal = 0; ordinal < MAX_DEVICES; ordinal++)
        release_primary(ordinal);
    pthread_mutex_unlock(&lock);
}

shunt_status_t context_enter(CUcontext context, context_scope_t *scope)
{
    CUcontext current = NULL; /* If this query fails, the context is simply pushed. */
    scope->pushed = CUDA_CALL(CtxGetCurrent, &current) != SHUNT_OK || current != context;
    shunt_status_t status = scope->pushed ? CUDA_CALL(CtxPushCurrent, context) : SHUNT_OK;
    scope->mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    scope->is_relaxed =
        status == SHUNT_OK && CUDA_CALL(ThreadExchangeStreamCaptureMode, &scope->mode) == SHUNT_OK;
    return status;
}

void context_leave(const context_scope_t *scope)
{
    CUcontext popped;
    CUstreamCaptureMode mode = scope->mode;
    if (scope->is_relaxed)
        CUDA_RELEASE(ThreadExchangeStreamCaptureMode, &mode);
    if (scope->pushed)
        CUDA_RELEASE(CtxPopCurrent, &popped);
}

CUresult context_poll(CUstream stream)
{
    CUresult result = cuda.StreamQuery(stream);
    return result == CUDA_SUCCESS || result == CUDA_ERROR_NOT_READY
               ? result
               : cuda.StreamSynchronize(stream);
}

typedef struct {
    CUstream stream;
    CUresult result;
} stream_poll_t;

static bool is_idle(void *argument)
{
    stream_poll_t *poll = argument;
    poll->result = context_poll(poll->stream);
    return poll->result != CUDA_ERROR_NOT_READY;
}

shunt_status_t context_wait(CUstream stream, const progress_t *progress)
{
    stream_poll_t poll = {.stream = stream};
    wait_until(&(wait_t){progress, .awaited = "its GPU"}, is_idle, &poll);
    return cuda_check(poll.result, "cuStreamQuery");
}
