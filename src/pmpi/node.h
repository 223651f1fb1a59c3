/*
 * What start-up finds out about a communicator: whether its ranks have the same settings, which of
 * them are on this host, and their control block. Every communicator that derives from that one
 * shares its node, and so needs no start-up of its own.
 */
#ifndef SHUNT_PMPI_NODE_H
#define SHUNT_PMPI_NODE_H

#include "pmpi/bootstrap.h"

#include "base/outcome.h"

#include <stdatomic.h>

typedef struct {
    atomic_int references;

    /* These two are the same on all ranks. */
    reason_t obstacle; /* Why no call can be offloaded, or REASON_NONE. */
    bool has_report;   /* Some rank wants a report. */

    /* The rest is set only if there is no obstacle. */
    MPI_Comm comm; /* The ranks on this host, with MPI_ERRORS_RETURN. */
    MPI_Group group;
    int size;
    struct control_block *block;
} node_t;

/*
 * Collective. Unless the MPI fails, it succeeds on all ranks or on none. Gives a node with one
 * reference, and a key that is the same on all ranks.
 */
shunt_status_t node_open(bootstrap_state_t *state, node_t **node, uint64_t *key);

/* Translates comm's rank 0 to a rank of the node, or gives -1 if any of its ranks is elsewhere. */
shunt_status_t node_locate(const node_t *node, MPI_Comm comm, int size, int *first);

/* Frees the node's MPI handles. Call this before their MPI ends, even if references remain. */
void node_close(node_t *node);

/* Drops a reference. NULL is allowed. */
void node_drop(node_t *node);

#endif
