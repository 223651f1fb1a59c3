/* A PMPI profiler: counts a few functions' calls, and has rank 0 print them in MPI_Finalize. */
#include <mpi.h>
#include <stdio.h>

static int inits, allreduces, frees;

int MPI_Init(int *argc, char ***argv)
{
    inits++;
    return PMPI_Init(argc, argv);
}

int MPI_Allreduce(const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype, MPI_Op op,
                  MPI_Comm comm)
{
    allreduces++;
    return PMPI_Allreduce(sendbuf, recvbuf, count, datatype, op, comm);
}

int MPI_Comm_free(MPI_Comm *comm)
{
    frees++;
    return PMPI_Comm_free(comm);
}

/* It hides one of the completion calls, as most profilers hide all. */
int MPI_Testany(int count, MPI_Request requests[], int *index, int *flag, MPI_Status *status)
{
    return PMPI_Testany(count, requests, index, flag, status);
}

int MPI_Finalize(void)
{
    int rank;
    if (PMPI_Comm_rank(MPI_COMM_WORLD, &rank) == MPI_SUCCESS && rank == 0)
        printf("profiler: %d Init, %d Allreduce, %d Comm_free\n", inits, allreduces, frees);
    return PMPI_Finalize();
}
