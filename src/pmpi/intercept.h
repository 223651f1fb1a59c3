/* The way of an intercepted call: describe, dispatch, and fall back if it was not offloaded. */
#ifndef SHUNT_PMPI_INTERCEPT_H
#define SHUNT_PMPI_INTERCEPT_H

#include "pmpi/arguments.h"

/* Returns what the MPI function returns. */
int intercept(const arguments_t *arguments);

#endif
