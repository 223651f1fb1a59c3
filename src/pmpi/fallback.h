/*
 * Hands a call to the MPI. If the MPI cannot take device memory, it gets staging buffers in host
 * memory instead. They have the layout of the device buffers, so the call's other arguments stay.
 */
#ifndef SHUNT_PMPI_FALLBACK_H
#define SHUNT_PMPI_FALLBACK_H

#include "memory/staging.h"
#include "pmpi/describe.h"

/*
 * Sets *route to `mpi` or `staged`. Both make the same MPI call, so each rank chooses on its own.
 * Returns an MPI error code, which has been raised already. `must_stage` is for a small send that
 * is not to wait for its receivers, as a CUDA-aware MPI's may on device memory.
 */
int fallback(const arguments_t *arguments, description_t *description, bool must_stage,
             route_id_t *route);

/* A call whose device buffers are replaced by staging buffers. */
typedef struct {
    const description_t *description;
    staging_t staging;
    /* A byte's staging address minus its own address, or 0 if the operand is not staged. */
    uintptr_t input_shift, output_shift;
    /* staged_begin() has made this operand's context current, unless it is NULL. */
    const operand_t *entered;
    gpu_t *gpu;
    context_scope_t scope;
} staged_call_t;

/* See staging_acquire() for `gpu`. Call staging_release() afterwards, even if this fails. */
shunt_status_t staged_open(staged_call_t *staged, const description_t *description, gpu_t *gpu);

/*
 * The same with pinned memory, and the buffers' context stays current. Call staged_end()
 * afterwards, even if this fails.
 */
shunt_status_t staged_begin(staged_call_t *staged, const description_t *description);
void staged_end(staged_call_t *staged);

/* Takes managed memory whose pages are on the host for host memory, so that they stay there. */
shunt_status_t leave_migrated_on_host(description_t *description);

shunt_status_t staged_load_input(const staged_call_t *staged);
shunt_status_t staged_copy_output(const staged_call_t *staged, direction_t direction);

/* Has the MPI make the call on the staging buffers, and returns its error code. */
int staged_forward(const staged_call_t *staged, const arguments_t *arguments);

#endif
