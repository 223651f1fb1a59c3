/* Copies and fills, which return as early as NVIDIA's documents allow. */
#include "capture.h"
#include "context.h"
#include "device.h"
#include "region.h"
#include "stream.h"

#include <string.h>
#include <unistd.h>

/*
 * A copy from pageable memory returns once its last bytes are staged, not once they have arrived.
 */
enum { STAGED_BYTES = 65536 };

typedef struct {
    CUdeviceptr to, from; /* A fill has no source. */
    size_t width, rows, to_pitch, from_pitch;
    uint32_t pattern;
    int delay_us;
    char staged[];
} transfer_t;

/* The bytes at an address, and how many of `*bytes` lie together there. NULL if none do. */
static char *resolve(CUdeviceptr address, size_t *bytes)
{
    if (!address_is_device(address))
        return (char *)address;
    const region_t *region = region_find(address);
    if (!region || region_is_multicast(region) || (region->kind == REGION_VMM && !region->access))
        return NULL;
    size_t left = region->base + region->size - address;
    *bytes = *bytes < left ? *bytes : left;
    return region->data + (address - region->base);
}

static bool is_in_bounds(CUdeviceptr address, size_t width, size_t rows, size_t pitch)
{
    for (CUdeviceptr end = address + (rows - 1) * pitch + width; address < end;) {
        size_t bytes = end - address;
        if (!resolve(address, &bytes))
            return false;
        address += bytes;
    }
    return true;
}

static void fill(char *to, size_t bytes, uint32_t pattern)
{
    if (pattern == (pattern & 0xff) * 0x01010101U)
        memset(to, (int)(pattern & 0xff), bytes);
    else
        for (size_t i = 0; i < bytes; i += sizeof pattern)
            memcpy(to + i, &pattern, sizeof pattern);
}

static CUresult transfer_row(const transfer_t *transfer, size_t row)
{
    for (size_t done = 0, bytes; done < transfer->width; done += bytes) {
        bytes = transfer->width - done;
        char *to = resolve(transfer->to + row * transfer->to_pitch + done, &bytes);
        const char *from = transfer->from
                               ? resolve(transfer->from + row * transfer->from_pitch + done, &bytes)
                               : to;
        if (!to || !from)
            return violation(CUDA_ERROR_ILLEGAL_ADDRESS, "memory was freed under a copy");
        const CUdeviceptr target = transfer->to + row * transfer->to_pitch + done;
        region_migrate(region_find(target), target, bytes);
        if (transfer->from)
            memmove(to, from, bytes);
        else
            fill(to, bytes, transfer->pattern);
    }
    return CUDA_SUCCESS;
}

static CUresult run(CUcontext context, void *data)
{
    (void)context;
    const transfer_t *transfer = data;
    if (transfer->delay_us)
        usleep((useconds_t)transfer->delay_us);
    CUresult result = CUDA_SUCCESS;
    for (size_t row = 0; row < transfer->rows && result == CUDA_SUCCESS; row++)
        result = transfer_row(transfer, row);
    return result;
}

static CUresult enqueue(CUstream stream, const transfer_t *transfer, size_t staged_bytes)
{
    transfer_t *queued = allocate(sizeof *queued + staged_bytes);
    *queued = *transfer;
    if (staged_bytes && transfer->from) {
        memcpy(queued->staged, (const void *)transfer->from, staged_bytes);
        queued->from = (CUdeviceptr)queued->staged;
        queued->delay_us = sim_option("SIM_COPY_DELAY_US", 0);
    }
    if (sim_rank() == 1 && address_is_device(transfer->from) && address_is_device(transfer->to))
        queued->delay_us = sim_option("SIM_DEVICE_COPY_DELAY_US", 0);
    return stream_enqueue(stream, run, queued);
}

static bool is_pageable(CUdeviceptr address)
{
    return address && !address_is_device(address) && !region_find_registered((void *)address);
}

static bool is_gpu_memory(CUdeviceptr address)
{
    const region_t *region = region_find(address);
    return !address || (region && region->backing);
}

/* Does all of a copy that involves pageable memory, but for the tail of an upload. */
static CUresult copy_pageable(CUstream stream, transfer_t *transfer)
{
    bool is_upload = !is_pageable(transfer->to) && transfer->rows == 1;
    size_t tail = !is_upload ? 0 : transfer->width < STAGED_BYTES ? transfer->width : STAGED_BYTES;
    transfer->width -= tail;
    CUresult result = stream_drain(stream);
    if (result == CUDA_SUCCESS)
        result = run(NULL, transfer);
    if (result == CUDA_SUCCESS && tail)
        result = enqueue(stream,
                         &(transfer_t){transfer->to + transfer->width,
                                       transfer->from + transfer->width, tail, .rows = 1},
                         tail);
    return result;
}

