/* Hands a call to the MPI, with staging buffers in place of device buffers that it cannot take. */
#ifndef SHUNT_PMPI_FALLBACK_H
#define SHUNT_PMPI_FALLBACK_H

#include "pmpi/buffers.h"

/* Whether some call of the function may have to be staged or refused under this MPI. */
bool fallback_may_be_needed(const function_info_t *function);

/* Whether the MPI cannot take the operand in this call, or would crawl on it. */
bool fallback_is_needed(const arguments_t *arguments, const operand_t *operand);

/*
 * Sets *route to `mpi` or `staged`. Both make the same MPI call, so each rank chooses on its own.
 * Returns an MPI error code, which has been raised already. `must_stage` is for a small send that
 * is not to wait for its receivers, as a CUDA-aware MPI's may on device memory.
 */
int fallback(const arguments_t *arguments, buffers_t *buffers, bool must_stage, route_id_t *route);

/* An offloaded call waits for the default stream, and a program may rely on that on any route. */
shunt_status_t fallback_await_default_stream(const arguments_t *arguments, const buffers_t *buffers,
                                             bool must_stage);

/* Takes managed memory whose pages are on the host for host memory, so that they stay there. */
shunt_status_t leave_migrated_on_host(buffers_t *buffers);

#endif
