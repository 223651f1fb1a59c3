#include "memory/heap.h"

#include "base/log.h"
#include "config/settings.h"
#include "kernels/batch.h"
#include "memory/known_answer.h"

#include <assert.h>
#include <stdatomic.h>
#include <stdlib.h>

static_assert((int)SIGNATURE_BYTES <= (int)HEAP_BARRIER &&
                  HEAP_BARRIER + sizeof(barrier_state_t) <= HEAP_DATA &&
                  (int)HEAP_DATA <= (int)ACCESS_CHECK_OFFSET,
              "the parts of a heap must not overlap");

/* Some that no team uses are kept, since programs often duplicate, use and free a communicator. */
enum { MAX_IDLE = 4 };

static const char consequence[] = "calls that need the heap take the next route";

static TAILQ_HEAD(heaps_list, heaps) all = TAILQ_HEAD_INITIALIZER(all); /* The latest used first. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_flag taken = ATOMIC_FLAG_INIT;
static atomic_bool spoiled;

static void close_idle(int keep)
{
    for (heaps_t *heaps = TAILQ_FIRST(&all), *next; heaps; heaps = next) {
        next = TAILQ_NEXT(heaps, link);
        /* Those of a context that was reset are of no more use. */
        if (heaps->teams > 0 || (gpu_is_alive(heaps->segment.slab->request.gpu) && keep-- > 0))
            continue;
        TAILQ_REMOVE(&all, heaps, link);
        segment_close(&heaps->segment);
        free(heaps);
    }
}

static heaps_t *hold_known(uint64_t key, bool maps_peers)
{
    heaps_t *heaps;
    pthread_mutex_lock(&lock);
    TAILQ_FOREACH (heaps, &all, link) {
        if (heaps->key == key && (heaps->segment.maps_peers || !maps_peers))
            break;
    }
    if (heaps)
        heaps->teams++;
    pthread_mutex_unlock(&lock);
    return heaps;
}

/* Each rank closes idle heaps on its own, so they are shared only if all still have the same. */
static shunt_status_t rejoin(heaps_t **heaps, const team_t *team, uint64_t key, bool maps_peers)
{
    *heaps = hold_known(key, maps_peers);
    uint64_t ids[MAX_RANKS], mine = *heaps ? (*heaps)->segment.id : 0;
    shunt_status_t status = team_allgather(team, &mine, ids, sizeof mine);
    for (int rank = 0; rank < team->size; rank++) {
        if (status != SHUNT_OK || ids[rank] != mine)
            heaps_leave(heaps);
    }
    return status;
}

static shunt_status_t open_segment(heaps_t *heaps, const team_t *team, gpu_t *gpu, bool maps_peers)
{
    const topology_t *topology = &heaps->topology;
    shunt_status_t status = topology_find(&heaps->topology, team, gpu);
    if (status != SHUNT_OK)
        return status;
    /* Across hosts kernels wait for each other, which those on one GPU cannot. */
    if (!topology->is_one_domain || (team->spans_hosts && !topology->has_own_gpus))
        return SHUNT_ERROR_ARGUMENT;
    bool wants_nvls = policy_may_want(settings(), ROUTE_NVLS);
    const segment_request_t request = {
        .slab = {gpu, .size = settings()->heap_size, .is_heap = true,
                 .for_multicast = topology->has_multicast && wants_nvls},
        .maps_peers = maps_peers,
        .consequence = consequence,
    };
    return segment_open(&heaps->segment, team, topology, gpu, &request);
}

shunt_status_t heaps_join(heaps_t **result, const team_t *team, gpu_t *gpu, uint64_t key,
                          bool maps_peers)
{
    shunt_status_t status = rejoin(result, team, key, maps_peers);
    if (status != SHUNT_OK || *result)
        return status;

    heaps_t *heaps = calloc(1, sizeof *heaps);
    status = team_agree(team, heaps ? SHUNT_OK : log_no_memory("a segment"), consequence);
    if (status == SHUNT_OK && heaps)
        status = open_segment(heaps, team, gpu, maps_peers);
    if (status != SHUNT_OK || !heaps) {
        free(heaps);
        return status;
    }
    heaps->key = key;
    heaps->teams = 1;
    pthread_mutex_lock(&lock);
    TAILQ_INSERT_HEAD(&all, heaps, link);
    pthread_mutex_unlock(&lock);
    *result = heaps;
    return SHUNT_OK;
}

void heaps_leave(heaps_t **heaps)
{
    if (!*heaps)
        return;
    pthread_mutex_lock(&lock);
    (*heaps)->teams--;
    TAILQ_REMOVE(&all, *heaps, link);
    TAILQ_INSERT_HEAD(&all, *heaps, link);
    close_idle(MAX_IDLE);
    pthread_mutex_unlock(&lock);
    *heaps = NULL;
}

void heaps_close_all(void)
{
    pthread_mutex_lock(&lock);
    close_idle(0);
    spoiled = false;
    pthread_mutex_unlock(&lock);
}

bool heap_try_lock(void)
{
    if (atomic_flag_test_and_set_explicit(&taken, memory_order_acquire))
        return false;
    if (!spoiled) /* Only now: the last holder spoils it before it lets go. */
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
    spoiled = true;
}

bool heap_is_poisoned(void)
{
    return spoiled;
}
