/* The argument of the move kernels: a batch of moves, a barrier and a completion flag. */
#ifndef SHUNT_KERNELS_BATCH_H
#define SHUNT_KERNELS_BATCH_H

#include "base/limits.h"

#include <stdint.h>

enum {
    WARP_THREADS = 32,
    BLOCK_THREADS = 512, /* The largest block. */
    BLOCK_WARPS = BLOCK_THREADS / WARP_THREADS,
    BLOCKS_PER_MULTIPROCESSOR = 2,
    VECTOR_BYTES = 16,
    WARP_TILE_BYTES = 2048, /* The bytes that a warp copies in one step of a long move. */
    BATCH_MOVES = MAX_RANKS,
    BATCH_ADDRESSES = 2 * MAX_RANKS + 2,
    BARRIER_BLOCKS = 32, /* The largest grid in a block barrier. It is enough to fill NVLink. */
    SMALL_BATCH_MOVES = 4,
    SMALL_BATCH_ADDRESSES = 20,
};

typedef enum {
    MOVE_UNICAST,
    MOVE_LOAD_REDUCES, /* The single source is a multicast address. */
    /* The single destination is a multicast address, as is a reduction's source. */
    MOVE_MULTICASTS,
} move_kind_t;

/* A move reads `sources` buffers, combines them in order, and writes `destinations` buffers. */
typedef struct {
    uint64_t bytes;
    uint32_t end_warp; /* The move gets the warps from the previous move's end_warp to this one. */
    uint8_t first;     /* The index in `addresses` of its sources, which its destinations follow. */
    uint8_t sources;
    uint8_t destinations;
    uint8_t alignment : 5; /* All its addresses are congruent modulo this power of two, up to 16. */
    uint8_t kind : 3;
} batch_move_t;

typedef struct {
    uint32_t arrived, expected;
    uint32_t padding[6]; /* Each slot has a 32-byte sector to itself. */
} barrier_slot_t;

/* The state of the block barrier. It lies at the same offset in every rank's slab of a segment. */
typedef struct {
    barrier_slot_t slots[BARRIER_BLOCKS];
    uint32_t broken; /* Set when a barrier times out, and never cleared. */
} barrier_state_t;

/* The state of the pairwise barrier, which stream calls use. */
typedef struct {
    barrier_state_t barrier;      /* Only `broken` is used. */
    uint32_t received[MAX_RANKS]; /* Rank r stores here its count of barriers with this rank. */
    uint32_t counts[MAX_RANKS];   /* This rank's count of barriers with rank r. */
} pairwise_state_t;

typedef struct {
    uint64_t words[2];
} rank_set_t;

typedef enum {
    SYNC_NONE,
    SYNC_BLOCKS,   /* Each block waits for the block with the same index on every rank. */
    SYNC_PAIRWISE, /* The last block to finish waits for the last block of each partner. */
} sync_t;

typedef struct {
    uint64_t own;           /* The address of this rank's state, or 0 if there is no barrier. */
    uint64_t first, stride; /* The state of rank r is at first + r * stride. */
    uint64_t multicast;     /* The multicast address of the states, or 0. */
    uint64_t timeout_ns;
    uint64_t alarm;      /* A host word that the kernel sets if the barrier is broken, or 0. */
    rank_set_t partners; /* The other ranks of a pairwise barrier. */
    uint16_t rank, ranks;
    uint8_t syncs;         /* The sync_t with which this batch ends. */
    uint8_t is_aliased;    /* For a pairwise barrier: some move of the call uses multicast. */
    uint8_t failure_value; /* The flag's value if the barrier is broken. */
} barrier_t;

typedef struct {
    uint64_t flag;    /* A host byte in which the kernel stores `flag_value` at its end, or 0. */
    uint64_t counter; /* A zeroed device word that counts finished blocks. */
    uint8_t flag_value;
    uint8_t crosses_gpus; /* Nonzero if a move may write to another GPU. */
    uint32_t move_count;
} batch_header_t;

typedef struct {
    batch_header_t header;
    barrier_t barrier;
    batch_move_t moves[BATCH_MOVES];
    uint64_t addresses[BATCH_ADDRESSES];
} batch_t;

/*
 * Launch time grows with the size of the argument, by over 0.5 microseconds for a batch_t. So each
 * kernel has a small variant that takes this type. It fits most calls, but has no barrier and no
 * multicast.
 */
typedef struct {
    batch_header_t header;
    batch_move_t moves[SMALL_BATCH_MOVES];
    uint64_t addresses[SMALL_BATCH_ADDRESSES];
} small_batch_t;

/*
 * In a bulk kernel each warp owns one stage of shared memory, so a block is a pipeline of depth
 * BLOCK_WARPS. The stages take more than half of an SM's shared memory, so an SM holds one block.
 */
enum {
    STAGE_BYTES = 12 * 1024,
    BULK_SHARED_BYTES = BLOCK_WARPS * STAGE_BYTES,
    BULK_CONTROL_BYTES = 1024, /* A bound on the static shared memory beside the stages. */

    /* Instruction issue limits a reduction, so one loop iteration covers a tile of several rows. */
    ROW_BYTES = WARP_THREADS * VECTOR_BYTES,
    TILE_ROWS = 3,
    TILE_BYTES = TILE_ROWS * ROW_BYTES,
    BULK_SOURCES = STAGE_BYTES / TILE_BYTES, /* A stage must hold a tile of every source. */
};

#endif
