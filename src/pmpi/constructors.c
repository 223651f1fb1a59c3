/* The constructors of intracommunicators, which give each its key. */
#include "pmpi/identity.h"
#include "pmpi/idup.h"
#include "pmpi/next.h"
#include "pmpi/sessions.h"

#define CONSTRUCT(name, origin, parent, child, ...)                                                \
    adopt(NEXT(name)(__VA_ARGS__), __func__, origin, parent, child)

static int adopt(int code, const char *function, origin_kind_t origin, MPI_Comm parent,
                 const MPI_Comm *child)
{
    return code == MPI_SUCCESS ? identity_adopt(function, origin, parent, *child) : code;
}

static int end_duplication(int code, MPI_Comm outer)
{
    communicator_set_duplicated(outer);
    return code;
}

int MPI_Comm_dup(MPI_Comm comm, MPI_Comm *newcomm)
{
    MPI_Comm outer = communicator_set_duplicated(comm);
    return end_duplication(NEXT(Comm_dup)(comm, newcomm), outer);
}

int MPI_Comm_dup_with_info(MPI_Comm comm, MPI_Info info, MPI_Comm *newcomm)
{
    MPI_Comm outer = communicator_set_duplicated(comm);
    return end_duplication(NEXT(Comm_dup_with_info)(comm, info, newcomm), outer);
}

int MPI_Comm_idup(MPI_Comm comm, MPI_Comm *newcomm, MPI_Request *request)
{
    MPI_Comm outer = communicator_set_duplicated(comm);
    int code = end_duplication(NEXT(Comm_idup)(comm, newcomm, request), outer);
    return code == MPI_SUCCESS ? idup_note(comm) : code;
}

#if HAS_SESSIONS /* It came with them, in MPI 4. */
int MPI_Comm_idup_with_info(MPI_Comm comm, MPI_Info info, MPI_Comm *newcomm, MPI_Request *request)
{
    MPI_Comm outer = communicator_set_duplicated(comm);
    int code = end_duplication(NEXT(Comm_idup_with_info)(comm, info, newcomm, request), outer);
    return code == MPI_SUCCESS ? idup_note(comm) : code;
}
#endif

int MPI_Comm_split(MPI_Comm comm, int color, int key, MPI_Comm *newcomm)
{
    return CONSTRUCT(Comm_split, MADE_BY_PARENT, comm, newcomm, comm, color, key, newcomm);
}

int MPI_Comm_split_type(MPI_Comm comm, int split_type, int key, MPI_Info info, MPI_Comm *newcomm)
{
    return CONSTRUCT(Comm_split_type, MADE_BY_PARENT, comm, newcomm, comm, split_type, key, info,
                     newcomm);
}

int MPI_Comm_create(MPI_Comm comm, MPI_Group group, MPI_Comm *newcomm)
{
    return CONSTRUCT(Comm_create, MADE_BY_PARENT, comm, newcomm, comm, group, newcomm);
}

int MPI_Comm_create_group(MPI_Comm comm, MPI_Group group, int tag, MPI_Comm *newcomm)
{
    return CONSTRUCT(Comm_create_group, MADE_BY_GROUP, comm, newcomm, comm, group, tag, newcomm);
}

int MPI_Intercomm_merge(MPI_Comm intercomm, int high, MPI_Comm *newintracomm)
{
    return CONSTRUCT(Intercomm_merge, MADE_BY_GROUP, intercomm, newintracomm, intercomm, high,
                     newintracomm);
}

int MPI_Cart_create(MPI_Comm comm_old, int ndims, const int dims[], const int periods[],
                    int reorder, MPI_Comm *comm_cart)
{
    return CONSTRUCT(Cart_create, MADE_BY_PARENT, comm_old, comm_cart, comm_old, ndims, dims,
                     periods, reorder, comm_cart);
}

int MPI_Cart_sub(MPI_Comm comm, const int remain_dims[], MPI_Comm *newcomm)
{
    return CONSTRUCT(Cart_sub, MADE_BY_PARENT, comm, newcomm, comm, remain_dims, newcomm);
}

int MPI_Graph_create(MPI_Comm comm_old, int nnodes, const int indx[], const int edges[],
                     int reorder, MPI_Comm *comm_graph)
{
    return CONSTRUCT(Graph_create, MADE_BY_PARENT, comm_old, comm_graph, comm_old, nnodes, indx,
                     edges, reorder, comm_graph);
}

int MPI_Dist_graph_create(MPI_Comm comm_old, int n, const int sources[], const int degrees[],
                          const int destinations[], const int weights[], MPI_Info info, int reorder,
                          MPI_Comm *comm_dist_graph)
{
    return CONSTRUCT(Dist_graph_create, MADE_BY_PARENT, comm_old, comm_dist_graph, comm_old, n,
                     sources, degrees, destinations, weights, info, reorder, comm_dist_graph);
}

int MPI_Dist_graph_create_adjacent(MPI_Comm comm_old, int indegree, const int sources[],
                                   const int sourceweights[], int outdegree,
                                   const int destinations[], const int destweights[], MPI_Info info,
                                   int reorder, MPI_Comm *comm_dist_graph)
{
    return CONSTRUCT(Dist_graph_create_adjacent, MADE_BY_PARENT, comm_old, comm_dist_graph,
                     comm_old, indegree, sources, sourceweights, outdegree, destinations,
                     destweights, info, reorder, comm_dist_graph);
}

#if HAS_SESSIONS
int MPI_Comm_create_from_group(MPI_Group group, const char *stringtag, MPI_Info info,
                               MPI_Errhandler errhandler, MPI_Comm *newcomm)
{
    return CONSTRUCT(Comm_create_from_group, MADE_BY_SESSION, MPI_COMM_NULL, newcomm, group,
                     stringtag, info, errhandler, newcomm);
}
#endif
