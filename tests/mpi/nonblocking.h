/* Sums of ints, for the tests of nonblocking and persistent collectives. */
#ifndef SHUNT_TESTS_MPI_NONBLOCKING_H
#define SHUNT_TESTS_MPI_NONBLOCKING_H

#include "staged.h"

#include <string.h>

enum { LARGE = 100000 };

#define EXPECT_PEER() EXPECT(strcmp(last_route(), "peer") == 0)

/* Int i of rank r is r + i. */
static inline memory_t addends(int count)
{
    return ints_new(count, rank, 1);
}

#define EXPECT_SUMS(memory, count) EXPECT_INTS(memory, count, ranks *(ranks - 1) / 2, ranks)

static inline MPI_Request start_sum(void *ints, int count)
{
    MPI_Request request;
    EXPECT(MPI_Iallreduce(MPI_IN_PLACE, ints, count, MPI_INT, MPI_SUM, comm, &request) ==
           MPI_SUCCESS);
    return request;
}

static inline MPI_Request make_sum(const void *send, void *recv, int count)
{
    MPI_Request request;
    EXPECT(PERSISTENT(Allreduce_init)(send, recv, count, MPI_INT, MPI_SUM, comm, MPI_INFO_NULL,
                                      &request) == MPI_SUCCESS);
    return request;
}

static inline void finish(MPI_Request *request)
{
    EXPECT(MPI_Wait(request, MPI_STATUS_IGNORE) == MPI_SUCCESS);
}

#endif
