/* All that a team knows of its ranks. A communicator is one bootstrap. */
#ifndef SHUNT_TEAM_BOOTSTRAP_H
#define SHUNT_TEAM_BOOTSTRAP_H

#include "base/util.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct bootstrap bootstrap_t;

/* The first three functions are collective. */
typedef struct {
    /* `all` gets every rank's `bytes` bytes, in rank order. `mine` is read at once. */
    shunt_status_t (*allgather)(void *context, const void *mine, void *all, size_t bytes);
    /* Replaces each word with its sum over the ranks, which wraps. */
    shunt_status_t (*sum)(void *context, uint64_t words[], int count);
    /* A bootstrap of the ranks that give the same colour, in the order of their keys. */
    shunt_status_t (*split)(void *context, int colour, int key, bootstrap_t *part);
    void (*progress)(void *context);
    void (*release)(void *context); /* NULL if the bootstrap does not own its context. */
    /* If not NULL, collective, and due at the end of each function of the API that uses the rest.
     */
    shunt_status_t (*finish)(void *context);
    /* If not NULL, the rounds only begin their work, and this says when it is done. */
    shunt_status_t (*test)(void *context, bool *is_done);
    /* If not NULL, whether a rank is known not to have come to the work that is being tested. */
    bool (*misses)(void *context, int rank);
    /* Whether a call that fails on this rank ends the job. If NULL, it does not. */
    bool (*errors_end_job)(void *context);

    /* Only the program's communicators have the last two. Word k goes to rank k, in place. */
    shunt_status_t (*alltoall)(void *context, uint64_t words[]);
    /* Collective over the ranks that are listed, which are on one host. One at a time. */
    shunt_status_t (*subset)(void *context, const int ranks[], int count, bootstrap_t *part);
} bootstrap_methods_t;

struct bootstrap {
    int rank, size;
    void *context;
    const bootstrap_methods_t *methods;
    struct control_block *block; /* The host's, or NULL if a team has to make its own. */
};

/* A bootstrap of this rank alone, which cannot be split. */
bootstrap_t bootstrap_alone(void);

static inline bool bootstrap_errors_end_job(const bootstrap_t *bootstrap)
{
    return bootstrap->methods->errors_end_job &&
           bootstrap->methods->errors_end_job(bootstrap->context);
}

/* Zeroed, a bootstrap is released already. */
void bootstrap_release(bootstrap_t *bootstrap);

#endif
