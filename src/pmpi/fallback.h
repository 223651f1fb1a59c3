/*
 * Hands a call to the MPI. The routes `mpi` and `staged` make the same PMPI call, so each rank
 * chooses between them on its own.
 */
#ifndef SHUNT_PMPI_FALLBACK_H
#define SHUNT_PMPI_FALLBACK_H

#include "pmpi/describe.h"

/* Returns an MPI error code, which has been raised already. */
int fallback(const arguments_t *arguments, description_t *description, route_id_t *route);

#endif
