/*
 * The requests that Shunt has a part in, in a table by handle. For a staged call the program gets
 * the MPI's own request on the staging buffers, so matching, cancelling and progress stay the
 * MPI's. offloaded.h describes the other kind.
 *
 * The MPI may give a handle to another thread as soon as it has completed the request. So a
 * function takes its entries out of the table before it calls the MPI, and then returns them.
 */
#ifndef SHUNT_PMPI_REQUEST_H
#define SHUNT_PMPI_REQUEST_H

#include "pmpi/offloaded.h"
#include "pmpi/staged.h"

#include <stdatomic.h>

typedef struct request_entry {
    MPI_Request handle;
    MPI_Comm comm; /* It may have been freed since. */
    bool is_collective, is_persistent;
    bool is_active; /* The MPI may be using the staging buffers.
                     */
    size_t bytes;   /* As the report counts them. */
    staged_call_t call;
    offloaded_t *offloaded; /* If not NULL, nothing is staged and `is_active` is false. */
    void *arrays[2];        /* See request_adopt_arrays(). */

    struct request_entry *next; /* In a bucket of the table, or in a list of those taken. */
    int index;                  /* Of a taken one, in the program's array. */
    shunt_status_t transfers;   /* How the enqueueing of those not yet waited for has gone. */
} request_entry_t;

/* Counts the entries, in the table or not. */
extern atomic_int request_entry_count;

/* A thread's own requests were counted before it got their handles, so no ordering is needed. */
static inline bool requests_are_tracked(void)
{
    return atomic_load_explicit(&request_entry_count, memory_order_relaxed) > 0;
}

/* Stages a nonblocking or persistent call. Returns an MPI error code, which has been raised. */
int request_stage(const arguments_t *arguments, const buffers_t *buffers);

/* Gives the program its handle. It takes over `offloaded`, even if it fails. */
shunt_status_t request_enter_offloaded(const arguments_t *arguments, offloaded_t *offloaded);

/* Frees two arrays when the MPI is done with the request, which need not be staged. */
void request_adopt_arrays(MPI_Request handle, form_t form, MPI_Datatype *const arrays[2]);

/* Returns the entries of these handles as a list in their order, or NULL. */
request_entry_t *requests_take(int count, const MPI_Request handles[]);

/* Returns them to the table, but destroys those whose handle has become null. */
void requests_return(request_entry_t *taken, const MPI_Request handles[]);

/* Enqueues the transfers that precede a start of a taken request. */
void request_load(request_entry_t *request);

/* Notes that the MPI has completed a taken request, and enqueues the transfer of its output. */
void request_store(request_entry_t *request, int code, const MPI_Status *status);

/* Waits for a taken request's transfers, if it has any. An offloaded one gives its result. */
shunt_status_t request_await(request_entry_t *request);

/* Raises a failure of the request's transfers, and returns the error code. */
int request_raise(const request_entry_t *request, const char *function, shunt_status_t status);

/* Keeps a taken, active request that the program has freed, until the MPI has completed it. */
shunt_status_t request_free_later(request_entry_t *request);

void requests_test_freed(void);

/* A message may tell the program that a request that it has freed is complete. */
static inline int requests_after_call(int code)
{
    if (requests_are_tracked())
        requests_test_freed();
    return code;
}

/* Destroys all entries, while the MPI and the GPUs still work. */
void requests_close_all(void);

#endif
