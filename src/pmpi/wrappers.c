/*
 * The wrappers of the functions that take buffers. Each row of function_table.h yields the C
 * function, its large-count form, and its Fortran procedures.
 */
#include "pmpi/fortran.h"
#include "pmpi/intercept.h"
#include "pmpi/wrapper.h"

/*
 * The parameters that a row can list. The columns are: the name, the C type, the type in the
 * large-count form, the conversion from Fortran, the member of arguments_t that the MPI gets back,
 * and the initialisers that store it.
 */
// clang-format off
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and members.
#define SENDBUF    (sendbuf, const void *, const void *, fortran_buffer, send.buffer, SET(send.buffer, sendbuf))
#define RECVBUF    (recvbuf, void *, void *, fortran_buffer, recv.buffer, SET(recv.buffer, recvbuf))
#define BUFFER     (buffer, void *, void *, fortran_buffer, recv.buffer, BOTH(buffer, buffer))
#define SENDCOUNT  (sendcount, int, MPI_Count, to_int, send.count, SET(send.count, sendcount))
#define RECVCOUNT  (recvcount, int, MPI_Count, to_int, recv.count, SET(recv.count, recvcount))
#define COUNT      (count, int, MPI_Count, to_int, recv.count, BOTH(count, count))
#define SENDCOUNTS (sendcounts, const int *, const MPI_Count *, as_is, send.counts->values, SET(send.counts, INT_ARRAY(sendcounts)))
#define RECVCOUNTS (recvcounts, const int *, const MPI_Count *, as_is, recv.counts->values, SET(recv.counts, INT_ARRAY(recvcounts)))
#define DISPLS(side, name, type) (name, const type *, const MPI_Aint *, as_is, side.displacements->values, SET(side.displacements, INT_ARRAY(name)))
#define SDISPLS    DISPLS(send, sdispls, int)
#define RDISPLS    DISPLS(recv, rdispls, int)
#define SADDRESSES DISPLS(send, sdispls, MPI_Aint)
#define RADDRESSES DISPLS(recv, rdispls, MPI_Aint)
#define SENDTYPE   (sendtype, MPI_Datatype, MPI_Datatype, to_type, send.type, SET(send.type, sendtype))
#define RECVTYPE   (recvtype, MPI_Datatype, MPI_Datatype, to_type, recv.type, SET(recv.type, recvtype))
#define DATATYPE   (datatype, MPI_Datatype, MPI_Datatype, to_type, recv.type, BOTH(type, datatype))
#define TYPES(side, name, convert) (name, const MPI_Datatype *, const MPI_Datatype *, convert, side.types[0], SET(side.types, &(name)))
#define SENDTYPES  TYPES(send, sendtypes, to_send_types)
#define RECVTYPES  TYPES(recv, recvtypes, to_recv_types)
#define NEIGHBOR_SENDTYPES TYPES(send, sendtypes, to_neighbor_send_types)
#define NEIGHBOR_RECVTYPES TYPES(recv, recvtypes, to_neighbor_recv_types)
#define OP         (op, MPI_Op, MPI_Op, to_op, op, SET(op, op))
#define LOCAL_OP   (op, MPI_Op, MPI_Op, to_op, op, SET(op, op) NO_COMM)
#define ROOT       (root, int, int, to_int, root, SET(root, root))
#define COMM       (comm, MPI_Comm, MPI_Comm, to_comm, comm, SET(comm, comm))
#define INFO       (info, MPI_Info, MPI_Info, to_info, info, SET(info, info))
#define REQUEST    (request, MPI_Request *, MPI_Request *, to_request, request, SET(request, request))
#define STATUS     (status, MPI_Status *, MPI_Status *, to_status, status, SET(status, status))
#define DEST       (dest, int, int, to_int, send.peer, SET(send.peer, dest))
#define SOURCE     (source, int, int, to_int, recv.peer, SET(recv.peer, source))
#define SENDTAG    (sendtag, int, int, to_int, send.tag, SET(send.tag, sendtag))
#define RECVTAG    (recvtag, int, int, to_int, recv.tag, SET(recv.tag, recvtag))
#define MATCHED    (message, MPI_Message *, MPI_Message *, to_message, message, SET(message, message) NO_COMM)
#define INSIZE(integer)   (size, integer, MPI_Count, to_##integer, send.count, SET(send.count, size) SET(send.type, MPI_PACKED))
#define OUTSIZE(integer)  (size, integer, MPI_Count, to_##integer, recv.count, SET(recv.count, size) SET(recv.type, MPI_PACKED))
#define POSITION(integer) (position, integer *, MPI_Count *, as_is, position->values, SET(position, INT_ARRAY(position)))
#define DATAREP    (datarep, const char *, const char *, to_datarep, datarep, SET(datarep, datarep) NO_COMM)

