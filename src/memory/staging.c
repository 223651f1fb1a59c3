#include "memory/staging.h"

#include <limits.h>
#include <stdatomic.h>
#include <sys/mman.h>

#include "base/log.h"
#include "base/system.h"
#include "base/util.h"
#include "config/settings.h"
#include "driver/pointer.h"
#include "memory/symmetric.h"

/* *address is a hint or NULL, and gets the address of the mapping. */
static shunt_status_t map_pageable(char **address, size_t size)
{
    void *mapped = mmap(*address, size, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapped == MAP_FAILED)
        return log_system_failure("mmap of staging memory");
    *address = mapped;
    return SHUNT_OK;
}

static bool is_marked(const staging_t *staging, size_t granule)
{
    return staging->marked[granule / 64] >> granule % 64 & 1;
}

void staging_mark(staging_t *staging, size_t offset, size_t bytes)
{
    for (size_t granule = offset / STAGING_GRANULE;
         granule < STAGING_GRANULES && granule * STAGING_GRANULE < offset + bytes; granule++)
        staging->marked[granule / 64] |= (uint64_t)1 << granule % 64;
}

static void unmap_below(const staging_t *staging, char *base, size_t end)
{
    for (size_t granule = 0; granule < end; granule++) {
        if (is_marked(staging, granule))
            system_unmap(base + granule * STAGING_GRANULE, STAGING_GRANULE);
    }
}

/* Linux follows an address hint if the range is free, and never replaces a mapping to follow it. */
static shunt_status_t try_to_map_at(staging_t *staging, char *base)
{
    for (size_t granule = 0; granule < STAGING_GRANULES; granule++) {
        char *wanted = base + granule * STAGING_GRANULE;
        char *got = wanted;
        shunt_status_t status =
            is_marked(staging, granule) ? map_pageable(&got, STAGING_GRANULE) : SHUNT_OK;
        if (status == SHUNT_OK && got == wanted)
            continue;
        if (status == SHUNT_OK)
            system_unmap(got, STAGING_GRANULE);
        unmap_below(staging, base, granule);
        return status;
    }
    staging->bytes = base;
    return SHUNT_OK;
}

static shunt_status_t map_sparse(staging_t *staging)
{
    for (size_t granule = 1; granule < STAGING_GRANULES; granule++) {
        shunt_status_t status = try_to_map_at(staging, (char *)(granule * STAGING_GRANULE));
        if (staging->bytes || status != SHUNT_OK)
            return status;
    }
    return log_no_memory("staging a datatype whose parts lie so far apart");
}

/* Freeing pinned memory waits for every kernel of the context, so outgrown buffers are kept. */
typedef struct pinned {
    atomic_bool taken;
    void *buffers[sizeof(size_t) * CHAR_BIT];
    int count;
    size_t size;  /* The size of the last buffer, which is the one in use. */
    size_t total; /* The size of all buffers together. */
} pinned_t;

static shunt_status_t create(const gpu_t *gpu, void *part)
{
    (void)gpu;
    atomic_init(&((pinned_t *)part)->taken, false);
    return SHUNT_OK;
}

static void destroy(void *part, bool alive)
{
    pinned_t *pinned = part;
    for (int i = 0; alive && i < pinned->count; i++)
        CUDA_RELEASE(MemFreeHost, pinned->buffers[i]);
}

/* A buffer is four times its predecessor, so the outgrown ones add at most a third. */
static bool grow(pinned_t *pinned, size_t needed)
{
    size_t size = min_size(max_size(needed, max_size(4 * pinned->size, MIB)),
                           settings()->staging_size - pinned->total);
    if (size < needed || CUDA_CALL(MemHostAlloc, &pinned->buffers[pinned->count], size,
                                   CU_MEMHOSTALLOC_PORTABLE) != SHUNT_OK)
        return false;
    pinned->count++;
    pinned->size = size;
    pinned->total += size;
    return true;
}

static pinned_t *borrow(gpu_t *gpu, size_t size)
{
    static const gpu_resource_t kind = {sizeof(pinned_t), create, destroy};
    pinned_t *pinned = gpu && size <= settings()->staging_size ? gpu_resource(gpu, &kind) : NULL;
    if (!pinned || atomic_exchange(&pinned->taken, true))
        return NULL;
    if (size <= pinned->size || grow(pinned, size))
        return pinned;
    pinned->taken = false;
    return NULL;
}

