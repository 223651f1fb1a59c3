/*
 * The wrappers of the collectives. Each row of the table at the end of this file yields the C
 * function, its large-count form, and its Fortran procedures.
 */
#include "pmpi/intercept.h"
#include "pmpi/wrapper.h"

/*
 * The parameters that a row can list. The columns are: the name, the C type, the type in the
 * large-count form, the conversion from Fortran, the member of arguments_t that the MPI gets back,
 * and the initialisers that store it.
 */
// clang-format off
#define SENDBUF    (sendbuf, const void *, const void *, to_buffer, send.buffer, .send.buffer = sendbuf)
#define RECVBUF    (recvbuf, void *, void *, to_buffer, recv.buffer, .recv.buffer = recvbuf)
#define BUFFER     (buffer, void *, void *, to_buffer, recv.buffer, .send.buffer = buffer, .recv.buffer = buffer)
#define SENDCOUNT  (sendcount, int, MPI_Count, to_int, send.count, .send.count = sendcount)
#define RECVCOUNT  (recvcount, int, MPI_Count, to_int, recv.count, .recv.count = recvcount)
#define COUNT      (count, int, MPI_Count, to_int, recv.count, .send.count = count, .recv.count = count)
#define SENDCOUNTS (sendcounts, const int *, const MPI_Count *, (int *), send.counts->values, .send.counts = INT_ARRAY(sendcounts))
#define RECVCOUNTS (recvcounts, const int *, const MPI_Count *, (int *), recv.counts->values, .recv.counts = INT_ARRAY(recvcounts))
#define SDISPLS    (sdispls, const int *, const MPI_Aint *, (int *), send.displacements->values, .send.displacements = INT_ARRAY(sdispls))
#define RDISPLS    (rdispls, const int *, const MPI_Aint *, (int *), recv.displacements->values, .recv.displacements = INT_ARRAY(rdispls))
#define SENDTYPE   (sendtype, MPI_Datatype, MPI_Datatype, to_type, send.type, .send.type = sendtype)
#define RECVTYPE   (recvtype, MPI_Datatype, MPI_Datatype, to_type, recv.type, .recv.type = recvtype)
#define DATATYPE   (datatype, MPI_Datatype, MPI_Datatype, to_type, recv.type, .send.type = datatype, .recv.type = datatype)
#define OP         (op, MPI_Op, MPI_Op, to_op, op, .op = op)
#define ROOT       (root, int, int, to_int, root, .root = root)
#define COMM       (comm, MPI_Comm, MPI_Comm, to_comm, comm, .comm = comm)
// clang-format on

/* Each of these turns a parameter into one part of a wrapper. */
#define DECLARE(name, type, ...) type name
#define DECLARE_LARGE(name, type, large_type, ...) large_type name
#define LOAD(name, type, large_type, convert, member, ...) (type) a->member
#define LOAD_LARGE(name, type, large_type, convert, member, ...) (large_type) a->member
#define STORE(name, type, large_type, convert, member, ...) __VA_ARGS__
#define DECLARE_FORTRAN(name, ...) void *name // NOLINT(bugprone-macro-parentheses)
#define CONVERT_FORTRAN(name, type, large_type, convert, ...) convert(name)

