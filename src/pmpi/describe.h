/* Describes a collective as a call_t, or says why it cannot be offloaded. */
#ifndef SHUNT_PMPI_DESCRIBE_H
#define SHUNT_PMPI_DESCRIBE_H

#include "pmpi/portions.h"

typedef struct {
    buffers_t buffers;
    reason_t obstacle; /* Why this rank cannot offload the call, or REASON_NONE. */
    call_t call; /* With an obstacle, only `collective`, `data_bytes` and `in_place` are set. */
    layout_storage_t layouts[2];
} description_t;

/*
 * Returns MPI_SUCCESS, or the code of an error about a datatype, which has been raised already.
 * Call description_release() afterwards in any case.
 */
int describe(const arguments_t *arguments, communicator_t *communicator,
             description_t *description);
void description_release(description_t *description);

/*
 * For a call that cannot be left to the MPI. Finds the operation and the element of a reduction, or
 * fails if the arguments are such that an MPI refuses them.
 */
shunt_status_t describe_operation(const arguments_t *arguments, const description_t *description,
                                  call_t *call);

/* After that has succeeded, fills in the rest of a call that has an obstacle. */
shunt_status_t describe_despite_obstacle(const arguments_t *arguments,
                                         const communicator_t *communicator,
                                         description_t *description);

#endif
