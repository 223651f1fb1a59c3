#include "memory/sparse.h"

#include "base/log.h"
#include "base/system.h"

#include <sys/mman.h>

static bool is_used(const sparse_t *sparse, size_t granule)
{
    return sparse->used[granule / 64] >> granule % 64 & 1;
}

void sparse_use(sparse_t *sparse, size_t offset, size_t bytes)
{
    for (size_t granule = offset / SPARSE_GRANULE;
         granule < SPARSE_GRANULES && granule * SPARSE_GRANULE < offset + bytes; granule++)
        sparse->used[granule / 64] |= (uint64_t)1 << granule % 64;
}

static void unmap_below(const sparse_t *sparse, char *base, size_t end)
{
    for (size_t granule = 0; granule < end; granule++) {
        if (is_used(sparse, granule))
            system_unmap(base + granule * SPARSE_GRANULE, SPARSE_GRANULE);
    }
}

/* The kernel follows a hint if those addresses are free, and never replaces a mapping for one. */
static shunt_status_t try_at(const sparse_t *sparse, char *base, bool *fits)
{
    *fits = false;
    for (size_t granule = 0; granule < SPARSE_GRANULES; granule++) {
        if (!is_used(sparse, granule))
            continue;
        char *wanted = base + granule * SPARSE_GRANULE;
        char *got = mmap(wanted, SPARSE_GRANULE, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (got == wanted)
            continue;
        shunt_status_t status =
            got == MAP_FAILED ? log_system_failure("mmap of staging memory") : SHUNT_OK;
        if (got != MAP_FAILED)
            system_unmap(got, SPARSE_GRANULE);
        unmap_below(sparse, base, granule);
        return status;
    }
    *fits = true;
    return SHUNT_OK;
}

shunt_status_t sparse_map(const sparse_t *sparse, char **base)
{
    for (size_t granule = 1; granule < SPARSE_GRANULES; granule++) {
        char *candidate = (char *)(granule * SPARSE_GRANULE);
        bool fits;
        shunt_status_t status = try_at(sparse, candidate, &fits);
        if (fits)
            *base = candidate;
        if (fits || status != SHUNT_OK)
            return status;
    }
    return log_no_memory("staging a datatype whose parts lie so far apart");
}

void sparse_unmap(const sparse_t *sparse, char *base)
{
    unmap_below(sparse, base, SPARSE_GRANULES);
}
