#include "memory/staging.h"

#include "base/log.h"
#include "base/settings.h"
#include "base/system.h"
#include "base/util.h"

#include <limits.h>
#include <stdatomic.h>
#include <sys/mman.h>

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
