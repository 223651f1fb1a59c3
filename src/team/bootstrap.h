/* The messages through which a team's ranks reach each other: an MPI communicator, or callbacks. */
#ifndef SHUNT_TEAM_BOOTSTRAP_H
#define SHUNT_TEAM_BOOTSTRAP_H

#include <stdbool.h>

#include "base/util.h"

typedef struct bootstrap bootstrap_t;

typedef struct {
    /* Collective. `all` gets every rank's `bytes` bytes, in rank order. `mine` is read at once. */
    shunt_status_t (*allgather)(void *context, const void *mine, void *all, size_t bytes);
    /* Collective. Replaces each word with its sum over the ranks, which wraps. */
    shunt_status_t (*sum)(void *context, uint64_t words[], int count);
    /*
     * Collective. Makes a bootstrap of the ranks with the same colour, in the order of their keys.
     */
    shunt_status_t (*split)(void *context, int colour, int key, bootstrap_t *part);
    void (*progress)(void *context);

    /* The rest may be NULL. */
    void (*release)(void *context);
    /* Collective. It ends each function of the extension API that has used the bootstrap. */
    shunt_status_t (*finish)(void *context);
    /*
     * With this, allgather, sum and alltoall only post their work, and this says when it is done.
     */
    shunt_status_t (*test)(void *context, bool *is_done);
    /* Whether a rank is known not to have posted the work that is being tested. */
    bool (*misses)(void *context, int rank);
    /* Whether a call that fails on this rank ends the job. */
    bool (*errors_end_job)(void *context);
    /* Collective. Word k goes to rank k, in place. */
    shunt_status_t (*alltoall)(void *context, uint64_t words[]);
    /* Collective over the listed ranks, which are on one host. Calls must not overlap. */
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

/* Does nothing to a zeroed bootstrap, and leaves it zeroed. */
void bootstrap_release(bootstrap_t *bootstrap);

#endif
