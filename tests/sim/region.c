#include "region.h"

#include "context.h"
#include "machine.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MAX_GRANULES = 1 << 20 };

struct region_list regions = LIST_HEAD_INITIALIZER(regions);
struct reservation_list reservations = LIST_HEAD_INITIALIZER(reservations);

static CUdeviceptr space;
static size_t granules;
static bool reserved[MAX_GRANULES];
static region_t *_Atomic table[MAX_GRANULES];
static uint64_t last_id;

static size_t granules_in(size_t size)
{
    return (size + GRANULE - 1) / GRANULE;
}

static void *map_anonymous(CUdeviceptr address, size_t size, int protection)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED;
    void *memory = mmap((void *)address, size, protection, flags, -1, 0);
    require(memory != MAP_FAILED, "mmap of the device address space");
    return memory;
}

/* As much as can be had, which under Valgrind is far less. */
static void reserve_space(void)
{
    void *memory = MAP_FAILED;
    for (size_t count = MAX_GRANULES; memory == MAP_FAILED && count > 0; count /= 2) {
        granules = count;
        memory = mmap(NULL, (count + 1) * GRANULE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    }
    require(memory != MAP_FAILED, "mmap of the device address space");
    space = granules_in((size_t)memory) * GRANULE;
}

/* A granule stays free after each range, so that an overrun faults, unless it is not to. */
static size_t gap(void)
{
    return !sim_option("SIM_ADJACENT", 0);
}

CUdeviceptr address_reserve(size_t size, size_t alignment)
{
    if (!space)
        reserve_space();
    size_t wanted = granules_in(size) + gap(), found = 0;
    for (size_t i = 0; i < granules; i++) {
        bool may_start = alignment == 0 || (space + i * GRANULE) % alignment == 0;
        found = reserved[i] || (found == 0 && !may_start) ? 0 : found + 1;
        if (found == wanted) {
            memset(reserved + i + 1 - wanted, true, wanted);
            return space + (i + 1 - wanted) * GRANULE;
        }
    }
    require(false, "the device address space is full");
    return 0;
}

void address_free(CUdeviceptr base, size_t size)
{
    memset(reserved + (base - space) / GRANULE, false, granules_in(size) + gap());
}

bool address_is_device(CUdeviceptr address)
{
    return space && address - space < granules * GRANULE;
}

reservation_t *reservation_find(CUdeviceptr address, size_t size)
{
    reservation_t *range;
    LIST_FOREACH (range, &reservations, link) {
        if (address >= range->base && address + size <= range->base + range->size)
            break;
    }
    return range;
}

static sim_object_t object_of(region_kind_t kind)
{
    return kind == REGION_IPC          ? SIM_IPC_MAPPINGS
           : kind == REGION_VMM        ? SIM_VMM_MAPPINGS
           : kind == REGION_REGISTERED ? SIM_REGISTRATIONS
                                       : SIM_ALLOCATIONS;
}

static bool is_host_visible(const region_t *region)
{
    return region->kind == REGION_MANAGED || region->kind == REGION_PINNED;
}

static void set_entries(const region_t *region, region_t *entry)
{
    for (size_t i = 0; i < granules_in(region->size); i++)
        table[(region->base - space) / GRANULE + i] = entry;
}

/* The host's view is at the address, and the GPU's is returned. */
static char *map_twice(CUdeviceptr address, size_t size)
{
    void *host = mmap((void *)address, size, PROT_READ | PROT_WRITE,
                      MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    void *gpu = host == MAP_FAILED ? host : mremap(host, 0, size, MREMAP_MAYMOVE);
    require(gpu != MAP_FAILED, "mmap of managed memory");
    return gpu;
}

void region_migrate(const region_t *region, CUdeviceptr address, size_t size)
{
    const size_t lead = address % (size_t)getpagesize();
    if (region && region->kind == REGION_MANAGED)
        require(madvise((void *)(address - lead), lead + size, MADV_DONTNEED) == 0,
                "a migration of managed memory");
}

region_t *region_add(region_t description)
{
    region_t *region = allocate(sizeof *region);
    *region = description;
    region->id = ++last_id;
    if (!region->base)
        region->base = address_reserve(region->size, 0);
    if (region->backing)
        region->data = region->backing->data;
    if (region->kind == REGION_MANAGED)
        region->data = map_twice(region->base, region->size);
    else if (is_host_visible(region))
        region->data = map_anonymous(region->base, region->size, PROT_READ | PROT_WRITE);
    set_entries(region, region);
    LIST_INSERT_HEAD(&regions, region, link);
    count_object(object_of(region->kind), 1);
    return region;
}

void region_destroy(region_t *region)
{
    set_entries(region, NULL);
    LIST_REMOVE(region, link);
    count_object(object_of(region->kind), -1);
    if (region->kind == REGION_MANAGED)
        require(munmap(region->data, region->size) == 0, "munmap of managed memory");
    if (is_host_visible(region))
        map_anonymous(region->base, region->size, PROT_NONE);
    if (region->kind != REGION_VMM)
        address_free(region->base, region->size);
    if (region->backing)
        backing_drop(region->backing);
    for (int i = 0; i < SIM_MAX_MEMBERS && region->members[i]; i++)
        backing_drop(region->members[i]);
    free(region);
}

void region_destroy_all(CUcontext context)
{
    for (region_t *region = LIST_FIRST(&regions), *next; region; region = next) {
        next = LIST_NEXT(region, link);
        if (region->context == context)
            region_destroy(region);
    }
}

region_t *region_find(CUdeviceptr address)
{
    region_t *region = address_is_device(address) ? table[(address - space) / GRANULE] : NULL;
    return region && address - region->base < region->size ? region : NULL;
}

region_t *region_find_registered(const void *host)
{
    region_t *region;
    LIST_FOREACH (region, &regions, link) {
        if (region->kind == REGION_REGISTERED &&
            (uintptr_t)host - (uintptr_t)region->data < region->size)
            break;
    }
    return region;
}

bool region_is_accessible(const region_t *region, CUcontext context)
{
    if (region->kind == REGION_MALLOC || region->kind == REGION_IPC)
        return region->context == context;
    return region->context || region->access & device_bit(context->device);
}
