/*
 * A whole call by way of host memory, whatever its size, layouts and kinds of memory. A nonblocking
 * call that no route has taken ends this way, since it is too late to hand it to the MPI.
 *
 * Each rank downloads what it sends, the ranks pass that through their slots a window at a time,
 * and each uploads what it has received. Only copy engines and the CPU do the work.
 */
#ifndef SHUNT_SCHEDULE_HOST_PASS_H
#define SHUNT_SCHEDULE_HOST_PASS_H

#include "team/team.h"

/* Who copies a buffer. The context is NULL for host memory, and the GPU too after a failure. */
typedef struct {
    CUcontext context;
    gpu_t *gpu;
} buffer_owner_t;

typedef struct host_pass host_pass_t;

/* These are local, and `owners` is by space_t. Call host_pass_destroy() in any case. */
shunt_status_t host_pass_load(host_pass_t **pass, const call_t *call, const buffer_owner_t owners[],
                              const team_t *team);

/*
 * A rank can *detach* from a call of small flows if it only sends, or once all ranks that send to
 * it have detached. `key` is the same on all ranks, and no other call on the host has it.
 */
bool host_pass_can_detach(const call_t *call, const team_t *team, uint64_t key);

/*
 * Writes this rank's output, and from then on the pass needs neither the call nor its buffers. It
 * leaves messages for the ranks that could detach after it, as far as the host has room for them.
 */
shunt_status_t host_pass_detach(host_pass_t *pass, uint64_t key);

/* Takes those messages back, once all ranks have begun to run the call. NULL is allowed. */
void host_pass_withdraw(host_pass_t *pass);

/* Collective; succeeds on all ranks or on none. `loaded` is how the local part has gone. */
shunt_status_t host_pass_run(host_pass_t *pass, const team_t *team, shunt_status_t loaded);

/* Does nothing with NULL. */
void host_pass_destroy(host_pass_t *pass);

#endif
