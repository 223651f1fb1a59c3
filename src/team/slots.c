#include "team/slots.h"

#include "base/wait.h"

#include <string.h>

/* Acquire: pairs with unlock(), in any process. */
static bool try_lock(void *argument)
{
    control_header_t *header = argument;
    return !atomic_load_explicit(&header->is_locked, memory_order_relaxed) &&
           !atomic_exchange_explicit(&header->is_locked, true, memory_order_acquire);
}

static void unlock(control_header_t *header)
{
    atomic_store_explicit(&header->is_locked, false, memory_order_release);
}

static _Atomic uint32_t *bucket_of(const control_block_t *block, uint64_t key)
{
    return &block->header->buckets[hash_add(0, key) % TEAM_BUCKETS];
}

/*
 * Without the lock it may miss an entry, but one that it finds is right: an entry gets its key
 * last, and keeps it until the caller too has closed its slots.
 */
static team_entry_t *find(const control_block_t *block, uint64_t key)
{
    for (uint32_t number = *bucket_of(block, key); number; number = block->entries[number].next) {
        if (block->entries[number].key == key)
            return &block->entries[number];
    }
    return NULL;
}

/* The lowest free run, so that a program touches few pages. */
static bool take_slots(const control_block_t *block, uint32_t count, uint32_t *first)
{
    bool *const end = block->is_taken + block->slot_count;
    for (bool *run = block->is_taken;;) {
        run = memchr(run, false, (size_t)(end - run));
        if (!run || end - run < count)
            return false;
        bool *taken = memchr(run, true, count);
        if (!taken) {
            memset(run, true, count);
            *first = (uint32_t)(run - block->is_taken);
            return true;
        }
        run = taken;
    }
}

static team_entry_t *insert(const control_block_t *block, uint64_t key, int size, int holders)
{
    control_header_t *header = block->header;
    if (!header->free_entries && header->last_entry == block->entry_count)
        return NULL;
    uint32_t number = header->free_entries ? header->free_entries : ++header->last_entry;
    team_entry_t *entry = &block->entries[number];
    header->free_entries = entry->next_free;

    entry->slots = take_slots(block, (uint32_t)size, &entry->first_slot) ? (uint32_t)size : 0;
    atomic_store_explicit(&entry->holders, holders, memory_order_relaxed);
    atomic_store_explicit(&entry->aborter, 0, memory_order_relaxed);
    atomic_store_explicit(&entry->has_offered, false, memory_order_relaxed);
    atomic_store_explicit(&entry->next, *bucket_of(block, key), memory_order_relaxed);
    /* Release: a rank that finds the key without the lock sees the rest of the entry. */
    atomic_store_explicit(&entry->key, key, memory_order_release);
    atomic_store_explicit(bucket_of(block, key), number, memory_order_release);
    return entry;
}

typedef struct {
    const control_block_t *block;
    uint64_t key;
    team_entry_t *entry;
} search_t;

static bool find_or_lock(void *argument)
{
    search_t *search = argument;
    search->entry = find(search->block, search->key);
    return search->entry || try_lock(search->block->header);
}

/* A team's ranks come at the same moment, and all but the first need not take the lock. */
static team_entry_t *find_or_insert(const control_block_t *block, uint64_t key, int size,
                                    int holders)
{
    search_t search = {block, key, NULL};
    wait_until(&(wait_t){0}, find_or_lock, &search);
    if (search.entry)
        return search.entry;
    team_entry_t *entry = find(block, key);
    if (!entry)
        entry = insert(block, key, size, holders);
    unlock(block->header);
    return entry;
}

shunt_status_t slots_join(slots_t *slots, control_block_t *block, uint64_t key, int size,
                          int holders)
{
    team_entry_t *entry = find_or_insert(block, key | 1, size, holders);
    *slots = (slots_t){.block = block, .entry = entry};
    if (!entry)
        return log_no_memory("another communicator in the control block");
    if (entry->slots == 0)
        return log_failure(SHUNT_ERROR_UNAVAILABLE, "the host has too many communicators");
    slots->ballots = block->ballots + entry->first_slot;
    slots->flags = block->flags + entry->first_slot;
    slots->data = block->data + entry->first_slot;
    slots->aborter = &entry->aborter;
    return SHUNT_OK;
}

shunt_status_t slots_map_flags(slots_t *slots, const gpu_t *gpu)
{
    /* Another context's registration can end at any reset, so it is checked on every call. */
    if (slots->gpu == gpu && slots->block->gpu == gpu)
        return SHUNT_OK;
    CUdeviceptr flags = 0;
    shunt_status_t status = control_block_register(slots->block, gpu, &flags);
    slots->gpu = status == SHUNT_OK ? gpu : NULL;
    slots->flags_on_gpu = flags + slots->entry->first_slot * sizeof(flag_t);
    return status;
}

/* A team on host buffers has written only its ballots. The other pages stay untouched. */
static void clear_slots(const slots_t *slots)
{
    for (uint32_t rank = 0; rank < slots->entry->slots; rank++) {
        memset(&slots->ballots[rank], 0, sizeof(ballot_t));
        if (slots->entry->has_offered) {
            slots->flags[rank].word = 0;
            slots->data[rank].default_stream = 0;
        }
    }
}

static void remove_entry(const control_block_t *block, team_entry_t *entry)
{
    control_header_t *header = block->header;
    const uint32_t number = (uint32_t)(entry - block->entries);
    wait_until(&(wait_t){0}, try_lock, header);
    _Atomic uint32_t *link = bucket_of(block, entry->key);
    while (*link != number)
        link = &block->entries[*link].next;
    atomic_store_explicit(link, entry->next, memory_order_release);
    atomic_store_explicit(&entry->key, 0, memory_order_relaxed);
    memset(block->is_taken + entry->first_slot, false, entry->slots);
    entry->next_free = header->free_entries;
    header->free_entries = number;
    unlock(header);
}

/* A rank that declines runs ahead, so its ballot must stay until the slowest has left too. */
void slots_close(slots_t *slots)
{
    if (slots->owns_block) {
        control_block_close(slots->block);
    } else if (slots->entry && atomic_fetch_sub(&slots->entry->holders, 1) == 1) {
        clear_slots(slots);
        remove_entry(slots->block, slots->entry);
    }
    *slots = (slots_t){0};
}
