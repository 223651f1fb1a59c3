/*
 * A rank with host buffers goes to the MPI at once, so the ranks of a communicator must be able to
 * find each other's ballots before they have exchanged a message. They do that by a key.
 *
 * Start-up gives MPI_COMM_WORLD its key. All of a communicator's ranks call its constructors in one
 * order, so a child's key follows from its parent's, a count, and the child's first rank. Where
 * there is no such parent, the ranks agree on a key in the constructor.
 */
#ifndef SHUNT_PMPI_IDENTITY_H
#define SHUNT_PMPI_IDENTITY_H

#include "pmpi/communicator.h"

/* Start-up, at the end of MPI_Init. Collective. A failure ends the job. */
void identity_start_world(const char *function);

/* Whether that start-up has left this rank nothing to do, nor any other a round to hold with it. */
bool identity_is_disabled(void);

/* Whether it has left the job nothing to do in MPI_Finalize either. */
bool identity_needs_no_shutdown(void);

/* Local. As communicator_get(). */
int identity_get(MPI_Comm comm, const char *function, communicator_t **communicator);

/*
 * Collective, for a communicator whose obstacle is REASON_UNSEEN: its constructor went straight to
 * PMPI. Due only in a call that waits for all ranks anyway. Returns an MPI error code.
 */
int identity_catch_up(communicator_t *communicator, const char *function);

typedef enum {
    MADE_BY_PARENT, /* All ranks of the parent have made the call. */
    MADE_BY_GROUP,  /* Only the new communicator's ranks have, or the parent has two groups. */
    MADE_BY_SESSION,
} origin_kind_t;

/*
 * Due after a constructor has succeeded, on every rank that has called it. `child` may be
 * MPI_COMM_NULL. Returns an MPI error code.
 */
int identity_adopt(const char *function, origin_kind_t origin, MPI_Comm parent, MPI_Comm child);

/* How often this thread has called that. */
unsigned identity_adoptions(void);

#endif