#define C_WRAPPER(name, id, declare, load, ...)                                                    \
    static int forward_##name(const arguments_t *a)                                                \
    {                                                                                              \
        return NEXT(name)(EACH(load, __VA_ARGS__));                                                \
    }                                                                                              \
    int MPI_##name(EACH(declare, __VA_ARGS__))                                                     \
    {                                                                                              \
        return intercept(&(arguments_t){__func__, forward_##name, id, EACH(STORE, __VA_ARGS__)});  \
    }

/* Ranks may mix the int form and the large-count form in one call, so both must be intercepted. */
#if MPI_VERSION >= 4
#define LARGE_WRAPPER(name, id, ...) C_WRAPPER(name##_c, id, DECLARE_LARGE, LOAD_LARGE, __VA_ARGS__)
#else
#define LARGE_WRAPPER(...)
#endif

/*
 * Only Open MPI needs Fortran wrappers, since all of MPICH's bindings call the C collectives.
 * Arrays of counts are passed on unconverted, so INTEGER must be int.
 */
#if defined OPEN_MPI && !defined FORTRAN_INTEGER_IS_NOT_INT

/* Fortran's constants are common blocks. The MPI has each under one of these names at most. */
extern __attribute__((weak)) int mpi_fortran_bottom, mpi_fortran_bottom_, mpi_fortran_bottom__,
    MPI_FORTRAN_BOTTOM, mpi_fortran_in_place, mpi_fortran_in_place_, mpi_fortran_in_place__,
    MPI_FORTRAN_IN_PLACE;

#define IS_CONSTANT(address, lower, upper)                                                         \
    ((address) == &(lower) || (address) == &lower##_ || (address) == &lower##__ ||                 \
     (address) == &(upper))

static void *to_buffer(void *address)
{
    if (!address) /* NULL would match every name that the MPI lacks. */
        return address;
    if (IS_CONSTANT(address, mpi_fortran_in_place, MPI_FORTRAN_IN_PLACE))
        return MPI_IN_PLACE;
    return IS_CONSTANT(address, mpi_fortran_bottom, MPI_FORTRAN_BOTTOM) ? MPI_BOTTOM : address;
}

#define to_int(pointer) (*(const MPI_Fint *)(pointer))
#define to_type(pointer) PMPI_Type_f2c(to_int(pointer))
#define to_op(pointer) PMPI_Op_f2c(to_int(pointer))
#define to_comm(pointer) PMPI_Comm_f2c(to_int(pointer))

/* It calls the C function by its MPI_ name, so that profilers see it as they see a C call. */
#define FORTRAN_WRAPPER(name, lower, upper, ...)                                                   \
    static void fortran_##lower(EACH(DECLARE_FORTRAN, __VA_ARGS__), MPI_Fint *error)               \
    {                                                                                              \
        fortran_return(error, MPI_##name(EACH(CONVERT_FORTRAN, __VA_ARGS__)));                     \
    }                                                                                              \
    ALL_BINDINGS(FORTRAN_NAMES, mpi_##lower, MPI_##upper, fortran_##lower);
#else
#define FORTRAN_WRAPPER(...)
#endif

/* The name in capitals is also the collective_t, whose row in base/call.c says what it moves. */
#define COLLECTIVE(name, lower, upper, ...)                                                        \
    C_WRAPPER(name, upper, DECLARE, LOAD, __VA_ARGS__)                                             \
    LARGE_WRAPPER(name, upper, __VA_ARGS__)                                                        \
    FORTRAN_WRAPPER(name, lower, upper, __VA_ARGS__)

// clang-format off
COLLECTIVE(Allgather, allgather, ALLGATHER, SENDBUF, SENDCOUNT, SENDTYPE, RECVBUF, RECVCOUNT, RECVTYPE, COMM)
COLLECTIVE(Allgatherv, allgatherv, ALLGATHERV, SENDBUF, SENDCOUNT, SENDTYPE, RECVBUF, RECVCOUNTS, RDISPLS, RECVTYPE, COMM)
COLLECTIVE(Allreduce, allreduce, ALLREDUCE, SENDBUF, RECVBUF, COUNT, DATATYPE, OP, COMM)
COLLECTIVE(Alltoall, alltoall, ALLTOALL, SENDBUF, SENDCOUNT, SENDTYPE, RECVBUF, RECVCOUNT, RECVTYPE, COMM)
COLLECTIVE(Alltoallv, alltoallv, ALLTOALLV, SENDBUF, SENDCOUNTS, SDISPLS, SENDTYPE, RECVBUF, RECVCOUNTS, RDISPLS, RECVTYPE, COMM)
COLLECTIVE(Bcast, bcast, BCAST, BUFFER, COUNT, DATATYPE, ROOT, COMM)
COLLECTIVE(Reduce, reduce, REDUCE, SENDBUF, RECVBUF, COUNT, DATATYPE, OP, ROOT, COMM)
COLLECTIVE(Reduce_scatter, reduce_scatter, REDUCE_SCATTER, SENDBUF, RECVBUF, RECVCOUNTS, DATATYPE, OP, COMM)
COLLECTIVE(Reduce_scatter_block, reduce_scatter_block, REDUCE_SCATTER_BLOCK, SENDBUF, RECVBUF, COUNT, DATATYPE, OP, COMM)
// clang-format on
