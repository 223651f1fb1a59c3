/*
 * Inputs and expected results for every type and operation, worked out without Shunt or the MPI.
 * Floating-point inputs are small enough for every result to be exact, in any order.
 */
#ifndef TESTS_VALUES_H
#define TESTS_VALUES_H

#include "harness.h"

#ifdef OPEN_MPI
#include <mpi-ext.h> /* Its 16-bit floats. */
#include <stdbool.h>
#endif

typedef enum { SIGNED, UNSIGNED, TRUTH, FLOAT, BFLOAT } number_t;

typedef struct {
    number_t number;
    int offset, bytes; /* No bytes: there is no such field. */
} field_t;

/* The standard's groups of operations. */
enum { ARITHMETIC = 1, ORDER = 2, LOGIC = 4, BITS = 8, LOCATION = 16 };

typedef struct {
    const char *name;
    MPI_Datatype handle;
    int extent;
    unsigned groups;
    field_t first, second; /* The second is an imaginary part, or an index. */
} type_t;

typedef struct {
    const char *name;
    MPI_Op handle;
    unsigned group;
} operation_t;

extern const type_t types[];           /* Ends with a NULL name. */
extern const operation_t operations[]; /* Likewise. */

const type_t *type_of(MPI_Datatype handle);
const operation_t *operation_of(MPI_Op handle);

/*
 * Whether the MPI's own result may not be the expected one. MPICH 4.0 compares unsigned integers as
 * signed, Open MPI 4.1 an MPI_OFFSET as unsigned, and the sign of a zero in a complex product
 * depends on the order.
 */
bool mpi_may_differ(const type_t *type, const operation_t *operation);

uint64_t scramble(uint64_t value);

/* These write an element's fields and leave its padding. `key` picks the element. */
void write_input(char *element, const type_t *type, MPI_Op op, uint64_t key, int owner);
void write_result(char *element, const type_t *type, MPI_Op op, uint64_t key, int owners);

#endif
