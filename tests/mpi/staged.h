/*
 * What the tests of staging share. Most make the same calls twice: on host memory, which goes
 * straight to the MPI, and on device memory. Every byte and every status must then be the same.
 */
#ifndef TESTS_STAGED_H
#define TESTS_STAGED_H

#include "gpu.h"

#ifdef OPEN_MPI
#include <mpi-ext.h>
#endif

/* Open MPI 4 has the persistent collectives as an extension. */
#if MPI_VERSION >= 4 || defined MPI_SESSION_NULL
#define HAS_MPI_4 1
#define PERSISTENT(name) MPI_##name
#else
#define HAS_MPI_4 0
#define PERSISTENT(name) MPIX_##name
#endif

#define NOT_OFFLOADED "function is not offloaded"
#define EXPECT_STAGED() EXPECT_ROUTE("staged", NOT_OFFLOADED)

/*
 * Collective over `comm`, which must have the ranks of the call. Checks that a blocking call on
 * device memory has been offloaded, by the route that the run's set-up implies.
 */
void check_copy_offloaded(const char *file, int line);
#define EXPECT_COPY_OFFLOADED() check_copy_offloaded(__FILE__, __LINE__)

/* Returns a number below `faces`, and advances the stream. */
int roll(uint64_t *stream, int faces);

/* Fills memory of any kind with bytes that follow from the seed. */
void fill_randomly(void *memory, size_t bytes, uint64_t seed);

/*
 * Returns a committed type of `count` elements, made of nested constructors. Its bytes do not
 * overlap, and lie between 0 and its extent.
 */
MPI_Datatype random_type(uint64_t *stream, MPI_Datatype element, int count);

/* Device memory of `count` ints: `first`, and each `step` more than the one before. */
memory_t ints_new(int count, int first, int step);
void check_ints(const void *memory, int count, int first, int step, const char *file, int line);
#define EXPECT_INTS(memory, count, first, step)                                                    \
    check_ints(memory, count, first, step, __FILE__, __LINE__)

/* Collective over `comm`. Makes one collective call of any function and form, and checks it. */
void staged_random_collective(uint64_t seed);

/* The same for a blocking call on device memory, which may be large, and is mostly offloaded. */
void random_blocking_collective(uint64_t seed);

/* Collective over `comm`. The same for a shift round the ring, in any mode. */
void staged_random_messages(uint64_t seed);

#endif
