/*
 * Gives each new communicator its key and its team.
 *
 * A rank with host buffers goes to the MPI at once, so a communicator's ranks must find each
 * other's slots in the control block without exchanging a message. They find them by a key.
 *
 * Start-up gives MPI_COMM_WORLD its key. All ranks of a communicator call its constructors in the
 * same order, so a child's key follows from the parent's key, a count, and the child's first rank.
 * If there is no such parent, the ranks agree on a key in the constructor.
 */
#ifndef SHUNT_PMPI_SETUP_H
#define SHUNT_PMPI_SETUP_H

#include "pmpi/communicator.h"

/* How a communicator is made. */
typedef enum {
    BY_PARENT,  /* All ranks of the parent call the constructor. */
    BY_GROUP,   /* Only the child's ranks call it, or the parent is an intercommunicator. */
    BY_SESSION, /* There is no parent. */
    BY_DUP,     /* These two need no setup_child(): see communicator_set_duplicated(). */
    BY_IDUP,
} comm_origin_t;

/* Collective. Runs the start-up at the end of MPI_Init, and ends the job if it fails. */
void setup_world(const char *function);

/* Whether Shunt is disabled and the other ranks know it, so that this rank can skip all set-up. */
bool setup_is_disabled(void);

/* Whether start-up found that some rank wants a report. */
bool setup_has_report(void);

/* False if start-up found that no rank will offload a call or wants a report. */
bool setup_needs_collective_shutdown(void);

/* The functions below return an MPI error code, which has been raised already. */

/* Every rank that has called a constructor with success calls this. `child` may be null. */
int setup_child(const char *function, comm_origin_t origin, MPI_Comm parent, MPI_Comm child);

/* Local. Finds the entry, or makes one. Its obstacle is REASON_UNSEEN if it still needs a key. */
int setup_get(MPI_Comm comm, const char *function, communicator_t **communicator);

/* Collective. Gives a key to a communicator whose constructor has bypassed Shunt. */
int setup_late(communicator_t *communicator, const char *function);

#endif
