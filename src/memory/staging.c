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

static bool is_used(const sparse_t *sparse, size_t granule)
{
    return sparse->used[granule / 64] >> granule % 64 & 1;
}

void sparse_use(sparse_t *sparse, size_t offset, size_t bytes)
{
    for (size_t granule = offset / SPARSE_GRANULE;
         granule < SPARSE_GRANULES && granule * SPARSE_GRANULE < offset + bytes; granule++)
        sparse->used[granule / 64] |= (uint64_t)1 << granule % 64;
}

static void unmap_below(const sparse_t *sparse, char *base, size_t end)
{
    for (size_t granule = 0; granule < end; granule++) {
        if (is_used(sparse, granule))
            system_unmap(base + granule * SPARSE_GRANULE, SPARSE_GRANULE);
    }
}

/* The kernel follows a hint if those addresses are free, and never replaces a mapping for one. */
static shunt_status_t try_at(const sparse_t *sparse, char *base, bool *fits)
{
    *fits = false;
    for (size_t granule = 0; granule < SPARSE_GRANULES; granule++) {
        if (!is_used(sparse, granule))
            continue;
        char *wanted = base + granule * SPARSE_GRANULE;
        char *got = mmap(wanted, SPARSE_GRANULE, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (got == wanted)
            continue;
        shunt_status_t status =
            got == MAP_FAILED ? log_system_failure("mmap of staging memory") : SHUNT_OK;
        if (got != MAP_FAILED)
            system_unmap(got, SPARSE_GRANULE);
        unmap_below(sparse, base, granule);
        return status;
    }
    *fits = true;
    return SHUNT_OK;
}

shunt_status_t sparse_map(const sparse_t *sparse, char **base)
{
    for (size_t granule = 1; granule < SPARSE_GRANULES; granule++) {
        char *candidate = (char *)(granule * SPARSE_GRANULE);
        bool fits;
        shunt_status_t status = try_at(sparse, candidate, &fits);
        if (fits)
            *base = candidate;
        if (fits || status != SHUNT_OK)
            return status;
    }
    return log_no_memory("staging a datatype whose parts lie so far apart");
}

void sparse_unmap(const sparse_t *sparse, char *base)
{
    unmap_below(sparse, base, SPARSE_GRANULES);
}

/* Freeing pinned memory waits for every kernel of the context, so outgrown buffers are kept. */
typedef struct pinned {
    atomic_bool taken;
    void *buffers[sizeof(size_t) * CHAR_BIT];
    int count;
    size_t size;  /* Of the last. */
    size_t total; /* Of all. */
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
    static const gpu_part_t kind = {sizeof(pinned_t), create, destroy};
    pinned_t *pinned = gpu && size <= settings()->staging_size ? gpu_part(gpu, &kind) : NULL;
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
    if (sparse_suits(size))
        return sparse_map(&staging->sparse, &staging->bytes);
    pinned_t *pinned = borrow(gpu, size);
    void *bytes = pinned ? pinned->buffers[pinned->count - 1]
                         : mmap(NULL, size, PROT_READ | PROT_WRITE,
                                MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (bytes == MAP_FAILED)
        return log_system_failure("mmap of staging memory");
    staging->bytes = bytes;
    staging->pinned = pinned;
    return SHUNT_OK;
}

void staging_release(staging_t *staging)
{
    if (staging->pinned)
        staging->pinned->taken = false;
    else if (sparse_suits(staging->size))
        sparse_unmap(&staging->sparse, staging->bytes);
    else
        system_unmap(staging->bytes, staging->size);
}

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
            bytes = allocation_bytes_left(&memory, address, bytes);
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
