/* What Shunt needs to know of a datatype and an operation. */
#ifndef SHUNT_PMPI_DATATYPE_H
#define SHUNT_PMPI_DATATYPE_H

#include "base/element.h"
#include "base/outcome.h"
#include "base/util.h"

#include <mpi.h>
#include <stdbool.h>

/* The groups by which the standard says which operations a type allows. */
typedef enum {
    FAMILY_NONE, /* No kernel reduces it. */
    FAMILY_C_INTEGER,
    FAMILY_INTEGER, /* Fortran's, and MPI_AINT and its like: no logical operations. */
    FAMILY_REAL,
    FAMILY_COMPLEX,
    FAMILY_LOGICAL,
    FAMILY_BYTE,
    FAMILY_PAIR,
} family_t;

typedef struct {
    MPI_Count size, extent, true_lb, true_extent;
    MPI_Datatype handle;
    family_t family;
    element_t element;
    bool is_predefined; /* If so, one item is a plain run unless its size is below its span. */
} datatype_t;

/* A predefined type that has kernels, or NULL. Calls no MPI function after its first use. */
const datatype_t *datatype_find(MPI_Datatype handle);

/* Any valid datatype. */
shunt_status_t datatype_read(MPI_Datatype handle, datatype_t *type);

/* The kernels' form of an operation on a type, or why there is none. */
reason_t datatype_operation(const datatype_t *type, MPI_Op handle, op_t *op);

#endif
