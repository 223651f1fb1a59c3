/*
 * MPI has no call that only makes progress, and MPICH's Iprobe can return without making any.
 * Testing a request that never completes does. A generalised request is one that needs no
 * communicator, and so can never meet a message of the program's.
 */
#include "pmpi/progress.h"

#include "pmpi/error.h"

#include <pthread.h>
#include <stdbool.h>

/* A request may be in only one thread's MPI_Test at a time. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static MPI_Request request;
static bool started;

static int query(void *state, MPI_Status *status)
{
    (void)state, (void)status;
    return MPI_SUCCESS;
}

static int release(void *state)
{
    (void)state;
    return MPI_SUCCESS;
}

static int cancel(void *state, int complete)
{
    (void)state, (void)complete;
    return MPI_SUCCESS;
}

void progress_drive(void *unused)
{
    (void)unused;
    if (pthread_mutex_trylock(&lock) != 0)
        return; /* Another thread is driving. */
    if (!started)
        started = MPI_CALL(Grequest_start, query, release, cancel, NULL, &request) == SHUNT_OK;
    int complete;
    if (started)
        MPI_CALL(Test, &request, &complete, MPI_STATUS_IGNORE);
    pthread_mutex_unlock(&lock);
}

void progress_stop(void)
{
    pthread_mutex_lock(&lock);
    if (started && MPI_CALL(Grequest_complete, request) == SHUNT_OK)
        MPI_CALL(Request_free, &request);
    started = false;
    pthread_mutex_unlock(&lock);
}
