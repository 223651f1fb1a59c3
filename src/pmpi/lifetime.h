/*
 * When Shunt starts and shuts down. lifetime.c has the wrappers of MPI_Init, MPI_Finalize and the
 * sessions.
 *
 * Start-up happens at the end of MPI_Init, or in a constructor that has no parent, and touches no
 * GPU. MPI_Init and each session hold a reference to Shunt, which shuts down when the last one is
 * dropped. It starts again if a later session begins.
 */
#ifndef SHUNT_PMPI_LIFETIME_H
#define SHUNT_PMPI_LIFETIME_H

#include "pmpi/setup.h"

/*
 * Calls setup_late(). A tool that is loaded before Shunt may hide MPI_Init and MPI_Finalize, so for
 * MPI_COMM_WORLD this also arranges the shutdown. Returns an MPI error code.
 */
int lifetime_set_up_late(communicator_t *communicator, const char *function);

#endif
