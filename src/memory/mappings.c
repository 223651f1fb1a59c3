/* The importer's side of CUDA IPC: the cache of mappings. */
#include "memory/ipc.h"

#include "base/log.h"
#include "base/util.h"
#include "config/settings.h"

#include <stdlib.h>
#include <sys/queue.h>

/* This is far longer than a thread waits for a core, and only guards against a stopped thread. */
#define RELEASE_TIMEOUT_NS (5 * SECOND)

struct owner {
    SLIST_ENTRY(owner) link;
    cache_t *cache;
    uint64_t process;
    uint64_t invalidations_applied;
    size_t bytes;
    TAILQ_HEAD(mapping_list, mapping) mappings; /* The most recently used first. */
    /* A program that cycles through its buffers would always search the whole list. */
    LIST_HEAD(bucket, mapping) by_id[64];
};

struct mapping {
    TAILQ_ENTRY(mapping) link;
    LIST_ENTRY(mapping) in_bucket;
    owner_t *owner;
    uint64_t id;
    CUdeviceptr base;
    size_t bytes;
    uint64_t owner_base, owner_size;
    control_block_t *block;
    uint32_t charge;
    int users;       /* The calls in progress that use it, on any thread. */
    bool is_evicted; /* It is closed when its last user releases it. */
};

