/*
 * The wrappers of the functions that make and free intracommunicators. Each row of the table yields
 * a constructor's C function and its Fortran procedures.
 */
#include "pmpi/setup.h"
#include "pmpi/wrapper.h"

/* A call of a constructor that is in progress. */
typedef struct {
    const char *function;
    comm_origin_t origin;
    MPI_Comm parent;
    MPI_Comm outer_parent; /* An attribute's copy function may nest one duplication in another. */
    unsigned set_ups;      /* The value of `set_ups` when the call began. */
} construction_t;

static _Thread_local unsigned set_ups; /* Counts this thread's calls of setup_child(). */

static bool is_duplicate(comm_origin_t origin)
{
    return origin == BY_DUP || origin == BY_IDUP;
}

static construction_t begin(const char *function, comm_origin_t origin, MPI_Comm parent)
{
    MPI_Comm outer = is_duplicate(origin) ? communicator_set_duplicated(parent) : MPI_COMM_NULL;
    return (construction_t){function, origin, parent, outer, set_ups};
}

static int end(const construction_t *c, int code, const MPI_Comm *child)
{
    if (is_duplicate(c->origin))
        communicator_set_duplicated(c->outer_parent);
    if (code != MPI_SUCCESS || c->origin == BY_DUP)
        return code;
    if (c->origin == BY_IDUP)
        return setup_is_disabled() ? code : bootstrap_note_idup(c->parent);
    set_ups++;
    return setup_child(c->function, c->origin, c->parent, *child);
}

#if HAS_FORTRAN
#define IF_FORTRAN(...) __VA_ARGS__;

static int end_in_fortran(const construction_t *c, int code, const MPI_Fint *handle)
{
    MPI_Comm child = MPI_COMM_NULL;
    if (code == MPI_SUCCESS && !is_duplicate(c->origin)) {
        if (set_ups != c->set_ups)
            return code; /* The MPI's procedure has called the C wrapper, which did the set-up. */
        child = PMPI_Comm_f2c(*handle);
    }
    return end(c, code, &child);
}
#else
#define IF_FORTRAN(...)
#endif

/* The parameters that a row can list, as a name and a C type. */
#define PARENT (parent, MPI_Comm)
#define CHILD (child, MPI_Comm *)
#define GROUP (group, MPI_Group)
#define INFO (info, MPI_Info)
#define REQUEST (request, MPI_Request *)
#define INT(name) (name, int)
#define INTS(name) (name, const int *)

#define DECLARE(name, type) type name
#define DECLARE_FORTRAN(name, type) void *name // NOLINT(bugprone-macro-parentheses)
#define PASS(name, type) name

#define C_WRAPPER(name, origin, parent_comm, ...)                                                  \
    int MPI_##name(EACH(DECLARE, __VA_ARGS__))                                                     \
    {                                                                                              \
        const construction_t call = begin(__func__, origin, parent_comm);                          \
        return end(&call, NEXT(name)(EACH(PASS, __VA_ARGS__)), child);                             \
    }

/*
 * Only the Fortran compiler knows how logicals, strings and MPI_UNWEIGHTED are passed. So a wrapper
 * hands its arguments to the MPI's own Fortran procedure, and reads only the two communicators.
 */
