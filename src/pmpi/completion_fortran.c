/* The Fortran procedures of completion.c's functions. They convert, and call the C ones. */
#include "pmpi/error.h"
#include "pmpi/fortran.h"
#include "pmpi/wrapper.h"

#include <stdlib.h>

/* With wider integers, a Fortran status is not an array of as many bytes as a C one. */
#if HAS_FORTRAN && !defined FORTRAN_INTEGER_IS_NOT_INT

enum { FEW_REQUESTS = 32, STATUS_SIZE = sizeof(MPI_Status) / sizeof(MPI_Fint) };

/* The C side of one call. */
typedef struct {
    int count, flag, done;
    MPI_Request *requests;
    MPI_Status *statuses; /* Or the constant that ignores them. */
    int *indices;

    MPI_Fint *fortran_requests, *fortran_statuses;
    void *allocated;
    MPI_Status few_statuses[FEW_REQUESTS];
    MPI_Request few_requests[FEW_REQUESTS];
    int few_indices[FEW_REQUESTS];
} converted_t;

static bool allocate(converted_t *c)
{
    const size_t count = (size_t)c->count;
    c->statuses = c->few_statuses;
    c->requests = c->few_requests;
    c->indices = c->few_indices;
    c->allocated = NULL;
    if (c->count <= FEW_REQUESTS)
        return true;
    c->statuses = c->allocated =
        calloc(count, sizeof(MPI_Status) + sizeof(MPI_Request) + sizeof(int));
    if (!c->allocated)
        return false;
    c->requests = (MPI_Request *)(c->statuses + count);
    c->indices = (int *)(c->requests + count);
    return true;
}

/* `statuses` may be NULL. A status is converted both ways, since a call leaves some of it alone. */
static bool begin(converted_t *c, MPI_Fint count, MPI_Fint *requests, MPI_Fint *statuses,
                  int status_count, MPI_Fint *error)
{
    c->count = (int)count;
    c->flag = 0;
    c->done = MPI_UNDEFINED;
    c->fortran_requests = requests;
    c->fortran_statuses = statuses && !fortran_ignores(statuses) ? statuses : NULL;
    if (!allocate(c)) {
        fortran_return(error, error_raise(MPI_COMM_NULL, "a Fortran call on requests",
                                          log_no_memory("its arguments")));
        return false;
    }
    for (int i = 0; i < c->count; i++)
        c->requests[i] = PMPI_Request_f2c(requests[i]);
    for (int i = 0; c->fortran_statuses && i < status_count; i++)
        MPI_CALL(Status_f2c, &statuses[(size_t)i * STATUS_SIZE], &c->statuses[i]);
    if (!c->fortran_statuses)
        c->statuses = MPI_STATUSES_IGNORE;
    return true;
}

static void end(converted_t *c, int code, int status_count, MPI_Fint *error)
{
    for (int i = 0; i < c->count; i++) {
        if (c->requests[i]) /* Open MPI gives NULL for a handle that is not valid. */
            c->fortran_requests[i] = PMPI_Request_c2f(c->requests[i]);
    }
    for (int i = 0; c->fortran_statuses && i < status_count; i++)
        MPI_CALL(Status_c2f, &c->statuses[i], &c->fortran_statuses[(size_t)i * STATUS_SIZE]);
    free(c->allocated);
    fortran_return(error, code);
}

/* Every compiler takes a logical of 1 for true, whatever its own .TRUE. is. */
static MPI_Fint to_logical(int flag)
{
    return flag != 0;
}

static MPI_Fint to_index(int index)
{
    return index == MPI_UNDEFINED ? index : index + 1;
}

static void fortran_wait(MPI_Fint *request, MPI_Fint *status, MPI_Fint *error)
{
    converted_t c;
    if (begin(&c, 1, request, status, 1, error))
        end(&c, MPI_Wait(c.requests, c.statuses), 1, error);
}

static void fortran_test(MPI_Fint *request, MPI_Fint *flag, MPI_Fint *status, MPI_Fint *error)
{
    converted_t c;
    if (begin(&c, 1, request, status, 1, error))
        end(&c, MPI_Test(c.requests, &c.flag, c.statuses), 1, error);
    *flag = to_logical(c.flag);
}

static void fortran_request_get_status(const MPI_Fint *request, MPI_Fint *flag, MPI_Fint *status,
                                       MPI_Fint *error)
{
    converted_t c;
    MPI_Fint copy = *request;
    if (begin(&c, 1, &copy, status, 1, error))
        end(&c, MPI_Request_get_status(*c.requests, &c.flag, c.statuses), 1, error);
    *flag = to_logical(c.flag);
}

