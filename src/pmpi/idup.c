#include "pmpi/idup.h"

#ifdef OPEN_MPI
#include "pmpi/error.h"
#include "pmpi/identity.h"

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

int idup_note(MPI_Comm comm)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    int code = MPI_SUCCESS, created;
    if (identity_is_disabled())
        return code;
    pthread_mutex_lock(&lock);
    if (keyval == MPI_KEYVAL_INVALID) {
        code =
            PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &created, NULL);
        keyval = code == MPI_SUCCESS ? created : MPI_KEYVAL_INVALID;
    }
    pthread_mutex_unlock(&lock);
    return code == MPI_SUCCESS ? PMPI_Comm_set_attr(comm, keyval, NULL) : code;
}

#else
bool idup_may_be_pending(MPI_Comm comm)
{
    (void)comm;
    return false;
}

int idup_note(MPI_Comm comm)
{
    (void)comm;
    return MPI_SUCCESS;
}

void idup_start_afresh(void)
{
}
#endif
