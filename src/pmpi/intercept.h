/* A call of a collective, with the arguments that the program gave. */
#ifndef SHUNT_PMPI_INTERCEPT_H
#define SHUNT_PMPI_INTERCEPT_H

#include "base/call.h"
#include "pmpi/datatype/operand.h"

/* The send or receive arguments. If a collective has one count, type or buffer, both get it. */
typedef struct {
    const void *buffer;
    MPI_Count count;
    MPI_Datatype type;
    const int_array_t *counts, *displacements; /* NULL if the collective has no such parameter. */
} side_t;

typedef struct arguments {
    const char *function;
    int (*forward)(const struct arguments *arguments); /* Has the MPI make the call. */
    collective_t collective;
    MPI_Comm comm;
    side_t send, recv;
    MPI_Op op;
    int root;
} arguments_t;

/* Offloads the call or hands it to the MPI, and returns the MPI function's error code. */
int intercept(const arguments_t *arguments);

#endif
