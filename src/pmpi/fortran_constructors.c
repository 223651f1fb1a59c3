/*
 * Fortran's forms of the functions in constructors.c, for the bindings that go straight to PMPI_*.
 * Their logicals, strings and MPI_UNWEIGHTED are the compiler's business, so a wrapper passes its
 * arguments to the MPI's own procedure, and reads only the two handles.
 */
#include "base/log.h"
#include "pmpi/fortran.h"
#include "pmpi/identity.h"
#include "pmpi/idup.h"
#include "pmpi/next.h"
#include "pmpi/sessions.h"

#include <stdlib.h>

static any_function_t *find_procedure(const char *const names[], const void *caller)
{
    for (const char *const *name = names; *name; name++) {
        any_function_t *procedure = next_function_for(*name, caller);
        if (procedure)
            return procedure;
    }
    log_at(LOG_ERROR, "the MPI's Fortran library has no %s", names[0]);
    exit(EXIT_FAILURE);
}

/* `adoptions` is the count before the procedure, which may itself have called the C function. */
static void adopt(const char *function, origin_kind_t origin, unsigned adoptions, MPI_Fint code,
                  const MPI_Fint *parent, const MPI_Fint *child, MPI_Fint *error)
{
    if (code == MPI_SUCCESS && adoptions == identity_adoptions())
        code = identity_adopt(function, origin, parent ? PMPI_Comm_f2c(*parent) : MPI_COMM_NULL,
                              PMPI_Comm_f2c(*child));
    fortran_return(error, code);
}

#define UNPACK(...) __VA_ARGS__