/* Only functions that are never staged have these. They make an unstaged_call_t, and are not read back. */
#define OTHER(name, type) (name, type, type, ignore, , )
#define OTHER_LARGE(name, large_type) (name, int, large_type, ignore, , )
#define BYTES(integer, large_type) (size, integer, large_type, to_##integer, , SET(recv.count, size) SET(recv.type, MPI_BYTE))
#define ATTACHED    (buffer, void *, void *, fortran_buffer, , SET(recv.buffer, buffer) NO_COMM)
#define TARGET_RANK (target_rank, int, int, to_int, , BOTH(peer, target_rank))
#define ITEM_TYPE   (datatype, MPI_Datatype, MPI_Datatype, to_type, , BOTH(type, datatype) BOTH(count, 1))
#define COMPARE     (compare, const void *, const void *, fortran_buffer, , .compare = compare, )
#define WIN         (win, MPI_Win, MPI_Win, to_win, , NO_COMM .win = &win, )
#define FILE_HANDLE (file, MPI_File, MPI_File, to_file, , NO_COMM .file = &file, )
/* One item shows where the buffer is. Open MPI's Fortran bindings differ in this count's width. */
#define PARTITION_COUNT (count, MPI_Count, MPI_Count, to_int, , BOTH(count, count > 0))

#define SET(member, value) .arguments.member = (value),
#define BOTH(member, value) SET(send.member, value) SET(recv.member, value)
#define NO_COMM SET(comm, MPI_COMM_NULL)
// NOLINTEND(bugprone-macro-parentheses)
// clang-format on

/* Each of these turns a parameter into one part of a wrapper. */
#define DECLARE(name, type, ...) type name
#define DECLARE_LARGE(name, type, large_type, ...) large_type name
#define LOAD(name, type, large_type, convert, member, ...) (type) a->member
#define LOAD_LARGE(name, type, large_type, convert, member, ...) (large_type) a->member
#define STORE(name, type, large_type, convert, member, ...) __VA_ARGS__
#define PASS(name, ...) name
#define MARK_USED(name, ...) (void)(name);
#define DECLARE_FORTRAN(name, ...) void *name // NOLINT(bugprone-macro-parentheses)
#define CONVERT_FORTRAN(name, type, large_type, convert, ...) convert(name)

#if MPI_VERSION >= 4
#define IF_LARGE_COUNTS(...) __VA_ARGS__
#else
#define IF_LARGE_COUNTS(...)
#endif

/* A family's later versions have these, whether or not this mpi.h does. */
#if MPI_VERSION >= 4 || defined OPEN_MPI
#define IF_MPI_4(...) __VA_ARGS__
#else
#define IF_MPI_4(...)
#endif

#if MPI_VERSION >= 4
#define IF_MPI_4_1(...) __VA_ARGS__
#else
#define IF_MPI_4_1(...)
#endif

/*
 * Only Open MPI needs Fortran wrappers, since all of MPICH's bindings call these C functions.
 * Arrays of counts are passed on unconverted, so INTEGER must be int.
 */
#if defined OPEN_MPI && !defined FORTRAN_INTEGER_IS_NOT_INT
#define IF_FORTRAN(...) __VA_ARGS__
#else
#define IF_FORTRAN(...)
#endif

