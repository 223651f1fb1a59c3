#include "memory/heap.h"

#include "base/settings.h"

#include <stdatomic.h>

static atomic_flag taken = ATOMIC_FLAG_INIT;

static shunt_status_t create(const gpu_t *gpu, void *slab)
{
    return slab_create(slab, gpu, settings()->heap_size);
}

/* VMM memory belongs to the device, and outlives a context. */
static void destroy(void *slab, bool alive)
{
    (void)alive;
    slab_release(slab);
}

const slab_t *heap_get(gpu_t *gpu)
{
    static const gpu_part_t kind = {sizeof(slab_t), create, destroy};
    return gpu_part(gpu, &kind);
}

bool heap_try_lock(void)
{
    return !atomic_flag_test_and_set_explicit(&taken, memory_order_acquire);
}

void heap_unlock(void)
{
    atomic_flag_clear_explicit(&taken, memory_order_release);
}