struct cache {
    SLIST_HEAD(, owner) owners;
    atomic_bool has_deferred; /* A background call has left mappings for others to close. */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local bool defers_closing;

/* With the default setting, the GPU's budget is reached long before this limit. */
size_t mappings_limit(void)
{
    return settings()->cache_size == SIZE_AUTO ? 8192 * MIB : settings()->cache_size;
}

void mappings_lock(const gpu_t *gpu)
{
    defers_closing = gpu_is_background(gpu);
    pthread_mutex_lock(&lock);
}

void mappings_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

static struct bucket *bucket_of(owner_t *owner, uint64_t id)
{
    return &owner->by_id[hash_add(0, id) % COUNT_OF(owner->by_id)];
}

static void remove_mapping(owner_t *owner, mapping_t *mapping)
{
    LIST_REMOVE(mapping, in_bucket);
    TAILQ_REMOVE(&owner->mappings, mapping, link);
    owner->bytes -= mapping->bytes;
    charge_release(mapping->block, mapping->charge);
    free(mapping);
}

static void close_when_unused(owner_t *owner, mapping_t *mapping)
{
    mapping->is_evicted = true;
    if (mapping->users == 0) {
        CUDA_RELEASE(IpcCloseMemHandle, mapping->base);
        remove_mapping(owner, mapping);
    }
}

static void evict(owner_t *owner, mapping_t *mapping)
{
    if (defers_closing)
        owner->cache->has_deferred = mapping->is_evicted = true;
    else
        close_when_unused(owner, mapping);
}

static void evict_all(owner_t *owner)
{
    for (mapping_t *mapping = TAILQ_FIRST(&owner->mappings), *next; mapping; mapping = next) {
        next = TAILQ_NEXT(mapping, link);
        evict(owner, mapping);
    }
}

static void trim(owner_t *owner)
{
    mapping_t *mapping = TAILQ_LAST(&owner->mappings, mapping_list);
    if (defers_closing && owner->bytes > mappings_limit())
        owner->cache->has_deferred = true;
    while (mapping && !defers_closing && owner->bytes > mappings_limit()) {
        mapping_t *newer = TAILQ_PREV(mapping, mapping_list, link);
        if (mapping->users == 0)
            evict(owner, mapping);
        mapping = newer;
    }
}

static void close_deferred(cache_t *cache)
{
    owner_t *owner;
    cache->has_deferred = false;
    SLIST_FOREACH (owner, &cache->owners, link) {
        for (mapping_t *mapping = TAILQ_FIRST(&owner->mappings), *next; mapping; mapping = next) {
            next = TAILQ_NEXT(mapping, link);
            if (mapping->is_evicted)
                close_when_unused(owner, mapping);
        }
        trim(owner);
    }
}

static shunt_status_t create_cache(const gpu_t *gpu, void *part)
{
    (void)gpu;
    *(cache_t *)part = (cache_t){0};
    return SHUNT_OK;
}

static void destroy_cache(void *part, bool alive)
{
    for (owner_t *owner = SLIST_FIRST(&((cache_t *)part)->owners), *next; owner; owner = next) {
        next = SLIST_NEXT(owner, link);
        for (mapping_t *mapping = TAILQ_FIRST(&owner->mappings), *older; mapping; mapping = older) {
            older = TAILQ_NEXT(mapping, link);
            if (alive)
                CUDA_RELEASE(IpcCloseMemHandle, mapping->base);
            charge_release(mapping->block, mapping->charge);
            free(mapping);
        }
        free(owner);
    }
}

static const gpu_resource_t cache_kind = {sizeof(cache_t), create_cache, .destroy = destroy_cache};

cache_t *mappings_cache(gpu_t *gpu)
{
    return gpu_resource(gpu, &cache_kind);
}

cache_t *mappings_find_cache(const gpu_t *gpu)
{
    return gpu_find_resource(gpu, &cache_kind);
}

/* An error on the stream is for the call to report. */
void mappings_close_deferred(const gpu_t *gpu)
{
    cache_t *cache = mappings_find_cache(gpu);
    if (!cache || !cache->has_deferred || cuda.StreamQuery(CU_STREAM_LEGACY) != CUDA_SUCCESS)
        return;
    mappings_lock(gpu);
    close_deferred(cache);
    mappings_unlock();
}

static owner_t *find_owner(cache_t *cache, uint64_t process)
{
    owner_t *owner;
    SLIST_FOREACH (owner, &cache->owners, link) {
        if (owner->process == process)
            break;
    }
    return owner;
}

static mapping_t *find_mapping(owner_t *owner, uint64_t id)
{
    mapping_t *mapping;
    LIST_FOREACH (mapping, bucket_of(owner, id), in_bucket) {
        if (mapping->id == id)
            break;
    }
    return mapping;
}

static void apply_invalidations(owner_t *owner, const invalidations_t *invalidations)
{
    if (invalidations->count - owner->invalidations_applied > RECENT_INVALIDATIONS) {
        evict_all(owner); /* Some invalidations were missed, so any mapping may be stale. */
    } else {
        for (uint64_t n = owner->invalidations_applied; n < invalidations->count; n++) {
            mapping_t *mapping =
                find_mapping(owner, invalidations->recent[n % RECENT_INVALIDATIONS]);
            if (mapping)
                evict(owner, mapping);
        }
    }
    owner->invalidations_applied = invalidations->count;
}

owner_t *mappings_update(cache_t *cache, const invalidations_t *invalidations)
{
    if (!defers_closing && atomic_load_explicit(&cache->has_deferred, memory_order_relaxed))
        close_deferred(cache);
    owner_t *owner = find_owner(cache, invalidations->process);
    /* Another thread's team may have applied newer invalidations already. */
    if (owner && invalidations->count > owner->invalidations_applied)
        apply_invalidations(owner, invalidations);
    if (owner)
        return owner;
    owner = malloc(sizeof *owner);
    if (!owner) {
        log_no_memory("the mapping cache");
        return NULL;
    }
    *owner = (owner_t){.cache = cache,
                       .process = invalidations->process,
                       .invalidations_applied = invalidations->count};
    TAILQ_INIT(&owner->mappings);
    SLIST_INSERT_HEAD(&cache->owners, owner, link);
    return owner;
}

static mapping_t *open_mapping(owner_t *owner, uint64_t id, const export_t *export)
{
    mapping_t *mapping = malloc(sizeof *mapping);
    if (!mapping) {
        log_no_memory("the mapping cache");
        return NULL;
    }
    *mapping = (mapping_t){.owner = owner,
                           .id = id,
                           .bytes = mapping_cost(export->size),
                           .owner_base = export->base,
                           .owner_size = export->size};
    if (CUDA_CALL(IpcOpenMemHandle, &mapping->base, export->handle,
                  CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS) != SHUNT_OK) {
        free(mapping);
        return NULL;
    }
    owner->bytes += mapping->bytes;
    LIST_INSERT_HEAD(bucket_of(owner, id), mapping, in_bucket);
    return mapping;
}

/* The caller must put the mapping back into the list of recently used ones. */
static mapping_t *take_mapping(owner_t *owner, uint64_t id, const export_t *export)
{
    mapping_t *mapping = find_mapping(owner, id);
    if (!mapping)
        return open_mapping(owner, id, export);
    TAILQ_REMOVE(&owner->mappings, mapping, link);
    return mapping;
}

/* Returns whether a freed allocation is still mapped whose addresses the owner has reused. */
static bool overlaps_stale_mapping(const owner_t *owner, uint64_t id, const export_t *export)
{
    const buffer_t wanted = {.address = export->base, .bytes = export->size};
    const mapping_t *mapping;
    TAILQ_FOREACH (mapping, &owner->mappings, link) {
        if (mapping->id != id && buffer_overlaps(&wanted, mapping->owner_base, mapping->owner_size))
            return true;
    }
    return false;
}

typedef struct {
    const owner_t *owner;
    uint64_t id;
    const export_t *export;
    wait_t wait;
} release_wait_t;

static bool is_released(void *argument)
{
    const release_wait_t *w = argument;
    pthread_mutex_lock(&lock);
    const bool is_held = overlaps_stale_mapping(w->owner, w->id, w->export);
    mappings_unlock();
    return !is_held || w->wait.waited_ns >= RELEASE_TIMEOUT_NS;
}

/*
 * An owner returns from a call when the kernel's flag arrives, so it can free and allocate again
 * while the launching thread still holds the old mapping. Waiting for that thread is safe, since it
 * waits for nobody. Waiting for users of live allocations is not: their teams may wait for this
 * one.
 */
static void await_release(owner_t *owner, uint64_t id, const export_t *export)
{
    release_wait_t w = {owner, id, export, .wait.yields = true};
    mappings_unlock();
    wait_until(&w.wait, is_released, &w);
    pthread_mutex_lock(&lock);
}

mapping_t *mappings_acquire(owner_t *owner, uint64_t id, const export_t *export,
                            control_block_t *block, CUdeviceptr *base)
{
    mapping_t *mapping = take_mapping(owner, id, export);
    if (!mapping && !TAILQ_EMPTY(&owner->mappings)) {
        evict_all(owner);
        if (defers_closing)
            return NULL;
        await_release(owner, id, export);
        /* Another thread may have opened it meanwhile. */
        mapping = take_mapping(owner, id, export);
    }
    if (mapping && !mapping->charge && export->charge) {
        charge_retain(block, export->charge);
        mapping->block = block;
        mapping->charge = export->charge;
    }
    if (mapping) {
        TAILQ_INSERT_HEAD(&owner->mappings, mapping, link);
        mapping->users++;
        *base = mapping->base;
    }
    return mapping;
}

void mappings_release(mapping_t *mapping, bool keep)
{
    owner_t *owner = mapping->owner;
    mapping->users--;
    if (!keep)
        close_when_unused(owner, mapping);
    else if (mapping->is_evicted)
        evict(owner, mapping);
    trim(owner);
}

bool mappings_are_deferred(const cache_t *cache)
{
    return cache->has_deferred;
}
