#include "stream/streams.h"

#include "driver/gpu.h"

#include <stdlib.h>

/* Each step is taken only if it has not been, so a failure can be followed by another try. */
static shunt_status_t open_communication(side_streams_t *streams)
{
    shunt_status_t status =
        streams->communication ? SHUNT_OK
                               : gpu_create_stream(&streams->communication, CU_STREAM_NON_BLOCKING);
    return status == SHUNT_OK && !streams->event
               ? CUDA_CALL(EventCreate, &streams->event, CU_EVENT_DISABLE_TIMING)
               : status;
}

/* Their priority is the lowest, so that communication gets the next SM that comes free. */
static shunt_status_t open_gemms(side_streams_t *streams)
{
    shunt_status_t status = cublaslt_load();
    for (int index = 0; index < GEMM_STREAMS && status == SHUNT_OK; index++) {
        if (!streams->gemms[index])
            status = CUDA_CALL(StreamCreateWithPriority, &streams->gemms[index],
                               CU_STREAM_NON_BLOCKING, 0);
    }
    if (status == SHUNT_OK && !streams->copies)
        status = gpu_create_stream(&streams->copies, CU_STREAM_NON_BLOCKING);
    if (status == SHUNT_OK && !streams->workspaces)
        status = CUDA_CALL(MemAlloc, &streams->workspaces, GEMM_STREAMS * GEMM_WORKSPACE_BYTES);
    return status == SHUNT_OK ? LT_CALL(Create, &streams->handle) : status;
}

shunt_status_t side_streams_open(side_streams_t *streams, bool with_gemms)
{
    if (streams->handle || (streams->event && !with_gemms))
        return SHUNT_OK;
    shunt_status_t status = open_communication(streams);
    return status == SHUNT_OK && with_gemms ? open_gemms(streams) : status;
}

void side_streams_close(side_streams_t *streams)
{
    free(streams->gemm_choices);
    if (streams->handle)
        LT_CALL(Destroy, streams->handle);
    if (streams->workspaces)
        CUDA_RELEASE(MemFree, streams->workspaces);
    for (int index = 0; index < GEMM_STREAMS && streams->gemms[index]; index++)
        CUDA_RELEASE(StreamDestroy, streams->gemms[index]);
    if (streams->copies)
        CUDA_RELEASE(StreamDestroy, streams->copies);
    if (streams->event)
        CUDA_RELEASE(EventDestroy, streams->event);
    if (streams->communication)
        CUDA_RELEASE(StreamDestroy, streams->communication);
    *streams = (side_streams_t){0};
}

/* A wait is for the event's latest record, so one event serves every pair of streams. */
shunt_status_t side_streams_order(const side_streams_t *streams, CUstream earlier, CUstream later)
{
    if (earlier == later)
        return SHUNT_OK;
    shunt_status_t status = CUDA_CALL(EventRecord, streams->event, earlier);
    return status == SHUNT_OK ? CUDA_CALL(StreamWaitEvent, later, streams->event, 0) : status;
}
