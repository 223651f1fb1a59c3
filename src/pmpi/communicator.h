/*
 * Shunt's entry for each communicator, kept in an attribute and in a table by handle. The MPI
 * reuses handles, so an entry is removed in MPI_Comm_free or, if that call is hidden, when the
 * attribute is deleted. Shunt makes no private duplicates, which would use up MPICH's 2,046.
 */
#ifndef SHUNT_PMPI_COMMUNICATOR_H
#define SHUNT_PMPI_COMMUNICATOR_H

#include "pmpi/neighbors.h"
#include "pmpi/node.h"

#include "core/decision.h"
#include "core/queue.h"

#include <sys/queue.h>

typedef struct communicator {
    MPI_Comm comm; /* MPI_COMM_NULL for a duplicate that has not been used yet. */
    bootstrap_state_t bootstrap_state;
    int rank, size;
    int remote_size; /* Equals `size`, except on an intercommunicator. */
    bool is_inter;
    neighbors_t *neighbors; /* NULL until the first neighbourhood collective. */

    /* setup.h explains keys. The three members after `node` mean nothing if it is NULL. */
    node_t *node;
    uint64_t key;
    uint64_t children; /* Counts the constructors in which this communicator was the parent. */
    bool spans_hosts;

    engine_t *engine;
    reason_t obstacle; /* Why there is no engine. */
    decisions_t decisions;
    queue_t *queue; /* That of its nonblocking calls. NULL until a rank has offloaded one. */

    bool is_listed;
    LIST_ENTRY(communicator) link;
} communicator_t;

/*
 * Local. Finds the entry, or makes one and sets *is_new. Returns an MPI error code, which has been
 * raised already in the name of `function`.
 */
int communicator_get(MPI_Comm comm, const char *function, communicator_t **communicator,
                     bool *is_new);

/* Looks only in the table, which lacks unused duplicates and communicators that are being freed. */
communicator_t *communicator_find(MPI_Comm comm);

/*
 * Local. Makes the engine, unless the node has an obstacle. `node` may be NULL only for a
 * communicator of one rank, which needs no key.
 */
shunt_status_t communicator_form_team(communicator_t *communicator, node_t *node, uint64_t key,
                                      bool spans_hosts);

/* Returns the key for the parent's next constructor, which is the same on all its ranks. */
uint64_t communicator_next_key(communicator_t *parent);

/*
 * Says which communicator this thread is about to duplicate, and returns the value to restore
 * afterwards. The duplicate gets its entry when the MPI copies the attribute, because the handle
 * from MPI_Comm_idup may not be used until its request completes.
 */
MPI_Comm communicator_set_duplicated(MPI_Comm parent);

/* Calls `next`, which is MPI_Comm_free or MPI_Comm_disconnect, and then destroys the entry. */
int communicator_free(MPI_Comm *comm, int (*next)(MPI_Comm *comm));

/* Ends the teams of MPI_COMM_WORLD and MPI_COMM_SELF, which a session may outlive. */
void communicator_close_predefined(void);

/* Ends every team, and makes no new ones until communicator_restart(). */
void communicator_close_all(void);

/* Forgets the handles of an MPI that has shut down, without calling any MPI function. */
void communicator_restart(void);

#endif
