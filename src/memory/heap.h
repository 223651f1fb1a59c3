/*
 * The heap: one process's staging memory on one GPU. Every team that needs it imports the same
 * memory, so it does not grow with the number of communicators, and one call uses it at a time.
 * Teams over the same GPUs also share its mappings, and with them a slot of the switch.
 */
#ifndef SHUNT_MEMORY_HEAP_H
#define SHUNT_MEMORY_HEAP_H

#include "memory/segment.h"

/* A heap starts with its signature and the state of the kernels' barrier. */
enum { HEAP_BARRIER = 256, HEAP_DATA = 4096 };

/* The heaps of a set of GPUs. */
typedef struct heaps {
    segment_t segment;
    topology_t topology;
    bool is_checked; /* Across hosts. Like the segment's multicast, guarded by the heap's lock. */

    /* Private to heap.c. */
    uint64_t key;
    int teams;
    TAILQ_ENTRY(heaps) link;
} heaps_t;

/*
 * Collective; succeeds on all ranks or on none. `key` stands for the ranks' processes and GPUs, in
 * any order. Gives SHUNT_ERROR_ARGUMENT, and no warning, if these are not one domain.
 */
shunt_status_t heaps_join(heaps_t **heaps, const team_t *team, gpu_t *gpu, uint64_t key,
                          bool maps_peers);

/* Local. *heaps may be NULL, and is afterwards. */
void heaps_leave(heaps_t **heaps);

/* After every team has left. */
void heaps_close_all(void);

/* Never waits: two threads' teams may want the heap in opposite orders on two ranks. */
bool heap_try_lock(void);
void heap_unlock(void);

/* After a barrier has failed, a late peer may write to the heap at any time. */
void heap_poison(void);
bool heap_is_poisoned(void);

#endif
