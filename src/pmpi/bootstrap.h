/* A communicator as a team's bootstrap. */
#ifndef SHUNT_PMPI_BOOTSTRAP_H
#define SHUNT_PMPI_BOOTSTRAP_H

#include "pmpi/roll_call.h"
#include "team/bootstrap.h"

#include <mpi.h>

/* Its rounds are nonblocking collectives, so that Shunt can watch over the wait. */
typedef struct {
    MPI_Comm comm;
    MPI_Comm node; /* That of node.h, if the communicator is the program's. */
    MPI_Request request;
    bool blocks;            /* But see idup.h. */
    bool has_met;           /* Its ranks have been in a round, or have made the communicator. */
    roll_call_t *roll_call; /* Until they all have come to the first round. */
} channel_t;

/* The channel, of which only `comm` is given, must outlive the bootstrap. */
shunt_status_t bootstrap_on(channel_t *channel, bootstrap_t *bootstrap);
/* The same without a call of the MPI, so `comm` may be given later. */
bootstrap_t bootstrap_of(channel_t *channel, int rank, int size);

/* Collective. The bootstrap has a communicator of its own. */
shunt_status_t bootstrap_split(MPI_Comm comm, int colour, int key, bootstrap_t *bootstrap);

#endif
