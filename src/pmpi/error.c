#include "pmpi/error.h"

#include "base/system.h"

#include <stdlib.h>

shunt_status_t error_check(int code, const char *name)
{
    if (code == MPI_SUCCESS)
        return SHUNT_OK;
    char text[MPI_MAX_ERROR_STRING];
    int length;
    bool known = PMPI_Error_string(code, text, &length) == MPI_SUCCESS;
    return log_failure(SHUNT_ERROR_BOOTSTRAP, "%s: %s", name, known ? text : "an unknown error");
}

bool world_is_valid(void)
{
    int has_begun, has_ended;
    return MPI_CALL(Initialized, &has_begun) == SHUNT_OK && has_begun &&
           MPI_CALL(Finalized, &has_ended) == SHUNT_OK && !has_ended;
}

bool error_is_truncation(int code)
{
    int class = MPI_ERR_OTHER;
    return MPI_CALL(Error_class, code, &class) == SHUNT_OK && class == MPI_ERR_TRUNCATE;
}

int error_call_handler(MPI_Comm comm, int code)
{
    launcher_await_reading();
    if (comm != MPI_COMM_NULL || world_is_valid())
        MPI_CALL(Comm_call_errhandler, comm != MPI_COMM_NULL ? comm : MPI_COMM_WORLD, code);
    return code;
}

int error_raise(MPI_Comm comm, const char *function, shunt_status_t status)
{
    log_at(LOG_ERROR, "%s failed: %s", function, log_last_failure());
    int code = status == SHUNT_ERROR_NO_MEMORY  ? MPI_ERR_NO_MEM
               : status == SHUNT_ERROR_ARGUMENT ? MPI_ERR_ARG
                                                : MPI_ERR_OTHER;
    return error_call_handler(comm, code);
}

int error_raise_alone(MPI_Comm comm, const char *function, shunt_status_t status)
{
    int code = error_raise(comm, function, status), size, is_inter;
    if (MPI_CALL(Comm_size, comm, &size) == SHUNT_OK && size == 1 &&
        MPI_CALL(Comm_test_inter, comm, &is_inter) == SHUNT_OK && !is_inter)
        return code;
    error_abort(comm, "the other ranks are going on without this one");
    return code;
}

void error_abort(MPI_Comm comm, const char *why)
{
    log_at(LOG_ERROR, "%s, so the job ends", why);
    launcher_await_reading();
    MPI_CALL(Abort, world_is_valid() ? MPI_COMM_WORLD : comm, EXIT_FAILURE);
}

void error_name_communicator(const void *comm, text_t *text)
{
    char name[MPI_MAX_OBJECT_NAME] = "";
    int length, rank, size;
    if (*(const MPI_Comm *)comm == MPI_COMM_NULL) {
        text_add(text, "no communicator");
        return;
    }
    MPI_CALL(Comm_get_name, *(const MPI_Comm *)comm, name, &length);
    if (*name)
        text_add(text, "%s", name);
    else if (MPI_CALL(Comm_rank, *(const MPI_Comm *)comm, &rank) == SHUNT_OK &&
             MPI_CALL(Comm_size, *(const MPI_Comm *)comm, &size) == SHUNT_OK)
        text_add(text, "a communicator of %d ranks, as its rank %d,", size, rank);
}
