/* Converts the arguments of Fortran procedures for the C functions, and their results back. */
#ifndef SHUNT_PMPI_FORTRAN_H
#define SHUNT_PMPI_FORTRAN_H

#include "pmpi/function.h"
#include "pmpi/wrapper.h"

#if HAS_FORTRAN

#ifdef OPEN_MPI
#define FORTRAN_STATUS_IGNORE MPI_F_STATUS_IGNORE
#define FORTRAN_STATUSES_IGNORE MPI_F_STATUSES_IGNORE
#else /* Only MPICH's mpi_f08 has Fortran wrappers in Shunt. */
#define FORTRAN_STATUS_IGNORE MPI_F08_STATUS_IGNORE
#define FORTRAN_STATUSES_IGNORE MPI_F08_STATUSES_IGNORE
#endif

static inline bool fortran_ignores(const void *status)
{
    return status == FORTRAN_STATUS_IGNORE || status == FORTRAN_STATUSES_IGNORE;
}

/* The rest is for the functions that take buffers, and exists only under Open MPI. */

/* One call. It starts out zeroed, and a Fortran address stays NULL unless it needs a result. */
typedef struct {
    MPI_Fint *fortran_request, *fortran_status, *fortran_message;
    MPI_Request request;
    MPI_Status status;
    MPI_Message message;
    MPI_Datatype *types[2]; /* By space_t. */
} fortran_call_t;

void *fortran_buffer(void *address);
MPI_Request *fortran_request(fortran_call_t *call, MPI_Fint *request);
MPI_Status *fortran_status(fortran_call_t *call, MPI_Fint *status);
MPI_Message *fortran_message(fortran_call_t *call, MPI_Fint *message);

/* `text` is zeroed, and has room for MPI_MAX_DATAREP_STRING characters and their end. */
const char *fortran_datarep(char *text, const char *datarep, size_t length);

/* Converts one type for each peer. Returns NULL, which the MPI refuses, if that fails. */
const MPI_Datatype *fortran_types(fortran_call_t *call, const MPI_Fint *types, MPI_Comm comm,
                                  space_t space, holds_t holds);

/* Stores the results of a C function that has returned `code`. */
void fortran_end(fortran_call_t *call, form_t form, int code, MPI_Fint *error);

#endif
#endif