/* The conversions from Fortran. Some use the wrapper's `call`, or its other parameters. */
#define as_is(pointer) (pointer)
#define ignore(pointer) 0
#define to_int(pointer) (*(const MPI_Fint *)(pointer))
#define to_MPI_Aint(pointer) (*(const MPI_Aint *)(pointer))
#define to_type(pointer) PMPI_Type_f2c(to_int(pointer))
#define to_op(pointer) PMPI_Op_f2c(to_int(pointer))
#define to_comm(pointer) PMPI_Comm_f2c(to_int(pointer))
#define to_info(pointer) PMPI_Info_f2c(to_int(pointer))
#define to_win(pointer) PMPI_Win_f2c(to_int(pointer))
#define to_file(pointer) PMPI_File_f2c(to_int(pointer))
#define to_request(pointer) fortran_request(&call, pointer)
#define to_status(pointer) fortran_status(&call, pointer)
#define to_message(pointer) fortran_message(&call, pointer)
#define to_datarep(pointer) fortran_datarep((char[MPI_MAX_DATAREP_STRING + 1]){0}, pointer, length)
#define to_types(pointer, space, holds) fortran_types(&call, pointer, to_comm(comm), space, holds)
#define to_send_types(pointer)                                                                     \
    to_types(fortran_buffer(sendbuf) == MPI_IN_PLACE ? NULL : (pointer), SPACE_INPUT,              \
             HOLDS_BLOCK_OF_EACH_RANK)
#define to_recv_types(pointer) to_types(pointer, SPACE_OUTPUT, HOLDS_BLOCK_OF_EACH_RANK)
#define to_neighbor_send_types(pointer) to_types(pointer, SPACE_INPUT, HOLDS_BLOCK_OF_EACH_NEIGHBOR)
#define to_neighbor_recv_types(pointer)                                                            \
    to_types(pointer, SPACE_OUTPUT, HOLDS_BLOCK_OF_EACH_NEIGHBOR)

/* The functions that are offloaded or staged. The structure lets SET serve unstaged_call_t too. */

