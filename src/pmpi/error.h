/* Between MPI's error codes and Shunt's. */
#ifndef SHUNT_PMPI_ERROR_H
#define SHUNT_PMPI_ERROR_H

#include "base/text.h"
#include "base/util.h"

#include <mpi.h>

/* Logs a failure of the MPI function `name`. */
shunt_status_t mpi_check(int code, const char *name);

/* Calls PMPI_<name> and gives a shunt_status_t. */
#define MPI_CALL(name, ...) mpi_check(PMPI_##name(__VA_ARGS__), "MPI_" #name)

/*
 * Prints this thread's last failure and raises it through the communicator's handler. Returns the
 * code for the intercepted `function` to return.
 */
int mpi_raise(MPI_Comm comm, const char *function, shunt_status_t status);

/*
 * The same for a rank that cannot join a call that the others have handed to the MPI. They would
 * wait for ever, or meet its next call, so if the handler returns this ends the job.
 */
int mpi_raise_alone(MPI_Comm comm, const char *function, shunt_status_t status);

void mpi_abort(MPI_Comm comm, const char *why);

/* For messages. `comm` points to the handle. */
void mpi_name_communicator(const void *comm, text_t *text);

#endif
