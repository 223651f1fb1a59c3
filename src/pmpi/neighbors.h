/* A rank's neighbours in a communicator's topology. The arrays of two are by space_t. */
#ifndef SHUNT_PMPI_NEIGHBORS_H
#define SHUNT_PMPI_NEIGHBORS_H

#include "base/call.h"

#include <mpi.h>

/* A block of a buffer, and the rank that it goes to or comes from. */
typedef struct {
    int peer, block;
} edge_t;

typedef struct {
    int counts[2];
    int *ranks[2]; /* By block, with MPI_PROC_NULL. */

    /* The edges to one peer are adjacent, in the order in which that peer's edges match them. */
    int edge_counts[2];
    edge_t *edges[2];

    bool has_repeats; /* Some peer has several edges on one side. */

    int partner_count;
    int *partners;       /* Each peer once. */
    portion_t *portions; /* By rank, for a call. Only those of the partners may be written. */
} neighbors_t;

/* Returns the kind of topology, or MPI_UNDEFINED. */
int neighbors_count(MPI_Comm comm, int counts[2]);

/* Leaves *neighbors NULL if the communicator has no topology, or after a failure. */
shunt_status_t neighbors_create(MPI_Comm comm, int rank, int size, neighbors_t **neighbors);

/* Does nothing with NULL. */
void neighbors_destroy(neighbors_t *neighbors);

#endif
