/*
 * Preloaded after Shunt, it makes the MPI claim to be CUDA-aware, and be so in an all-to-all or a
 * scatter of floats.
 */
#include <cuda.h>
#include <dlfcn.h>
#include <mpi.h>
#include <stdlib.h>

// NOLINTNEXTLINE(readability-redundant-declaration): only MPICH's mpi.h declares it.
int MPIX_Query_cuda_support(void);

int MPIX_Query_cuda_support(void)
{
    return 1;
}

static void copy(void *to, const void *from, size_t bytes)
{
    __typeof__(cuMemcpy) *driver_copy;
    *(void **)&driver_copy = dlsym(RTLD_DEFAULT, "cuMemcpy");
    if (driver_copy((CUdeviceptr)to, (CUdeviceptr)from, bytes) != CUDA_SUCCESS)
        abort();
}

static int exchange(const void *send, int send_count, MPI_Datatype send_type, void *recv,
                    int recv_count, MPI_Datatype recv_type, MPI_Comm comm)
{
    int ranks = 0;
    if (send_type != MPI_FLOAT || PMPI_Comm_size(comm, &ranks) != MPI_SUCCESS)
        return PMPI_Alltoall(send, send_count, send_type, recv, recv_count, recv_type, comm);
    const size_t bytes = sizeof(float) * (size_t)send_count * (size_t)ranks;
    char *host = malloc(2 * bytes);
    if (!host)
        abort();
    copy(host, send, bytes);
    if (PMPI_Alltoall(host, send_count, send_type, host + bytes, recv_count, recv_type, comm) !=
        MPI_SUCCESS)
        abort();
    copy(recv, host + bytes, bytes);
    free(host);
    return MPI_SUCCESS;
}

int MPI_Scatter(const void *send, int send_count, MPI_Datatype send_type, void *recv,
                int recv_count, MPI_Datatype recv_type, int root, MPI_Comm comm)
{
    int ranks = 0, rank = 0;
    if (recv_type != MPI_FLOAT || PMPI_Comm_size(comm, &ranks) != MPI_SUCCESS ||
        PMPI_Comm_rank(comm, &rank) != MPI_SUCCESS)
        return PMPI_Scatter(send, send_count, send_type, recv, recv_count, recv_type, root, comm);
    const size_t bytes = sizeof(float) * (size_t)recv_count;
    char *host = malloc(bytes * (1 + (size_t)ranks));
    if (!host)
        abort();
    if (rank == root)
        copy(host + bytes, send, bytes * (size_t)ranks);
    if (PMPI_Scatter(host + bytes, send_count, send_type, host, recv_count, recv_type, root,
                     comm) != MPI_SUCCESS)
        abort();
    copy(recv, host, bytes);
    free(host);
    return MPI_SUCCESS;
}

int MPI_Alltoall(const void *send, int send_count, MPI_Datatype send_type, void *recv,
                 int recv_count, MPI_Datatype recv_type, MPI_Comm comm)
{
    return exchange(send, send_count, send_type, recv, recv_count, recv_type, comm);
}

/* Unlike a real one, it waits for the other ranks. */
int MPI_Ialltoall(const void *send, int send_count, MPI_Datatype send_type, void *recv,
                  int recv_count, MPI_Datatype recv_type, MPI_Comm comm, MPI_Request *request)
{
    const int code = exchange(send, send_count, send_type, recv, recv_count, recv_type, comm);
    return code == MPI_SUCCESS ? PMPI_Ibarrier(MPI_COMM_SELF, request) : code;
}

/* With TEST_MPI_REDUCES_ARRAYS it sums a type of three ints as it would those ints. */
int MPI_Allreduce(const void *send, void *recv, int count, MPI_Datatype type, MPI_Op op,
                  MPI_Comm comm)
{
    int size = 0;
    if (!getenv("TEST_MPI_REDUCES_ARRAYS") || PMPI_Type_size(type, &size) != MPI_SUCCESS ||
        size != 3 * sizeof(int))
        return PMPI_Allreduce(send, recv, count, type, op, comm);
    return PMPI_Allreduce(send, recv, 3 * count, MPI_INT, op, comm);
}
