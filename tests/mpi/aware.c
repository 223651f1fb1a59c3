/* Preloaded after Shunt, it makes the MPI claim to be CUDA-aware, and be so in an all-to-all of
 * floats. */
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

static int exchange(const void *send, int send_count, MPI_Datatype send_type, void *recv,
                    int recv_count, MPI_Datatype recv_type, MPI_Comm comm)
{
    __typeof__(cuMemcpyDtoH) *download;
    __typeof__(cuMemcpyHtoD) *upload;
    *(void **)&download = dlsym(RTLD_DEFAULT, "cuMemcpyDtoH_v2");
    *(void **)&upload = dlsym(RTLD_DEFAULT, "cuMemcpyHtoD_v2");
    int ranks = 0;
    if (send_type != MPI_FLOAT || PMPI_Comm_size(comm, &ranks) != MPI_SUCCESS)
        return PMPI_Alltoall(send, send_count, send_type, recv, recv_count, recv_type, comm);
    const size_t bytes = sizeof(float) * (size_t)send_count * (size_t)ranks;
    char *host = malloc(2 * bytes);
    if (!host || download(host, (CUdeviceptr)send, bytes) != CUDA_SUCCESS ||
        PMPI_Alltoall(host, send_count, send_type, host + bytes, recv_count, recv_type, comm) !=
            MPI_SUCCESS ||
        upload((CUdeviceptr)recv, host + bytes, bytes) != CUDA_SUCCESS)
        abort();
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
