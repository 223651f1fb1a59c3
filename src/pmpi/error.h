/* Checks Shunt's calls of the MPI, and reports Shunt's failures to the program as MPI errors. */
#ifndef SHUNT_PMPI_ERROR_H
#define SHUNT_PMPI_ERROR_H

#include <mpi.h>

#include "base/log.h"
#include "base/text.h"

/* Turns the error code of the MPI function `name` into a status, and logs a failure. */
shunt_status_t error_check(int code, const char *name);

/* Calls PMPI_<name> and returns a shunt_status_t. */
#define MPI_CALL(name, ...) error_check(PMPI_##name(__VA_ARGS__), "MPI_" #name)

/* Whether the process is between MPI_Init and MPI_Finalize, so that MPI_COMM_WORLD is valid. */
bool world_is_valid(void);

/* Whether the code means that a message was longer than its receive, which has still completed. */
bool error_is_truncation(int code);

/*
 * Prints this thread's last failure and calls the communicator's error handler, or for
 * MPI_COMM_NULL that of the world. Returns the code that the intercepted `function` should return.
 */
int error_raise(MPI_Comm comm, const char *function, shunt_status_t status);

/*
 * The same for a failure that the other ranks do not know of. They would wait for this rank for
 * ever, or match its next call, so this aborts the job if the handler returns.
 */
int error_raise_alone(MPI_Comm comm, const char *function, shunt_status_t status);

/* For a call that was never handed to the MPI: one of the two above. */
static inline int error_raise_unmade(MPI_Comm comm, const char *function, bool is_collective,
                                     shunt_status_t status)
{
    return (is_collective ? error_raise_alone : error_raise)(comm, function, status);
}

/* Calls the error handler as error_raise() does, and returns `code`. */
int error_call_handler(MPI_Comm comm, int code);

void error_abort(MPI_Comm comm, const char *why);

/* Adds the communicator's name to a message. `comm` points to an MPI_Comm. */
void error_name_communicator(const void *comm, text_t *text);

#endif
