/* An array of counts or displacements, from a collective's int form or its large-count form. */
#ifndef SHUNT_PMPI_NUMBERS_H
#define SHUNT_PMPI_NUMBERS_H

#include <mpi.h>
#include <stdbool.h>

/* At most one is not NULL. */
typedef struct {
    const int *ints;
    const MPI_Count *counts;
    const MPI_Aint *addresses;
} numbers_t;

static inline bool numbers_exist(const numbers_t *numbers)
{
    return numbers->ints || numbers->counts || numbers->addresses;
}

static inline MPI_Count number_at(const numbers_t *numbers, int index)
{
    return numbers->ints     ? numbers->ints[index]
           : numbers->counts ? numbers->counts[index]
                             : numbers->addresses[index];
}

#endif
