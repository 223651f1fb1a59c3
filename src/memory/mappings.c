#include "memory/mappings.h"

#include "base/log.h"
#include "base/util.h"
#include "config/settings.h"

#include <sched.h>
#include <stdlib.h>
#include <sys/queue.h>

/* Far longer than a thread waits for a core. It only keeps a stopped one from stopping others. */
#define RELEASE_PATIENCE_NS (5 * SECOND)

struct owner {
    SLIST_ENTRY(owner) link;
    uint64_t process;
    uint64_t withdrawals_heard;
    size_t bytes;
    TAILQ_HEAD(mapping_list, mapping) mappings; /* The most recently used first. */
    /* A program that cycles through its buffers always wants the last of that list. */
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
    uint32_t lease;
    int holds;   /* By calls in progress, on any thread. */
    bool doomed; /* To be closed when the last hold goes. */
};

SLIST_HEAD(cache, owner);

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* Under the default rule the GPU's budget is reached long before. */
size_t mappings_limit(void)
{
    return settings()->cache_size == SIZE_AUTO ? 8192 * MIB : settings()->cache_size;
}

void mappings_lock(void)
{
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

static void forget(owner_t *owner, mapping_t *mapping)
{
    LIST_REMOVE(mapping, in_bucket);
    TAILQ_REMOVE(&owner->mappings, mapping, link);
    owner->bytes -= mapping->bytes;
    budget_release(mapping->block, mapping->lease);
    free(mapping);
}

static void doom(owner_t *owner, mapping_t *mapping)
{
    mapping->doomed = true;
    if (mapping->holds == 0) {
        CUDA_RELEASE(IpcCloseMemHandle, mapping->base);
        forget(owner, mapping);
    }
}

static void doom_all(owner_t *owner)
{
    for (mapping_t *mapping = TAILQ_FIRST(&owner->mappings), *next; mapping; mapping = next) {
        next = TAILQ_NEXT(mapping, link);
        doom(owner, mapping);
    }
}

static void trim(owner_t *owner)
{
    mapping_t *mapping = TAILQ_LAST(&owner->mappings, mapping_list);
    while (mapping && owner->bytes > mappings_limit()) {
        mapping_t *newer = TAILQ_PREV(mapping, mapping_list, link);
        if (mapping->holds == 0)
            doom(owner, mapping);
        mapping = newer;
    }
}

static shunt_status_t create_cache(const gpu_t *gpu, void *part)
{
    (void)gpu;
    SLIST_INIT((cache_t *)part);
    return SHUNT_OK;
}

static void destroy_cache(void *part, bool alive)
{
    for (owner_t *owner = SLIST_FIRST((cache_t *)part), *next; owner; owner = next) {
        next = SLIST_NEXT(owner, link);
        for (mapping_t *mapping = TAILQ_FIRST(&owner->mappings), *older; mapping; mapping = older) {
            older = TAILQ_NEXT(mapping, link);
            if (alive)
                CUDA_RELEASE(IpcCloseMemHandle, mapping->base);
            budget_release(mapping->block, mapping->lease);
            free(mapping);
        }
        free(owner);
    }
}

static const gpu_part_t cache_kind = {sizeof(cache_t), create_cache, destroy_cache};

cache_t *mappings_cache(gpu_t *gpu)
{
    return gpu_part(gpu, &cache_kind);
}

cache_t *mappings_find_cache(const gpu_t *gpu)
{
    return gpu_find_part(gpu, &cache_kind);
}

static owner_t *find_owner(cache_t *cache, uint64_t process)
{
    owner_t *owner;
    SLIST_FOREACH (owner, cache, link) {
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

static void hear(owner_t *owner, const invalidations_t *invalidations)
{
    if (invalidations->count - owner->withdrawals_heard > RECENT_INVALIDATIONS) {
        doom_all(owner); /* Some have gone by unheard, and they could be any. */
    } else {
        for (uint64_t n = owner->withdrawals_heard; n < invalidations->count; n++) {
            mapping_t *mapping =
                find_mapping(owner, invalidations->recent[n % RECENT_INVALIDATIONS]);
            if (mapping)
                doom(owner, mapping);
        }
    }
    owner->withdrawals_heard = invalidations->count;
}

owner_t *mappings_update(cache_t *cache, const invalidations_t *invalidations)
{
    owner_t *owner = find_owner(cache, invalidations->process);
    /* Another thread's team may have brought later news already. */
    if (owner && invalidations->count > owner->withdrawals_heard)
        hear(owner, invalidations);
    if (owner)
        return owner;
    owner = malloc(sizeof *owner);
    if (!owner) {
        log_no_memory("the mapping cache");
        return NULL;
    }
    *owner =
        (owner_t){.process = invalidations->process, .withdrawals_heard = invalidations->count};
    TAILQ_INIT(&owner->mappings);
    SLIST_INSERT_HEAD(cache, owner, link);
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

/* What it returns is out of the order of use. */
static mapping_t *take_mapping(owner_t *owner, uint64_t id, const export_t *export)
{
    mapping_t *mapping = find_mapping(owner, id);
    if (!mapping)
        return open_mapping(owner, id, export);
    TAILQ_REMOVE(&owner->mappings, mapping, link);
    return mapping;
}

/* Whether an allocation is still mapped that the owner has freed to make room for this one. */
static bool has_predecessor(const owner_t *owner, uint64_t id, const export_t *export)
{
    const buffer_t successor = {.address = export->base, .bytes = export->size};
    const mapping_t *mapping;
    TAILQ_FOREACH (mapping, &owner->mappings, link) {
        if (mapping->id != id &&
            buffer_overlaps(&successor, mapping->owner_base, mapping->owner_size))
            return true;
    }
    return false;
}

/*
 * An owner leaves a call on the kernel's word, so it can free and allocate again while the thread
 * that launched still holds the mapping. That thread needs no more from anyone, and is waited for.
 * The holders of live allocations are not: their teams may be waiting for this one.
 */
static void make_way(owner_t *owner, uint64_t id, const export_t *export)
{
    doom_all(owner);
    const uint64_t start_ns = clock_ns();
    while (has_predecessor(owner, id, export) && clock_ns() - start_ns < RELEASE_PATIENCE_NS) {
        mappings_unlock();
        sched_yield();
        mappings_lock();
    }
}

mapping_t *mappings_hold(owner_t *owner, uint64_t id, const export_t *export,
                         control_block_t *block, CUdeviceptr *base)
{
    mapping_t *mapping = take_mapping(owner, id, export);
    if (!mapping && !TAILQ_EMPTY(&owner->mappings)) {
        make_way(owner, id, export);
        mapping = take_mapping(owner, id, export); /* Another thread may have opened it by now. */
    }
    if (mapping && !mapping->lease && export->lease) {
        budget_share(block, export->lease);
        mapping->block = block;
        mapping->lease = export->lease;
    }
    if (mapping) {
        TAILQ_INSERT_HEAD(&owner->mappings, mapping, link);
        mapping->holds++;
        *base = mapping->base;
    }
    return mapping;
}

void mappings_release(mapping_t *mapping, bool keep)
{
    owner_t *owner = mapping->owner;
    mapping->holds--;
    if (!keep || mapping->doomed)
        doom(owner, mapping);
    trim(owner);
}
