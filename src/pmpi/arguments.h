/* An intercepted call, as the program made it. */
#ifndef SHUNT_PMPI_ARGUMENTS_H
#define SHUNT_PMPI_ARGUMENTS_H

#include "base/call.h"
#include "pmpi/numbers.h"

typedef struct arguments arguments_t;

struct arguments {
    const char *function;
    collective_t collective;
    const void *send;
    void *recv;
    MPI_Count count; /* Allreduce's, or Allgatherv's send count. */
    const numbers_t *counts, *displacements;
    MPI_Datatype send_type, recv_type;
    MPI_Op op;
    MPI_Comm comm;
    /* Makes the same call on the MPI, with these buffers. */
    int (*forward)(const arguments_t *arguments, const void *send, void *recv);
};

#endif
