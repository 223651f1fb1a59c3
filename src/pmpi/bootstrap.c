#include "pmpi/bootstrap.h"

#include "pmpi/error.h"
#include "pmpi/progress.h"

static shunt_status_t allgather(void *comm, const void *mine, void *all, size_t bytes)
{
    return MPI_CALL(Allgather, mine, (int)bytes, MPI_BYTE, all, (int)bytes, MPI_BYTE,
                    *(MPI_Comm *)comm);
}

shunt_status_t bootstrap_on(MPI_Comm *comm, bootstrap_t *bootstrap)
{
    *bootstrap = (bootstrap_t){.context = comm, .allgather = allgather, .progress = progress_drive};
    shunt_status_t status = MPI_CALL(Comm_rank, *comm, &bootstrap->rank);
    return status == SHUNT_OK ? MPI_CALL(Comm_size, *comm, &bootstrap->size) : status;
}
