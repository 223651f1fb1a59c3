#include "context.h"

#include "capture.h"
#include "device.h"
#include "graph.h"
#include "module.h"
#include "region.h"
#include "stream.h"

enum { MAX_DEPTH = 16 };

static struct CUctx_st primaries[MAX_DEVICES];
static _Thread_local CUcontext stack[MAX_DEPTH];
static _Thread_local int depth;

CUcontext context_current(void)
{
    return depth ? stack[depth - 1] : NULL;
}

bool context_is_primary(CUcontext context)
{
    return context == &primaries[context->device];
}

static void activate(CUcontext context, CUdevice device)
{
    if (context->active)
        return;
    context->device = device;
    context->active = true;
    context->error = CUDA_SUCCESS;
    context->default_stream = stream_create(context, true);
}

static void deactivate(CUcontext context)
{
    if (!context->active)
        return;
    stream_destroy_all(context);
    graph_invalidate_all(context);
    module_unload_all(context);
    region_destroy_all(context);
    count_object(SIM_NCCL_COMMUNICATORS, -context->communicators);
    count_object(SIM_EVENTS, -context->events);
    context->communicators = context->events = 0;
    context->active = false;
    context->life++;
}

static CUresult push(CUcontext context)
{
    if (!context || depth == MAX_DEPTH)
        return CUDA_ERROR_INVALID_VALUE;
    if (!context->active)
        return violation(CUDA_ERROR_CONTEXT_IS_DESTROYED, "a dead context was made current");
    stack[depth++] = context;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
    ENTER_OR_RETURN(NEEDS_INIT);
    if (!device_is_valid(device))
        return CUDA_ERROR_INVALID_DEVICE;
    *context = &primaries[device];
    activate(*context, device);
    (*context)->retains++;
    count_object(SIM_RETAINS, 1);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device)
{
    ENTER_OR_RETURN(NEEDS_INIT);
    if (!device_is_valid(device) || primaries[device].retains == 0)
        return violation(CUDA_ERROR_INVALID_CONTEXT, "a primary context was released too often");
    count_object(SIM_RETAINS, -1);
    if (--primaries[device].retains == 0)
        deactivate(&primaries[device]);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxReset(CUdevice device)
{
    ENTER_OR_RETURN(NEEDS_INIT);
    if (!device_is_valid(device))
        return CUDA_ERROR_INVALID_DEVICE;
    deactivate(&primaries[device]);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active)
{
    ENTER_OR_RETURN(NEEDS_INIT);
    if (!device_is_valid(device))
        return CUDA_ERROR_INVALID_DEVICE;
    *flags = 0;
    *active = primaries[device].active;
    return CUDA_SUCCESS;
}

/* Programs built against CUDA 12 call the first of these, and against CUDA 13 the second. */
CUresult cuCtxCreate_v2(CUcontext *context, unsigned flags, CUdevice device)
{
    ENTER_OR_RETURN(NEEDS_INIT);
    (void)flags;
    if (!device_is_valid(device))
        return CUDA_ERROR_INVALID_DEVICE;
    *context = allocate(sizeof **context);
    activate(*context, device);
    return push(*context);
}

#if CUDA_VERSION >= 12050
CUresult cuCtxCreate_v4(CUcontext *context, CUctxCreateParams *parameters, unsigned flags,
                        CUdevice device)
{
    (void)parameters;
    return cuCtxCreate_v2(context, flags, device);
}
#endif

CUresult cuCtxDestroy(CUcontext context)
{
    ENTER_OR_RETURN(NEEDS_INIT);
    if (!context || !context->active || context_is_primary(context))
        return CUDA_ERROR_INVALID_CONTEXT;
    deactivate(context);
    depth -= context_current() == context;
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context)
{
    ENTER_OR_RETURN(NEEDS_INIT);
    return push(context);
}

CUresult cuCtxPopCurrent(CUcontext *context)
{
    ENTER_OR_RETURN(NEEDS_INIT);
    if (depth == 0)
        return violation(CUDA_ERROR_INVALID_CONTEXT, "cuCtxPopCurrent with no context");
    if (context)
        *context = context_current();
    depth--;
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context)
{
    ENTER_OR_RETURN(NEEDS_INIT);
    depth -= depth > 0;
    return context ? push(context) : CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context)
{
    ENTER_OR_RETURN(NEEDS_INIT);
    *context = context_current();
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device)
{
    ENTER_OR_RETURN(NEEDS_CONTEXT);
    *device = context_current()->device;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetStreamPriorityRange(int *lowest, int *highest)
{
    ENTER_OR_RETURN(NEEDS_CONTEXT);
    if (lowest)
        *lowest = 0;
    if (highest)
        *highest = -5;
    return CUDA_SUCCESS;
}

/* There are no green contexts, so each has the whole GPU. */
CUresult cuCtxGetDevResource(CUcontext context, CUdevResource *resource, CUdevResourceType type)
{
    ENTER_OR_RETURN(NEEDS_INIT);
    if (!context || !context->active)
        return violation(CUDA_ERROR_INVALID_CONTEXT, "%s needs a live context", __func__);
    if (type != CU_DEV_RESOURCE_TYPE_SM)
        return violation(CUDA_ERROR_INVALID_RESOURCE_TYPE, "there is no resource of type %d", type);
    *resource = (CUdevResource){.type = type, .sm.smCount = device_sms()};
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void)
{
    ENTER_OR_RETURN(NEEDS_CONTEXT);
    CUresult result = capture_forbid_context(context_current(), __func__);
    return result == CUDA_SUCCESS ? stream_drain_all(context_current()) : result;
}