/* Calls the MPI's own procedure. The arguments have `&code` in place of `error`. */
#define PASS_ON(wrapper, lower, upper, arguments)                                                  \
    static const char *const names[] = {#lower "_", #lower "__",    #lower,                        \
                                        #upper,     "p" #lower "_", NULL};                         \
    static any_function_t *_Atomic found;                                                          \
    if (!found)                                                                                    \
        found = find_procedure(names, __builtin_return_address(0));                                \
    MPI_Fint code = MPI_SUCCESS;                                                                   \
    ((__typeof__(wrapper) *)found)(UNPACK arguments)

/* The parameters name `child` and `error`. */
#define ADOPTING(function, lower, upper, origin, parent, parameters, arguments)                    \
    static void lower##_wrapper parameters                                                         \
    {                                                                                              \
        const unsigned adoptions = identity_adoptions();                                           \
        PASS_ON(lower##_wrapper, lower, upper, arguments);                                         \
        adopt(function, origin, adoptions, code, parent, child, error);                            \
    }                                                                                              \
    FORTRAN_NAMES(lower##_wrapper, lower, upper)

#define DUPLICATING(is_nonblocking, lower, upper, parameters, arguments)                           \
    static void lower##_wrapper(MPI_Fint *parent, UNPACK parameters, MPI_Fint *error)              \
    {                                                                                              \
        MPI_Comm comm = PMPI_Comm_f2c(*parent), outer = communicator_set_duplicated(comm);         \
        PASS_ON(lower##_wrapper, lower, upper, (parent, UNPACK arguments, &code));                 \
        communicator_set_duplicated(outer);                                                        \
        fortran_return(error, (is_nonblocking) && code == MPI_SUCCESS ? idup_note(comm) : code);   \
    }                                                                                              \
    FORTRAN_NAMES(lower##_wrapper, lower, upper)

#ifdef OPEN_MPI
#define WRAPPERS(kind, first, lower, upper, ...)                                                   \
    kind(first, lower, upper, __VA_ARGS__);                                                        \
    kind(first, lower##_f08, upper##_F08, __VA_ARGS__)
#else
#define WRAPPERS(kind, first, lower, upper, ...) kind(first, lower##_f08, upper##_F08, __VA_ARGS__)
#endif

/* Most have the parent first and the child last, with so many other arguments between them. */
#define OTHERS_1 (void *a), (a)
#define OTHERS_2 (void *a, void *b), (a, b)
#define OTHERS_3 (void *a, void *b, void *c), (a, b, c)
#define OTHERS_4 (void *a, void *b, void *c, void *d), (a, b, c, d)
#define OTHERS_7                                                                                   \
    (void *a, void *b, void *c, void *d, void *e, void *f, void *g), (a, b, c, d, e, f, g)
#define OTHERS_8                                                                                   \
    (void *a, void *b, void *c, void *d, void *e, void *f, void *g, void *h),                      \
        (a, b, c, d, e, f, g, h)

#define WITH_OTHERS(name, lower, upper, origin, parameters, arguments)                             \
    WRAPPERS(ADOPTING, "MPI_" #name, lower, upper, origin, parent,                                 \
             (MPI_Fint * parent, UNPACK parameters, MPI_Fint * child, MPI_Fint * error),           \
             (parent, UNPACK arguments, child, &code))
#define CONSTRUCTOR(...) WITH_OTHERS(__VA_ARGS__)

WRAPPERS(DUPLICATING, false, mpi_comm_dup, MPI_COMM_DUP, (void *a), (a));
WRAPPERS(DUPLICATING, false, mpi_comm_dup_with_info, MPI_COMM_DUP_WITH_INFO, (void *a, void *b),
         (a, b));
WRAPPERS(DUPLICATING, true, mpi_comm_idup, MPI_COMM_IDUP, (void *a, void *b), (a, b));

CONSTRUCTOR(Comm_split, mpi_comm_split, MPI_COMM_SPLIT, MADE_BY_PARENT, OTHERS_2);
CONSTRUCTOR(Comm_split_type, mpi_comm_split_type, MPI_COMM_SPLIT_TYPE, MADE_BY_PARENT, OTHERS_3);
CONSTRUCTOR(Comm_create, mpi_comm_create, MPI_COMM_CREATE, MADE_BY_PARENT, OTHERS_1);
CONSTRUCTOR(Comm_create_group, mpi_comm_create_group, MPI_COMM_CREATE_GROUP, MADE_BY_GROUP,
            OTHERS_2);
CONSTRUCTOR(Intercomm_merge, mpi_intercomm_merge, MPI_INTERCOMM_MERGE, MADE_BY_GROUP, OTHERS_1);
CONSTRUCTOR(Cart_create, mpi_cart_create, MPI_CART_CREATE, MADE_BY_PARENT, OTHERS_4);
CONSTRUCTOR(Cart_sub, mpi_cart_sub, MPI_CART_SUB, MADE_BY_PARENT, OTHERS_1);
CONSTRUCTOR(Graph_create, mpi_graph_create, MPI_GRAPH_CREATE, MADE_BY_PARENT, OTHERS_4);
CONSTRUCTOR(Dist_graph_create, mpi_dist_graph_create, MPI_DIST_GRAPH_CREATE, MADE_BY_PARENT,
            OTHERS_7);
CONSTRUCTOR(Dist_graph_create_adjacent, mpi_dist_graph_create_adjacent,
            MPI_DIST_GRAPH_CREATE_ADJACENT, MADE_BY_PARENT, OTHERS_8);

#if HAS_SESSIONS
WRAPPERS(DUPLICATING, true, mpi_comm_idup_with_info, MPI_COMM_IDUP_WITH_INFO,
         (void *a, void *b, void *c), (a, b, c));

/* A string's length follows the other arguments. */
WRAPPERS(ADOPTING, "MPI_Comm_create_from_group", mpi_comm_create_from_group,
         MPI_COMM_CREATE_FROM_GROUP, MADE_BY_SESSION, NULL,
         (void *group, void *tag, void *info, void *handler, MPI_Fint *child, MPI_Fint *error,
          size_t length),
         (group, tag, info, handler, child, &code, length));
#endif
