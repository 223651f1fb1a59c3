/* Preloads libshunt.so, into a user's program or into the command, which does not link it. */
#ifndef SHUNT_CLI_PRELOAD_H
#define SHUNT_CLI_PRELOAD_H

#include "pmpi/steering.h"

#include <stdbool.h>

/*
 * Puts the library for a program's MPI first in LD_PRELOAD, so that a profiler there sees what
 * Shunt passes on, and returns its path. It exits if there is none. `command` may be NULL.
 */
const char *preload_for(char *const command[]);

/* Returns the path of the library for this process's MPI. */
const char *preload_path(void);

bool preload_is_loaded(void);

/*
 * The command links no MPI. If necessary these restart it as the build for the right one, with that
 * loaded. The first returns false if there is no MPI. The second exits then, and also loads Shunt,
 * and fills in `library`.
 */
bool preload_mpi(char **subcommand_argv);
void preload_self(char **subcommand_argv);
_Noreturn void die_without_mpi(void);

typedef struct {
    __typeof__(shunt_last_error) *last_error;
    __typeof__(shunt_last_route) *last_route;
    __typeof__(shunt_last_reason) *last_reason;
    __typeof__(shunt_comm_set_routes) *comm_set_routes;
    __typeof__(shunt_set_shapes) *set_shapes;
    shunt_status_t (*team_create)(MPI_Comm comm, shunt_team_t **team);
    __typeof__(shunt_team_destroy) *team_destroy;
    __typeof__(shunt_malloc) *malloc;
} library_t;

/* Without preload_self(), all its members are NULL. */
extern library_t library;

#endif
