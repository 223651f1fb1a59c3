#include "pmpi/refusal.h"

#include "base/system.h"
#include "pmpi/error.h"
#include "pmpi/setup.h"

/* Only a communicator with an engine is known to have Shunt at work on all its ranks. */
int refusal_share(const arguments_t *a, bool *is_refused)
{
    communicator_t *communicator;
    if (a->comm == MPI_COMM_NULL)
        return MPI_SUCCESS;
    int code = setup_get(a->comm, a->function, &communicator), any = *is_refused;
    if (code == MPI_SUCCESS && communicator->engine && communicator->size > 1)
        code = PMPI_Allreduce(MPI_IN_PLACE, &any, 1, MPI_INT, MPI_LOR, a->comm);
    *is_refused = any;
    return code;
}

#define READ_AND_WRITE(before, BEFORE, after, AFTER, ...)                                          \
    case FUNCTION_FILE_##BEFORE##READ##AFTER:                                                      \
        return MPI_CALL(File_##before##read##after, __VA_ARGS__);                                  \
    case FUNCTION_FILE_##BEFORE##WRITE##AFTER:                                                     \
        return MPI_CALL(File_##before##write##after, __VA_ARGS__);

#define SPLIT(name, NAME, ...)                                                                     \
    case FUNCTION_FILE_##NAME##_BEGIN:                                                             \
        return MPI_CALL(File_##name##_begin, __VA_ARGS__) == SHUNT_OK                              \
                   ? MPI_CALL(File_##name##_end, file, &none, &status)                             \
                   : SHUNT_ERROR_BOOTSTRAP;

/* If the function is collective, this makes the same call with a count of 0. */
static shunt_status_t access_nothing(const arguments_t *a, MPI_File file, MPI_Request *request)
{
    static char none;
    MPI_Datatype type = a->recv.type;
    MPI_Status status;
    switch (a->id) {
        READ_AND_WRITE(, , _all, _ALL, file, &none, 0, type, &status)
        READ_AND_WRITE(, , _at_all, _AT_ALL, file, 0, &none, 0, type, &status)
        READ_AND_WRITE(, , _ordered, _ORDERED, file, &none, 0, type, &status)
        READ_AND_WRITE(i, I, _all, _ALL, file, &none, 0, type, request)
        READ_AND_WRITE(i, I, _at_all, _AT_ALL, file, 0, &none, 0, type, request)
        SPLIT(read_all, READ_ALL, file, &none, 0, type)
        SPLIT(write_all, WRITE_ALL, file, &none, 0, type)
        SPLIT(read_at_all, READ_AT_ALL, file, 0, &none, 0, type)
        SPLIT(write_at_all, WRITE_AT_ALL, file, 0, &none, 0, type)
        SPLIT(read_ordered, READ_ORDERED, file, &none, 0, type)
        SPLIT(write_ordered, WRITE_ORDERED, file, &none, 0, type)
    default:
        return SHUNT_OK;
    }
}

/* A file's errors return by default, so the other ranks of a collective call would wait for ever.
 */
static void take_part(const arguments_t *a, MPI_File file)
{
    MPI_Request request = MPI_REQUEST_NULL;
    if (access_nothing(a, file, &request) == SHUNT_OK)
        MPI_CALL(Wait, &request, MPI_STATUS_IGNORE);
}

int refusal_raise(const unstaged_call_t *call)
{
    static const char *const uses[] = {
        [KIND_ONE_SIDED] = "one-sided calls",
        [KIND_FILE] = "file access",
        [KIND_PARTITIONED] = "partitioned calls",
        [KIND_ATTACHMENT] = "the space of buffered sends",
    };
    const arguments_t *a = &call->arguments;
    log_once(LOG_ERROR,
             "%s failed: this MPI cannot take device memory, and Shunt does not stage it for %s; "
             "use host or managed memory there, or a CUDA-aware MPI",
             a->function, uses[functions[a->id].kind]);
    if (!call->win && !call->file)
        return error_call_handler(a->comm, MPI_ERR_BUFFER);
    launcher_await_reading();
    if (call->win) {
        MPI_CALL(Win_call_errhandler, *call->win, MPI_ERR_BUFFER);
    } else {
        MPI_CALL(File_call_errhandler, *call->file, MPI_ERR_BUFFER);
        take_part(a, *call->file);
    }
    return MPI_ERR_BUFFER;
}
