/*
 * The route that an offloaded call should take, worked out from the run's set-up. A run that sets
 * SHUNT_ROUTES=nvls,peer is taken to have multicast, unless it also sets TEST_NO_MULTICAST. One
 * that sets SHUNT_ROUTES=nccl is taken to have NCCL.
 */
#ifndef TESTS_EXPECTATION_H
#define TESTS_EXPECTATION_H

#include "collective.h"
#include "values.h"

typedef struct {
    const char *route, *reason;
} expectation_t;

bool nvls_is_forced(void);
bool nccl_is_forced(void);

/* Collective over the test's `comm`. */
bool all_share_a_gpu(void);
bool is_offloaded(const char *route);
bool spans_hosts(MPI_Comm team);

/* Whether cudaMalloc memory is, as far as the topology goes. Any SHUNT_MAPPINGS is taken to ask. */
bool buffers_are_mapped(MPI_Comm team);

/* While it is set, each even rank is taken to use the GPU after its own. */
void expect_even_ranks_moved(bool have);

/* Whether calls on `team` run with barriers on the GPUs, or in NCCL. They hold the heap's lock. */
bool kernels_wait_for_peers(MPI_Comm team);

/*
 * For buffers that are not from shunt_malloc. `reason` is the one that the peer route would give on
 * one host. A gather has MPI_OP_NULL.
 */
expectation_t expect_offloaded(MPI_Comm team, MPI_Datatype type, MPI_Op op, const char *reason);

expectation_t expect_collective(MPI_Comm team, collective_t collective, MPI_Datatype type,
                                MPI_Op op, const char *reason);

void check_offloaded(expectation_t expectation, const char *file, int line);
#define EXPECT_OFFLOADED(type, op, reason)                                                         \
    check_offloaded(expect_offloaded(comm, type, op, reason), __FILE__, __LINE__)
#define EXPECT_GATHERED() EXPECT_OFFLOADED(MPI_BYTE, MPI_OP_NULL, "")

#endif
