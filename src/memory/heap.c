#include "memory/heap.h"

#include <assert.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/log.h"
#include "config/settings.h"
#include "kernels/module.h"
#include "memory/known_answer.h"

/*
 * A heap holds, in this order: its signature, the barrier's state, room for the check of peer
 * access, the exchange kernels' state, their inbox of packets, and the data.
 */
enum { BARRIER = HEAP_BARRIER, STATE = BARRIER + EXCHANGE_STATE, INBOX = BARRIER + EXCHANGE_INBOX };

static_assert((int)SIGNATURE_BYTES <= BARRIER &&
                  BARRIER + sizeof(pairwise_state_t) <= (int)ACCESS_CHECK_OFFSET &&
                  ACCESS_CHECK_OFFSET + 16 * KIB <= STATE &&
                  STATE + sizeof(exchange_state_t) <= INBOX,
              "the parts of a heap must not overlap");

/* Packets send twice the bytes, and all to every rank, so a large team uses them for less. */
#define PACKET_BYTES_IN_ALL (512 * KIB)

size_t heap_packet_limit(int ranks)
{
    return min_size((size_t)PACKET_BLOCKS * PACKET_BLOCK_BYTES,
                    round_down(PACKET_BYTES_IN_ALL / (size_t)ranks, PACKET_BLOCK_BYTES));
}

static size_t data_offset_for(size_t packet_data_bytes)
{
    return INBOX + packet_data_bytes * (PACKET_BYTES / PACKET_DATA_BYTES);
}

/* Just short of the wrap, so that every job crosses it early and a fault there cannot hide. */
#define FIRST_COUNT (UINT32_MAX - 20)

/* Some idle heaps are kept, since programs often duplicate, use and free a communicator. */
enum { MAX_IDLE = 4 };

static TAILQ_HEAD(heap_list, heap) all = TAILQ_HEAD_INITIALIZER(all); /* The latest used first. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_flag taken[2] = {ATOMIC_FLAG_INIT, ATOMIC_FLAG_INIT}; /* By gpu_is_background(). */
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

static heap_t *hold_known(uint64_t key)
{
    heap_t *heap;
    pthread_mutex_lock(&lock);
    TAILQ_FOREACH (heap, &all, link) {
        if (heap->key == key)
            break;
    }
    if (heap)
        heap->teams++;
    pthread_mutex_unlock(&lock);
    return heap;
}

/* Each rank closes idle heaps on its own, so they are shared only if all still have the same. */
static shunt_status_t rejoin(heap_t **heap, const team_t *team, uint64_t key)
{
    *heap = hold_known(key);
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
                                gpu_t *gpu)
{
    shunt_status_t status = rejoin(heap, team, topology->key);
    if (status != SHUNT_OK || *heap)
        return status;
    const size_t data_offset = data_offset_for(PACKET_BYTES_IN_ALL);
    const segment_request_t request = {
        .slab = {gpu, .size = data_offset + settings()->heap_size, .is_heap = true,
                 .for_multicast =
                     topology->has_multicast && policy_may_want(settings(), ROUTE_NVLS)},
        .consequence = "calls that need the heap take the next route",
    };
    status = open_heap(heap, team, topology, gpu, &request);
    if (!*heap)
        return status;
    (*heap)->data_offset = data_offset;
    (*heap)->is_shared = true;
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
    /* Without a vote, even and odd calls need an inbox each. */
    const size_t data_offset =
        data_offset_for(2 * (size_t)team->size * heap_packet_limit(team->size));
    const segment_request_t request = {
        .slab = {gpu, .size = data_offset + settings()->heap_size,
                 .for_multicast = wants_multicast && topology->has_multicast},
        .consequence = "the team's stream calls go without peer access",
    };
    *heap = NULL;
    shunt_status_t status = open_heap(heap, team, topology, gpu, &request);
    if (!*heap)
        return status;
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
    if (*heap && !(*heap)->is_shared) {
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

static shunt_status_t fill(const heap_t *heap, size_t begin, size_t end, unsigned char byte)
{
    return CUDA_CALL(MemsetD8Async, segment_address(&heap->segment, heap->segment.own_slot) + begin,
                     byte, end - begin, heap->segment.slab->request.gpu->barrier_stream);
}

/* The copy follows the fills on their stream, and is waited for. */
static shunt_status_t reset_own_state(const heap_t *heap, const team_t *team, gpu_t *gpu)
{
    pairwise_state_t barrier = {0};
    for (int rank = 0; rank < MAX_RANKS; rank++)
        barrier.received[rank] = barrier.counts[rank] = FIRST_COUNT;
    shunt_status_t status = fill(heap, STATE, INBOX, UINT8_MAX); /* These counts wrap at once. */
    if (status == SHUNT_OK)
        status = fill(heap, INBOX, heap->data_offset, 0);
    const shunt_status_t copied =
        gpu_copy(gpu, segment_address(&heap->segment, heap->segment.own_slot) + BARRIER,
                 (uintptr_t)&barrier, sizeof barrier, &team->progress);
    return status != SHUNT_OK ? status : copied;
}

/*
 * A large memset is a kernel that is not in a graph. After one, each wait for the default stream
 * takes a microsecond longer until the program synchronizes the context.
 */
static shunt_status_t upload_zeros(const heap_t *heap, const team_t *team)
{
    const size_t bytes = heap->data_offset - STATE;
    void *zeros = calloc(1, bytes);
    if (!zeros)
        return log_no_memory("a heap's state");
    const shunt_status_t status =
        gpu_copy(heap->segment.slab->request.gpu,
                 segment_address(&heap->segment, heap->segment.own_slot) + STATE, (uintptr_t)zeros,
                 bytes, &team->progress);
    free(zeros);
    return status;
}

/*
 * This happens once for each slab. Every team's block barriers count on from where the last one's
 * stopped, and the exchange kernels leave their state zeroed.
 */
static shunt_status_t reset_shared_state(const heap_t *heap, const team_t *team)
{
    slab_t *slab = heap->segment.slab;
    if (slab->has_barrier_state)
        return SHUNT_OK;
    shunt_status_t status = upload_zeros(heap, team);
    if (status == SHUNT_OK)
        status = segment_barrier_reset(&heap->segment, BARRIER, team);
    slab->has_barrier_state = status == SHUNT_OK;
    return status;
}

shunt_status_t heap_enable_barriers(heap_t *heap, team_t *team, gpu_t *gpu, const char *consequence)
{
    shunt_status_t status =
        module_get(gpu) ? slots_map_flags(&team->slots, gpu) : SHUNT_ERROR_DRIVER;
    if (status == SHUNT_OK)
        status =
            heap->is_shared ? reset_shared_state(heap, team) : reset_own_state(heap, team, gpu);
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

bool heap_try_lock(const gpu_t *gpu)
{
    if (atomic_flag_test_and_set_explicit(&taken[gpu_is_background(gpu)], memory_order_acquire))
        return false;
    if (!is_poisoned) /* The last holder poisons it before it unlocks, so this test comes second. */
        return true;
    heap_unlock(gpu);
    return false;
}

void heap_unlock(const gpu_t *gpu)
{
    atomic_flag_clear_explicit(&taken[gpu_is_background(gpu)], memory_order_release);
}

void heap_poison(void)
{
    is_poisoned = true;
}

bool heap_is_poisoned(void)
{
    return is_poisoned;
}
