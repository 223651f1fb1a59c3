/* The buffers that collectives are tried on, the calls themselves, and their expected results. */
#ifndef SHUNT_CLI_WORKLOAD_H
#define SHUNT_CLI_WORKLOAD_H

#include "base/call.h"

#include <mpi.h>

typedef enum { TYPE_FLOAT, TYPE_DOUBLE, TYPE_INT32, TYPE_INT64, TYPE_COUNT } type_t;

/* These stand for cudaMalloc, cudaMallocAsync and shunt_malloc. */
typedef enum { FROM_DEVICE, FROM_POOL, FROM_SYMMETRIC, ALLOCATOR_COUNT } allocator_t;

const char *type_name(int type);
const char *allocator_name(int allocator);

/* Each array has an entry for each rank, in elements. */
typedef struct {
    int *counts, *displacements;
} blocks_t;

typedef struct {
    allocator_t allocator;
    struct shunt_team *team; /* It owns symmetric memory. */
    size_t capacity;         /* Bytes of each buffer. */
    void *send, *recv;       /* Device memory. No collective writes to `send`. */
    void *host;
    type_t type;
    int block_count; /* Elements in each rank's block of the vector. */
    blocks_t even, uneven_send, uneven_recv;
    bool is_strided; /* Alltoallw deals out the elements in turn, by a vector type. */
    int *ones, *send_offsets, *recv_offsets; /* Its arguments, by rank. */
    MPI_Datatype *send_types, *recv_types;
} workload_t;

/* These two are collective. */
workload_t workload_create(allocator_t allocator, size_t largest_bytes);
void workload_destroy(workload_t *workload);

/* Writes this rank's input. A new workload needs this, and then workload_resize(). */
void workload_fill(workload_t *workload, type_t type);

/* Rounds the vector's size to whole blocks of at least one element, and returns it. */
size_t workload_resize(workload_t *workload, size_t bytes);

/* Whether the collective's arguments can describe a vector of this size. */
bool workload_fits(const workload_t *workload, collective_t collective);

/* Calls the collective on MPI_COMM_WORLD, or on the job's ring. A reduction is a sum. */
void workload_call(const workload_t *workload, collective_t collective);

/* These two are local to the rank. */
void workload_clear_result(const workload_t *workload, collective_t collective);
bool workload_result_is_right(const workload_t *workload, collective_t collective);

#endif