#define FORTRAN_WRAPPER(lower, upper, name, origin, parent_comm, parameters, ...)                  \
    static void wrap_##lower parameters                                                            \
    {                                                                                              \
        const construction_t call = begin("MPI_" #name, origin, parent_comm);                      \
        MPI_Fint code = MPI_SUCCESS;                                                               \
        NEXT_FORTRAN(lower, upper, wrap_##lower)(__VA_ARGS__);                                     \
        fortran_return(error, end_in_fortran(&call, code, child));                                 \
    }                                                                                              \
    FORTRAN_NAMES(lower, upper, wrap_##lower)

#define CONSTRUCTOR(name, lower, upper, origin, ...)                                               \
    C_WRAPPER(name, origin, parent, __VA_ARGS__)                                                   \
    IF_FORTRAN(BYPASSING_BINDINGS(FORTRAN_WRAPPER, mpi_##lower, MPI_##upper, name, origin,         \
                                  PMPI_Comm_f2c(*(MPI_Fint *)parent),                              \
                                  (EACH(DECLARE_FORTRAN, __VA_ARGS__), MPI_Fint * error),          \
                                  EACH(PASS, __VA_ARGS__), &code))

// clang-format off
CONSTRUCTOR(Comm_dup, comm_dup, COMM_DUP, BY_DUP, PARENT, CHILD)
CONSTRUCTOR(Comm_dup_with_info, comm_dup_with_info, COMM_DUP_WITH_INFO, BY_DUP, PARENT, INFO, CHILD)
CONSTRUCTOR(Comm_idup, comm_idup, COMM_IDUP, BY_IDUP, PARENT, CHILD, REQUEST)
CONSTRUCTOR(Comm_split, comm_split, COMM_SPLIT, BY_PARENT, PARENT, INT(color), INT(key), CHILD)
CONSTRUCTOR(Comm_split_type, comm_split_type, COMM_SPLIT_TYPE, BY_PARENT, PARENT, INT(type), INT(key), INFO, CHILD)
CONSTRUCTOR(Comm_create, comm_create, COMM_CREATE, BY_PARENT, PARENT, GROUP, CHILD)
CONSTRUCTOR(Comm_create_group, comm_create_group, COMM_CREATE_GROUP, BY_GROUP, PARENT, GROUP, INT(tag), CHILD)
CONSTRUCTOR(Intercomm_merge, intercomm_merge, INTERCOMM_MERGE, BY_GROUP, PARENT, INT(high), CHILD)
CONSTRUCTOR(Cart_create, cart_create, CART_CREATE, BY_PARENT, PARENT, INT(ndims), INTS(dims), INTS(periods), INT(reorder), CHILD)
CONSTRUCTOR(Cart_sub, cart_sub, CART_SUB, BY_PARENT, PARENT, INTS(remain_dims), CHILD)
CONSTRUCTOR(Graph_create, graph_create, GRAPH_CREATE, BY_PARENT, PARENT, INT(nnodes), INTS(indices), INTS(edges), INT(reorder), CHILD)
CONSTRUCTOR(Dist_graph_create, dist_graph_create, DIST_GRAPH_CREATE, BY_PARENT,
            PARENT, INT(n), INTS(sources), INTS(degrees), INTS(destinations), INTS(weights), INFO, INT(reorder), CHILD)
CONSTRUCTOR(Dist_graph_create_adjacent, dist_graph_create_adjacent, DIST_GRAPH_CREATE_ADJACENT, BY_PARENT,
            PARENT, INT(indegree), INTS(sources), INTS(sourceweights), INT(outdegree), INTS(destinations), INTS(destweights), INFO, INT(reorder), CHILD)

#if HAS_SESSIONS
CONSTRUCTOR(Comm_idup_with_info, comm_idup_with_info, COMM_IDUP_WITH_INFO, BY_IDUP, PARENT, INFO, CHILD, REQUEST)

/* This one has no parent, and Fortran passes the length of its string after the error argument. */
C_WRAPPER(Comm_create_from_group, BY_SESSION, MPI_COMM_NULL, GROUP, (tag, const char *), INFO, (handler, MPI_Errhandler), CHILD)
IF_FORTRAN(BYPASSING_BINDINGS(FORTRAN_WRAPPER, mpi_comm_create_from_group, MPI_COMM_CREATE_FROM_GROUP, Comm_create_from_group, BY_SESSION, MPI_COMM_NULL,
                   (void *group, void *tag, void *info, void *handler, void *child, MPI_Fint *error, size_t length),
                   group, tag, info, handler, child, &code, length))
#endif
// clang-format on

#define DESTRUCTOR(name, lower, upper)                                                             \
    int MPI_##name(MPI_Comm *comm)                                                                 \
    {                                                                                              \
        int (*next)(MPI_Comm *) = NEXT(name);                                                      \
        return setup_is_disabled() ? next(comm) : communicator_free(comm, next);                   \
    }                                                                                              \
    IF_FORTRAN(FORTRAN_DESTRUCTOR(name, lower, upper))

#define FORTRAN_DESTRUCTOR(name, lower, upper)                                                     \
    static void fortran_##lower(MPI_Fint *handle, MPI_Fint *error)                                 \
    {                                                                                              \
        MPI_Comm comm = PMPI_Comm_f2c(*handle);                                                    \
        int code = MPI_##name(&comm);                                                              \
        if (code == MPI_SUCCESS)                                                                   \
            *handle = PMPI_Comm_c2f(comm);                                                         \
        fortran_return(error, code);                                                               \
    }                                                                                              \
    BYPASSING_BINDINGS(FORTRAN_NAMES, mpi_##lower, MPI_##upper, fortran_##lower)

DESTRUCTOR(Comm_free, comm_free, COMM_FREE)
DESTRUCTOR(Comm_disconnect, comm_disconnect, COMM_DISCONNECT)
