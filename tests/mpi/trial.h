/* One collective on made-up data, with every byte in and around its buffers checked. */
#ifndef TESTS_TRIAL_H
#define TESTS_TRIAL_H

#include "collective.h"
#include "expectation.h"
#include "gpu.h"

/* What is left zeroed gives a sum of floats, in aligned cudaMalloc memory, on the test's `comm`. */
// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): its order is that of the initialisers.
typedef struct {
    /* The same on all ranks. */
    collective_t collective;
    const type_t *type;
    const operation_t *operation;
    int count;   /* The vector's, or each rank's share, or each block's in an exchange. */
    bool uneven; /* Where they may differ, the shares are between 0 and twice the count. */
    bool in_place;
    uint64_t seed;       /* It picks the root too. */
    uint64_t repetition; /* It changes the data and nothing else. */
    const MPI_Comm *comm;
    bool is_nonblocking; /* Rank 0 of the test's `comm` starts it first. */

    /* Each rank's own. */
    kind_t input_kind, output_kind;
    char *input_arena, *output_arena; /* If not NULL, the buffer is put here. */
    size_t input_shift, output_shift; /* From an aligned address, in bytes. */
    unsigned delay_us;                /* Between filling the buffers and the call. */
    bool large_form;
    bool scattered; /* Displacements are in reverse order, with gaps. */
} trial_t;

/* A Bcast uses only the output buffer, and a Reduce uses it only at its root. */
int trial_root(trial_t trial);

/* Returns MPI's error code. After MPI_SUCCESS, all has been checked but the route. */
int trial_try(trial_t trial);

/*
 * Also checks the route, given as the reason for it: "" or HEAP mean that it is offloaded, and are
 * as for expect_with_volume(). If only one of this rank's buffers is on the host, all ranks are
 * taken to have such buffers, and a call that fits the host slots must take them.
 */
void trial_run(trial_t trial, const char *reason);

/* The same for a call that takes just this route and reason, unless the host slots replace them. */
void trial_expect(trial_t trial, const char *route, const char *reason);

/* trial_run() for each collective, in place and not. Ranks may pass different reasons. */
void trial_run_all(trial_t trial, const char *reason);

#endif
