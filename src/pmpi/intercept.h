/* Decides what becomes of a call, and counts it. Each function returns an MPI error code. */
#ifndef SHUNT_PMPI_INTERCEPT_H
#define SHUNT_PMPI_INTERCEPT_H

#include "pmpi/refusal.h"

/* Offloads a blocking collective, or hands it to the MPI. */
int intercept_offloaded(const arguments_t *arguments);

/* The same for a nonblocking or persistent collective. */
int intercept_nonblocking(const arguments_t *arguments);

/* Hands the call to the MPI, with staging buffers for the device buffers that it cannot take. */
int intercept_staged(const arguments_t *arguments);

/* Raises an error if the MPI cannot take the buffers. After success, the caller makes the call. */
int intercept_unstaged(const unstaged_call_t *call);

#endif
