/*
 * The heap: one process's staging memory on one GPU. Every team that needs it imports the same
 * memory, so it does not grow with the number of communicators, and one call uses it at a time.
 */
#ifndef SHUNT_MEMORY_HEAP_H
#define SHUNT_MEMORY_HEAP_H

#include "memory/slab.h"

/* Allocates it on first use, in the current context. NULL after a logged failure. */
const slab_t *heap_get(gpu_t *gpu);

/* Never waits: two threads' teams may want the heap in opposite orders on two ranks. */
bool heap_try_lock(void);
void heap_unlock(void);

#endif
