/*
 * How every host-side wait passes the time: it spins briefly, then also drives the MPI, and then
 * also yields the core.
 *
 *     for (wait_t wait = wait_begin(progress); !condition();)
 *         wait_turn(&wait);
 */
#ifndef SHUNT_BASE_WAIT_H
#define SHUNT_BASE_WAIT_H

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    void (*drive)(void *context); /* Lets the program's pending messages advance. */
    void *context;
} progress_t;

typedef struct {
    const progress_t *progress; /* NULL where the MPI must not be called. */
    uint64_t turns;
    uint64_t start_ns, waited_ns; /* 0 until the clock is first read. */
    bool yields;                  /* From its first turn. */
    bool is_late;                 /* And has said so. See lateness.h. */
} wait_t;

static inline wait_t wait_begin(const progress_t *progress)
{
    return (wait_t){.progress = progress};
}

void wait_turn(wait_t *wait);

/* For a rank that shares its cores with more ranks than it has: a spin would keep them waiting. */
void wait_yield_always(void);

/* Whether the wait has gone on for so long that a costly check adds little to it. */
bool wait_is_long(const wait_t *wait);

#endif
