/*
 * Where an intercepted call goes on to: the next library that defines the same function. That is a
 * profiler if one is loaded after Shunt, and otherwise the MPI. Shunt's own calls use PMPI_*, which
 * no profiler sees.
 */
#ifndef SHUNT_PMPI_NEXT_H
#define SHUNT_PMPI_NEXT_H

#include "pmpi/newer.h"

typedef void any_function_t(void);

/* `preset` if no later library has the function, as when the MPI's library is loaded first. */
any_function_t *next_function(const char *name, any_function_t *preset);

/*
 * The same, or NULL, for a function that only the code at `caller` may be linked with: Python loads
 * a module and its libraries with local scope.
 */
any_function_t *next_function_for(const char *name, const void *caller);

/* NEXT(Allreduce)(send, recv, ...). It looks the function up once. */
#define NEXT(name)                                                                                 \
    __extension__({                                                                                \
        static any_function_t *_Atomic found;                                                      \
        if (!found)                                                                                \
            found = next_function("MPI_" #name, (any_function_t *)PMPI_##name);                    \
        (__typeof__(PMPI_##name) *)found;                                                          \
    })

#endif
