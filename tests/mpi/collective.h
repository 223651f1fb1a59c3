/*
 * The collectives in which every rank has one kind of buffer, behind one set of arguments. Those
 * with a root's blocks, neighbours or several types are in staged_collectives.c.
 */
#ifndef TESTS_COLLECTIVE_H
#define TESTS_COLLECTIVE_H

#include "harness.h"

typedef enum {
    ALLREDUCE,
    ALLGATHERV,
    REDUCE_SCATTER,
    ALLGATHER,
    REDUCE_SCATTER_BLOCK,
    REDUCE,
    BCAST,
    ALLTOALL,
    ALLTOALLV,
    SCAN,
    EXSCAN,
    COLLECTIVES,
    WITHOUT_SCANS = SCAN /* Those before it have a form on every route. */
} collective_t;

static inline bool gathers(collective_t collective)
{
    return collective == ALLGATHERV || collective == ALLGATHER;
}

static inline bool scatters(collective_t collective)
{
    return collective == REDUCE_SCATTER || collective == REDUCE_SCATTER_BLOCK;
}

static inline bool exchanges(collective_t collective)
{
    return collective == ALLTOALL || collective == ALLTOALLV;
}

static inline bool scans(collective_t collective)
{
    return collective == SCAN || collective == EXSCAN;
}

static inline bool reduces(collective_t collective)
{
    return collective == ALLREDUCE || collective == REDUCE || scatters(collective) ||
           scans(collective);
}

static inline bool may_be_uneven(collective_t collective)
{
    return collective == ALLGATHERV || collective == REDUCE_SCATTER || collective == ALLTOALLV;
}

const char *name_of(collective_t collective);

/* By rank. A collective that takes one count takes this rank's. */
typedef struct {
    int counts[MAX_TEST_RANKS], displacements[MAX_TEST_RANKS];
} blocks_t;

typedef struct {
    collective_t collective;
    const void *send;
    void *recv; /* Bcast's buffer. */
    MPI_Datatype type;
    MPI_Op op;
    int root;
    MPI_Comm comm;
    blocks_t sent, received; /* Only Alltoallv reads `sent`. */
} request_t;

/* Through Shunt; or past it, by the MPI's PMPI function. */
int make_call(const request_t *request, bool past_shunt);

int start_call(const request_t *request, MPI_Request *handle);

/* By the large-count form, where the MPI has it. */
int make_large_call(const request_t *request);

#endif
