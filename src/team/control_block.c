#include "team/control_block.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/system.h"
#include "base/wait.h"
#include "team/descriptors.h"

/* A team that finds no free slots still needs an entry, from which all its ranks learn that. */
enum { ENTRIES_PER_SLOT = 8 };

/* A ring is eleven times a slot's size, and even untouched pages count against `ulimit -v`. */
enum { SLOTS_PER_RING = 16 };

enum { MOST_HOST_SLOTS = 1024 };

enum { SLOTS_PER_MESSAGE = 8, MOST_MESSAGES = 4096 };

static SLIST_HEAD(, control_block) kept = SLIST_HEAD_INITIALIZER(kept);
static pthread_mutex_t kept_lock = PTHREAD_MUTEX_INITIALIZER;

static size_t whole_pages(size_t bytes)
{
    return round_up(bytes, (size_t)getpagesize());
}

static void *carve(uintptr_t *cursor, size_t bytes)
{
    void *part = (void *)*cursor;
    *cursor += whole_pages(bytes);
    return part;
}

/* Returns the block's size. */
static size_t lay_out(control_block_t *block, void *base)
{
    uintptr_t cursor = (uintptr_t)base;
    block->flags = carve(&cursor, block->slot_count * sizeof *block->flags);
    block->ballots = carve(&cursor, block->slot_count * sizeof *block->ballots);
    block->data = carve(&cursor, block->slot_count * sizeof *block->data);
    block->host =
        carve(&cursor, min_size(block->slot_count, MOST_HOST_SLOTS) * sizeof *block->host);
    block->entries = carve(&cursor, (block->entry_count + 1) * sizeof *block->entries);
    block->header = carve(&cursor, sizeof *block->header);
    block->is_taken = carve(&cursor, block->slot_count * sizeof *block->is_taken);
    block->is_ring_taken = carve(&cursor, block->ring_count * sizeof *block->is_ring_taken);
    block->rings = carve(&cursor, block->ring_count * sizeof *block->rings);
    block->message_tags = carve(&cursor, block->message_count * sizeof *block->message_tags);
    block->messages = carve(&cursor, block->message_count * sizeof *block->messages);
    return cursor - (uintptr_t)base;
}

static shunt_status_t create_file(size_t bytes, int *fd)
{
    *fd = memfd_create("shunt-control-block", MFD_CLOEXEC);
    if (*fd < 0)
        return log_system_failure("memfd_create");
    if (fchmod(*fd, S_IRUSR | S_IWUSR) != 0)
        return log_system_failure("fchmod");
    return ftruncate(*fd, (off_t)bytes) == 0 ? SHUNT_OK : log_system_failure("ftruncate");
}

static shunt_status_t map_file(control_block_t *block, int fd)
{
    void *base = mmap(NULL, block->bytes, PROT_READ | PROT_WRITE,
                      MAP_SHARED | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0);
    if (base == MAP_FAILED)
        return log_system_failure("mmap");
    lay_out(block, base);
    /* A forked child could outlive the job, and a core dump would touch every page. */
    return madvise(base, block->bytes, MADV_DONTFORK) == 0 &&
                   madvise(base, block->bytes, MADV_DONTDUMP) == 0
               ? SHUNT_OK
               : log_system_failure("madvise");
}

static shunt_status_t share(control_block_t *block, const team_t *team, const char *consequence)
{
    int mine = -1, *received = calloc((size_t)team->size, sizeof *received);
    shunt_status_t status = received ? SHUNT_OK : log_no_memory("a control block");
    if (status == SHUNT_OK && team->rank == 0)
        status = create_file(block->bytes, &mine);
    status = team_agree(team, status, consequence);
    if (status == SHUNT_OK && received)
        status = descriptors_exchange(team, mine, true, received, consequence);
    if (status == SHUNT_OK && received) {
        status = map_file(block, team->rank == 0 ? mine : received[0]);
        descriptors_close(team, received);
        status = team_agree(team, status, consequence);
    }
    system_close(&mine);
    free(received);
    return status;
}

