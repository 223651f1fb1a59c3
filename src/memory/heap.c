#include "memory/heap.h"

#include <assert.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/log.h"
#include "config/settings.h"
#include "kernels/module.h"
#include "memory/known_answer.h"

/* Every heap starts with its signature and its barrier. A stream team's goes on with packets. */
enum { BARRIER = 256, SHARED_DATA = 4096, PACKET_STATE = 4096, INBOX = 16384 };

static_assert((int)SIGNATURE_BYTES <= BARRIER &&
                  BARRIER + sizeof(pairwise_state_t) <= SHARED_DATA &&
                  SHARED_DATA <= (int)ACCESS_CHECK_OFFSET &&
                  PACKET_STATE + sizeof(packet_state_t) <= INBOX,
              "the parts of a heap must not overlap");

/* Packets send twice the bytes, and all to every rank, so a large team uses them for less. */
#define PACKET_BYTES_IN_ALL (512 * KIB)

/* Just short of the wrap, so that every job crosses it early and a fault there cannot hide. */
#define FIRST_COUNT (UINT32_MAX - 20)

/* Some idle heaps are kept, since programs often duplicate, use and free a communicator. */
enum { MAX_IDLE = 4 };

static TAILQ_HEAD(heap_list, heap) all = TAILQ_HEAD_INITIALIZER(all); /* The latest used first. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_flag taken = ATOMIC_FLAG_INIT;
static atomic_bool is_poisoned;

static void close_idle(int keep)
{
    for (heap_t *heap = TAILQ_FIRST(&all), *next; heap; heap = next) {
        next = TAILQ_NEXT(heap, link);
        /* A heap whose context was reset is of no more use. */
        if (heap->teams > 0 || (gpu_is_alive(heap->segment.slab->request.gpu) && keep-- > 0))
            continue;
        TAILQ_REMOVE(&all, heap, link);
        segment_close(&heap->segment);
        free(heap);
    }
}

static heap_t *hold_known(uint64_t key, bool maps_peers)
{
    heap_t *heap;
    pthread_mutex_lock(&lock);
    TAILQ_FOREACH (heap, &all, link) {
        if (heap->key == key && (heap->segment.maps_peers || !maps_peers))
            break;
    }
    if (heap)
        heap->teams++;
    pthread_mutex_unlock(&lock);
    return heap;
}

/* Each rank closes idle heaps on its own, so they are shared only if all still have the same. */
static shunt_status_t rejoin(heap_t **heap, const team_t *team, uint64_t key, bool maps_peers)
{
    *heap = hold_known(key, maps_peers);
    uint64_t ids[MAX_RANKS], mine = *heap ? (*heap)->segment.id : 0;
    shunt_status_t status = team_allgather(team, &mine, ids, sizeof mine);
    for (int rank = 0; rank < team->size; rank++) {
        if (status != SHUNT_OK || ids[rank] != mine)
            heap_leave(heap);
    }
    return status;
}

static shunt_status_t open_heap(heap_t **result, const team_t *team, const topology_t *topology,
                                gpu_t *gpu, const segment_request_t *request)
{
    heap_t *heap = calloc(1, sizeof *heap);
    shunt_status_t status =
        team_agree(team, heap ? SHUNT_OK : log_no_memory("a segment"), request->consequence);
    if (status == SHUNT_OK && heap)
        status = segment_open(&heap->segment, team, topology, gpu, request);
    if (status == SHUNT_OK)
        *result = heap;
    else
        free(heap);
    return status;
}

shunt_status_t heap_join_shared(heap_t **heap, const team_t *team, const topology_t *topology,
                                gpu_t *gpu, bool maps_peers)
{
    shunt_status_t status = rejoin(heap, team, topology->key, maps_peers);
    if (status != SHUNT_OK || *heap)
        return status;
    const segment_request_t request = {
        .slab = {gpu, .size = settings()->heap_size, .is_heap = true,
                 .for_multicast =
                     topology->has_multicast && policy_may_want(settings(), ROUTE_NVLS)},
        .maps_peers = maps_peers,
        .consequence = "calls that need the heap take the next route",
    };
    status = open_heap(heap, team, topology, gpu, &request);
    if (!*heap)
        return status;
    (*heap)->data_offset = SHARED_DATA;
    (*heap)->key = topology->key;
    (*heap)->teams = 1;
    pthread_mutex_lock(&lock);
    TAILQ_INSERT_HEAD(&all, *heap, link);
    pthread_mutex_unlock(&lock);
    return SHUNT_OK;
}

