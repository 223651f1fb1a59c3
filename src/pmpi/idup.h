/*
 * Open MPI's MPI_Comm_idup starts further nonblocking collectives on the parent as it advances, and
 * those get mixed up with any other that is begun meanwhile. So under Open MPI, Shunt's rounds on
 * a communicator that has been a parent are blocking ones.
 */
#ifndef SHUNT_PMPI_IDUP_H
#define SHUNT_PMPI_IDUP_H

#include <mpi.h>
#include <stdbool.h>

/* Due after MPI_Comm_idup, for its parent. Returns an MPI error code. */
int idup_note(MPI_Comm comm);

/* The same on all its ranks, in a collective call. */
bool idup_may_be_pending(MPI_Comm comm);

/* Forgets the handle of an MPI that has shut down. */
void idup_start_afresh(void);

#endif
