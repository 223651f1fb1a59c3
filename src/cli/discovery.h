/* Finds out which MPI a program, or a command of Shunt's own, is going to run on. */
#ifndef SHUNT_CLI_DISCOVERY_H
#define SHUNT_CLI_DISCOVERY_H

#include "pmpi/family.h"

#include <limits.h>
#include <stdbool.h>

typedef struct {
    char path[PATH_MAX]; /* Of its library, without symbolic links. It is empty if there is none. */
    mpi_family_t family;
    enum {
        GUESSED,
        LOADED_LATE, /* The program is known to load it, but only when it is running. */
        LOADED_AT_START
    } certainty;
} found_mpi_t;

/* The MPI that a program or a library is linked with. */
found_mpi_t discover_linked_mpi(const char *file);

/*
 * The first of: one in LD_PRELOAD; that of the first program among the words of a command, which
 * for Python is mpi4py's; the launcher's; that of `linked_library`; and any on the usual paths.
 * Both arguments may be NULL.
 */
found_mpi_t discover_mpi(char *const command[], const char *linked_library);

bool is_runnable(const char *path);

/* Returns the file of the MPI that this process has loaded, or NULL. */
const char *loaded_mpi_path(void);

#endif
