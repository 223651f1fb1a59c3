/*
 * Starts a nonblocking collective, or makes a persistent one, without waiting for any rank. Once a
 * rank has decided to offload it, the call ends in Shunt whatever the others bring.
 */
#ifndef SHUNT_PMPI_NONBLOCKING_H
#define SHUNT_PMPI_NONBLOCKING_H

#include "pmpi/describe.h"

/* For a call in host memory. Returns false if another rank has offloaded it. */
bool nonblocking_decline(communicator_t *communicator);

/* These return an MPI error code, which has been raised. */

/* Sets *reason to why the call goes to the MPI, or to REASON_NONE, alike on all ranks. */
int nonblocking_decide(const arguments_t *arguments, communicator_t *communicator,
                       const description_t *description, reason_t *reason);

/* Gives the program its request for a call that is offloaded, and takes over the layouts. */
int nonblocking_start(const arguments_t *arguments, communicator_t *communicator,
                      description_t *description);

/* Ends every call, whoever has made it, and returns `code`. */
int nonblocking_note_start(communicator_t *communicator, int code);

#endif
