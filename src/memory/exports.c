/* The owner's side of CUDA IPC: its exports, and the budget that limits them. */
#include "memory/ipc.h"

#include "base/log.h"
#include "base/system.h"
#include "base/util.h"
#include "driver/pointer.h"

#include <pthread.h>
#include <string.h>

enum { MAX_EXPORTS = 256, BUDGET_FRACTION = 64 };

/* `bytes` is only a sum, so its atomic updates need not order any other access. */
static bool budget_add(budget_t *budget, size_t bytes, size_t limit)
{
    uint64_t used = budget->bytes;
    while (used + bytes <= limit) {
        if (atomic_compare_exchange_weak(&budget->bytes, &used, used + bytes))
            return true;
    }
    return false;
}

/* Returns the number of a new charge, or 0 if the budget has too few bytes left. */
static uint32_t charge_create(control_block_t *block, const gpu_t *gpu, size_t bytes)
{
    control_header_t *header = block->header;
    budget_t *budget = control_block_budget(block, gpu);
    if (!budget || !budget_add(budget, bytes, gpu->memory_bytes / BUDGET_FRACTION))
        return 0;
    for (uint32_t number = 1; number < MAX_CHARGES; number++) {
        charge_t *charge = &header->charges[number];
        int none = 0;
        /*
         * The exchange pairs with the decrement in charge_release(), and orders the last holder's
         * loads before these stores. The vote that carries the export publishes them to importers.
         */
        if (charge->holders == 0 && atomic_compare_exchange_strong(&charge->holders, &none, 1)) {
            charge->bytes = bytes;
            charge->budget = (uint32_t)(budget - header->budgets);
            return number;
        }
    }
    budget->bytes -= bytes;
    return 0;
}

/* The owner's reference keeps the charge alive, so this increment need not order anything. */
void charge_retain(control_block_t *block, uint32_t number)
{
    block->header->charges[number].holders++;
}

void charge_release(control_block_t *block, uint32_t number)
{
    if (!number)
        return;
    /* The decrement orders these loads before another process's reuse in charge_create(). */
    charge_t *charge = &block->header->charges[number];
    budget_t *budget = &block->header->budgets[charge->budget];
    const uint64_t bytes = charge->bytes;
    if (--charge->holders == 0)
        budget->bytes -= bytes;
}

/* A sweep checks every export for a free, and takes up to 50 microseconds. */
#define SWEEP_INTERVAL_NS (10 * MILLISECOND)

typedef struct {
    uint64_t last_use;
    export_t export;
    control_block_t *block; /* The control block that holds its charge, or NULL. */
} entry_t;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint64_t ids[MAX_EXPORTS]; /* Kept apart from the entries, so that a search is fast. */
static entry_t entries[MAX_EXPORTS];
static int entry_count;
static uint64_t uses, last_sweep_ns;
static invalidations_t invalidated;

/*
 * Opening and closing the mappings of a call's buffers takes about a millisecond. So an allocation
 * is exported once calls have offered this much of it. Even a call of a few bytes gains some time.
 */
#define WORTH_EXPORTING (2 * MIB)
#define LEAST_PER_CALL (64 * KIB)

typedef struct {
    uint64_t id;
    size_t bytes;
} candidate_t;

/* The most recently offered come first. A program that uses more in turn gets no small one mapped.
 */
static candidate_t candidates[64];

/* Counts a call. The count starts again when it is reached, whether or not the export succeeds. */
static bool is_worth_exporting(uint64_t id, size_t bytes)
{
    size_t index = 0;
    while (index + 1 < COUNT_OF(candidates) && candidates[index].id != id)
        index++;
    const size_t total = (candidates[index].id == id ? candidates[index].bytes : 0) +
                         max_size(bytes, LEAST_PER_CALL);
    memmove(&candidates[1], &candidates[0], index * sizeof *candidates);
    candidates[0] = (candidate_t){id, total < WORTH_EXPORTING ? total : 0};
    return total >= WORTH_EXPORTING;
}

