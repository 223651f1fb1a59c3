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

/* What every call needs comes first, and fits in one cache line. */
typedef struct {
    uint64_t signature; /* Of all that MPI requires to be equal on all ranks. */
    uint32_t gpu_serial;
    part_t part;
    uint8_t symmetric_spaces; /* A bit for each buffer that is named by its segment. */
    bool wants_closing : 1;   /* Its buffers are to be unmapped before the call returns. */
    bool wants_nvls : 1, allows_peer : 1; /* It holds its heap's lock if they need that. */
    buffer_name_t buffers[2];             /* By space_t. */
    withdrawals_t withdrawals;
    uint64_t layout; /* A hash of `piece_offsets`. */
    CUuuid uuid;
    size_t piece_offsets[MAX_RANKS];
    export_t exports[2];
} offer_t;

/* What follows means nothing on another host. */
#define OFFER_PORTABLE_BYTES offsetof(offer_t, piece_offsets)

static inline bool offer_is_symmetric(const offer_t *offer, space_t space)
{
    return offer->symmetric_spaces >> space & 1;
}

static_assert(offsetof(offer_t, withdrawals.recent) <= 64, "the common part must fit one line");
static_assert(sizeof(offer_t) <= OFFER_BYTES, "an offer must fit its place on the board");

/* A call that every rank has offered, as one rank sees it. The GPU's context is current. */
typedef struct {
    const call_t *call;
    gpu_t *gpu;
    uint64_t number; /* Of the vote. */
    const struct placement *placement;
    const offer_t *offers[MAX_RANKS];
} job_t;

typedef enum {
    RUN_DONE,
    RUN_STEP_DOWN, /* No buffer was touched. The route has noted why, and the ranks vote again. */
    RUN_FAILED,    /* The output may be half written. */
} run_result_t;

#endif
