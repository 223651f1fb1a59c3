#include "pmpi/idup.h"

#ifdef OPEN_MPI
#include "pmpi/error.h"
#include "pmpi/fortran.h"
#include "pmpi/identity.h"
#include "pmpi/next.h"

#include <pthread.h>

static _Atomic int keyval = MPI_KEYVAL_INVALID;

bool idup_may_be_pending(MPI_Comm comm)
{
    void *unused;
    int is_marked = 0;
    if (keyval != MPI_KEYVAL_INVALID)
        MPI_CALL(Comm_get_attr, comm, keyval, &unused, &is_marked);
    return is_marked;
}

void idup_start_afresh(void)
{
    keyval = MPI_KEYVAL_INVALID;
}

static int mark(MPI_Comm comm)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    int code = MPI_SUCCESS, created;
    pthread_mutex_lock(&lock);
    if (keyval == MPI_KEYVAL_INVALID) {
        code =
            PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &created, NULL);
        keyval = code == MPI_SUCCESS ? created : MPI_KEYVAL_INVALID;
    }
    pthread_mutex_unlock(&lock);
    return code == MPI_SUCCESS ? PMPI_Comm_set_attr(comm, keyval, NULL) : code;
}

int MPI_Comm_idup(MPI_Comm comm, MPI_Comm *duplicate, MPI_Request *request)
{
    int code = NEXT(Comm_idup)(comm, duplicate, request);
    return code == MPI_SUCCESS && !identity_is_disabled() ? mark(comm) : code;
}

typedef struct {
    MPI_Comm comm;
    MPI_Request request;
} begun_t;

static void return_handles(int code, const begun_t *begun, MPI_Fint *duplicate, MPI_Fint *request,
                           MPI_Fint *error)
{
    if (code == MPI_SUCCESS) {
        *duplicate = PMPI_Comm_c2f(begun->comm);
        *request = PMPI_Request_c2f(begun->request);
    }
    fortran_return(error, code);
}

static void idup(const MPI_Fint *comm, MPI_Fint *duplicate, MPI_Fint *request, MPI_Fint *error)
{
    begun_t begun;
    int code = MPI_Comm_idup(PMPI_Comm_f2c(*comm), &begun.comm, &begun.request);
    return_handles(code, &begun, duplicate, request, error);
}

FORTRAN_ALL(idup, mpi_comm_idup, MPI_COMM_IDUP);

#if OMPI_MAJOR_VERSION >= 5
int MPI_Comm_idup_with_info(MPI_Comm comm, MPI_Info info, MPI_Comm *duplicate, MPI_Request *request)
{
    int code = NEXT(Comm_idup_with_info)(comm, info, duplicate, request);
    return code == MPI_SUCCESS && !identity_is_disabled() ? mark(comm) : code;
}

static void idup_with_info(const MPI_Fint *comm, const MPI_Fint *info, MPI_Fint *duplicate,
                           MPI_Fint *request, MPI_Fint *error)
{
    begun_t begun;
    int code = MPI_Comm_idup_with_info(PMPI_Comm_f2c(*comm), PMPI_Info_f2c(*info), &begun.comm,
                                       &begun.request);
    return_handles(code, &begun, duplicate, request, error);
}

FORTRAN_ALL(idup_with_info, mpi_comm_idup_with_info, MPI_COMM_IDUP_WITH_INFO);
#endif

#else
bool idup_may_be_pending(MPI_Comm comm)
{
    (void)comm;
    return false;
}

void idup_start_afresh(void)
{
}
#endif
