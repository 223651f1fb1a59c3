#include "memory/exports.h"

#include <pthread.h>
#include <string.h>

#include "base/log.h"
#include "base/system.h"
#include "base/util.h"
#include "driver/pointer.h"

enum { MAX_EXPORTS = 256 };

/* A look at every export takes up to 50 microseconds. */
#define SWEEP_INTERVAL_NS (10 * MILLISECOND)

typedef struct {
    uint64_t last_use;
    export_t export;
    control_block_t *block; /* That has its lease, if it has one. */
} entry_t;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint64_t ids[MAX_EXPORTS]; /* Apart from the entries, for a quick search. */
static entry_t entries[MAX_EXPORTS];
static int entry_count;
static uint64_t uses, last_sweep_ns;
static invalidations_t withdrawn;

/* Until the next sweep these are not tried again, since a try begins with a sweep. */
static uint64_t latest_refused[64], refusals;

static void withdraw(int index)
{
    budget_release(entries[index].block, entries[index].export.lease);
    withdrawn.recent[withdrawn.count++ % RECENT_INVALIDATIONS] = ids[index];
    entry_count--;
    ids[index] = ids[entry_count];
    entries[index] = entries[entry_count];
}

static void withdraw_dead(void)
{
    for (int i = entry_count - 1; i >= 0; i--) {
        if (!pointer_is_alive(entries[i].export.base, ids[i]))
            withdraw(i);
    }
}

static void withdraw_oldest(void)
{
    int oldest = 0;
    for (int i = 1; i < entry_count; i++) {
        if (entries[i].last_use < entries[oldest].last_use)
            oldest = i;
    }
    withdraw(oldest);
}

static int find(uint64_t id)
{
    for (int i = 0; i < entry_count; i++) {
        if (ids[i] == id)
            return i;
    }
    return -1;
}

/*
 * Closing a mapping waits for every kernel of the importer's context. So under a budget a live
 * allocation never makes room for another, which goes through the heap instead.
 */
static bool make_room(const memory_t *memory, const export_budget_t *budget, uint32_t *lease)
{
    if (!budget && entry_count == MAX_EXPORTS)
        withdraw_oldest();
    return entry_count < MAX_EXPORTS &&
           (!budget || budget_take(budget->block, budget->gpu, mapping_cost(memory->size), lease));
}

/* The dead go first: the driver may refuse to map an address whose earlier life is still mapped. */
static int insert(const memory_t *memory, const export_budget_t *budget)
{
    uint32_t lease = 0;
    withdraw_dead();
    if (!make_room(memory, budget, &lease)) {
        latest_refused[refusals++ % COUNT_OF(latest_refused)] = memory->id;
        return -1;
    }
    entry_t *entry = &entries[entry_count];
    *entry = (entry_t){.export = {.base = memory->base, .size = memory->size, .lease = lease},
                       .block = budget ? budget->block : NULL};
    if (CUDA_CALL(IpcGetMemHandle, &entry->export.handle, memory->base) != SHUNT_OK) {
        log_step_down("the buffer goes through the heap");
        budget_release(entry->block, lease);
        return -1;
    }
    ids[entry_count] = memory->id;
    return entry_count++;
}

static bool was_refused(uint64_t id)
{
    bool is_listed = false;
    for (size_t i = 0; i < COUNT_OF(latest_refused); i++)
        is_listed |= latest_refused[i] == id;
    return is_listed;
}

static bool add(const memory_t *memory, const export_budget_t *budget, export_t *export)
{
    int index = find(memory->id);
    if (index < 0 && !was_refused(memory->id))
        index = insert(memory, budget);
    if (index < 0 || (budget && entries[index].block != budget->block))
        return false;
    entries[index].last_use = ++uses;
    *export = entries[index].export;
    return true;
}

shunt_status_t exports_publish(const memory_t *memories[], export_t exports[], int count,
                               const export_budget_t *budget, invalidations_t *invalidations)
{
    pthread_mutex_lock(&lock);
    if (clock_coarse_ns() - last_sweep_ns >= SWEEP_INTERVAL_NS) {
        withdraw_dead();
        memset(latest_refused, 0, sizeof latest_refused);
        last_sweep_ns = clock_coarse_ns();
    }
    for (int i = 0; i < count; i++) {
        if (memories[i] && !add(memories[i], budget, &exports[i]))
            memories[i] = NULL;
    }
    shunt_status_t status = system_process_id(&withdrawn.process);
    invalidations_t current = withdrawn;
    pthread_mutex_unlock(&lock);
    *invalidations = current; /* After the unlock, which would wait for these shared cache lines. */
    return status;
}

void exports_invalidate_all(void)
{
    pthread_mutex_lock(&lock);
    while (entry_count > 0)
        withdraw(entry_count - 1);
    pthread_mutex_unlock(&lock);
}

enum { SHARE_OF_GPU = 64 };

/* NULL on a host with more GPUs than there are budgets. */
static budget_t *budget_of(control_header_t *header, const gpu_t *gpu)
{
    uint64_t words[2];
    memcpy(words, &gpu->uuid, sizeof words);
    const uint64_t name = hash_add(hash_add(1, words[0]), words[1]) | 1;
    for (int i = 0; i < MAX_BUDGETS; i++) {
        uint64_t found = 0;
        if (atomic_compare_exchange_strong(&header->budgets[i].gpu, &found, name) || found == name)
            return &header->budgets[i];
    }
    return NULL;
}

static bool charge(budget_t *budget, size_t bytes, size_t limit)
{
    uint64_t used = budget->bytes;
    while (used + bytes <= limit) {
        if (atomic_compare_exchange_weak(&budget->bytes, &used, used + bytes))
            return true;
    }
    return false;
}

bool budget_take(control_block_t *block, const gpu_t *gpu, size_t bytes, uint32_t *number)
{
    control_header_t *header = block->header;
    budget_t *budget = budget_of(header, gpu);
    if (!budget || !charge(budget, bytes, gpu->memory_bytes / SHARE_OF_GPU))
        return false;
    for (uint32_t i = 1; i < MAX_LEASES; i++) {
        lease_t *lease = &header->leases[i];
        int none = 0;
        if (lease->holders == 0 && atomic_compare_exchange_strong(&lease->holders, &none, 1)) {
            lease->bytes = bytes;
            lease->budget = (uint32_t)(budget - header->budgets);
            *number = i;
            return true;
        }
    }
    budget->bytes -= bytes;
    return false;
}

void budget_share(control_block_t *block, uint32_t lease)
{
    block->header->leases[lease].holders++;
}

void budget_release(control_block_t *block, uint32_t number)
{
    if (!number)
        return;
    /* Read first: once it has no holder, another process may take the lease. */
    lease_t *lease = &block->header->leases[number];
    budget_t *budget = &block->header->budgets[lease->budget];
    const uint64_t bytes = lease->bytes;
    if (--lease->holders == 0)
        budget->bytes -= bytes;
}
