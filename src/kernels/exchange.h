/*
 * The argument of the two kernels with which every rank reads and writes its own buffers, and meets
 * the others only in the heap: packets for a small call, and a pipeline for a large one.
 */
#ifndef SHUNT_KERNELS_EXCHANGE_H
#define SHUNT_KERNELS_EXCHANGE_H

#include "kernels/layouts.h"

enum {
    PACKET_DATA_BYTES = 8,
    PACKET_BYTES = 16,
    PACKET_BLOCK_BYTES = 2048, /* A block sends this much to each partner. */
    PACKET_BLOCKS = 32,        /* The largest grid. */

    /* A lane is an independent pipeline, with slots and barriers of its own. One block runs it. */
    MAX_LANES = 128,
    ALL_BYTES = 0xffff, /* The data_mask of elements that have no padding. */
};

/* What the kernels keep in every rank's heap. The inbox of the packets follows it. */
typedef struct {
    uint32_t epochs[PACKET_BLOCKS][MAX_RANKS]; /* A block's count of calls with rank r. */
    uint32_t received[MAX_LANES][MAX_RANKS];   /* Rank r stores here its count of barriers. */
    uint32_t counts[MAX_LANES][MAX_RANKS];     /* A lane's count of barriers with rank r. */
    uint32_t paused[MAX_LANES]; /* By block: 1 + the step in whose wait it has paused, or 0. */
} exchange_state_t;

/* These offsets count from the barrier's state. */
enum {
    EXCHANGE_STATE = (32 << 10) - 256,
    EXCHANGE_INBOX = (128 << 10) - 256,
};

/*
 * Some bytes of this rank's input and output. With packets, and in a pairwise call, entry r is what
 * goes to rank r and what comes from it. Otherwise it is this rank's part in the flow that rank r
 * combines.
 */
typedef struct {
    uint64_t input, output;
    uint64_t sent, expected;
} exchange_entry_t;

/* In a step, a lane moves one chunk of each flow. See pipeline.cuh for the stages. */
typedef struct {
    uint64_t combined;   /* The length of the flow that this rank combines. */
    uint32_t slots;      /* Their offset from the barrier's state. */
    uint32_t chunk;      /* A power of two, and at least WARP_TILE_BYTES. */
    uint8_t chunk_shift; /* Its logarithm. */
    uint16_t lanes;
    uint8_t first_entry, entry_count; /* The entries that may be in use. */
    uint8_t source;                   /* In a copy, the rank whose data this one combines. */
    uint8_t combine_delay;            /* The steps by which that stage follows the copy in. */
    uint8_t last_delay;               /* The same for the last stage. */
    uint8_t is_pairwise;
    uint8_t publishes;       /* Other ranks receive what this one combines. */
    uint8_t ends_in_barrier; /* No peer reads this rank's slots once its kernel has ended. */
} pipeline_shape_t;

typedef struct {
    batch_header_t header;
    barrier_t barrier;  /* Its `partners` are ranks of the team. */
    uint64_t longest;   /* The longest flow that this rank knows of. */
    uint16_t kernel;    /* A kernel_t. */
    uint16_t data_mask; /* A bit for each byte of a vector that is not padding. */
    uint8_t rank;
    uint8_t sources; /* A reduction on this rank combines the ranks below this. */
    /*
     * A vote precedes the call. Then all ranks know `longest`, partners are so in every block, and
     * the state is zero before and after the call, so that any team can use the heap next.
     */
    uint8_t is_voted;
    /*
     * With `may_pause`, a block whose wait fails notes where it is, and ends without counting
     * towards the flag. The host then launches the grid again with `resumes`, or else fails the
     * call.
     */
    uint8_t may_pause, resumes;
    uint8_t has_common_size; /* All ranks know `longest`. */
    uint8_t width_shift;     /* A block has up to 2^width_shift vectors of packets for each rank. */
    uint32_t capacity;       /* The inbox holds this many data bytes for each sender and parity. */
    pipeline_shape_t pipeline;
    tiling_t
        tiling; /* If some rank has a layout. The pipeline's `longest` then counts whole tiles. */
    uint8_t heaps[MAX_RANKS]; /* Each rank's slot of the segment. */
    exchange_entry_t entries[MAX_RANKS];
} exchange_t;

#endif
