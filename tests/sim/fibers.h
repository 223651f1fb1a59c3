/* Runs a block's threads as fibers on the calling thread, each until it ends or syncs. */
#ifndef SIM_FIBERS_H
#define SIM_FIBERS_H

#include "kernel.h"

#include <stdbool.h>

enum { MAX_BLOCK_THREADS = 1024 };

/*
 * From a fiber, before each access. A block's threads take turns, so that they go through memory
 * side by side. One that made all its strides alone would miss the host's caches at each.
 */
void fibers_step(void);

/* False if a thread called fibers_abandon(). */
bool fibers_run_block(void (*body)(void **), void **arguments, sim_place_t place);

/* From a fiber: ends the whole block at once. */
_Noreturn void fibers_abandon(void);

/* Frees the calling thread's stacks. */
void fibers_release(void);

#endif
