/*
 * Start-up, and what it finds: which of a communicator's ranks are on this host, their control
 * block, and whether all ranks have the same settings. Every communicator that is made from that
 * one shares its node, and so needs no set-up of its own.
 */
#ifndef SHUNT_PMPI_NODE_H
#define SHUNT_PMPI_NODE_H

#include "base/outcome.h"
#include "pmpi/bootstrap.h"

#include <stdatomic.h>

typedef struct {
    reason_t obstacle; /* Why no call is offloaded, if so. The same on all ranks, as is the next. */
    bool has_report;   /* Some rank wants one. */

    /* The rest is there only without an obstacle. */
    MPI_Comm comm; /* Of this host's ranks. Its errors return. */
    MPI_Group group;
    int size;
    struct control_block *block;

    atomic_int holders;
} node_t;

/*
 * Collective; succeeds on all ranks or on none, unless the MPI fails. Gives a node with one holder,
 * and a key that is the same on all ranks.
 */
shunt_status_t node_open(channel_t *channel, node_t **node, uint64_t *key);

/* *first is the number that the communicator's rank 0 has here, or -1 if any rank is elsewhere. */
shunt_status_t node_locate(const node_t *node, MPI_Comm comm, int size, int *first);

/* Frees its handles, which is due before their MPI ends, even if it still has holders. */
void node_close(node_t *node);

/* NULL is allowed. */
void node_drop(node_t *node);

#endif
