#include "memory/staging.h"

#include "base/log.h"
#include "base/settings.h"
#include "base/system.h"
#include "base/util.h"

#include <stdatomic.h>
#include <sys/mman.h>

typedef struct pinned {
    atomic_bool taken;
    void *bytes;
    size_t size;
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
    if (alive && pinned->size)
        CUDA_RELEASE(MemFreeHost, pinned->bytes);
    pinned->size = 0;
}

/* Pinning is slow and synchronises the device, so the buffer at least doubles. */
static bool grow(pinned_t *pinned, size_t size)
{
    size = min_size(max_size(size, max_size(2 * pinned->size, MIB)), settings()->staging_size);
    destroy(pinned, true);
    if (CUDA_CALL(MemHostAlloc, &pinned->bytes, size, CU_MEMHOSTALLOC_PORTABLE) != SHUNT_OK)
        return false;
    pinned->size = size;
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
    void *bytes = pinned ? pinned->bytes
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