static CUresult submit(CUstream handle, transfer_t *t, bool blocking)
{
    CUstream stream = stream_resolve(handle);
    if (!stream)
        return CUDA_ERROR_INVALID_HANDLE;
    if (t->width == 0 || t->rows == 0)
        return CUDA_SUCCESS;
    if (!is_in_bounds(t->to, t->width, t->rows, t->to_pitch) ||
        (t->from && !is_in_bounds(t->from, t->width, t->rows, t->from_pitch)))
        return CUDA_ERROR_INVALID_VALUE;
    if ((is_pageable(t->to) || is_pageable(t->from)) && !capture_includes(stream))
        return copy_pageable(stream, t);
    CUresult result = enqueue(stream, t, 0);
    bool waits = blocking && !(is_gpu_memory(t->to) && is_gpu_memory(t->from));
    return result == CUDA_SUCCESS && waits ? stream_drain(stream) : result;
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream)
{
    ENTER_OR_RETURN(NEEDS_CONTEXT);
    return submit(stream, &(transfer_t){to, from, bytes, .rows = 1}, false);
}

CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t bytes)
{
    ENTER_OR_RETURN(NEEDS_NO_CAPTURE);
    return submit(NULL, &(transfer_t){to, from, bytes, .rows = 1}, true);
}

/* The base of one side of a 2-D copy, or 0 if the memory is not of the type that is claimed. */
static CUdeviceptr base_of(CUmemorytype type, const void *host, CUdeviceptr device)
{
    if (type == CU_MEMORYTYPE_HOST)
        return is_gpu_memory((CUdeviceptr)host) ? 0 : (CUdeviceptr)host;
    if (type == CU_MEMORYTYPE_DEVICE)
        return address_is_device(device) ? device : 0;
    return type == CU_MEMORYTYPE_UNIFIED ? device : 0;
}

static bool is_good_pitch(size_t pitch, size_t x, size_t width)
{
    return pitch >= x + width && pitch <= MAX_PITCH;
}

CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D *c, CUstream stream)
{
    ENTER_OR_RETURN(NEEDS_CONTEXT);
    if (!is_good_pitch(c->srcPitch, c->srcXInBytes, c->WidthInBytes) ||
        !is_good_pitch(c->dstPitch, c->dstXInBytes, c->WidthInBytes))
        return violation(CUDA_ERROR_INVALID_VALUE, "a 2-D copy has a bad pitch");
    CUdeviceptr to = base_of(c->dstMemoryType, c->dstHost, c->dstDevice);
    CUdeviceptr from = base_of(c->srcMemoryType, c->srcHost, c->srcDevice);
    if (!to || !from)
        return violation(CUDA_ERROR_INVALID_VALUE, "a 2-D copy has a wrong type of memory");
    return submit(stream,
                  &(transfer_t){to + c->dstY * c->dstPitch + c->dstXInBytes,
                                from + c->srcY * c->srcPitch + c->srcXInBytes, c->WidthInBytes,
                                c->Height, c->dstPitch, .from_pitch = c->srcPitch},
                  false);
}

static CUresult submit_fill(CUstream stream, CUdeviceptr to, size_t count, size_t size,
                            uint32_t pattern)
{
    if (count > 0 && (!address_is_device(to) || to % size != 0))
        return violation(CUDA_ERROR_INVALID_VALUE, "a fill of %#llx, no aligned device address",
                         to);
    return submit(stream, &(transfer_t){to, 0, count * size, 1, .pattern = pattern}, false);
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t count, CUstream stream)
{
    ENTER_OR_RETURN(NEEDS_CONTEXT);
    return submit_fill(stream, to, count, sizeof value, value * 0x01010101U);
}

CUresult cuMemsetD32Async(CUdeviceptr to, unsigned value, size_t count, CUstream stream)
{
    ENTER_OR_RETURN(NEEDS_CONTEXT);
    return submit_fill(stream, to, count, sizeof value, value);
}

CUresult cuMemsetD8(CUdeviceptr to, unsigned char value, size_t count)
{
    return cuMemsetD8Async(to, value, count, NULL);
}

CUresult cuMemsetD32(CUdeviceptr to, unsigned value, size_t count)
{
    return cuMemsetD32Async(to, value, count, NULL);
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t bytes)
{
    return cuMemcpy(to, (CUdeviceptr)from, bytes);
}

CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t bytes)
{
    return cuMemcpy((CUdeviceptr)to, from, bytes);
}

CUresult cuMemcpyDtoD(CUdeviceptr to, CUdeviceptr from, size_t bytes)
{
    return cuMemcpy(to, from, bytes);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes, CUstream stream)
{
    return cuMemcpyAsync(to, (CUdeviceptr)from, bytes, stream);
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t bytes, CUstream stream)
{
    return cuMemcpyAsync((CUdeviceptr)to, from, bytes, stream);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream)
{
    return cuMemcpyAsync(to, from, bytes, stream);
}
