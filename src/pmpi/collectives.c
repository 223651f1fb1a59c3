/* The intercepted collectives. A wrapper only translates. */
#include "pmpi/intercept.h"

static int forward_allreduce(const arguments_t *a, const void *send, void *recv)
{
    return PMPI_Allreduce(send, recv, a->count, a->recv_type, a->op, a->comm);
}

int MPI_Allreduce(const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype, MPI_Op op,
                  MPI_Comm comm)
{
    return intercept(&(arguments_t){__func__, ALLREDUCE, sendbuf, recvbuf, .count = count,
                                    .send_type = datatype, .recv_type = datatype, .op = op,
                                    .comm = comm, .forward = forward_allreduce});
}

static int forward_allgatherv(const arguments_t *a, const void *send, void *recv)
{
    return PMPI_Allgatherv(send, a->count, a->send_type, recv, a->counts, a->displacements,
                           a->recv_type, a->comm);
}

int MPI_Allgatherv(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf,
                   const int recvcounts[], const int displs[], MPI_Datatype recvtype, MPI_Comm comm)
{
    return intercept(&(arguments_t){__func__, ALLGATHERV, sendbuf, recvbuf, .count = sendcount,
                                    .counts = recvcounts, .displacements = displs,
                                    .send_type = sendtype, .recv_type = recvtype, .comm = comm,
                                    .forward = forward_allgatherv});
}

static int forward_reduce_scatter(const arguments_t *a, const void *send, void *recv)
{
    return PMPI_Reduce_scatter(send, recv, a->counts, a->recv_type, a->op, a->comm);
}

int MPI_Reduce_scatter(const void *sendbuf, void *recvbuf, const int recvcounts[],
                       MPI_Datatype datatype, MPI_Op op, MPI_Comm comm)
{
    return intercept(&(arguments_t){
        __func__, REDUCE_SCATTER, sendbuf, recvbuf, .counts = recvcounts, .send_type = datatype,
        .recv_type = datatype, .op = op, .comm = comm, .forward = forward_reduce_scatter});
}
