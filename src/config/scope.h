/* How a section of the config file names its calls: "allreduce", or "allreduce ranks=2-8". */
#ifndef SHUNT_CONFIG_SCOPE_H
#define SHUNT_CONFIG_SCOPE_H

#include <limits.h>

#include "config/settings.h"

static inline scope_t scope_of_all(collective_t collective)
{
    return (scope_t){collective, 1, INT_MAX};
}

/* "allreduce" or "MPI_Allreduce". */
bool scope_parse_collective(const char *text, collective_t *collective);

/* "", "ranks=4", "ranks=2-8" or "ranks=16+". */
bool scope_parse_ranks(const char *text, scope_t *scope);

void scope_print(text_t *text, const scope_t *scope);

#endif
