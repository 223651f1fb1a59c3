/* Describes a blocking collective as a call_t, or says why it cannot be offloaded. */
#ifndef SHUNT_PMPI_DESCRIBE_H
#define SHUNT_PMPI_DESCRIBE_H

#include "pmpi/buffers.h"

typedef struct {
    buffers_t buffers; /* Those of an offloaded function need no buffers_release(). */
    reason_t obstacle; /* Why this rank cannot offload the call, or REASON_NONE. */
    call_t call; /* With an obstacle, only `collective`, `data_bytes` and `in_place` are set. */
} description_t;

/* Returns MPI_SUCCESS, or the code of an error about a datatype, which has been raised already. */
int describe(const arguments_t *arguments, const communicator_t *communicator,
             description_t *description);

#endif