#define C_WRAPPER(symbol, NAME, intercept, offloaded, declare, load, ...)                          \
    int symbol(EACH(declare, __VA_ARGS__));                                                        \
    static int forward_##symbol(const arguments_t *a)                                              \
    {                                                                                              \
        return NEXT_FUNCTION(symbol)(EACH(load, __VA_ARGS__));                                     \
    }                                                                                              \
    int symbol(EACH(declare, __VA_ARGS__))                                                         \
    {                                                                                              \
        const struct {                                                                             \
            arguments_t arguments;                                                                 \
        } call = {SET(function, __func__) SET(forward, forward_##symbol) SET(id, FUNCTION_##NAME)  \
                      SET(collective, offloaded) JOIN(STORE, __VA_ARGS__)};                        \
        return intercept(&call.arguments);                                                         \
    }

/* It calls the C function by its MPI_ name, so that profilers see it as they see a C call. */
#define FORTRAN_WRAPPER(symbol, lower, upper, form, length, ...)                                   \
    static void fortran_##lower(EACH(DECLARE_FORTRAN, __VA_ARGS__), MPI_Fint *error length())      \
    {                                                                                              \
        fortran_call_t call = {0};                                                                 \
        fortran_end(&call, form, symbol(EACH(CONVERT_FORTRAN, __VA_ARGS__)), error);               \
    }                                                                                              \
    ALL_BINDINGS(FORTRAN_NAMES, lower, upper, fortran_##lower);

/* Fortran passes the length of a string after the error argument. */
#define STRING_LENGTH() , size_t length

/* Ranks may mix the int form and the large-count form in one call, so both must be intercepted. */
#define WRAPPERS(PREFIX, prefix, intercept, offloaded, length, Name, name, NAME, form, ...)        \
    C_WRAPPER(PREFIX##Name, NAME, intercept, offloaded, DECLARE, LOAD, __VA_ARGS__)                \
    IF_LARGE_COUNTS(C_WRAPPER(PREFIX##Name##_c, NAME, intercept, offloaded, DECLARE_LARGE,         \
                              LOAD_LARGE, __VA_ARGS__))                                            \
    IF_FORTRAN(FORTRAN_WRAPPER(PREFIX##Name, prefix##name, PREFIX##NAME, form, length, __VA_ARGS__))

#define OFFLOADED(Name, name, NAME, ...)                                                           \
    WRAPPERS(MPI_, mpi_, intercept_offloaded, NAME, NOTHING, Name, name, NAME, __VA_ARGS__)
#define STAGED(...) WRAPPERS(MPI_, mpi_, intercept_staged, 0, NOTHING, __VA_ARGS__)
#define STAGED_WITH_STRING(...)                                                                    \
    WRAPPERS(MPI_, mpi_, intercept_staged, 0, STRING_LENGTH, __VA_ARGS__)
#define STAGED_IN_MPI_4(Name, ...) IF_MPI_4(STAGED(Name, __VA_ARGS__))

#define WITH_REQUEST(PREFIX, prefix, Name, name, NAME, form, collective, ...)                      \
    WRAPPERS(PREFIX, prefix, intercept_nonblocking, collective, NOTHING, Name, name, NAME, form,   \
             __VA_ARGS__)
#define NONBLOCKING(...) WITH_REQUEST(MPI_, mpi_, __VA_ARGS__)
/* Open MPI 4.1 has these under the prefix of its extensions. */
#ifdef OPEN_MPI
#define PERSISTENT(...) NONBLOCKING(__VA_ARGS__) WITH_REQUEST(MPIX_, mpix_, __VA_ARGS__)
#else
#define PERSISTENT(...) IF_MPI_4(NONBLOCKING(__VA_ARGS__))
#endif

/* The functions that are refused on device memory. */

#define C_REFUSER(symbol, NAME, declare, ...)                                                      \
    static int check_##symbol(EACH(declare, __VA_ARGS__))                                          \
    {                                                                                              \
        JOIN(MARK_USED, __VA_ARGS__)                                                               \
        return intercept_unstaged(&(unstaged_call_t){                                              \
            SET(function, #symbol) SET(id, FUNCTION_##NAME) JOIN(STORE, __VA_ARGS__)});            \
    }                                                                                              \
    int symbol(EACH(declare, __VA_ARGS__))                                                         \
    {                                                                                              \
        const int code = check_##symbol(EACH(PASS, __VA_ARGS__));                                  \
        return code == MPI_SUCCESS ? NEXT_FUNCTION(symbol)(EACH(PASS, __VA_ARGS__)) : code;        \
    }

/* The MPI's own procedure makes the call, so only what the check reads is converted. */
#define FORTRAN_REFUSER(lower, upper, symbol, ...)                                                 \
    static void fortran_##lower(EACH(DECLARE_FORTRAN, __VA_ARGS__), MPI_Fint *error)               \
    {                                                                                              \
        MPI_Fint code = check_##symbol(EACH(CONVERT_FORTRAN, __VA_ARGS__));                        \
        if (code == MPI_SUCCESS)                                                                   \
            NEXT_FORTRAN(lower, upper, fortran_##lower)(EACH(PASS, __VA_ARGS__), &code);           \
        fortran_return(error, code);                                                               \
    }                                                                                              \
    FORTRAN_NAMES(lower, upper, fortran_##lower)

#define REFUSED_WITHOUT_LARGE(Name, name, NAME, form, ...)                                         \
    C_REFUSER(MPI_##Name, NAME, DECLARE, __VA_ARGS__)                                              \
    IF_FORTRAN(ALL_BINDINGS(FORTRAN_REFUSER, mpi_##name, MPI_##NAME, MPI_##Name, __VA_ARGS__);)
#define REFUSED(Name, name, NAME, form, ...)                                                       \
    REFUSED_WITHOUT_LARGE(Name, name, NAME, form, __VA_ARGS__)                                     \
    IF_LARGE_COUNTS(C_REFUSER(MPI_##Name##_c, NAME, DECLARE_LARGE, __VA_ARGS__))
#define REFUSED_IN_MPI_4(Name, ...) IF_MPI_4(REFUSED_WITHOUT_LARGE(Name, __VA_ARGS__))
#define REFUSED_IN_MPI_4_1(...) IF_MPI_4_1(REFUSED(__VA_ARGS__))

#define FUNCTION(wrappers, Name, name, NAME, kind, form, buffers, ...)                             \
    wrappers(Name, name, NAME, form, __VA_ARGS__)
#include "pmpi/function_table.h"
