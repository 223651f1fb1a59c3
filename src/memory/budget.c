#include "memory/budget.h"

#include <string.h>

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
