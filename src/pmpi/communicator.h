/*
 * What Shunt keeps for a communicator. It hangs on it as an attribute that is not copied: handles
 * are reused, and a hidden duplicate of each would use up MPICH's 2,046.
 */
#ifndef SHUNT_PMPI_COMMUNICATOR_H
#define SHUNT_PMPI_COMMUNICATOR_H

#include "core/dispatch.h"

#include <mpi.h>
#include <sys/queue.h>

typedef struct communicator {
    MPI_Comm comm;
    int rank, size;
    int remote_size; /* Of the group that sends to this rank: `size`, unless `is_inter`. */
    bool is_inter;
    dispatcher_t *dispatcher; /* NULL on an intercommunicator, and after the shutdown. */
    LIST_ENTRY(communicator) link;
} communicator_t;

/*
 * Collective at the communicator's first intercepted call, `function`. Returns an MPI error code,
 * which has been raised already.
 */
int communicator_get(MPI_Comm comm, const char *function, communicator_t **communicator);

/* Ends the teams of the communicators that the program has not freed. */
void communicator_close_all(void);

#endif