shunt_status_t control_block_open(control_block_t **result, const team_t *team, size_t slot_count,
                                  const char *consequence)
{
    control_block_t *block = malloc(sizeof *block);
    shunt_status_t status =
        team_agree(team, block ? SHUNT_OK : log_no_memory("a control block"), consequence);
    if (status != SHUNT_OK || !block) {
        free(block);
        return status;
    }
    *block =
        (control_block_t){.slot_count = slot_count,
                          .entry_count = slot_count * ENTRIES_PER_SLOT,
                          .ring_count = slot_count / SLOTS_PER_RING,
                          .message_count = min_size(slot_count / SLOTS_PER_MESSAGE, MOST_MESSAGES),
                          .lock = PTHREAD_MUTEX_INITIALIZER};
    block->bytes = lay_out(block, NULL);
    status = team->spans_hosts || team->size == 1
                 ? team_agree(team, map_file(block, -1), consequence)
                 : share(block, team, consequence);
    if (status == SHUNT_OK)
        *result = block;
    else
        control_block_close(block);
    return status;
}

static void unregister(control_block_t *block)
{
    const gpu_t *gpu = block->gpu;
    context_scope_t scope;
    if (gpu && gpu_enter(gpu, &scope)) {
        CUresult result = cuda.MemHostUnregister(block->flags);
        cuda_check_release(result, "cuMemHostUnregister");
        block->is_stuck |= result != CUDA_SUCCESS;
        context_leave(&scope);
    } else if (gpu) {
        block->is_stuck |= gpu_is_alive(gpu);
    }
    block->gpu = NULL;
}

void control_block_close(control_block_t *block)
{
    if (!block)
        return;
    unregister(block);
    /* The driver would take later memory at a registered address for the block's pages. */
    if (block->flags && !block->is_stuck)
        system_unmap(block->flags, block->bytes);
    free(block);
}

/* A portable registration serves every context, until the one that made it is reset. */
static shunt_status_t ensure_registered(control_block_t *block, const gpu_t *gpu)
{
    if (block->gpu && gpu_is_alive(block->gpu))
        return SHUNT_OK;
    CUresult result =
        cuda.MemHostRegister(block->flags, whole_pages(block->slot_count * sizeof *block->flags),
                             CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP);
    block->gpu = result == CUDA_SUCCESS ? gpu : NULL;
    return cuda_check(result, "cuMemHostRegister");
}

shunt_status_t control_block_register(control_block_t *block, const gpu_t *gpu, CUdeviceptr *flags)
{
    pthread_mutex_lock(&block->lock);
    shunt_status_t status = ensure_registered(block, gpu);
    pthread_mutex_unlock(&block->lock);
    return status == SHUNT_OK ? CUDA_CALL(MemHostGetDevicePointer, flags, block->flags, 0) : status;
}

budget_t *control_block_budget(control_block_t *block, const gpu_t *gpu)
{
    uint64_t words[2];
    memcpy(words, &gpu->uuid, sizeof words);
    const uint64_t name = hash_add(hash_add(1, words[0]), words[1]) | 1;
    for (int i = 0; i < MAX_BUDGETS; i++) {
        budget_t *budget = &block->header->budgets[i];
        uint64_t found = budget->gpu;
        /* The exchange publishes nothing else: the counts start at 0. */
        if ((!found && atomic_compare_exchange_strong(&budget->gpu, &found, name)) || found == name)
            return budget;
    }
    return NULL;
}

int control_block_share_gpu(control_block_t *block, const gpu_t *gpu)
{
    budget_t *budget = control_block_budget(block, gpu);
    if (block->joined != budget) {
        budget_t *left = atomic_exchange(&block->joined, budget);
        if (budget)
            budget->processes++;
        if (left)
            left->processes--;
    }
    return budget ? budget->processes : 1;
}

void control_block_keep(control_block_t *block)
{
    pthread_mutex_lock(&kept_lock);
    SLIST_INSERT_HEAD(&kept, block, link);
    pthread_mutex_unlock(&kept_lock);
}

control_block_t *control_block_of_host(void)
{
    pthread_mutex_lock(&kept_lock);
    control_block_t *block = SLIST_FIRST(&kept);
    pthread_mutex_unlock(&kept_lock);
    return block;
}

void control_blocks_list(uint64_t ids[], int most)
{
    pthread_mutex_lock(&kept_lock);
    control_block_t *block = SLIST_FIRST(&kept);
    for (int i = 0; i < most && block; i++, block = SLIST_NEXT(block, link))
        ids[i] = block->id;
    pthread_mutex_unlock(&kept_lock);
}

