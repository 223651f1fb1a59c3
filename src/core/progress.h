/*
 * Runs this process's open calls, one at a time: on a thread of Shunt's own, or on a program's
 * thread that waits for one.
 *
 * A rank arrives at a queue's first call once that is ready, and the call runs once all ranks have
 * arrived. So neither a kernel nor a thread ever waits for a rank that has not started. The last to
 * arrive draws a ticket from the host's counter, and every rank runs its calls in the order of
 * their tickets, in whatever order the ranks have started them. tests/model/progress.pml checks
 * this.
 */
#ifndef SHUNT_CORE_PROGRESS_H
#define SHUNT_CORE_PROGRESS_H

#include "core/open_call.h"

/* Starts the thread, unless it is running. Without it, calls advance only in progress_test(). */
shunt_status_t progress_start_thread(void);

/* Appends the call to its queue, and takes a reference. It never waits for a call that runs. */
void progress_submit(open_call_t *call);

/*
 * Whether the call is complete. From the first test on, the watchdog counts the ranks that have not
 * started it as late. Only a thread between the two functions below may be kept for a whole call.
 */
bool progress_test(open_call_t *call);

/* In between, this thread runs the calls that are due, which is faster than waking the other. */
void progress_begin_wait(void);
void progress_end_wait(void);

/* Lets Shunt's thread, which must not drive the MPI, sleep a little. Returns false on others. */
bool progress_thread_rests(void);

/* Waits for the calls that this rank has left early, whose data other ranks still need. */
void progress_await_eager_calls(const progress_t *progress);

/* Ends the thread, and aborts the teams of calls that are still open. */
void progress_stop(void);

#endif
