/* Refuses a call that Shunt cannot stage, without leaving the other ranks waiting for this one. */
#ifndef SHUNT_PMPI_REFUSAL_H
#define SHUNT_PMPI_REFUSAL_H

#include "pmpi/function.h"

/* If the call has a window or a file, that is where its errors go. */
typedef struct {
    arguments_t arguments;
    const void *compare; /* The third buffer of MPI_Compare_and_swap. */
    const MPI_Win *win;
    const MPI_File *file;
} unstaged_call_t;

/* Both return an MPI error code, which has been raised already. */

/* Collective, for MPI_Win_create. Sets *is_refused on all ranks if it is set on any. */
int refusal_share(const arguments_t *arguments, bool *is_refused);

int refusal_raise(const unstaged_call_t *call);

#endif
