/* Preloads libshunt.so, into a user's program or into the command, which does not link it. */
#ifndef SHUNT_CLI_PRELOAD_H
#define SHUNT_CLI_PRELOAD_H

#include "pmpi/steering.h"

#include <stdbool.h>

/* Returns the path of the library that was built or installed with this command. */
const char *preload_path(void);

/* Returns the path of the MPI library that the command and libshunt.so are linked with. */
const char *preload_mpi_path(void);

/*
 * Exits if the program is linked with another MPI. A script passes, and so does a program that
 * loads its MPI later: the library checks those when they call MPI_Init.
 */
void preload_check_program(const char *program);

/* Puts the library first in LD_PRELOAD, so that a profiler there sees what Shunt passes on. */
void preload_set_environment(void);

bool preload_is_loaded(void);

/* Restarts the command under Shunt if necessary, and fills in `library`. */
void preload_self(char **subcommand_argv);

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
