/*
 * A rank's part in a call that a sender has made eager (core/eager.h). The rank may have voted
 * against the call, so this takes any memory and any datatype.
 */
#ifndef SHUNT_PMPI_EAGER_CALL_H
#define SHUNT_PMPI_EAGER_CALL_H

#include "pmpi/describe.h"

/* Returns an MPI error code, which has been raised already. */
int eager_call(const arguments_t *arguments, description_t *description, engine_t *engine,
               outcome_t *outcome);

#endif
