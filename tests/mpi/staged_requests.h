/* What the tests of staged messages and of their requests share. */
#ifndef TESTS_STAGED_REQUESTS_H
#define TESTS_STAGED_REQUESTS_H

#include "staged.h"

enum { TAG = 5 };

static inline int left(void)
{
    return (rank + ranks - 1) % ranks;
}

static inline int right(void)
{
    return (rank + 1) % ranks;
}

typedef enum {
    WAIT,
    TEST,
    GET_STATUS,
    ANY,
    TEST_ANY,
    ALL,
    TEST_ALL,
    SOME,
    TEST_SOME,
    WAITS
} wait_t;

/* Completes the requests, of which some may be null, and gives the status of the first. */
void complete(wait_t wait, int count, MPI_Request requests[], MPI_Status *first);

#endif
