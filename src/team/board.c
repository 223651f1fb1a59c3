#include "team/board.h"

#include "base/wait.h"

#include <string.h>

/* Acquire: pairs with unlock(), in any process. */
static bool try_lock(control_header_t *header)
{
    return !atomic_load_explicit(&header->is_locked, memory_order_relaxed) &&
           !atomic_exchange_explicit(&header->is_locked, true, memory_order_acquire);
}

static void unlock(control_header_t *header)
{
    atomic_store_explicit(&header->is_locked, false, memory_order_release);
}

static _Atomic uint32_t *bucket_of(const control_block_t *block, uint64_t key)
{
    return &block->header->buckets[hash_add(0, key) % BOARD_BUCKETS];
}

/*
 * Without the lock it may miss an entry, but one that it finds is right: an entry gets its key
 * last, and keeps it until the caller too has closed the board.
 */
static board_entry_t *find(const control_block_t *block, uint64_t key)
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

static board_entry_t *insert(const control_block_t *block, uint64_t key, int size, int holders)
{
    control_header_t *header = block->header;
    if (!header->free_entries && header->last_entry == block->entry_count)
        return NULL;
    uint32_t number = header->free_entries ? header->free_entries : ++header->last_entry;
    board_entry_t *entry = &block->entries[number];
    header->free_entries = entry->next_free;

    entry->slots = take_slots(block, (uint32_t)size, &entry->first_slot) ? (uint32_t)size : 0;
    atomic_store_explicit(&entry->holders, holders, memory_order_relaxed);
    atomic_store_explicit(&entry->notice, 0, memory_order_relaxed);
    atomic_store_explicit(&entry->has_offered, false, memory_order_relaxed);
    atomic_store_explicit(&entry->next, *bucket_of(block, key), memory_order_relaxed);
    /* Release: a rank that finds the key without the lock sees the rest of the entry. */
    atomic_store_explicit(&entry->key, key, memory_order_release);
    atomic_store_explicit(bucket_of(block, key), number, memory_order_release);
    return entry;
}

/* A team's ranks come at the same moment, and all but the first need not take the lock. */
static board_entry_t *find_or_insert(const control_block_t *block, uint64_t key, int size,
                                     int holders)
{
    board_entry_t *entry;
    for (wait_t wait = wait_begin(NULL); !(entry = find(block, key)) && !try_lock(block->header);)
        wait_turn(&wait);
    if (entry)
        return entry;
    entry = find(block, key);
    if (!entry)
        entry = insert(block, key, size, holders);
    unlock(block->header);
    return entry;
}

shunt_status_t board_join(board_t *board, control_block_t *block, uint64_t key, int size,
                          int holders)
{
    board_entry_t *entry = find_or_insert(block, key | 1, size, holders);
    *board = (board_t){.block = block, .entry = entry};
    if (!entry)
        return log_no_memory("another communicator in the control block");
    if (entry->slots == 0)
        return log_failure(SHUNT_ERROR_UNAVAILABLE, "the host has too many communicators");
    board->ballots = block->ballots + entry->first_slot;
    board->steps = block->steps + entry->first_slot;
    board->seats = block->seats + entry->first_slot;
    board->notice = &entry->notice;
    return SHUNT_OK;
}

shunt_status_t board_show(board_t *board, const gpu_t *gpu)
{
    /* Another context's registration can end at any reset, so it is checked on every call. */
    if (board->gpu == gpu && board->block->gpu == gpu)
        return SHUNT_OK;
    CUdeviceptr steps = 0;
    shunt_status_t status = control_block_register(board->block, gpu, &steps);
    board->gpu = status == SHUNT_OK ? gpu : NULL;
    board->steps_on_gpu = steps + board->entry->first_slot * sizeof(step_word_t);
    return status;
}

/* The seats of a team that has stayed on the host are left alone, and so take no memory. */
static void clear_slots(const board_t *board)
{
    for (uint32_t rank = 0; rank < board->entry->slots; rank++) {
        memset(&board->ballots[rank], 0, sizeof(ballot_t));
        if (board->entry->has_offered) {
            board->steps[rank].word = 0;
            board->seats[rank].settled = 0;
        }
    }
}

static void remove_entry(const control_block_t *block, board_entry_t *entry)
{
    control_header_t *header = block->header;
    const uint32_t number = (uint32_t)(entry - block->entries);
    for (wait_t wait = wait_begin(NULL); !try_lock(header);)
        wait_turn(&wait);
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
void board_close(board_t *board)
{
    if (board->owns_block) {
        control_block_close(board->block);
    } else if (board->entry && atomic_fetch_sub(&board->entry->holders, 1) == 1) {
        clear_slots(board);
        remove_entry(board->block, board->entry);
    }
    *board = (board_t){0};
}
