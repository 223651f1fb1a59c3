#include "memory/exports.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/system.h"
#include "driver/pointer.h"

#include <pthread.h>

enum { MAX_EXPORTS = 256 };

/* A look at every export takes up to 50 microseconds. */
#define SWEEP_INTERVAL_NS (10 * MILLISECOND)

typedef struct {
    uint64_t last_use;
    export_t export;
} entry_t;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint64_t ids[MAX_EXPORTS]; /* Apart from the entries, for a quick search. */
static entry_t entries[MAX_EXPORTS];
static int entry_count;
static uint64_t uses, last_sweep_ns;
static withdrawals_t withdrawn;

static void withdraw(int index)
{
    withdrawn.recent[withdrawn.count++ % RECENT_WITHDRAWALS] = ids[index];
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
    last_sweep_ns = clock_coarse_ns();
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

/* The dead go first: the driver may refuse to map an address whose earlier life is still mapped. */
static shunt_status_t insert(const memory_t *memory, int *index)
{
    withdraw_dead();
    if (entry_count == MAX_EXPORTS)
        withdraw_oldest();
    entry_t *entry = &entries[entry_count];
    *entry = (entry_t){.export = {.base = memory->base, .size = memory->size}};
    shunt_status_t status = CUDA_CALL(IpcGetMemHandle, &entry->export.handle, memory->base);
    if (status == SHUNT_OK) {
        *index = entry_count++;
        ids[*index] = memory->id;
    }
    return status;
}

static bool add(const memory_t *memory, export_t *export)
{
    int index = find(memory->id);
    if (index < 0 && insert(memory, &index) != SHUNT_OK) {
        log_step_down("the buffer goes through the heap");
        return false;
    }
    entries[index].last_use = ++uses;
    *export = entries[index].export;
    return true;
}

shunt_status_t exports_publish(const memory_t *memories[], export_t exports[], int count,
                               withdrawals_t *withdrawals)
{
    pthread_mutex_lock(&lock);
    if (clock_coarse_ns() - last_sweep_ns >= SWEEP_INTERVAL_NS)
        withdraw_dead();
    for (int i = 0; i < count; i++) {
        if (memories[i] && !add(memories[i], &exports[i]))
            memories[i] = NULL;
    }
    shunt_status_t status = system_process_id(&withdrawn.process);
    withdrawals_t current = withdrawn;
    pthread_mutex_unlock(&lock);
    *withdrawals = current; /* After the unlock, which would wait for these shared cache lines. */
    return status;
}
