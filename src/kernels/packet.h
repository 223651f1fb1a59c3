/* The argument of the kernel that does a small stream call at once, with no barrier. */
#ifndef SHUNT_KERNELS_PACKET_H
#define SHUNT_KERNELS_PACKET_H

#include "kernels/batch.h"

enum {
    PACKET_DATA_BYTES = 8,
    PACKET_BYTES = 16,
    PACKET_THREADS = 256, /* Each has one packet for each partner. */
    PACKET_BLOCK_BYTES = PACKET_THREADS * PACKET_DATA_BYTES,
    PACKET_BLOCKS = 32, /* At most. */
};

/* How many calls each block has had with each partner. Both start from the same count. */
typedef struct {
    uint32_t epochs[PACKET_BLOCKS][MAX_RANKS];
} packet_state_t;

/* What a rank sends to one other, or to itself, and gets from it. */
typedef struct {
    uint64_t input, output;
    uint32_t sent, expected;
} packet_peer_t;

typedef struct {
    barrier_t barrier;
    /* From the barrier's state. The inbox has `capacity` bytes of data for each parity and rank. */
    uint32_t state_offset, inbox_offset, capacity;
    uint32_t
        kernel; /* A kernel_t. A reduction combines what all peers bring, into the rank's own. */
    packet_peer_t peers[MAX_RANKS];
} packet_batch_t;

#endif
