/* The MPI functions that take buffers, and the arguments of a call of one. */
#ifndef SHUNT_PMPI_FUNCTION_H
#define SHUNT_PMPI_FUNCTION_H

#include "base/call.h"
#include "pmpi/datatype/operand.h"

/* A function and its large-count form are one. It is also the row in the report. */
typedef enum {
#define FUNCTION(wrappers, Name, name, NAME, ...) FUNCTION_##NAME,
#include "pmpi/function_table.h"
#undef FUNCTION
    FUNCTION_START, /* A start of a staged or offloaded request. Only the report uses it. */
    FUNCTION_COUNT
} function_t;

typedef enum {
    KIND_COLLECTIVE,
    KIND_MESSAGE,
    KIND_LOCAL,
    /* These are never staged. */
    KIND_ONE_SIDED,
    KIND_FILE,
    KIND_PARTITIONED,
    KIND_ATTACHMENT, /* It gives the MPI a buffer for buffered sends. */
} function_kind_t;

typedef enum { FORM_BLOCKING, FORM_NONBLOCKING, FORM_PERSISTENT } form_t;

typedef struct {
    function_kind_t kind;
    form_t form;
    /* Unless the function is a collective, only `input`, `output` and `reduces` are set. */
    const collective_info_t *buffers;
} function_info_t;

extern const function_info_t functions[FUNCTION_COUNT];

/* The names in the report. */
extern const char *const function_names[FUNCTION_COUNT];

/* Adds a call to the report and to the debug log. */
void function_count_call(function_t function, outcome_t outcome, size_t bytes);

/* The send or receive arguments. If a function has one count, type or buffer, both get it. */
typedef struct {
    const void *buffer;
    MPI_Count count;
    MPI_Datatype type;
    /* These three are NULL if the function has no such parameter. */
    const int_array_t *counts, *displacements;
    const MPI_Datatype *const *types;
    int peer, tag;
} side_t;

/* A member is zero if the function has no such parameter, but `comm` is then MPI_COMM_NULL. */
typedef struct arguments {
    const char *function;
    int (*forward)(const struct arguments *arguments); /* Has the MPI make the call. */
    function_t id;
    collective_t collective; /* Of a function that is offloaded. */
    MPI_Comm comm;
    side_t send, recv;
    MPI_Op op;
    int root;
    MPI_Info info;
    MPI_Request *request;
    MPI_Status *status;
    MPI_Message *message;
    const int_array_t *position;
    const char *datarep;
} arguments_t;

#endif
