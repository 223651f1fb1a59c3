/* All that a team knows of its ranks. A communicator is one bootstrap. */
#ifndef SHUNT_TEAM_BOOTSTRAP_H
#define SHUNT_TEAM_BOOTSTRAP_H

#include "base/status.h"

#include <stddef.h>

typedef struct {
    int rank, size;
    void *context;
    /* Collective and blocking: `all` gets every rank's `bytes` bytes, in rank order. */
    shunt_status_t (*allgather)(void *context, const void *mine, void *all, size_t bytes);
    void (*progress)(void *context);
} bootstrap_t;

#endif
