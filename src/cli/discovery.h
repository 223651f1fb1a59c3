/* Finds out which MPI a program, or a command of Shunt's own, is going to run on. */
#ifndef SHUNT_CLI_DISCOVERY_H
#define SHUNT_CLI_DISCOVERY_H

#include "pmpi/family.h"

#include <limits.h>
#include <stdbool.h>

typedef struct {
    char path[PATH_MAX]; /* Of its library, without symbolic links. It is empty if there is none. */
    mpi_family_t family;
    bool gets_loaded; /* At the program's start, without Shunt's help. */
} found_mpi_t;

/* The MPI that a program or a library is linked with. */
found_mpi_t discover_linked_mpi(const char *file);

/*
 * The first of: the program's own, one in LD_PRELOAD, the one that mpi4py picks in a Python
 * program, the launcher's, the one that `linked_library` is linked with, and any that the loader
 * finds. Both arguments may be NULL.
 */
found_mpi_t discover_mpi(const char *program, const char *linked_library);

/* Returns the file of the MPI that this process has loaded, or NULL. */
const char *loaded_mpi_path(void);

#endif
