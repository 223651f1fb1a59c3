/*
 * Programs often call MPI right after a cudaMemcpy or cudaMemset that has not finished. So no
 * kernel touches a rank's buffers until that rank has seen the work on its default stream end.
 *
 * Asking the driver takes over a microsecond. On one host a rank therefore asks after it has voted,
 * while the offers are on their way, and announces the answer in its slot.
 */
#ifndef SHUNT_TEAM_DEFAULT_STREAM_H
#define SHUNT_TEAM_DEFAULT_STREAM_H

#include "base/call.h"
#include "team/barrier.h"

/* The wait for this rank's own default stream. It needs a current context. */
typedef struct {
    const team_t *team;
    const gpu_t *gpu; /* As for gpu_mark_default_stream(). */
    bool is_pending;
    shunt_status_t status;
} default_stream_t;

void default_stream_post(default_stream_t *stream, const team_t *team, const gpu_t *gpu,
                         const call_t *call);
bool default_stream_test(default_stream_t *stream, team_wait_t *wait);

/* Posts and waits. This is for set-up and for failures, where blocking is allowed. */
shunt_status_t default_stream_await(const team_t *team, const gpu_t *gpu, const call_t *call);

/*
 * Collective, after a failure that has touched no buffer. A kernel's fault ends its context, and
 * then no other route can get that rank's data either, nor can the MPI. So this returns
 * SHUNT_ERROR_UNAVAILABLE if all default streams still work, and otherwise SHUNT_ERROR_DRIVER.
 */
shunt_status_t default_streams_check(const team_t *team, const gpu_t *gpu, const call_t *call);

/* Tells the host's other ranks how the wait ended, for the vote with this number. */
void default_stream_announce(const default_stream_t *stream, uint64_t vote);

/* The wait for all ranks' announcements. */
typedef struct {
    const team_t *team;
    uint64_t vote;
    int seen;          /* The ranks below this have announced success. */
    verdict_t verdict; /* VERDICT_OK or VERDICT_NO_DATA. */
} default_streams_t;

void default_streams_post_wait(default_streams_t *streams, const team_t *team, uint64_t vote);
bool default_streams_test(default_streams_t *streams, team_wait_t *wait);

/*
 * For a test whose kernel is launched behind the default stream, and announces once it has begun.
 * Like wait_goes_on(), this returns false. It names the ranks that have not announced.
 */
bool default_streams_wait_goes_on(team_wait_t *wait, const default_streams_t *streams);

/* Collective, after VERDICT_NO_DATA. Makes its cause every rank's last failure. */
void default_streams_share_failure(const team_t *team, uint64_t vote);

#endif