shunt_status_t heap_open_own(heap_t **heap, team_t *team, const topology_t *topology, gpu_t *gpu,
                             bool wants_multicast)
{
    const size_t ranks = (size_t)team->size;
    const size_t packet_limit =
        min_size((size_t)PACKET_BLOCKS * PACKET_BLOCK_BYTES,
                 round_down(PACKET_BYTES_IN_ALL / ranks, PACKET_BLOCK_BYTES));
    const size_t data_offset =
        INBOX + 2 * ranks * packet_limit * (PACKET_BYTES / PACKET_DATA_BYTES);
    const segment_request_t request = {
        .slab = {gpu, .size = data_offset + settings()->heap_size,
                 .for_multicast = wants_multicast && topology->has_multicast},
        .maps_peers = true,
        .consequence = "the team's stream calls go without peer access",
    };
    *heap = NULL;
    shunt_status_t status = open_heap(heap, team, topology, gpu, &request);
    if (!*heap)
        return status;
    (*heap)->packet_limit = packet_limit;
    (*heap)->data_offset = data_offset;
    status = heap_enable_barriers(*heap, team, gpu, request.consequence);
    if (status != SHUNT_OK)
        heap_leave(heap);
    else if (request.slab.for_multicast)
        segment_add_multicast(&(*heap)->segment, team, gpu, data_offset);
    return status;
}

void heap_leave(heap_t **heap)
{
    if (*heap && (*heap)->packet_limit) {
        segment_close(&(*heap)->segment);
        free(*heap);
    } else if (*heap) {
        pthread_mutex_lock(&lock);
        (*heap)->teams--;
        TAILQ_REMOVE(&all, *heap, link);
        TAILQ_INSERT_HEAD(&all, *heap, link);
        close_idle(MAX_IDLE);
        pthread_mutex_unlock(&lock);
    }
    *heap = NULL;
}

void heaps_close_all(void)
{
    pthread_mutex_lock(&lock);
    close_idle(0);
    is_poisoned = false;
    pthread_mutex_unlock(&lock);
}

/* The copies follow the fill on its stream, and are waited for. */
static shunt_status_t reset_own_state(const heap_t *heap, const team_t *team, gpu_t *gpu)
{
    if (!packet_module_get(gpu))
        return SHUNT_ERROR_DRIVER;
    pairwise_state_t barrier = {0};
    packet_state_t packets;
    for (int rank = 0; rank < MAX_RANKS; rank++) {
        barrier.received[rank] = barrier.counts[rank] = FIRST_COUNT;
        for (int block = 0; block < PACKET_BLOCKS; block++)
            packets.epochs[block][rank] = FIRST_COUNT;
    }
    const CUdeviceptr own = segment_address(&heap->segment, heap->segment.own_slot);
    shunt_status_t status =
        CUDA_CALL(MemsetD8Async, own + INBOX, 0, heap->data_offset - INBOX, gpu->barrier_stream);
    if (status == SHUNT_OK)
        status = gpu_copy(gpu, own + BARRIER, (uintptr_t)&barrier, sizeof barrier, &team->progress);
    if (status == SHUNT_OK)
        status =
            gpu_copy(gpu, own + PACKET_STATE, (uintptr_t)&packets, sizeof packets, &team->progress);
    return status;
}

/*
 * This happens once for each slab: every team's barriers count on from where the last one's
 * stopped.
 */
static shunt_status_t reset_shared_state(const heap_t *heap, const team_t *team)
{
    slab_t *slab = heap->segment.slab;
    shunt_status_t status =
        slab->has_barrier_state ? SHUNT_OK : segment_barrier_reset(&heap->segment, BARRIER, team);
    slab->has_barrier_state = status == SHUNT_OK;
    return status;
}

shunt_status_t heap_enable_barriers(heap_t *heap, team_t *team, gpu_t *gpu, const char *consequence)
{
    shunt_status_t status =
        module_get(gpu) ? slots_map_flags(&team->slots, gpu) : SHUNT_ERROR_DRIVER;
    if (status == SHUNT_OK)
        status =
            heap->packet_limit ? reset_own_state(heap, team, gpu) : reset_shared_state(heap, team);
    status = team_agree(team, status, consequence);
    if (status == SHUNT_OK && team->spans_hosts && !heap->is_checked) {
        status = segment_check_peers(&heap->segment, team, gpu, heap->data_offset, consequence);
        heap->is_checked = status == SHUNT_OK;
    }
    return status;
}

barrier_t heap_barrier(const heap_t *heap, bool multicast, uint64_t timeout_ns)
{
    return segment_barrier(&heap->segment, BARRIER, multicast, timeout_ns);
}

void heap_break_barrier(const heap_t *heap, CUstream stream)
{
    segment_barrier_break(&heap->segment, BARRIER, stream);
}

void heap_locate_packets(const heap_t *heap, packet_batch_t *batch)
{
    batch->state_offset = PACKET_STATE - BARRIER;
    batch->inbox_offset = INBOX - BARRIER;
    batch->capacity = (uint32_t)heap->packet_limit;
}

bool heap_try_lock(void)
{
    if (atomic_flag_test_and_set_explicit(&taken, memory_order_acquire))
        return false;
    if (!is_poisoned) /* The last holder poisons it before it unlocks, so this test comes second. */
        return true;
    heap_unlock();
    return false;
}

void heap_unlock(void)
{
    atomic_flag_clear_explicit(&taken, memory_order_release);
}

void heap_poison(void)
{
    is_poisoned = true;
}

bool heap_is_poisoned(void)
{
    return is_poisoned;
}
