/* The families of MPIs. Those of one family have one ABI, and one build of Shunt serves them all.
 */
#ifndef SHUNT_PMPI_FAMILY_H
#define SHUNT_PMPI_FAMILY_H

#include <mpi.h>

/* An MPI of no family may be a layer on top of one that has. Only its own build serves it. */
typedef enum { MPICH_FAMILY, OPEN_MPI_FAMILY, STANDARD_ABI_FAMILY, NO_FAMILY } mpi_family_t;

/* m4/shunt_mpi.m4 makes the same choice. */
#if defined MPI_ABI_VERSION
#define OWN_FAMILY STANDARD_ABI_FAMILY
#elif defined OPEN_MPI
#define OWN_FAMILY OPEN_MPI_FAMILY
#elif defined MPICH_VERSION
#define OWN_FAMILY MPICH_FAMILY
#else
#define OWN_FAMILY NO_FAMILY
#endif

/* The build makes every reference to the MPI weak, so that none has to be linked. */
#pragma weak PMPI_Initialized
#define MPI_IS_LOADED (PMPI_Initialized != NULL)

static const struct {
    const char *name;
    const char *folder;            /* Of its build, below lib/shunt. */
    const char *symbol;            /* Its MPIs have it, because their mpi.h refers to it. */
    const char *sonames[2];        /* The usual ones. */
    const char *launcher_variable; /* Only its mpiexec sets it. */
    const char *size_variable;
} mpi_families[NO_FAMILY + 1] = {
    {"MPICH",
     "mpich",
     "MPIR_Dup_fn",
     {"libmpi.so.12", "libmpich.so.12"},
     "MPI_LOCALNRANKS",
     "PMI_SIZE"},
    {"Open MPI",
     "openmpi",
     "ompi_mpi_comm_world",
     {"libmpi.so.40"},
     "OMPI_COMM_WORLD_LOCAL_SIZE",
     "OMPI_COMM_WORLD_SIZE"},
    {"the standard ABI", "abi", .sonames = {"libmpi_abi.so.1", "libmpi_abi.so.0"}},
    {"another MPI", .folder = "other"},
};

#endif