control_block_t *control_block_find(uint64_t id)
{
    pthread_mutex_lock(&kept_lock);
    control_block_t *block = SLIST_FIRST(&kept);
    while (block && block->id != id)
        block = SLIST_NEXT(block, link);
    pthread_mutex_unlock(&kept_lock);
    return block;
}

void control_blocks_unregister_all(void)
{
    control_block_t *block;
    SLIST_FOREACH (block, &kept, link)
        unregister(block);
}

void control_blocks_close_all(void)
{
    for (control_block_t *block; (block = SLIST_FIRST(&kept));) {
        SLIST_REMOVE_HEAD(&kept, link);
        control_block_close(block);
    }
}

bool control_block_claim_warning(warning_t warning)
{
    static _Atomic uint32_t of_this_process;
    const uint32_t bit = 1U << warning;
    if (!log_wants(LOG_WARN) || atomic_fetch_or(&of_this_process, bit) & bit)
        return false;
    control_block_t *block = control_block_of_host();
    return !block || !(atomic_fetch_or(&block->header->warnings, bit) & bit);
}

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
static bool take_run(bool is_taken[], size_t total, uint32_t count, uint32_t *first)
{
    bool *const end = is_taken + total;
    for (bool *run = is_taken;;) {
        run = memchr(run, false, (size_t)(end - run));
        if (!run || end - run < count)
            return false;
        bool *taken = memchr(run, true, count);
        if (!taken) {
            memset(run, true, count);
            *first = (uint32_t)(run - is_taken);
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

    const bool fits =
        take_run(block->is_taken, block->slot_count, (uint32_t)size, &entry->first_slot);
    entry->slots = fits ? (uint32_t)size : 0;
    atomic_store_explicit(&entry->holders, holders, memory_order_relaxed);
    atomic_store_explicit(&entry->aborter, 0, memory_order_relaxed);
    atomic_store_explicit(&entry->has_offered, false, memory_order_relaxed);
    atomic_store_explicit(&entry->has_large_gather, false, memory_order_relaxed);
    atomic_store_explicit(&entry->rings, 0, memory_order_relaxed);
    atomic_store_explicit(&entry->eager_calls, 0, memory_order_relaxed);
    atomic_store_explicit(&entry->arrivals, 0, memory_order_relaxed);
    for (size_t i = 0; i < COUNT_OF(entry->arrived); i++)
        atomic_store_explicit(&entry->arrived[i], 0, memory_order_relaxed);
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
    if (size == 0)
        return SHUNT_OK;
    if (entry->slots == 0)
        return log_failure(SHUNT_ERROR_UNAVAILABLE, "the host has too many communicators");
    slots->ballots = block->ballots + entry->first_slot;
    slots->flags = block->flags + entry->first_slot;
    slots->data = block->data + entry->first_slot;
    if (entry->first_slot + entry->slots <= MOST_HOST_SLOTS)
        slots->host = block->host + entry->first_slot;
    slots->aborter = &entry->aborter;
    return SHUNT_OK;
}

bool slots_take_rings(const slots_t *slots)
{
    const control_block_t *block = slots->block;
    team_entry_t *entry = slots->entry;
    if (entry->rings)
        return true;
    uint32_t first;
    wait_until(&(wait_t){0}, try_lock, block->header);
    if (!entry->rings && take_run(block->is_ring_taken, block->ring_count, entry->slots, &first))
        entry->rings = first + 1;
    unlock(block->header);
    return entry->rings != 0;
}

shunt_status_t slots_map_flags(slots_t *slots, const gpu_t *gpu)
{
    gpu = gpu_is_background(gpu) ? gpu->foreground : gpu;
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
        if (slots->entry->eager_calls)
            slots_rings(slots)[rank].finished = 0;
        if (slots->entry->has_offered) {
            slots->flags[rank].word = 0;
            slots->data[rank].default_stream = 0;
            memset(&slots->data[rank].decisions, 0, sizeof slots->data->decisions);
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
    if (entry->rings)
        memset(block->is_ring_taken + entry->rings - 1, false, entry->slots);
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
