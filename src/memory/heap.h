/*
 * A heap is a segment through which a team's ranks pass what they cannot reach in each other's
 * buffers. It also holds the state of the kernels' barriers.
 *
 * For MPI calls, each process has one slab on each GPU, which all teams import and one call uses at
 * a time. So the memory does not grow with the number of communicators. Teams over the same GPUs
 * also share the mappings, and with them a slot of the switch.
 *
 * A stream team has a heap of its own, because a graph's replay passes no lock on the host.
 */
#ifndef SHUNT_MEMORY_HEAP_H
#define SHUNT_MEMORY_HEAP_H

#include <sys/queue.h>

#include "kernels/batch.h"
#include "kernels/exchange.h"
#include "memory/segment.h"

enum { HEAP_BARRIER = 256 }; /* The offset of the barrier's state. */

typedef struct heap {
    segment_t segment;
    size_t data_offset;

    /* Private to heap.c. */
    bool is_shared, is_checked;
    uint64_t key;
    int teams;
    TAILQ_ENTRY(heap) link;
} heap_t;

/* These two are collective over one domain, and succeed on all ranks or on none. */
shunt_status_t heap_join_shared(heap_t **heap, const team_t *team, const topology_t *topology,
                                gpu_t *gpu);
shunt_status_t heap_open_own(heap_t **heap, team_t *team, const topology_t *topology, gpu_t *gpu,
                             bool wants_multicast);

/* Local. Accepts a heap of either kind or NULL, and sets *heap to NULL. */
void heap_leave(heap_t **heap);

/* Frees the shared heaps, after every team has left. */
void heaps_close_all(void);

/*
 * Collective; succeeds on all ranks or on none. Gets a heap ready for kernels that wait for each
 * other, and loads those. For a shared heap, all ranks hold the lock.
 */
shunt_status_t heap_enable_barriers(heap_t *heap, team_t *team, gpu_t *gpu,
                                    const char *consequence);

/* The kernels' argument for a barrier among all the heap's ranks. */
barrier_t heap_barrier(const heap_t *heap, bool multicast, uint64_t timeout_ns);

/* Enqueues stores that make every rank's wait at the barrier fail, now and later. */
void heap_break_barrier(const heap_t *heap, CUstream stream);

static inline size_t heap_data_bytes(const heap_t *heap)
{
    return heap->segment.size - heap->data_offset;
}

/* The most bytes that go from one rank to another as packets. */
size_t heap_packet_limit(int ranks);

/*
 * The lock of the shared heaps. It never waits: two threads may want it in opposite orders on two
 * ranks. Background states have heaps of their own, and a lock for those.
 */
bool heap_try_lock(const gpu_t *gpu);
void heap_unlock(const gpu_t *gpu);

/*
 * After a barrier has failed, a late peer may write to the heap at any time, so it is never locked
 * again.
 */
void heap_poison(void);
bool heap_is_poisoned(void);

#endif
