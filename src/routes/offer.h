/* What a rank tells the others when it votes to offload a call. */
#ifndef SHUNT_ROUTES_OFFER_H
#define SHUNT_ROUTES_OFFER_H

#include "memory/exports.h"
#include "routes/plan.h"
#include "team/board.h"

#include <assert.h>

/* A buffer, by its allocation or its segment. The id is 0 if it is empty or hidden from others. */
typedef struct {
    uint64_t id;
    uint64_t offset;
} buffer_name_t;

/* Facts about a rank that count only if they hold on all. */
enum {
    TRAIT_OFFERS = 1 << 0,     /* On a board the ballot says this. */
    TRAIT_OFF_DEVICE = 1 << 1, /* It has no data on a GPU. */
    TRAIT_NVLS = 1 << 2,       /* It can take this route, and holds its heap's lock if that */
    TRAIT_PEER = 1 << 3,       /* needs it. It offers at most one of peer */
    TRAIT_NCCL = 1 << 4,       /* and nccl. */
    TRAIT_JOINED = 1 << 5,     /* It uses the GPU with which the team's nccl route was set up. */
    TRAIT_DIRECT = 1 << 6,     /* NCCL can take its buffers as they are, */
    TRAIT_REGULAR = 1 << 7,    /* and its portions are equal and in order. */
    TRAIT_ERRORS_END_JOB = 1 << 8,
    TRAIT_COUNT = 9
};

/* What every call needs comes first, and fits in one cache line. */
typedef struct {
    uint64_t signature; /* Of all that MPI requires to be equal on all ranks. */
    uint32_t gpu_serial;
    part_t part;
    uint8_t symmetric_spaces : 2; /* A bit for each buffer that is named by its segment. */
    bool wants_closing : 1;       /* Its buffers are to be unmapped before the call returns. */
    uint16_t traits;
    buffer_name_t buffers[2]; /* By space_t. */
    invalidations_t invalidations;
    uint64_t layout;  /* A hash of where the portions lie in the output. */
    uint64_t balance; /* In an exchange, the ranks' add up to 0 if what is sent is expected. */
    size_t longest_portion;
    CUuuid uuid;
    portion_t portions[MAX_RANKS];
    export_t exports[2];
} offer_t;

/* What follows means nothing on another host. */
#define OFFER_PORTABLE_BYTES offsetof(offer_t, portions)

static inline bool offer_is_symmetric(const offer_t *offer, space_t space)
{
    return offer->symmetric_spaces >> space & 1;
}

static_assert(offsetof(offer_t, invalidations.recent) <= 64, "the common part must fit one line");
static_assert(sizeof(offer_t) <= OFFER_BYTES, "an offer must fit its place on the board");

/* What the offers of a vote come to. */
typedef struct {
    unsigned traits; /* That all have. */
    bool agrees;     /* The ranks make the same call. */
} consensus_t;

/* Fills in all that tells which call it is. */
void offer_describe(offer_t *offer, const call_t *call, int rank, int ranks);

consensus_t offer_consensus(const offer_t *const offers[], int ranks, pattern_t pattern);

/* The most that any rank sends to any other in an exchange. */
size_t offer_longest_portion(const offer_t *const offers[], int ranks, pattern_t pattern);

/* A call that every rank has offered, as one rank sees it. The GPU's context is current. */
typedef struct {
    const call_t *call;
    gpu_t *gpu;
    uint64_t number; /* Of the vote. */
    const struct placement *placement;
    consensus_t consensus;
    const offer_t *offers[MAX_RANKS]; /* Not for the nccl route, whose teams can be larger. */
} job_t;

typedef enum {
    RUN_DONE,
    RUN_STEP_DOWN, /* No buffer was touched. The team has noted why, and the ranks vote again. */
    RUN_FAILED,    /* The output may be half written. */
    RUN_ILLEGAL,   /* The program is at fault. No buffer was touched. */
} run_result_t;

#endif
