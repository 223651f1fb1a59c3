/* NVTX ranges, in the domain "Shunt", for Nsight Systems and other tools. */
#ifndef SHUNT_CORE_TRACE_H
#define SHUNT_CORE_TRACE_H

#include "base/outcome.h"

#include <stdbool.h>
#include <stddef.h>

/* Whether a tool is listening. The first call decides the answer. */
bool trace_is_on(void);

/* Without a tool these do nothing. A range ends with a mark that names the route and the reason. */
void trace_begin(const char *name);
void trace_end(outcome_t outcome, size_t bytes);

#endif
