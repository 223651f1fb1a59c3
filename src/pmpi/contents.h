/* The constructor call that made a datatype, the same for its int and its large-count form. */
#ifndef SHUNT_PMPI_CONTENTS_H
#define SHUNT_PMPI_CONTENTS_H

#include "base/util.h"

#include <mpi.h>
#include <stdbool.h>

typedef struct {
    int combiner;
    MPI_Count *numbers; /* All its integer and address arguments, in the constructor's order. */
    MPI_Datatype *types;
    MPI_Count type_count;
} contents_t;

shunt_status_t contents_combiner(MPI_Datatype type, int *combiner);
bool combiner_is_predefined(int combiner);

/* For a type that is not predefined. contents_free() is due even after a failure. */
shunt_status_t contents_read(MPI_Datatype type, contents_t *contents);
void contents_free(contents_t *contents);

#endif
