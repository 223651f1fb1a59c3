/*
 * Implements a team's bootstrap on an MPI communicator. Its collectives are nonblocking where that
 * is safe, so that Shunt can name the ranks that are late while it waits.
 */
#ifndef SHUNT_PMPI_BOOTSTRAP_H
#define SHUNT_PMPI_BOOTSTRAP_H

#include <mpi.h> /* This comes before shunt.h, which then declares shunt_team_create(). */

#include "team/bootstrap.h"

typedef struct {
    MPI_Comm comm;
    MPI_Comm node; /* The ranks on this host. Only the program's communicators have it. */
    MPI_Request request;
    bool blocks;               /* The collectives are blocking ones. */
    bool all_have_arrived;     /* The ranks have been together in a collective or a constructor. */
    struct arrivals *arrivals; /* Tracks who has reached the first collective, until all have. */
} bootstrap_state_t;

/* The caller sets state->comm, and keeps the state for as long as the bootstrap is in use. */
shunt_status_t bootstrap_on(bootstrap_state_t *state, bootstrap_t *bootstrap);

/* The same without calling the MPI, so that state->comm may be set later. */
bootstrap_t bootstrap_of(bootstrap_state_t *state, int rank, int size);

/* Collective. Makes a bootstrap that owns a copy of the communicator. */
shunt_status_t bootstrap_on_copy(MPI_Comm comm, bootstrap_t *bootstrap);

/* Call this after MPI_Comm_idup, with its parent. Returns an MPI error code. */
int bootstrap_note_idup(MPI_Comm parent);

/* Makes a generalized request that has the empty status, and that cannot be cancelled. */
shunt_status_t generalized_start(MPI_Request *request);

/* Frees such a request, which has been completed or not. */
void generalized_discard(MPI_Request *request, bool is_complete);

/* Keeps the program's pending messages moving while Shunt waits. */
void bootstrap_drive_mpi(void *unused);

/* Frees the request that drives the MPI. Call this before the MPI shuts down. */
void bootstrap_stop_driving(void);

/* Forgets the handles of an MPI that has shut down. */
void bootstrap_restart(void);

#endif
