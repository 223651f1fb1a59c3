/* The extension API's team, on a duplicate of a communicator. */
#include <mpi.h> /* Before shunt.h, which then declares shunt_team_create(). */

#include "base/log.h"
#include "pmpi/bootstrap.h"
#include "pmpi/error.h"
#include "stream/team.h"

#include <stdlib.h>

static void release(void *comm)
{
    if (*(MPI_Comm *)comm != MPI_COMM_NULL)
        MPI_CALL(Comm_free, comm);
    free(comm);
}

static shunt_status_t check_arguments(MPI_Comm comm, shunt_team_t **team)
{
    int is_inter = 0;
    if (comm == MPI_COMM_NULL || !team)
        return log_failure(SHUNT_ERROR_ARGUMENT, "shunt_team_create was given a null argument");
    shunt_status_t status = MPI_CALL(Comm_test_inter, comm, &is_inter);
    return is_inter ? log_failure(SHUNT_ERROR_ARGUMENT, "a team cannot be an intercommunicator")
                    : status;
}

shunt_status_t shunt_team_create(MPI_Comm comm, shunt_team_t **team)
{
    shunt_status_t status = check_arguments(comm, team);
    if (status != SHUNT_OK)
        return status;
    MPI_Comm *own = malloc(sizeof(MPI_Comm));
    if (!own)
        return log_no_memory("a team");
    *own = MPI_COMM_NULL;

    bootstrap_t bootstrap;
    /* A split and not a dup, which would run the copy functions of the program's attributes. */
    status = MPI_CALL(Comm_split, comm, 0, 0, own);
    if (status == SHUNT_OK)
        status = bootstrap_on(own, &bootstrap);
    if (status == SHUNT_OK)
        status = stream_team_create(&bootstrap, release, team);
    if (status != SHUNT_OK)
        release(own);
    return status;
}
