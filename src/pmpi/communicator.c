#include "pmpi/communicator.h"

#include "base/log.h"
#include "pmpi/error.h"
#include "pmpi/progress.h"

#include <pthread.h>
#include <stdlib.h>

static int keyval = MPI_KEYVAL_INVALID;
static LIST_HEAD(, communicator) with_teams = LIST_HEAD_INITIALIZER(with_teams);
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void close_team(communicator_t *communicator)
{
    if (!communicator->dispatcher)
        return;
    pthread_mutex_lock(&lock);
    LIST_REMOVE(communicator, link);
    pthread_mutex_unlock(&lock);
    dispatcher_destroy(communicator->dispatcher);
    communicator->dispatcher = NULL;
}

static int on_free(MPI_Comm comm, int key, void *communicator, void *unused)
{
    (void)comm, (void)key, (void)unused;
    close_team(communicator);
    free(communicator);
    return MPI_SUCCESS;
}

void communicator_close_all(void)
{
    while (!LIST_EMPTY(&with_teams))
        close_team(LIST_FIRST(&with_teams));
}

/* On the program's own communicator: all its ranks are in the same collective call. */
static shunt_status_t allgather(void *context, const void *mine, void *all, size_t bytes)
{
    const communicator_t *communicator = context;
    return MPI_CALL(Allgather, mine, (int)bytes, MPI_BYTE, all, (int)bytes, MPI_BYTE,
                    communicator->comm);
}

static shunt_status_t open_team(communicator_t *communicator)
{
    const bootstrap_t bootstrap = {communicator->rank, communicator->size, communicator, allgather,
                                   progress_drive};
    shunt_status_t status = dispatcher_create(&bootstrap, &communicator->dispatcher);
    if (status == SHUNT_OK) {
        pthread_mutex_lock(&lock);
        LIST_INSERT_HEAD(&with_teams, communicator, link);
        pthread_mutex_unlock(&lock);
    }
    return status;
}

static shunt_status_t measure(communicator_t *communicator, MPI_Comm comm)
{
    int is_inter = 0;
    *communicator = (communicator_t){.comm = comm};
    shunt_status_t status = MPI_CALL(Comm_rank, comm, &communicator->rank);
    if (status == SHUNT_OK)
        status = MPI_CALL(Comm_size, comm, &communicator->size);
    if (status == SHUNT_OK)
        status = MPI_CALL(Comm_test_inter, comm, &is_inter);
    communicator->is_inter = is_inter;
    communicator->remote_size = communicator->size;
    if (status == SHUNT_OK && is_inter)
        status = MPI_CALL(Comm_remote_size, comm, &communicator->remote_size);
    return status;
}

static shunt_status_t attach(MPI_Comm comm, communicator_t **result)
{
    communicator_t *communicator = malloc(sizeof *communicator);
    if (!communicator)
        return log_no_memory("a communicator's state");
    shunt_status_t status = measure(communicator, comm);
    if (status == SHUNT_OK && !communicator->is_inter)
        status = open_team(communicator);
    if (status == SHUNT_OK)
        status = MPI_CALL(Comm_set_attr, comm, keyval, communicator);
    if (status == SHUNT_OK)
        *result = communicator;
    else
        on_free(comm, keyval, communicator, NULL);
    return status;
}

/* If this fails, MPI_Comm_get_attr raises the error. */
static void create_keyval(void)
{
    MPI_CALL(Comm_create_keyval, MPI_COMM_NULL_COPY_FN, on_free, &keyval, NULL);
}

int communicator_get(MPI_Comm comm, const char *function, communicator_t **communicator)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_keyval);
    int found;
    int code = PMPI_Comm_get_attr(comm, keyval, (void *)communicator, &found);
    if (code != MPI_SUCCESS || found)
        return code;
    shunt_status_t status = attach(comm, communicator);
    return status == SHUNT_OK ? MPI_SUCCESS : mpi_raise(comm, function, status);
}
