/*
 * A mapping keeps an allocation's memory after its owner has freed it, and CUDA tells nobody of the
 * free. So by default all of a GPU's ranks together let only 1/64 of its memory be mapped.
 *
 * An exported allocation has a lease on its bytes, in the host's control block. The owner and each
 * mapping hold the lease, and the bytes return to the budget with the last of them. Leases are
 * numbered from 1, and 0 is none.
 */
#ifndef SHUNT_MEMORY_BUDGET_H
#define SHUNT_MEMORY_BUDGET_H

#include "team/control_block.h"

/* False if the GPU's budget has not that many bytes left. */
bool budget_take(control_block_t *block, const gpu_t *gpu, size_t bytes, uint32_t *lease);

/* One more holder, of a lease that its owner still holds. */
void budget_share(control_block_t *block, uint32_t lease);
void budget_release(control_block_t *block, uint32_t lease);

#endif
