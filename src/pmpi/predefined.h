/* The predefined datatypes that have kernels, as far as this MPI defines them. */
#ifndef SHUNT_PMPI_PREDEFINED_H
#define SHUNT_PMPI_PREDEFINED_H

#include "pmpi/datatype.h"

#include <stddef.h>

/* How a type's bytes are to be read. Its size, which the MPI knows, then gives the element. */
typedef enum {
    FORM_UNSIGNED,
    FORM_SIGNED,
    FORM_FLOAT,
    FORM_BFLOAT,
    FORM_COMPLEX,
    FORM_SIGNED_AND_INT,
    FORM_FLOAT_AND_INT,
    FORM_TWO_SIGNED,
    FORM_TWO_FLOATS,
} form_t;

typedef struct {
    MPI_Datatype handle; /* MPI_DATATYPE_NULL, or of size 0, where the MPI was built without it. */
    family_t family;
    form_t form;
} predefined_t;

enum { MAX_PREDEFINED = 128 };

extern const predefined_t predefined_types[];
extern const size_t predefined_count;

/* Sets the family and the element of a type whose size is known, if a kernel reads it. */
void predefined_classify(datatype_t *type, family_t family, form_t form);

#endif
