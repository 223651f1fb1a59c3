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
    BATCH_MOVES = 16,
    BATCH_ADDRESSES = 2 * MAX_RANKS,
    SMALL_BATCH_MOVES = 4,
    SMALL_BATCH_ADDRESSES = 20,
};

/* Reads `sources` buffers, combines them in order, and writes `destinations` buffers. */
typedef struct {
    uint64_t bytes;
    uint16_t end_warp; /* The move is the work of the warps from the previous move's end to this. */
    uint8_t first;     /* Where its sources, then its destinations, start in `addresses`. */
    uint8_t sources;
    uint8_t destinations;
    uint8_t alignment; /* The largest power of two, up to 16, modulo which its addresses agree. */
} batch_move_t;

typedef struct {
    uint64_t flag; /* A word of host memory that gets `flag_value` at the end, or 0. */
    uint64_t flag_value;
    uint64_t counter;      /* A zeroed device word for counting finished blocks. */
    uint32_t crosses_gpus; /* Whether a move may write to another GPU. */
    uint32_t move_count;
} batch_header_t;

typedef struct {
    batch_header_t header;
    batch_move_t moves[BATCH_MOVES];
    uint64_t addresses[BATCH_ADDRESSES];
} batch_t;

/*
 * A launch takes longer the larger its argument is, by 0.5 microseconds for a batch_t. So every
 * kernel has a twin that takes this, which holds most calls.
 */
typedef struct {
    batch_header_t header;
    batch_move_t moves[SMALL_BATCH_MOVES];
    uint64_t addresses[SMALL_BATCH_ADDRESSES];
} small_batch_t;

#endif
