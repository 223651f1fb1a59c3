/* Arithmetic, the clock and shunt_status_t, which every layer needs. */
#ifndef SHUNT_BASE_UTIL_H
#define SHUNT_BASE_UTIL_H

#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <time.h>

#include "shunt.h"

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)

/* Processors fetch 64-byte lines in pairs, so data must be this far apart not to share one. */
enum { CACHE_LINE = 128 };

static inline size_t min_size(size_t a, size_t b)
{
    return a < b ? a : b;
}

static inline size_t max_size(size_t a, size_t b)
{
    return a > b ? a : b;
}

static inline size_t divide_up(size_t value, size_t unit)
{
    return value / unit + (value % unit != 0);
}

static inline size_t round_up(size_t value, size_t unit)
{
    return divide_up(value, unit) * unit;
}

static inline size_t round_down(size_t value, size_t unit)
{
    return value - value % unit;
}

/* Folds a word into a hash that tells values apart. It does not resist an adversary. */
static inline uint64_t hash_add(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * 0x9e3779b97f4a7c15U;
    return hash ^ (hash >> 32);
}

static inline uint64_t hash_text(uint64_t hash, const char *text)
{
    for (; *text; text++)
        hash = hash_add(hash, (unsigned char)*text);
    return hash;
}

/* All times are in nanoseconds. */
#define MICROSECOND ((uint64_t)1000)
#define MILLISECOND (1000 * MICROSECOND)
#define SECOND (1000 * MILLISECOND)

static inline uint64_t clock_read(clockid_t clock)
{
    struct timespec now;
    if (clock_gettime(clock, &now) != 0)
        abort(); /* Linux always has these clocks. */
    return (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec;
}

static inline uint64_t clock_ns(void)
{
    return clock_read(CLOCK_MONOTONIC);
}

/* This clock is cheaper to read, but may lag by some milliseconds. */
static inline uint64_t clock_coarse_ns(void)
{
    return clock_read(CLOCK_MONOTONIC_COARSE);
}

#endif
