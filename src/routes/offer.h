/* What a rank tells the others when it votes to offload a call. */
#ifndef SHUNT_ROUTES_OFFER_H
#define SHUNT_ROUTES_OFFER_H

#include <assert.h>

#include "memory/ipc.h"
#include "schedule/exchange.h"
#include "schedule/plan.h"
#include "team/topology.h"

/* Names a buffer by its allocation or its segment. The id is 0 if no other rank can reach it. */
typedef struct {
    uint64_t id;
    uint64_t offset;
} buffer_name_t;

/* Facts about a rank that count only if they hold on all. */
enum {
    TRAIT_OFFERS = 1 << 0,     /* The rank does not decline. On one host its ballot says that. */
    TRAIT_OFF_DEVICE = 1 << 1, /* It has no data on a GPU. */
    TRAIT_SAME_GPU = 1 << 2,   /* It uses the GPU that the team's topology has for it. */
    TRAIT_DIRECT = 1 << 3,     /* NCCL can take its buffers as they are. */
    TRAIT_REGULAR = 1 << 4,    /* Its blocks are equal and in order. */
    TRAIT_ERRORS_END_JOB = 1 << 5,
    TRAIT_CONCURRENT = 1 << 6, /* Its kernels can run beside those of the other ranks on its GPU. */
    TRAIT_MPI_CAN_MAP = 1 << 7,   /* Its MPI can open its buffers by CUDA IPC. */
    TRAIT_HOST_SLOTS = 1 << 8,    /* The host slots can take its part of the call. */
    TRAIT_HOLDS_HEAP = 1 << 9,    /* It has the heap's lock, and so can be part of an exchange. */
    TRAIT_NO_LAYOUTS = 1 << 10,   /* Each of its flows is one run of bytes in its buffers. */
    TRAIT_FEW_PARTNERS = 1 << 11, /* See leader_schedule_has_few_partners(). */
    FIRST_ROUTE_BIT = 12,         /* From here on, one bit for each route that offloads. */
    TRAIT_COUNT = FIRST_ROUTE_BIT + ROUTE_STAGED
};

/* The rank can take this route, and holds the heap's lock if the route needs that. */
static inline unsigned trait_of_route(route_id_t route)
{
    return 1U << (FIRST_ROUTE_BIT + route);
}

/* What every call needs comes first, and fits in one cache line. */
typedef struct {
    uint64_t signature; /* A hash of all that MPI requires to be equal on all ranks. */
    access_t access;
    uint8_t symmetric_spaces : 2; /* A bit for each buffer that is named by its segment. */
    bool wants_closing : 1;       /* Its buffers are to be unmapped before the call returns. */
    bool wants_host_slots : 1;    /* Its kernels have been slow. See kernel_timing_t. */
    uint16_t traits;
    uint16_t sharers;         /* The kernels that may run on its GPU, its own included. */
    buffer_name_t buffers[2]; /* By space_t. */
    invalidations_t invalidations;

    uint64_t layout;  /* A hash of where the blocks lie in the output. */
    uint64_t balance; /* In a pairwise call these add up to 0 if all that is sent is expected. */
    size_t longest_flow;
    size_t row_bytes; /* See call_row_bytes(). */

    /* The rest is not sent to other hosts. */
    portion_t portions[MAX_RANKS];
    union {
        export_t exports[2];
        gpu_info_t gpu; /* In the vote that finds the topology. */
    };
} offer_t;

#define OFFER_PORTABLE_BYTES offsetof(offer_t, portions)

static_assert(offsetof(offer_t, invalidations.recent) <= 64, "the common part must fit one line");
static_assert(sizeof(offer_t) <= OFFER_BYTES, "an offer must fit its slot");

static inline bool offer_is_symmetric(const offer_t *offer, space_t space)
{
    return offer->symmetric_spaces >> space & 1;
}

static inline bool call_has_host_buffer(const call_t *call)
{
    return call->input.memory.kind == MEMORY_HOST || call->output.memory.kind == MEMORY_HOST;
}

/* Fills in all that tells which call it is. */
void offer_describe_call(offer_t *offer, const call_t *call);

/*
 * Names the call's buffers, so that other ranks can reach them where they lie, and fills in
 * `access`. Without `may_map`, all data goes through the heap.
 */
shunt_status_t offer_name_buffers(offer_t *offer, const call_t *call, const team_t *team,
                                  const topology_t *topology, const gpu_t *gpu, bool may_map);

/* What the offers of a vote come to. */
typedef struct {
    unsigned traits; /* Those that all ranks have. */
    bool agrees;     /* The ranks make the same call. */
} consensus_t;

consensus_t offers_consensus(const offer_t *const offers[], int ranks, bool is_pairwise);

/* Returns all of an exchange's request that follows from the vote and the topology. */
exchange_request_t offers_request_exchange(const offer_t *const offers[], consensus_t consensus,
                                           const call_t *call, const topology_t *topology);

/* A rank that maps nothing in this call may still have mappings from its work in others. */
void offers_close_invalid_mappings(const offer_t *const offers[], int ranks, const gpu_t *gpu);

/* The most that any rank sends to any other in a pairwise call. It is 0 for other calls. */
size_t offers_longest_flow(const offer_t *const offers[], const call_t *call);

#endif
