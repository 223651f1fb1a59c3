/*
 * The route that an offloaded call should take, worked out from the run's set-up. A run that sets
 * SHUNT_ROUTES=nvls,peer is taken to have multicast, unless it also sets TEST_NO_MULTICAST.
 */
#ifndef TESTS_EXPECTATION_H
#define TESTS_EXPECTATION_H

#include "values.h"

typedef struct {
    const char *route, *reason;
} expectation_t;

bool nvls_is_forced(void);
bool spans_hosts(MPI_Comm team);

/* Whether calls on `team` run with barriers on the GPUs, and so always use the heap. */
bool is_in_lockstep(MPI_Comm team);

/*
 * For buffers that are not from shunt_malloc. `reason` is the one that the peer route would give on
 * one host. A gather has MPI_OP_NULL.
 */
expectation_t expect_offloaded(MPI_Comm team, MPI_Datatype type, MPI_Op op, const char *reason);

void check_offloaded(expectation_t expectation, const char *file, int line);
#define EXPECT_OFFLOADED(type, op, reason)                                                         \
    check_offloaded(expect_offloaded(comm, type, op, reason), __FILE__, __LINE__)
#define EXPECT_GATHERED() EXPECT_OFFLOADED(MPI_BYTE, MPI_OP_NULL, "")

#endif
