#include "pmpi/fortran.h"

#include "pmpi/buffers.h"
#include "pmpi/error.h"
#include "pmpi/request.h"
#include "pmpi/wrapper.h"

#include <stdlib.h>

#ifdef OPEN_MPI

/* Fortran's constants are common blocks. The MPI has each under one of these names at most. */
extern __attribute__((weak)) int mpi_fortran_bottom, mpi_fortran_bottom_, mpi_fortran_bottom__,
    MPI_FORTRAN_BOTTOM, mpi_fortran_in_place, mpi_fortran_in_place_, mpi_fortran_in_place__,
    MPI_FORTRAN_IN_PLACE;

#define IS_CONSTANT(address, lower, upper)                                                         \
    ((address) == &(lower) || (address) == &lower##_ || (address) == &lower##__ ||                 \
     (address) == &(upper))

void *fortran_buffer(void *address)
{
    if (!address) /* NULL would match every name that the MPI lacks. */
        return address;
    if (IS_CONSTANT(address, mpi_fortran_in_place, MPI_FORTRAN_IN_PLACE))
        return MPI_IN_PLACE;
    return IS_CONSTANT(address, mpi_fortran_bottom, MPI_FORTRAN_BOTTOM) ? MPI_BOTTOM : address;
}

MPI_Request *fortran_request(fortran_call_t *call, MPI_Fint *request)
{
    call->fortran_request = request;
    return &call->request;
}

MPI_Status *fortran_status(fortran_call_t *call, MPI_Fint *status)
{
    if (fortran_ignores(status) || MPI_CALL(Status_f2c, status, &call->status) != SHUNT_OK)
        return MPI_STATUS_IGNORE;
    call->fortran_status = status;
    return &call->status;
}

MPI_Message *fortran_message(fortran_call_t *call, MPI_Fint *message)
{
    call->fortran_message = message;
    call->message = PMPI_Message_f2c(*message);
    return &call->message;
}

const char *fortran_datarep(char *text, const char *datarep, size_t length)
{
    while (length > 0 && datarep[length - 1] == ' ')
        length--;
    return memcpy(text, datarep, min_size(length, MPI_MAX_DATAREP_STRING));
}

const MPI_Datatype *fortran_types(fortran_call_t *call, const MPI_Fint *types, MPI_Comm comm,
                                  space_t space, holds_t holds)
{
    const int count = types && comm != MPI_COMM_NULL ? buffers_count_peers(comm, space, holds) : -1;
    if (count < 0)
        return NULL;
    call->types[space] = calloc((size_t)count + 1, sizeof(MPI_Datatype));
    if (!call->types[space])
        log_at(LOG_ERROR, "there is no memory for a Fortran call's datatypes");
    for (int i = 0; call->types[space] && i < count; i++)
        call->types[space][i] = PMPI_Type_f2c(types[i]);
    return call->types[space];
}

void fortran_end(fortran_call_t *call, form_t form, int code, MPI_Fint *error)
{
    if (call->fortran_status)
        MPI_CALL(Status_c2f, &call->status, call->fortran_status);
    if (call->fortran_message && call->message)
        *call->fortran_message = PMPI_Message_c2f(call->message);
    const bool has_request = call->fortran_request && code == MPI_SUCCESS;
    if (has_request)
        *call->fortran_request = PMPI_Request_c2f(call->request);
    /* Open MPI reads the arrays of types again when it is done with the request. */
    if (has_request && call->types[SPACE_OUTPUT]) {
        request_adopt_arrays(call->request, form, call->types);
    } else {
        free(call->types[SPACE_INPUT]);
        free(call->types[SPACE_OUTPUT]);
    }
    fortran_return(error, code);
}

#endif
