/* Events. They order work; they do not time it, since nothing here takes a GPU's time. */
#include "stream.h"

struct CUevent_st {
    mark_t mark;
};

CUresult cuEventCreate(CUevent *event, unsigned flags)
{
    ENTER_OR_RETURN(NEEDS_CONTEXT);
    (void)flags;
    *event = allocate(sizeof **event);
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event)
{
    ENTER_OR_RETURN(NEEDS_CONTEXT);
    free(event);
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream handle)
{
    ENTER_OR_RETURN(NEEDS_CONTEXT);
    CUstream stream = stream_resolve(handle);
    if (!stream)
        return CUDA_ERROR_INVALID_HANDLE;
    stream_enqueue(stream, NULL, NULL);
    event->mark = stream_mark(stream);
    return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event)
{
    ENTER_OR_RETURN(NEEDS_CONTEXT);
    return mark_is_reached(event->mark) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuEventSynchronize(CUevent event)
{
    ENTER_OR_RETURN(NEEDS_CONTEXT);
    return mark_await(event->mark);
}

CUresult cuStreamWaitEvent(CUstream handle, CUevent event, unsigned flags)
{
    ENTER_OR_RETURN(NEEDS_CONTEXT);
    CUstream stream = stream_resolve(handle);
    if (!stream || flags != 0)
        return CUDA_ERROR_INVALID_VALUE;
    stream_wait_for(stream, event->mark);
    return CUDA_SUCCESS;
}

CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end)
{
    (void)start, (void)end;
    *milliseconds = 0;
    return violation(CUDA_ERROR_NOT_SUPPORTED, "the simulated driver times nothing");
}
