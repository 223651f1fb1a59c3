/* Finds and enters the program's CUDA contexts, and restores each thread's current context. */
#ifndef SHUNT_DRIVER_CONTEXT_H
#define SHUNT_DRIVER_CONTEXT_H

#include "base/call.h"
#include "base/wait.h"
#include "driver/cuda.h"

/*
 * Pool and VMM memory belong to no context. For such memory, this sets `context` and `device` to
 * the thread's current context if that can use `address`, and otherwise to the primary context of
 * the memory's device.
 */
shunt_status_t context_find(memory_t *memory, uintptr_t address);

/* Returns whether this is the primary context, which is the one that the CUDA runtime uses. */
bool context_is_primary(CUcontext context, CUdevice device);

typedef struct {
    bool pushed, is_relaxed;
    CUstreamCaptureMode mode; /* The thread's capture mode, which context_leave() restores. */
} context_scope_t;

/*
 * Makes `context` current. After success, the caller must call context_leave(). In between, the
 * thread's capture mode is relaxed: otherwise an allocation or a query during another thread's
 * graph capture would fail and invalidate that capture.
 */
shunt_status_t context_enter(CUcontext context, context_scope_t *scope);
void context_leave(const context_scope_t *scope);

/*
 * Works like cuStreamQuery, but guarantees that the stream's work has ended if it returns an error.
 */
CUresult context_poll(CUstream stream);

/* Waits until a stream of the current context is idle, and drives MPI progress meanwhile. */
shunt_status_t context_wait(CUstream stream, const progress_t *progress);

/* Releases the primary contexts that context_find() retained. */
void context_release_all(void);

#endif
