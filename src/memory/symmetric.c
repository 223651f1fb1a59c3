#include "memory/symmetric.h"

#include "base/log.h"
#include "driver/pointer.h"

#include <stdlib.h>

typedef struct allocation {
    segment_t segment; /* It is first, so that symmetric_free() can cast a segment to this. */
    const team_t *team;
    LIST_ENTRY(allocation) link;
} allocation_t;

static LIST_HEAD(, allocation) allocations = LIST_HEAD_INITIALIZER(allocations);
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static CUdeviceptr start_of(const segment_t *segment)
{
    return segment_address(segment, segment->own_slot);
}

static bool open_shared(segment_t *segment, const team_t *team, gpu_t *gpu, size_t size)
{
    topology_t topology;
    if (team->size > MAX_RANKS || topology_find(&topology, team, gpu, NULL) != SHUNT_OK ||
        !topology.is_one_domain)
        return false;
    const segment_request_t request = {
        .slab = {gpu, .size = size, .for_multicast = topology.has_multicast},
    };
    if (segment_open(segment, team, &topology, gpu, &request) != SHUNT_OK)
        return false;
    if (topology.has_multicast)
        segment_add_multicast(segment, team, gpu, 0);
    return true;
}

static shunt_status_t open_segment(segment_t *segment, const team_t *team, gpu_t *gpu, size_t size)
{
    if (open_shared(segment, team, gpu, size))
        return SHUNT_OK;
    shunt_status_t status =
        team_agree(team, segment_open_alone(segment, &(slab_request_t){gpu, .size = size}), NULL);
    if (status != SHUNT_OK)
        segment_close(segment);
    else if (team->rank == 0)
        log_once(LOG_INFO, "these ranks cannot map each other's memory; shunt_malloc gives "
                           "ordinary device memory");
    return status;
}

shunt_status_t symmetric_allocate(const team_t *team, gpu_t *gpu, size_t size, CUdeviceptr *address)
{
    allocation_t *allocation = calloc(1, sizeof *allocation);
    shunt_status_t status =
        team_agree(team, allocation ? SHUNT_OK : log_no_memory("a segment"), NULL);
    if (status == SHUNT_OK && allocation)
        status = open_segment(&allocation->segment, team, gpu, size);
    if (status != SHUNT_OK || !allocation) {
        free(allocation);
        return status;
    }
    allocation->team = team;
    *address = start_of(&allocation->segment);
    pthread_mutex_lock(&lock);
    LIST_INSERT_HEAD(&allocations, allocation, link);
    pthread_mutex_unlock(&lock);
    return SHUNT_OK;
}

void symmetric_free(const segment_t *segment)
{
    allocation_t *allocation = (allocation_t *)segment;
    pthread_mutex_lock(&lock);
    LIST_REMOVE(allocation, link);
    pthread_mutex_unlock(&lock);

    context_scope_t scope;
    if (gpu_enter(segment->slab->request.gpu, &scope)) {
        /* cuMemUnmap does not wait for kernels that still use the memory. */
        cuda_check_release(cuda.CtxSynchronize(), "cuCtxSynchronize");
        context_leave(&scope);
    }
    segment_close(&allocation->segment);
    free(allocation);
}

typedef struct {
    const team_t *team;
    const buffer_t *buffer;
    uint64_t number;
} query_t;

static const segment_t *find(bool (*matches)(const allocation_t *, query_t), query_t query)
{
    allocation_t *allocation;
    pthread_mutex_lock(&lock);
    LIST_FOREACH (allocation, &allocations, link) {
        if (matches(allocation, query))
            break;
    }
    pthread_mutex_unlock(&lock);
    return allocation ? &allocation->segment : NULL;
}

static bool is_owned(const allocation_t *allocation, query_t query)
{
    return allocation->team == query.team &&
           (!query.number || start_of(&allocation->segment) == query.number);
}

static bool contains_buffer(const allocation_t *allocation, query_t query)
{
    const memory_t memory = {.base = start_of(&allocation->segment),
                             .size = allocation->segment.size};
    return memory_holds(&memory, query.buffer->address, query.buffer->bytes);
}

static bool has_id(const allocation_t *allocation, query_t query)
{
    return allocation->segment.id == query.number;
}

const segment_t *symmetric_of_team(const team_t *team, CUdeviceptr address)
{
    return find(is_owned, (query_t){.team = team, .number = address});
}

const segment_t *symmetric_containing(const buffer_t *buffer)
{
    return buffer->memory.kind == MEMORY_PRIVATE
               ? find(contains_buffer, (query_t){.buffer = buffer})
               : NULL;
}

const segment_t *symmetric_by_id(uint64_t id)
{
    return find(has_id, (query_t){.number = id});
}

static size_t range_left(const memory_t *memory, uintptr_t address)
{
    return memory->size - (address - memory->base);
}

static bool has_chunks_at(uintptr_t address, int device)
{
    memory_t memory = pointer_query(address);
    return pointer_is_vmm(&memory, address) && memory.device == device;
}

/*
 * For VMM memory the driver reports the reservation. That may have holes, and a program may have
 * grown its buffer into the next reservation. So the buffer ends where the mapped chunks do.
 */
static size_t bytes_left_in_chunks(const memory_t *memory, uintptr_t address, size_t bytes)
{
    size_t left = pointer_chunk_bytes_left(address);
    if (left == 0)
        return range_left(memory, address); /* The driver reports no chunk. */
    for (size_t more = left; more > 0 && left < bytes; left += more) {
        bool continues =
            left < range_left(memory, address) || has_chunks_at(address + left, memory->device);
        more = continues ? pointer_chunk_bytes_left(address + left) : 0;
    }
    return left;
}

size_t allocation_bytes_left(const memory_t *memory, uintptr_t address, size_t bytes)
{
    if (!pointer_is_vmm(memory, address))
        return min_size(bytes, range_left(memory, address));
    /* The reservation of shunt_malloc memory continues with the next rank's slab. */
    const segment_t *segment = symmetric_containing(&(buffer_t){address, 1, *memory});
    return min_size(bytes, segment ? start_of(segment) + segment->size - address
                                   : bytes_left_in_chunks(memory, address, bytes));
}
