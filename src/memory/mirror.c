#include "memory/mirror.h"

#include "driver/pointer.h"
#include "memory/room.h"

mirror_t mirror_begin(const gpu_t *gpu, const memory_t *memory, uintptr_t shift,
                      direction_t direction)
{
    return (mirror_t){.stream = gpu ? gpu->stream : CU_STREAM_LEGACY,
                      .memory = memory,
                      .shift = shift,
                      .direction = direction};
}

/* A run may go on in the next allocation, but a copy may not. */
static shunt_status_t copy_run(const mirror_t *mirror, CUdeviceptr to, CUdeviceptr from)
{
    shunt_status_t status = SHUNT_OK;
    for (size_t done = 0, bytes; done < mirror->width && status == SHUNT_OK; done += bytes) {
        uintptr_t address = mirror->start + done;
        memory_t memory =
            memory_holds(mirror->memory, address, 1) ? *mirror->memory : pointer_query(address);
        bytes = mirror->width - done;
        if (memory_on_device(&memory))
            bytes = room_in(&memory, address, bytes);
        status = CUDA_CALL(MemcpyAsync, to + done, from + done, bytes, mirror->stream);
    }
    return status;
}

static shunt_status_t copy(const mirror_t *mirror)
{
    CUdeviceptr from = mirror->start + (mirror->direction == FROM_MIRROR ? mirror->shift : 0);
    CUdeviceptr to = mirror->start + (mirror->direction == TO_MIRROR ? mirror->shift : 0);
    if (mirror->rows == 1)
        return copy_run(mirror, to, from);
    const CUDA_MEMCPY2D rows = {
        .srcMemoryType = CU_MEMORYTYPE_UNIFIED,
        .srcDevice = from,
        .srcPitch = mirror->pitch,
        .dstMemoryType = CU_MEMORYTYPE_UNIFIED,
        .dstDevice = to,
        .dstPitch = mirror->pitch,
        .WidthInBytes = mirror->width,
        .Height = mirror->rows,
    };
    return CUDA_CALL(Memcpy2DAsync, &rows, mirror->stream);
}

static void flush(mirror_t *mirror)
{
    if (mirror->rows > 0 && mirror->status == SHUNT_OK)
        mirror->status = copy(mirror);
    mirror->rows = 0;
}

/* The rows of one copy must lie in one allocation, at a pitch that the driver accepts. */
static bool is_next_row(const mirror_t *mirror, uintptr_t address, size_t bytes)
{
    size_t pitch = mirror->rows == 1 ? address - mirror->start : mirror->pitch;
    return mirror->rows > 0 && bytes == mirror->width && pitch >= bytes &&
           pitch <= CUDA_MAX_PITCH && address == mirror->start + mirror->rows * pitch &&
           memory_holds(mirror->memory, mirror->start, mirror->rows * pitch + bytes);
}

void mirror_add(mirror_t *mirror, uintptr_t address, size_t bytes)
{
    if (mirror->rows == 1 && address == mirror->start + mirror->width) {
        mirror->width += bytes;
    } else if (is_next_row(mirror, address, bytes)) {
        mirror->pitch = (address - mirror->start) / mirror->rows++;
    } else {
        flush(mirror);
        mirror->start = address;
        mirror->width = bytes;
        mirror->rows = 1;
    }
}

shunt_status_t mirror_end(mirror_t *mirror, const progress_t *progress)
{
    flush(mirror);
    /* Even after a failure: earlier copies may still be using the mirror. */
    shunt_status_t waited = context_wait(mirror->stream, progress);
    return mirror->status != SHUNT_OK ? mirror->status : waited;
}
