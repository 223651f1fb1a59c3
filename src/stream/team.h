/* The extension API's teams. */
#ifndef SHUNT_STREAM_TEAM_H
#define SHUNT_STREAM_TEAM_H

#include "base/call.h"
#include "memory/heap.h"
#include "stream/rates.h"
#include "stream/streams.h"
#include "team/nccl_comm.h"

enum { MESSAGE_BYTES = 200 };

/* The end of the team's latest call, made eagerly or in a capture, which the next one waits for. */
typedef struct {
    CUevent event;
    bool is_recorded;
    cuuint64_t capture;
} last_call_t;

/* What shunt_gemm_overlap() wants of the calls that its callback makes, and what they have used. */
typedef struct {
    bool has_gemm_beside;
    unsigned asked_sms; /* By the program, which may have left the choice to Shunt with 0. */
    double link_bytes;  /* On this rank's link, in one direction. */
    bool needs_sms;     /* Kernels move or sum some of them. */
} bulk_t;

struct shunt_team {
    team_t team;
    gpu_t *gpu;                   /* The team's own. NULL if a rank had no context. */
    char obstacle[MESSAGE_BYTES]; /* Why it has no stream calls, if so. */
    topology_t topology;

    /* One of these two carries all its calls. With no vote, no call can choose another route. */
    heap_t *heap;
    comm_t *comm;
    rates_t rates;
    int multiprocessors; /* The mean of the ranks' GPUs, and so the same on all. */
    bool multicasts_all; /* Every collective goes through the switch, and not only where that is
                            faster. */
    bool is_time_sliced; /* Ranks share a GPU without MPS, and the team has yet to warn of it. */
    bool may_be_partitioned; /* This rank's context may have only some of its GPU's SMs. */

    uint64_t timeout_ns;
    const char *route;
    bulk_t bulk;
    last_call_t last_calls[2]; /* The eager one and the captured one. */
    side_streams_t streams;
    portion_t *portions; /* These two arrays have an entry for each rank, for a call's use. */
    size_t *counts;
};

/* Collective. Takes over the bootstrap, even if it fails. */
shunt_status_t stream_team_create(bootstrap_t *bootstrap, shunt_team_t **team);

/*
 * Ends a function that has used the bootstrap. Returns `status`, unless this fails, as it does if a
 * callback ever has.
 */
shunt_status_t stream_team_finish(const shunt_team_t *team, shunt_status_t status);

/*
 * Makes the team dead for this thread's last failure, on all ranks if it can. Its context is
 * current.
 */
void stream_team_kill(shunt_team_t *team);

/* Gives the current context and its device, or a failure that names `function`. */
shunt_status_t stream_current_context(const char *function, CUcontext *context, CUdevice *device);

#endif
