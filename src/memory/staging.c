#include "memory/staging.h"

#include <limits.h>
#include <sys/mman.h>

#include "base/log.h"
#include "base/system.h"
#include "base/util.h"
#include "config/settings.h"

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

/* A free range of pinned memory starts with this. Every range is a multiple of CACHE_LINE. */
typedef struct free_range {
    struct free_range *next; /* The list ascends. */
    size_t size;
    int buffer; /* Ranges of two buffers are never joined, since one copy may not cross both. */
} free_range_t;

/* Freeing pinned memory waits for every kernel of the context, so a pool never shrinks. */
typedef struct pool {
    pthread_mutex_t lock;
    struct {
        char *bytes;
        size_t size;
    } buffers[sizeof(size_t) * CHAR_BIT];
    int count;
    size_t total;
    size_t taken;
    free_range_t *free;
} pool_t;

static shunt_status_t create(const gpu_t *gpu, void *state)
{
    (void)gpu;
    *(pool_t *)state = (pool_t){.lock = PTHREAD_MUTEX_INITIALIZER};
    return SHUNT_OK;
}

/* What is still taken at the end belongs to a message that the MPI has yet to send. */
static void destroy(void *state, bool alive)
{
    pool_t *pool = state;
    for (int i = 0; alive && pool->taken == 0 && i < pool->count; i++)
        CUDA_RELEASE(MemFreeHost, pool->buffers[i].bytes);
}

static void join_with_next(free_range_t *range)
{
    const free_range_t *next = range->next;
    if (next && (char *)range + range->size == (char *)next && next->buffer == range->buffer)
        *range = (free_range_t){next->next, range->size + next->size, range->buffer};
}

static void give(pool_t *pool, char *bytes, size_t size)
{
    free_range_t *range = (free_range_t *)bytes, *before = NULL, **link = &pool->free;
    for (; *link && (uintptr_t)*link < (uintptr_t)range; link = &before->next)
        before = *link;
    *range = (free_range_t){*link, size, 0};
    while ((uintptr_t)bytes - (uintptr_t)pool->buffers[range->buffer].bytes >=
           pool->buffers[range->buffer].size)
        range->buffer++;
    *link = range;
    join_with_next(range);
    if (before)
        join_with_next(before);
}

/* Takes the end of the first range that is large enough. */
static char *take(pool_t *pool, size_t size)
{
    for (free_range_t **link = &pool->free; *link; link = &(*link)->next) {
        free_range_t *range = *link;
        if (range->size < size)
            continue;
        range->size -= size;
        pool->taken += size;
        if (range->size == 0)
            *link = range->next;
        return (char *)range + range->size;
    }
    return NULL;
}

/* The pool grows fourfold, so buffers that are too small for a call add at most a third. */
static bool grow(pool_t *pool, const gpu_t *gpu, size_t needed)
{
    const size_t room = round_down(settings()->staging_size - pool->total, CACHE_LINE);
    const size_t size = min_size(max_size(needed, max_size(3 * pool->total, MIB)), room);
    void *bytes;
    context_scope_t scope;
    if (size < needed || context_enter(gpu->context, &scope) != SHUNT_OK)
        return false;
    const shunt_status_t status =
        CUDA_CALL(MemHostAlloc, &bytes, size, CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP);
    context_leave(&scope);
    if (status != SHUNT_OK)
        return false;
    pool->buffers[pool->count].bytes = bytes;
    pool->buffers[pool->count++].size = size;
    pool->total += size;
    give(pool, bytes, size);
    return true;
}

static bool take_pinned(staging_t *staging, gpu_t *gpu)
{
    static const gpu_resource_t kind = {sizeof(pool_t), create, .destroy = destroy};
    pool_t *pool = gpu_resource(gpu, &kind);
    if (!pool)
        return false;
    pthread_mutex_lock(&pool->lock);
    staging->bytes = take(pool, staging->size);
    if (!staging->bytes && grow(pool, gpu, staging->size))
        staging->bytes = take(pool, staging->size);
    pthread_mutex_unlock(&pool->lock);
    staging->pool = staging->bytes ? pool : NULL;
    staging->gpu = gpu;
    return staging->pool != NULL;
}

shunt_status_t staging_acquire(staging_t *staging, gpu_t *gpu, size_t size)
{
    staging->size = round_up(max_size(size, 1), CACHE_LINE);
    if (staging_is_sparse(staging->size))
        return map_sparse(staging);
    if (gpu && staging->size <= settings()->staging_size && take_pinned(staging, gpu))
        return SHUNT_OK;
    return map_pageable(&staging->bytes, staging->size);
}

void staging_release(staging_t *staging)
{
    if (!staging->bytes || staging_is_lost(staging))
        return;
    if (staging->pool) {
        pthread_mutex_lock(&staging->pool->lock);
        give(staging->pool, staging->bytes, staging->size);
        staging->pool->taken -= staging->size;
        pthread_mutex_unlock(&staging->pool->lock);
    } else if (staging_is_sparse(staging->size)) {
        unmap_below(staging, staging->bytes, STAGING_GRANULES);
    } else {
        system_unmap(staging->bytes, staging->size);
    }
}