static void invalidate(int index)
{
    charge_release(entries[index].block, entries[index].export.charge);
    invalidated.recent[invalidated.count++ % RECENT_INVALIDATIONS] = ids[index];
    entry_count--;
    ids[index] = ids[entry_count];
    entries[index] = entries[entry_count];
}

static void invalidate_freed(void)
{
    for (int i = entry_count - 1; i >= 0; i--) {
        if (!pointer_is_alive(entries[i].export.base, ids[i]))
            invalidate(i);
    }
}

static void invalidate_oldest(void)
{
    int oldest = 0;
    for (int i = 1; i < entry_count; i++) {
        if (entries[i].last_use < entries[oldest].last_use)
            oldest = i;
    }
    invalidate(oldest);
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
 * Closing a mapping waits for every kernel in the importer's context. So under a budget, a live
 * export is never evicted for a new one, whose buffer goes through the heap instead.
 */
static bool reserve_entry(const memory_t *memory, const export_budget_t *budget, uint32_t *charge)
{
    if (budget && entry_count < MAX_EXPORTS)
        *charge = charge_create(budget->block, budget->gpu, mapping_cost(memory->size));
    if (budget && !*charge)
        return false; /* A refusal may come in every call, so it must not cost a sweep. */
    /* Freed exports go first: the driver may refuse an address whose old allocation is mapped. */
    invalidate_freed();
    if (entry_count == MAX_EXPORTS)
        invalidate_oldest();
    return true;
}

static int insert(const memory_t *memory, const export_budget_t *budget)
{
    uint32_t charge = 0;
    if (!reserve_entry(memory, budget, &charge))
        return -1;
    entry_t *entry = &entries[entry_count];
    *entry = (entry_t){.export = {.base = memory->base, .size = memory->size, .charge = charge},
                       .block = budget ? budget->block : NULL};
    if (CUDA_CALL(IpcGetMemHandle, &entry->export.handle, memory->base) != SHUNT_OK) {
        log_fallback("the buffer goes through the heap");
        charge_release(entry->block, charge);
        return -1;
    }
    ids[entry_count] = memory->id;
    return entry_count++;
}

/* `offered` is what this call adds to the allocation's count. With 0 it adds nothing. */
static bool add(const memory_t *memory, size_t offered, const export_budget_t *budget,
                export_t *export)
{
    int index = find(memory->id);
    if (index < 0 && offered > 0 && is_worth_exporting(memory->id, offered))
        index = insert(memory, budget);
    if (index < 0 || (budget && entries[index].block != budget->block))
        return false;
    entries[index].last_use = ++uses;
    *export = entries[index].export;
    return true;
}

shunt_status_t exports_publish(const buffer_t *buffers[2], export_t exports[2],
                               const export_budget_t *budget, bool at_once,
                               invalidations_t *invalidations)
{
    /* A call counts once for an allocation that holds both its buffers. */
    size_t offered[2] = {0};
    for (int i = 0; i < 2; i++) {
        if (!buffers[i])
            continue;
        const int first = buffers[0] && buffers[0]->memory.id == buffers[i]->memory.id ? 0 : i;
        offered[first] = at_once ? WORTH_EXPORTING : max_size(offered[first], buffers[i]->bytes);
    }
    pthread_mutex_lock(&lock);
    if (clock_coarse_ns() - last_sweep_ns >= SWEEP_INTERVAL_NS) {
        invalidate_freed();
        last_sweep_ns = clock_coarse_ns();
    }
    for (int i = 0; i < 2; i++) {
        if (buffers[i] && !add(&buffers[i]->memory, offered[i], budget, &exports[i]))
            buffers[i] = NULL;
    }
    shunt_status_t status = system_process_id(&invalidated.process);
    invalidations_t current = invalidated;
    pthread_mutex_unlock(&lock);
    /* This store to shared memory comes after the unlock, which would otherwise wait for it. */
    *invalidations = current;
    return status;
}

void exports_invalidate_all(void)
{
    pthread_mutex_lock(&lock);
    while (entry_count > 0)
        invalidate(entry_count - 1);
    pthread_mutex_unlock(&lock);
}
