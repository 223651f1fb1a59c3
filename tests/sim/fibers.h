/* Runs the threads of a block or a cluster as fibers on the calling thread. */
#ifndef SIM_FIBERS_H
#define SIM_FIBERS_H

#include "kernel.h"

#include <stdbool.h>

enum { MAX_BLOCK_THREADS = 1024, MAX_CLUSTER_SIZE = 8 };

/*
 * From a fiber, before each access. A block's threads take turns, so that they go through memory
 * side by side. One that made all its strides alone would miss the host's caches at each.
 */
void fibers_step(void);

/*
 * Runs the cluster that starts at `place.block`. Returns false if a thread called fibers_abandon().
 */
bool fibers_run_cluster(void (*body)(void **), void **arguments, sim_place_t place);

/* From a fiber: ends the whole block at once. */
_Noreturn void fibers_abandon(void);

/* Frees the calling thread's stacks. */
void fibers_release(void);

#endif
