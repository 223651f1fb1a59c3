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
    bool may_take_host_slots; /* Time decides whether the call takes those instead. */
} expectation_t;

#define SLOT_BYTES (64 * KIB)

/* By default an allocation is mapped once calls have offered this much of it. */
#define WORTH_MAPPING (2 * MIB)

/* What the way of a call depends on besides its arguments' types. */
typedef struct {
    size_t input_bytes;    /* The most of any rank. */
    bool is_worth_mapping; /* Calls have offered enough of every buffer that others must reach. */
} volume_t;

bool nvls_is_forced(void);
bool nccl_is_forced(void);

/* Collective over the test's `comm`. */
bool all_share_a_gpu(void);

bool is_on_one_gpu(MPI_Comm team);
bool is_offloaded(const char *route);
bool spans_hosts(MPI_Comm team);

/* Whether cudaMalloc memory is mapped in its first small call. Any SHUNT_MAPPINGS is taken to ask.
 */
bool buffers_are_mapped(MPI_Comm team);

/* Collective. Makes calls on the buffer, which change its first byte, until it is worth mapping. */
void offer_enough(void *buffer);

/* Whether the ranks of a team on one host surely take turns on a GPU. */
bool kernels_take_turns(MPI_Comm team);

/* Whether the host slots are allowed and can take a call. A copy has MPI_OP_NULL. */
bool fits_host_slots(MPI_Comm team, MPI_Datatype type, MPI_Op op, size_t input_bytes);

/* Given the way that a call would take without the host slots, returns its way with them. */
expectation_t with_host_slots(expectation_t expectation, MPI_Comm team, collective_t collective,
                              MPI_Datatype type, MPI_Op op, size_t input_bytes);

/* While it is set, each even rank is taken to use the GPU after its own. */
void expect_even_ranks_moved(bool have);

/* Whether calls on `team` run with barriers on the GPUs, or in NCCL. They hold the heap's lock. */
bool kernels_wait_for_peers(MPI_Comm team);

/*
 * For buffers that are not from shunt_malloc. `reason` is the one that the peer route would give on
 * one host, with cudaMalloc memory mapped and without the host slots. A gather has MPI_OP_NULL.
 */
expectation_t expect_with_volume(MPI_Comm team, collective_t collective, MPI_Datatype type,
                                 MPI_Op op, const char *reason, volume_t volume);

/* These two are for one of the first few calls on some buffers, and for a few bytes. */
expectation_t expect_offloaded(MPI_Comm team, MPI_Datatype type, MPI_Op op, const char *reason);
expectation_t expect_collective(MPI_Comm team, collective_t collective, MPI_Datatype type,
                                MPI_Op op, const char *reason);

void check_offloaded(expectation_t expectation, const char *file, int line);
#define EXPECT_OFFLOADED(type, op, reason)                                                         \
    check_offloaded(expect_offloaded(comm, type, op, reason), __FILE__, __LINE__)
#define EXPECT_REDUCED(type, op, reason, ...)                                                      \
    check_offloaded(                                                                               \
        expect_with_volume(comm, ALLREDUCE, type, op, reason, (volume_t){__VA_ARGS__}), __FILE__,  \
        __LINE__)
#define EXPECT_GATHERED() EXPECT_OFFLOADED(MPI_BYTE, MPI_OP_NULL, "")

#endif
