/*
 * The allocations of this process that others may have mapped. A mapping keeps freed memory
 * allocated, and nothing tells the importer of the free, so the owner checks its exports and
 * withdraws the dead ones. An allocation is known by its id, since a freed address comes back.
 */
#ifndef SHUNT_MEMORY_EXPORTS_H
#define SHUNT_MEMORY_EXPORTS_H

#include "base/call.h"
#include "memory/budget.h"

enum { RECENT_WITHDRAWALS = 8 };

typedef struct {
    uint64_t base, size; /* In the owner's address space. */
    CUipcMemHandle handle;
    uint32_t lease; /* See budget.h. */
} export_t;

/* The driver shares smaller allocations out of blocks of this size. */
#define ALLOCATION_BLOCK (2 * MIB)

/* What an allocation counts for: a mapping keeps whole blocks. */
static inline size_t mapping_cost(size_t allocation_size)
{
    return round_up(allocation_size, ALLOCATION_BLOCK);
}

typedef struct {
    control_block_t *block;
    const gpu_t *gpu;
} export_budget_t;

/* Withdrawal number n, counted from 0, is in `recent[n % RECENT_WITHDRAWALS]`. */
typedef struct {
    uint64_t process;
    uint64_t count;
    uint64_t recent[RECENT_WITHDRAWALS];
} withdrawals_t;

/*
 * Exports allocations of the current context, or finds that they are exported already. One that
 * cannot be is set to NULL, and those that are NULL are passed over. Importers must hear
 * `withdrawals` before they map any. `budget` is NULL if the user has set another limit.
 */
shunt_status_t exports_publish(const memory_t *memories[], export_t exports[], int count,
                               const export_budget_t *budget, withdrawals_t *withdrawals);

void exports_withdraw_all(void);

#endif
