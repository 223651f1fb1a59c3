/* The argument of every kernel: some moves, and whom to tell when they are done. */
#ifndef SHUNT_KERNELS_BATCH_H
#define SHUNT_KERNELS_BATCH_H

#include "base/limits.h"

#include <stdint.h>

enum {
    WARP_THREADS = 32,
    BLOCK_THREADS = 512, /* At most. */
    BLOCK_WARPS = BLOCK_THREADS / WARP_THREADS,
    BLOCKS_PER_MULTIPROCESSOR = 2,
    VECTOR_BYTES = 16,
    WARP_TILE_BYTES = 2048, /* What a warp copies at once in a long move. */
    BATCH_MOVES = 16,
    BATCH_ADDRESSES = 2 * MAX_RANKS,
    BARRIER_BLOCKS = 32, /* At most. Few blocks are enough to fill an NVLink. */
    SMALL_BATCH_MOVES = 4,
    SMALL_BATCH_ADDRESSES = 20,
};

typedef enum {
    MOVE_UNICAST,
    MOVE_LOAD_REDUCES, /* Its one source is a multicast address. */
    MOVE_MULTICASTS,   /* Its one destination is, and so is the source of a reduction. */
} move_kind_t;

/* Reads `sources` buffers, combines them in order, and writes `destinations` buffers. */
typedef struct {
    uint64_t bytes;
    uint32_t end_warp; /* The move is the work of the warps from the previous move's end to this. */
    uint8_t first;     /* Where its sources, then its destinations, start in `addresses`. */
    uint8_t sources;
    uint8_t destinations;
    uint8_t alignment : 5; /* The largest power of two, up to 16, modulo which all of them agree. */
    uint8_t kind : 3;
} batch_move_t;

typedef struct {
    uint32_t arrived, expected;
    uint32_t padding[6]; /* To a sector of its own. */
} barrier_slot_t;

/* At the same offset of each rank's slab of a segment. */
typedef struct {
    barrier_slot_t slots[BARRIER_BLOCKS];
    uint32_t broken; /* For good, once a barrier has timed out. */
} barrier_state_t;

/* For stream calls, whose barrier is a meeting. */
typedef struct {
    barrier_state_t barrier; /* Only `broken` is used. */
    uint32_t
        heard[MAX_RANKS]; /* Each rank's count of its meetings with this one, which it stores. */
    uint32_t counts[MAX_RANKS]; /* This rank's. */
} pairwise_state_t;

typedef struct {
    uint64_t words[2];
} rank_set_t;

typedef enum {
    SYNC_NONE,
    SYNC_BLOCKS,   /* Each block waits for that of the same index on all ranks. */
    SYNC_PAIRWISE, /* The last block to finish waits for those of its partners. */
} sync_t;

typedef struct {
    uint64_t own;           /* This rank's state; 0 if the kernel has no part in a barrier. */
    uint64_t first, stride; /* Every rank's. */
    uint64_t multicast;     /* All of them at once, or 0. */
    uint64_t timeout_ns;
    uint64_t alarm;      /* A word of host memory that is set if the barrier is broken, or 0. */
    rank_set_t partners; /* In a meeting. */
    uint16_t rank, ranks;
    uint8_t syncs;        /* How this batch ends: a sync_t. */
    uint8_t is_aliased;   /* In a meeting: the call has moves on a multicast view. */
    uint8_t failure_bits; /* Set in the flag's value if the barrier is broken. */
} barrier_t;

typedef struct {
    uint64_t flag; /* A word of host memory that gets `flag_value` at the end, or 0. */
    uint64_t flag_value;
    uint64_t counter;      /* A zeroed device word for counting finished blocks. */
    uint32_t crosses_gpus; /* Whether a move may write to another GPU. */
    uint32_t move_count;
} batch_header_t;

typedef struct {
    batch_header_t header;
    barrier_t barrier;
    batch_move_t moves[BATCH_MOVES];
    uint64_t addresses[BATCH_ADDRESSES];
} batch_t;

/*
 * A launch takes longer the larger its argument is, by 0.5 microseconds for a batch_t. So every
 * kernel has a twin that takes this, which holds most calls but has no barrier and no multicast.
 */
typedef struct {
    batch_header_t header;
    batch_move_t moves[SMALL_BATCH_MOVES];
    uint64_t addresses[SMALL_BATCH_ADDRESSES];
} small_batch_t;

#endif
