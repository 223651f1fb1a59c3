/*
 * What Shunt keeps for a communicator, in an attribute and in a table by handle. Handles are
 * reused, so an entry goes when its communicator does: in MPI_Comm_free or, if that call is not
 * seen, with the attribute. There is no hidden duplicate, which would use up MPICH's 2,046.
 */
#ifndef SHUNT_PMPI_COMMUNICATOR_H
#define SHUNT_PMPI_COMMUNICATOR_H

#include "core/dispatch.h"
#include "pmpi/node.h"

#include <mpi.h>
#include <sys/queue.h>

typedef struct communicator {
    MPI_Comm comm; /* MPI_COMM_NULL for a duplicate that has yet to be used. */
    channel_t channel;
    int rank, size;
    int remote_size; /* Of the group that sends to this rank: `size`, unless `is_inter`. */
    bool is_inter;

    /* See identity.h. Without a node the other three mean nothing. */
    node_t *node;
    uint64_t key;
    uint64_t children; /* The constructors that it has been the parent in. */
    bool spans_hosts;

    dispatcher_t *dispatcher;
    reason_t obstacle; /* Why it has no dispatcher. */

    bool is_listed;
    LIST_ENTRY(communicator) link;
} communicator_t;

/*
 * Local. Makes the entry if there is none, and then `is_new` is set. Returns an MPI error code,
 * which has been raised already for `function`.
 */
int communicator_get(MPI_Comm comm, const char *function, communicator_t **communicator,
                     bool *is_new);

/* The quick way, which misses a duplicate before its first use, and one that is being freed. */
communicator_t *communicator_find(MPI_Comm comm);

/*
 * Local. Makes the dispatcher, unless the node has an obstacle. `node` is NULL only for a rank that
 * is alone, which needs no key.
 */
shunt_status_t communicator_form_team(communicator_t *communicator, node_t *node, uint64_t key,
                                      bool spans_hosts);

/* The key of what the next constructor makes from this parent. The same on all its ranks. */
uint64_t communicator_next_key(communicator_t *parent);

/*
 * Names the parent of the duplication that this thread is in, and returns the one to restore after
 * it. The duplicate gets its entry when the MPI copies the attribute, since MPI_Comm_idup's handle
 * may not be used yet.
 */
MPI_Comm communicator_set_duplicated(MPI_Comm parent);

/* Calls the `next` MPI_Comm_free or MPI_Comm_disconnect, and ends the team afterwards. */
int communicator_free(MPI_Comm *comm, int (*next)(MPI_Comm *comm));

/* Ends the teams of MPI_COMM_WORLD and MPI_COMM_SELF, which a session may outlive. */
void communicator_close_predefined(void);

/* Ends every team, and makes no more. */
void communicator_close_all(void);

/* Forgets the handles of an MPI that has shut down, and makes teams again. Calls no MPI function.
 */
void communicator_start_afresh(void);

#endif
