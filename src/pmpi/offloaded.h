/*
 * The request of a nonblocking or persistent collective that is offloaded. Each start has a
 * generalized request, which a completion call completes once Shunt's call is complete. So the MPI
 * itself returns it among its own, and no other thread ever calls the MPI.
 *
 * A persistent request's handle is a second generalized request, which only names it. A completion
 * call passes the MPI that of the current start instead, or MPI_REQUEST_NULL if there is none.
 */
#ifndef SHUNT_PMPI_OFFLOADED_H
#define SHUNT_PMPI_OFFLOADED_H

#include "pmpi/describe.h"

typedef struct offloaded offloaded_t;

extern atomic_int offloaded_persistent_count;

/*
 * Copies the description, and takes over its layouts. With a `fault`, each start fails on all ranks
 * for this thread's last failure.
 */
shunt_status_t offloaded_create(const arguments_t *arguments, queue_t *queue,
                                description_t *description, shunt_status_t fault,
                                offloaded_t **offloaded);

/* Makes the program's handle, and starts a nonblocking call. */
shunt_status_t offloaded_make_handle(offloaded_t *offloaded, MPI_Request *handle);

/* When Shunt shuts down. The program may still free its handle, in an attribute's callback. */
void offloaded_leave_handle(offloaded_t *offloaded);

/* Frees the MPI's requests too. A call that was started must be complete. NULL is allowed. */
void offloaded_destroy(offloaded_t *offloaded);

/* Starts a persistent request. Only SHUNT_ERROR_ARGUMENT leaves the ranks in step. */
shunt_status_t offloaded_start(offloaded_t *offloaded);

typedef enum { OFFLOADED_INACTIVE, OFFLOADED_PENDING, OFFLOADED_COMPLETE } offloaded_state_t;

/* Advances the call, and tells the MPI once it is complete. */
offloaded_state_t offloaded_test(offloaded_t *offloaded);

/* Put these around a completion call of the MPI's, with the request's place in its array. */
void offloaded_lend_handle(const offloaded_t *offloaded, MPI_Request *place);
void offloaded_restore_handle(offloaded_t *offloaded, MPI_Request *place);

/* The result of a start that the MPI has reported as complete. A failure becomes this thread's. */
shunt_status_t offloaded_result(const offloaded_t *offloaded);

#endif
