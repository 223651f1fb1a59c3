/* The beginning and end of MPI-4's sessions, which need no MPI_Init and have no MPI_COMM_WORLD. */
#ifndef SHUNT_PMPI_SESSIONS_H
#define SHUNT_PMPI_SESSIONS_H

#include "pmpi/newer.h"

/* Open MPI 5 has sessions, though its MPI_VERSION is 3. */
#if MPI_VERSION >= 4 || defined MPI_SESSION_NULL
#define HAS_SESSIONS 1

/* Each makes the call through `next`, and returns its error code. */
int session_init(MPI_Info info, MPI_Errhandler errhandler, MPI_Session *session,
                 __typeof__(PMPI_Session_init) *next);
int session_finalize(MPI_Session *session, __typeof__(PMPI_Session_finalize) *next);
#else
#define HAS_SESSIONS 0
#endif

#endif
