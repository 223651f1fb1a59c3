/* Runs a block's threads as fibers on the calling thread, each until it ends or syncs. */
#ifndef SIM_FIBERS_H
#define SIM_FIBERS_H

#include "kernel.h"

#include <stdbool.h>

enum { MAX_BLOCK_THREADS = 1024 };

/* False if a thread called fibers_abandon(). */
bool fibers_run_block(void (*body)(void **), void **arguments, sim_place_t place);

/* From a fiber: ends the whole block at once. */
_Noreturn void fibers_abandon(void);

/* Frees the calling thread's stacks. */
void fibers_release(void);

#endif