static void fortran_waitany(const MPI_Fint *count, MPI_Fint *requests, MPI_Fint *index,
                            MPI_Fint *status, MPI_Fint *error)
{
    converted_t c;
    if (begin(&c, *count, requests, status, 1, error))
        end(&c, MPI_Waitany(c.count, c.requests, &c.done, c.statuses), 1, error);
    *index = to_index(c.done);
}

static void fortran_testany(const MPI_Fint *count, MPI_Fint *requests, MPI_Fint *index,
                            MPI_Fint *flag, MPI_Fint *status, MPI_Fint *error)
{
    converted_t c;
    if (begin(&c, *count, requests, status, 1, error))
        end(&c, MPI_Testany(c.count, c.requests, &c.done, &c.flag, c.statuses), 1, error);
    *index = to_index(c.done);
    *flag = to_logical(c.flag);
}

static void fortran_waitall(const MPI_Fint *count, MPI_Fint *requests, MPI_Fint *statuses,
                            MPI_Fint *error)
{
    converted_t c;
    if (begin(&c, *count, requests, statuses, (int)*count, error))
        end(&c, MPI_Waitall(c.count, c.requests, c.statuses), c.count, error);
}

static void fortran_testall(const MPI_Fint *count, MPI_Fint *requests, MPI_Fint *flag,
                            MPI_Fint *statuses, MPI_Fint *error)
{
    converted_t c;
    if (begin(&c, *count, requests, statuses, (int)*count, error))
        end(&c, MPI_Testall(c.count, c.requests, &c.flag, c.statuses), c.count, error);
    *flag = to_logical(c.flag);
}

static void complete_some(__typeof__(MPI_Waitsome) *function, MPI_Fint count, MPI_Fint *requests,
                          MPI_Fint *done, MPI_Fint *indices, MPI_Fint *statuses, MPI_Fint *error)
{
    converted_t c;
    if (!begin(&c, count, requests, statuses, (int)count, error))
        return;
    const int code = function(c.count, c.requests, &c.done, c.indices, c.statuses);
    const int completed = c.done == MPI_UNDEFINED ? 0 : c.done;
    *done = c.done;
    for (int i = 0; i < completed; i++)
        indices[i] = to_index(c.indices[i]);
    end(&c, code, completed, error);
}

static void fortran_waitsome(const MPI_Fint *count, MPI_Fint *requests, MPI_Fint *done,
                             MPI_Fint *indices, MPI_Fint *statuses, MPI_Fint *error)
{
    complete_some(MPI_Waitsome, *count, requests, done, indices, statuses, error);
}

static void fortran_testsome(const MPI_Fint *count, MPI_Fint *requests, MPI_Fint *done,
                             MPI_Fint *indices, MPI_Fint *statuses, MPI_Fint *error)
{
    complete_some(MPI_Testsome, *count, requests, done, indices, statuses, error);
}

static void fortran_start(MPI_Fint *request, MPI_Fint *error)
{
    converted_t c;
    if (begin(&c, 1, request, NULL, 0, error))
        end(&c, MPI_Start(c.requests), 0, error);
}

static void fortran_startall(const MPI_Fint *count, MPI_Fint *requests, MPI_Fint *error)
{
    converted_t c;
    if (begin(&c, *count, requests, NULL, 0, error))
        end(&c, MPI_Startall(c.count, c.requests), 0, error);
}

static void fortran_request_free(MPI_Fint *request, MPI_Fint *error)
{
    converted_t c;
    if (begin(&c, 1, request, NULL, 0, error))
        end(&c, MPI_Request_free(c.requests), 0, error);
}

static void fortran_barrier(const MPI_Fint *comm, MPI_Fint *error)
{
    fortran_return(error, MPI_Barrier(PMPI_Comm_f2c(*comm)));
}

#define EXPORT(lower, upper)                                                                       \
    BYPASSING_BINDINGS(FORTRAN_NAMES, mpi_##lower, MPI_##upper, fortran_##lower)

EXPORT(wait, WAIT);
EXPORT(test, TEST);
EXPORT(request_get_status, REQUEST_GET_STATUS);
EXPORT(waitany, WAITANY);
EXPORT(testany, TESTANY);
EXPORT(waitall, WAITALL);
EXPORT(testall, TESTALL);
EXPORT(waitsome, WAITSOME);
EXPORT(testsome, TESTSOME);
EXPORT(start, START);
EXPORT(startall, STARTALL);
EXPORT(request_free, REQUEST_FREE);
EXPORT(barrier, BARRIER);

#endif
