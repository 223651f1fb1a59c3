/*
 * What Shunt needs to know of datatypes. datatype.c asks the MPI about any type and takes derived
 * types apart. predefined.c maps predefined types and operations to those of the kernels.
 */
#ifndef SHUNT_PMPI_DATATYPE_DATATYPE_H
#define SHUNT_PMPI_DATATYPE_DATATYPE_H

#include <mpi.h>

#include "base/element.h"
#include "base/layout.h"
#include "base/outcome.h"

/* The groups by which the standard says which operations a type allows. */
typedef enum {
    FAMILY_NONE, /* No kernel can reduce the type. */
    FAMILY_C_INTEGER,
    FAMILY_INTEGER, /* Fortran's integers, MPI_AINT and the like: no logical operations. */
    FAMILY_REAL,
    FAMILY_COMPLEX,
    FAMILY_LOGICAL,
    FAMILY_BYTE,
    FAMILY_PAIR,
} family_t;

typedef struct {
    MPI_Count size, extent, true_lb, true_extent;
    MPI_Datatype handle;
    int combiner;
    bool is_predefined;
    family_t family;
    element_t element; /* Set only if the family is not FAMILY_NONE. */
} datatype_t;

/* Reads any valid datatype, and leaves its family FAMILY_NONE. */
shunt_status_t datatype_read(MPI_Datatype handle, datatype_t *type);

/* Whether its items are runs of bytes with no gap between them, without a look at its layout. */
static inline bool datatype_is_dense(const datatype_t *type)
{
    return type->is_predefined && type->size == type->extent;
}

/*
 * Works out the layout of one item. Call layout_free() afterwards, even if this fails. Only the
 * layout shows whether a type is contiguous: swapping two ints changes neither size nor extent.
 */
shunt_status_t datatype_build_layout(const datatype_t *type, layout_t *layout);

/*
 * Whether the type may be meant to reach beyond an allocation with `bytes_left`: a constructor in
 * it lists displacements, or its first stride leaves the allocation. A failure gives true.
 */
bool datatype_may_span(MPI_Datatype handle, size_t bytes_left);

/* Returns one of the common named types, or NULL. Only the first call uses the MPI. */
const datatype_t *datatype_find(MPI_Datatype handle);

/* Returns the named type that this one is, or is a duplicate or a contiguous array of; or NULL. */
const datatype_t *datatype_find_repeated(const datatype_t *type);

/* Sets the family and the element of a type that comes from an MPI_Type_create_f90 function. */
void datatype_classify_f90(datatype_t *type);

/* Finds the kernels' operation for a type and an MPI_Op, or returns why there is none. */
reason_t datatype_operation(const datatype_t *type, MPI_Op handle, op_t *op);

#endif