shunt_status_t staging_acquire(staging_t *staging, gpu_t *gpu, size_t size)
{
    staging->size = size;
    if (staging_is_sparse(size))
        return map_sparse(staging);
    staging->pinned = borrow(gpu, size);
    if (!staging->pinned)
        return map_pageable(&staging->bytes, size);
    staging->bytes = staging->pinned->buffers[staging->pinned->count - 1];
    return SHUNT_OK;
}

void staging_release(staging_t *staging)
{
    if (staging->pinned)
        staging->pinned->taken = false;
    else if (staging->bytes && staging_is_sparse(staging->size))
        unmap_below(staging, staging->bytes, STAGING_GRANULES);
    else if (staging->bytes)
        system_unmap(staging->bytes, staging->size);
}

staging_copy_t staging_copy_begin(const gpu_t *gpu, const memory_t *memory, uintptr_t shift,
                                  direction_t direction)
{
    return (staging_copy_t){.stream = gpu ? gpu->stream : CU_STREAM_LEGACY,
                            .memory = memory,
                            .shift = shift,
                            .direction = direction};
}

/* A run may continue in the next allocation, but one CUDA copy may not. */
static shunt_status_t enqueue_run(const staging_copy_t *copy, CUdeviceptr to, CUdeviceptr from)
{
    shunt_status_t status = SHUNT_OK;
    for (size_t done = 0, bytes; done < copy->width && status == SHUNT_OK; done += bytes) {
        uintptr_t address = copy->start + done;
        memory_t memory =
            memory_holds(copy->memory, address, 1) ? *copy->memory : pointer_query(address);
        bytes = copy->width - done;
        if (memory_on_device(&memory))
            bytes = allocation_bytes_left(&memory, address, bytes);
        status = copy->direction == FROM_STAGING && memory_on_device(&memory)
                     ? gpu_enqueue_upload(to + done, from + done, bytes, copy->stream)
                     : CUDA_CALL(MemcpyAsync, to + done, from + done, bytes, copy->stream);
    }
    return status;
}

static shunt_status_t enqueue_rows(const staging_copy_t *copy)
{
    CUdeviceptr from = copy->start + (copy->direction == FROM_STAGING ? copy->shift : 0);
    CUdeviceptr to = copy->start + (copy->direction == TO_STAGING ? copy->shift : 0);
    if (copy->rows == 1)
        return enqueue_run(copy, to, from);
    return gpu_enqueue_copy_2d(to, copy->pitch, from, copy->pitch, copy->width, copy->rows,
                               copy->stream);
}

static void flush(staging_copy_t *copy)
{
    if (copy->rows > 0 && copy->status == SHUNT_OK)
        copy->status = enqueue_rows(copy);
    copy->rows = 0;
}

/* The rows of one copy must lie in one allocation, at a pitch that the driver accepts. */
static bool is_next_row(const staging_copy_t *copy, uintptr_t address, size_t bytes)
{
    size_t pitch = copy->rows == 1 ? address - copy->start : copy->pitch;
    return copy->rows > 0 && bytes == copy->width && pitch >= bytes && pitch <= CUDA_MAX_PITCH &&
           address == copy->start + copy->rows * pitch &&
           memory_holds(copy->memory, copy->start, copy->rows * pitch + bytes);
}

void staging_copy_add(staging_copy_t *copy, uintptr_t address, size_t bytes)
{
    if (copy->rows == 1 && address == copy->start + copy->width) {
        copy->width += bytes;
    } else if (is_next_row(copy, address, bytes)) {
        copy->pitch = (address - copy->start) / copy->rows++;
    } else {
        flush(copy);
        copy->start = address;
        copy->width = bytes;
        copy->rows = 1;
    }
}

shunt_status_t staging_copy_end(staging_copy_t *copy, const progress_t *progress)
{
    flush(copy);
    /* Even after a failure, earlier copies may still be using the staging buffer. */
    shunt_status_t waited = context_wait(copy->stream, progress);
    return copy->status != SHUNT_OK ? copy->status : waited;
}
