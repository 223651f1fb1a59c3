/*
 * Without MPS, the processes on a GPU take turns on its SMs, and each change takes about 140
 * microseconds. A copy within the GPU needs SMs, but one to or from the host does not. So a rank
 * that only copies in and out of its heap does so through host memory, if the bytes are few.
 */
#ifndef SHUNT_ROUTES_DETOUR_H
#define SHUNT_ROUTES_DETOUR_H

#include "routes/worker.h"

/*
 * Makes the worker's moves of a phase and waits for them, under the heap's lock. If it is false
 * they are for a kernel to make, and no copy is under way.
 */
bool detour_run(const worker_t *worker, size_t phase);

#endif
