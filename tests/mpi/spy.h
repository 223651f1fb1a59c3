/* libspy.so, when it is preloaded, watches what the library calls. */
#ifndef TESTS_SPY_H
#define TESTS_SPY_H

typedef enum {
    SPY_ROUNDS,   /* Collectives of its own. */
    SPY_GATHERS,  /* Those of them that are allgathers. */
    SPY_QUERIES,  /* Local functions on communicators. */
    SPY_HANDLERS, /* Changes of an error handler. */
    SPY_COUNTERS
} spy_counter_t;

typedef struct {
    long (*count)(spy_counter_t counter);
    /* When it first yielded its core since the last question, by CLOCK_MONOTONIC, or 0. */
    double (*first_yield)(void);
} spy_t;

/* For the suite. The test fails if libspy.so is not there. */
const spy_t *spy(void);

#endif
