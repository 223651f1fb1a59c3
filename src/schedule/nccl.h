/* Flows as NCCL operations, and the two schedules that use them. */
#ifndef SHUNT_SCHEDULE_NCCL_H
#define SHUNT_SCHEDULE_NCCL_H

#include "schedule/executor.h"

/* Why NCCL cannot make the call, if so. */
reason_t nccl_obstacle(const call_t *call);

/* NCCL needs the call's addresses to be multiples of this. */
size_t nccl_alignment(const call_t *call);

/* Operations that start together. Their sizes are in bytes, and their ranks are the team's. */
typedef struct nccl_group {
    const comm_t *comm;
    CUstream stream;
    const topology_t *topology;
    const call_t *call;
    bool is_open;
    shunt_status_t status; /* After a failure nothing more is posted. */
} nccl_group_t;

nccl_group_t nccl_group_begin(const comm_t *comm, CUstream stream, const topology_t *topology,
                              const call_t *call);

/* Adds a flow that has all ranks at one end or at both. Every GPU must add it. */
void nccl_group_add_flow(nccl_group_t *group, const flow_t *flow, uint64_t input, uint64_t output);

/* Adds a send (SPACE_INPUT) or a receive, unless it is empty. Two GPUs match theirs in order. */
void nccl_group_add_pairwise(nccl_group_t *group, space_t side, int other, uint64_t address,
                             size_t bytes);

/*
 * Adds the whole call as one ncclAllGather or ncclReduceScatter. See direct_schedule_is_regular().
 */
void nccl_group_add_regular(nccl_group_t *group);

shunt_status_t nccl_group_end(nccl_group_t *group);

/*
 * The direct schedule is one step of NCCL on the program's buffers. It needs a GPU for each rank.
 */
typedef struct {
    const call_t *call;
    bool is_regular; /* It must be the same on all ranks. */
} direct_schedule_t;

/* Whether NCCL can take this rank's buffers as they are. */
bool direct_schedule_suits(const call_t *call);

/*
 * Whether this rank's blocks are equal and in order, as ncclAllGather and ncclReduceScatter need.
 */
bool direct_schedule_is_regular(const call_t *call);

void direct_schedule_init(direct_schedule_t *schedule, executor_t *executor, const call_t *call,
                          team_t *team, gpu_t *gpu, bool is_regular);

/*
 * The leader schedule takes a call through the heap, for ranks that share a GPU and for buffers
 * that NCCL cannot take. It goes in passes. In each, every rank of a group copies or packs a window
 * of its input into the heap, the leader combines these and runs NCCL, and every rank copies or
 * unpacks its result. Three passes overlap: while one travels, the one before it is copied out and
 * the next is copied in. No rank maps another's buffers, so nothing can fail to be set up in the
 * course of a call.
 */
typedef struct {
    int batch;           /* In a pairwise call, which batch of partners it serves. */
    size_t offset;       /* Where its window starts, in the vector or in each pairwise flow. */
    bool exists, is_odd; /* Even and odd passes have separate areas. */
} leader_pass_t;

typedef struct {
    const call_t *call;
    const topology_t *topology;
    int member;          /* This rank's place in its group. The leader's is 0. */
    portion_t *portions; /* In a pairwise call, those of each member in turn. */
    size_t area;         /* Each member's heap has this much for a pass's input, and its output. */
    bool is_by_partner;  /* A pass serves all the call's partners, and no other rank. */
    leader_pass_t last, current, next;
} leader_schedule_t;

/* Whether this rank's partners are few enough for `is_by_partner`. */
bool leader_schedule_has_few_partners(const call_t *call);

/*
 * `group` is a team of the ranks on this GPU. `portions` has a row for each, of the call's ranks.
 * `have_few_partners` says whether all ranks have.
 */
void leader_schedule_init(leader_schedule_t *schedule, executor_t *executor, const call_t *call,
                          const topology_t *topology, team_t *group, gpu_t *gpu, const heap_t *heap,
                          portion_t portions[], bool have_few_partners);

#endif
