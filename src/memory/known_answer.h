/*
 * Self-tests that run before user data crosses a peer mapping, a fabric mapping or the switch. Each
 * is collective, and passes on all ranks or on none.
 */
#ifndef SHUNT_MEMORY_KNOWN_ANSWER_H
#define SHUNT_MEMORY_KNOWN_ANSWER_H

#include "kernels/batch.h"
#include "memory/vmm.h"

/* Each test overwrites a part of every slab. */
enum {
    SIGNATURE_BYTES = 8,        /* The test of mappings uses the first bytes. */
    ACCESS_CHECK_OFFSET = 4096, /* The test of peer access uses 16 KiB from here. */
};

/* A range in which slot r is the slab of rank r. */
typedef struct {
    const team_t *team;
    const range_t *range;
    const char *consequence;
} slabs_t;

/* Checks that each fabric mapping shows the memory of the right process. */
shunt_status_t known_answer_mappings(const slabs_t *slabs, const gpu_t *gpu);

/* Checks kernels' loads and stores between the GPUs of one host. `seed` is equal on all ranks. */
shunt_status_t known_answer_access(const slabs_t *slabs, gpu_t *gpu, uint64_t seed);

/*
 * Checks barriers and sums, in 16 KiB that start at the barrier's state. They use the switch if the
 * barrier has a multicast address. Each rank must have its own GPU. A wrong 16-bit MIN or MAX is no
 * failure, and only clears *extremes_are_right on the ranks that see it.
 */
shunt_status_t known_answer_reductions(const barrier_t *barrier, const team_t *team, gpu_t *gpu,
                                       const char *consequence, bool *extremes_are_right);

#endif
