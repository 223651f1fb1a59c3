/*
 * Every MPI function that reads or writes a program's buffer. A file defines FUNCTION and then
 * includes this one, so it has no include guard. The report lists the functions in this order.
 *
 * FUNCTION(wrappers, Name, name, NAME, kind, form, buffers, parameters...)
 *
 * `wrappers` and the parameters are macros of wrappers.c, and `buffers` is in function.c.
 */
// clang-format off
/* NAME is also the collective_t, whose row in base/call.c says what it moves. */
#define COLLECTIVE(Name, name, NAME, ...) \
    FUNCTION(OFFLOADED, Name, name, NAME, KIND_COLLECTIVE, FORM_BLOCKING, collectives[NAME], __VA_ARGS__) \
    FUNCTION(NONBLOCKING, I##name, i##name, I##NAME, KIND_COLLECTIVE, FORM_NONBLOCKING, collectives[NAME], NAME, __VA_ARGS__, REQUEST) \
    FUNCTION(PERSISTENT, Name##_init, name##_init, NAME##_INIT, KIND_COLLECTIVE, FORM_PERSISTENT, collectives[NAME], NAME, __VA_ARGS__, INFO, REQUEST)

#define SEND_DATA SENDBUF, SENDCOUNT, SENDTYPE
#define RECV_DATA RECVBUF, RECVCOUNT, RECVTYPE
#define SEND_V SENDBUF, SENDCOUNTS, SDISPLS, SENDTYPE
#define RECV_V RECVBUF, RECVCOUNTS, RDISPLS, RECVTYPE
#define REDUCTION SENDBUF, RECVBUF, COUNT, DATATYPE, OP

COLLECTIVE(Allreduce, allreduce, ALLREDUCE, REDUCTION, COMM)
COLLECTIVE(Allgatherv, allgatherv, ALLGATHERV, SEND_DATA, RECV_V, COMM)
COLLECTIVE(Reduce_scatter, reduce_scatter, REDUCE_SCATTER, SENDBUF, RECVBUF, RECVCOUNTS, DATATYPE, OP, COMM)
COLLECTIVE(Allgather, allgather, ALLGATHER, SEND_DATA, RECV_DATA, COMM)
COLLECTIVE(Reduce_scatter_block, reduce_scatter_block, REDUCE_SCATTER_BLOCK, REDUCTION, COMM)
COLLECTIVE(Reduce, reduce, REDUCE, REDUCTION, ROOT, COMM)
COLLECTIVE(Bcast, bcast, BCAST, BUFFER, COUNT, DATATYPE, ROOT, COMM)
COLLECTIVE(Alltoall, alltoall, ALLTOALL, SEND_DATA, RECV_DATA, COMM)
COLLECTIVE(Alltoallv, alltoallv, ALLTOALLV, SEND_V, RECV_V, COMM)
COLLECTIVE(Alltoallw, alltoallw, ALLTOALLW,
           SENDBUF, SENDCOUNTS, SDISPLS, SENDTYPES, RECVBUF, RECVCOUNTS, RDISPLS, RECVTYPES, COMM)
COLLECTIVE(Gather, gather, GATHER, SEND_DATA, RECV_DATA, ROOT, COMM)
COLLECTIVE(Gatherv, gatherv, GATHERV, SEND_DATA, RECV_V, ROOT, COMM)
COLLECTIVE(Scatter, scatter, SCATTER, SEND_DATA, RECV_DATA, ROOT, COMM)
COLLECTIVE(Scatterv, scatterv, SCATTERV, SEND_V, RECV_DATA, ROOT, COMM)
COLLECTIVE(Scan, scan, SCAN, REDUCTION, COMM)
COLLECTIVE(Exscan, exscan, EXSCAN, REDUCTION, COMM)
COLLECTIVE(Neighbor_allgather, neighbor_allgather, NEIGHBOR_ALLGATHER, SEND_DATA, RECV_DATA, COMM)
COLLECTIVE(Neighbor_allgatherv, neighbor_allgatherv, NEIGHBOR_ALLGATHERV, SEND_DATA, RECV_V, COMM)
COLLECTIVE(Neighbor_alltoall, neighbor_alltoall, NEIGHBOR_ALLTOALL, SEND_DATA, RECV_DATA, COMM)
COLLECTIVE(Neighbor_alltoallv, neighbor_alltoallv, NEIGHBOR_ALLTOALLV, SEND_V, RECV_V, COMM)
COLLECTIVE(Neighbor_alltoallw, neighbor_alltoallw, NEIGHBOR_ALLTOALLW,
           SENDBUF, SENDCOUNTS, SADDRESSES, NEIGHBOR_SENDTYPES, RECVBUF, RECVCOUNTS, RADDRESSES, NEIGHBOR_RECVTYPES, COMM)

#define MESSAGE(Name, name, NAME, buffers, ...) \
    FUNCTION(STAGED, Name, name, NAME, KIND_MESSAGE, FORM_BLOCKING, buffers, __VA_ARGS__)
#define NONBLOCKING_MESSAGE(wrappers, name, NAME, buffers, ...) \
    FUNCTION(wrappers, I##name, i##name, I##NAME, KIND_MESSAGE, FORM_NONBLOCKING, buffers, __VA_ARGS__, REQUEST)
#define PERSISTENT_MESSAGE(Name, name, NAME, buffers, ...) \
    FUNCTION(STAGED, Name##_init, name##_init, NAME##_INIT, KIND_MESSAGE, FORM_PERSISTENT, buffers, __VA_ARGS__, REQUEST)
#define SEND_MODE(Name, name, NAME) \
    MESSAGE(Name, name, NAME, sends, SEND_DATA, DEST, SENDTAG, COMM) \
    NONBLOCKING_MESSAGE(STAGED, name, NAME, sends, SEND_DATA, DEST, SENDTAG, COMM) \
    PERSISTENT_MESSAGE(Name, name, NAME, sends, SEND_DATA, DEST, SENDTAG, COMM)
#define SENDRECV_PARAMETERS SEND_DATA, DEST, SENDTAG, RECV_DATA, SOURCE, RECVTAG, COMM
#define REPLACE_PARAMETERS RECV_DATA, DEST, SENDTAG, SOURCE, RECVTAG, COMM

SEND_MODE(Send, send, SEND)
SEND_MODE(Bsend, bsend, BSEND)
SEND_MODE(Ssend, ssend, SSEND)
SEND_MODE(Rsend, rsend, RSEND)
MESSAGE(Recv, recv, RECV, receives, RECV_DATA, SOURCE, RECVTAG, COMM, STATUS)
NONBLOCKING_MESSAGE(STAGED, recv, RECV, receives, RECV_DATA, SOURCE, RECVTAG, COMM)
PERSISTENT_MESSAGE(Recv, recv, RECV, receives, RECV_DATA, SOURCE, RECVTAG, COMM)
MESSAGE(Mrecv, mrecv, MRECV, receives, RECV_DATA, MATCHED, STATUS)
NONBLOCKING_MESSAGE(STAGED, mrecv, MRECV, receives, RECV_DATA, MATCHED)
MESSAGE(Sendrecv, sendrecv, SENDRECV, sends_and_receives, SENDRECV_PARAMETERS, STATUS)
NONBLOCKING_MESSAGE(STAGED_IN_MPI_4, sendrecv, SENDRECV, sends_and_receives, SENDRECV_PARAMETERS)
MESSAGE(Sendrecv_replace, sendrecv_replace, SENDRECV_REPLACE, replaces, REPLACE_PARAMETERS, STATUS)
NONBLOCKING_MESSAGE(STAGED_IN_MPI_4, sendrecv_replace, SENDRECV_REPLACE, replaces, REPLACE_PARAMETERS)

#define LOCAL(wrappers, Name, name, NAME, buffers, ...) \
    FUNCTION(wrappers, Name, name, NAME, KIND_LOCAL, FORM_BLOCKING, buffers, __VA_ARGS__)

LOCAL(STAGED, Reduce_local, reduce_local, REDUCE_LOCAL, reduces, SENDBUF, RECVBUF, COUNT, DATATYPE, LOCAL_OP)
LOCAL(STAGED, Pack, pack, PACK, packs, SEND_DATA, RECVBUF, OUTSIZE(int), POSITION(int), COMM)
LOCAL(STAGED, Unpack, unpack, UNPACK, unpacks, SENDBUF, INSIZE(int), POSITION(int), RECV_DATA, COMM)
LOCAL(STAGED_WITH_STRING, Pack_external, pack_external, PACK_EXTERNAL, packs, DATAREP, SEND_DATA, RECVBUF, OUTSIZE(MPI_Aint), POSITION(MPI_Aint))
LOCAL(STAGED_WITH_STRING, Unpack_external, unpack_external, UNPACK_EXTERNAL, unpacks, DATAREP, SENDBUF, INSIZE(MPI_Aint), POSITION(MPI_Aint), RECV_DATA)

/* The rest are refused on device memory. */
#define ONE_SIDED(wrappers, Name, name, NAME, buffers, ...) \
    FUNCTION(wrappers, Name, name, NAME, KIND_ONE_SIDED, FORM_BLOCKING, buffers, __VA_ARGS__)
#define RMA(Name, name, NAME, buffers, ...) \
    ONE_SIDED(REFUSED, Name, name, NAME, buffers, __VA_ARGS__, WIN) \
    ONE_SIDED(REFUSED, R##name, r##name, R##NAME, buffers, __VA_ARGS__, WIN, OTHER(request, MPI_Request *))
#define TARGET TARGET_RANK, OTHER(target_disp, MPI_Aint)
#define TARGET_DATA TARGET, OTHER_LARGE(target_count, MPI_Count), OTHER(target_type, MPI_Datatype)

ONE_SIDED(REFUSED, Win_create, win_create, WIN_CREATE, replaces,
          RECVBUF, BYTES(MPI_Aint, MPI_Aint), OTHER_LARGE(disp_unit, MPI_Aint), OTHER(info, MPI_Info), COMM, OTHER(win, MPI_Win *))
ONE_SIDED(REFUSED_WITHOUT_LARGE, Win_attach, win_attach, WIN_ATTACH, replaces, WIN, RECVBUF, BYTES(MPI_Aint, MPI_Aint))
RMA(Put, put, PUT, sends, SEND_DATA, TARGET_DATA)
RMA(Get, get, GET, receives, RECV_DATA, TARGET_DATA)
RMA(Accumulate, accumulate, ACCUMULATE, sends, SEND_DATA, TARGET_DATA, OP)
RMA(Get_accumulate, get_accumulate, GET_ACCUMULATE, sends_and_receives, SEND_DATA, RECV_DATA, TARGET_DATA, OP)
ONE_SIDED(REFUSED_WITHOUT_LARGE, Fetch_and_op, fetch_and_op, FETCH_AND_OP, sends_and_receives, SENDBUF, RECVBUF, ITEM_TYPE, TARGET, OP, WIN)
ONE_SIDED(REFUSED_WITHOUT_LARGE, Compare_and_swap, compare_and_swap, COMPARE_AND_SWAP, sends_and_receives,
          SENDBUF, COMPARE, RECVBUF, ITEM_TYPE, TARGET, WIN)

#define FILE_ACCESS(before, BEFORE, after, AFTER, head, ...) \
    FUNCTION(REFUSED, File_##before##read##after, file_##before##read##after, FILE_##BEFORE##READ##AFTER, \
             KIND_FILE, FORM_BLOCKING, receives, head, RECVBUF, COUNT, __VA_ARGS__) \
    FUNCTION(REFUSED, File_##before##write##after, file_##before##write##after, FILE_##BEFORE##WRITE##AFTER, \
             KIND_FILE, FORM_BLOCKING, sends, head, SENDBUF, COUNT, __VA_ARGS__)
#define AT FILE_HANDLE, OTHER(offset, MPI_Offset)
#define FILE_STATUS DATATYPE, OTHER(status, MPI_Status *)
#define FILE_REQUEST DATATYPE, OTHER(request, MPI_Request *)

FILE_ACCESS(, , , , FILE_HANDLE, FILE_STATUS)
FILE_ACCESS(, , _at, _AT, AT, FILE_STATUS)
FILE_ACCESS(, , _shared, _SHARED, FILE_HANDLE, FILE_STATUS)
FILE_ACCESS(i, I, , , FILE_HANDLE, FILE_REQUEST)
FILE_ACCESS(i, I, _at, _AT, AT, FILE_REQUEST)
FILE_ACCESS(i, I, _shared, _SHARED, FILE_HANDLE, FILE_REQUEST)
FILE_ACCESS(, , _all, _ALL, FILE_HANDLE, FILE_STATUS)
FILE_ACCESS(, , _at_all, _AT_ALL, AT, FILE_STATUS)
FILE_ACCESS(, , _ordered, _ORDERED, FILE_HANDLE, FILE_STATUS)
FILE_ACCESS(i, I, _all, _ALL, FILE_HANDLE, FILE_REQUEST)
FILE_ACCESS(i, I, _at_all, _AT_ALL, AT, FILE_REQUEST)
FILE_ACCESS(, , _all_begin, _ALL_BEGIN, FILE_HANDLE, DATATYPE)
FILE_ACCESS(, , _at_all_begin, _AT_ALL_BEGIN, AT, DATATYPE)
FILE_ACCESS(, , _ordered_begin, _ORDERED_BEGIN, FILE_HANDLE, DATATYPE)

#define PARTITIONS(peer) OTHER(partitions, int), PARTITION_COUNT, DATATYPE, peer, OTHER(tag, int), COMM, OTHER(info, MPI_Info), OTHER(request, MPI_Request *)

FUNCTION(REFUSED_IN_MPI_4, Psend_init, psend_init, PSEND_INIT, KIND_PARTITIONED, FORM_PERSISTENT, sends, SENDBUF, PARTITIONS(DEST))
FUNCTION(REFUSED_IN_MPI_4, Precv_init, precv_init, PRECV_INIT, KIND_PARTITIONED, FORM_PERSISTENT, receives, RECVBUF, PARTITIONS(SOURCE))

#define ATTACHMENT(wrappers, Name, name, NAME, ...) \
    FUNCTION(wrappers, Name, name, NAME, KIND_ATTACHMENT, FORM_BLOCKING, replaces, __VA_ARGS__, BYTES(int, MPI_Count))

ATTACHMENT(REFUSED, Buffer_attach, buffer_attach, BUFFER_ATTACH, ATTACHED)
ATTACHMENT(REFUSED_IN_MPI_4_1, Comm_attach_buffer, comm_attach_buffer, COMM_ATTACH_BUFFER, COMM, RECVBUF)
ATTACHMENT(REFUSED_IN_MPI_4_1, Session_attach_buffer, session_attach_buffer, SESSION_ATTACH_BUFFER, OTHER(session, MPI_Session), ATTACHED)
// clang-format on
