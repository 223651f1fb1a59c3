/*
 * The allocations of this process that others may have mapped. A mapping keeps freed memory
 * allocated, and nothing tells the importer of the free, so the owner checks its exports and
 * withdraws the dead ones. An allocation is known by its id, since a freed address comes back.
 */
#ifndef SHUNT_MEMORY_EXPORTS_H
#define SHUNT_MEMORY_EXPORTS_H

#include "base/call.h"
#include "team/control_block.h"

enum { RECENT_INVALIDATIONS = 8 };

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

/* Withdrawal number n, counted from 0, is in `recent[n % RECENT_INVALIDATIONS]`. */
typedef struct {
    uint64_t process;
    uint64_t count;
    uint64_t recent[RECENT_INVALIDATIONS];
} invalidations_t;

/*
 * Exports allocations of the current context, or finds that they are exported already. One that
 * cannot be is set to NULL, and those that are NULL are passed over. Importers must hear
 * `invalidations` before they map any. `budget` is NULL if the user has set another limit.
 */
shunt_status_t exports_publish(const memory_t *memories[], export_t exports[], int count,
                               const export_budget_t *budget, invalidations_t *invalidations);

void exports_invalidate_all(void);

/*
 * A mapping keeps an allocation's memory after its owner has freed it, and CUDA tells nobody of the
 * free. So by default all of a GPU's ranks together let only 1/64 of its memory be mapped.
 *
 * An exported allocation has a lease on its bytes, in the host's control block. The owner and each
 * mapping hold the lease, and the bytes return to the budget with the last of them. Leases are
 * numbered from 1, and 0 is none.
 */

/* False if the GPU's budget has not that many bytes left. */
bool budget_take(control_block_t *block, const gpu_t *gpu, size_t bytes, uint32_t *lease);

/* One more holder, of a lease that its owner still holds. */
void budget_share(control_block_t *block, uint32_t lease);
void budget_release(control_block_t *block, uint32_t lease);

#endif
