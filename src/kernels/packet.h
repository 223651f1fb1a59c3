/* The argument of the packet kernel, which runs a small stream call without a barrier. */
#ifndef SHUNT_KERNELS_PACKET_H
#define SHUNT_KERNELS_PACKET_H

#include "kernels/batch.h"

enum {
    PACKET_DATA_BYTES = 8,
    PACKET_BYTES = 16,
    PACKET_THREADS = 256, /* Each thread sends one packet to each partner. */
    PACKET_BLOCK_BYTES = PACKET_THREADS * PACKET_DATA_BYTES,
    PACKET_BLOCKS = 32, /* The largest grid. */
};

/* Each block counts its calls with each partner. Both ranks of a pair start from the same count. */
typedef struct {
    uint32_t epochs[PACKET_BLOCKS][MAX_RANKS];
} packet_state_t;

/* The buffers and byte counts that this rank exchanges with one peer, which may be itself. */
typedef struct {
    uint64_t input, output;
    uint32_t sent, expected;
} packet_peer_t;

typedef struct {
    barrier_t barrier;
    uint32_t state_offset, inbox_offset; /* Both are relative to the barrier's state. */
    uint32_t capacity; /* The inbox holds this many data bytes for each sender and epoch parity. */
    uint32_t kernel;   /* A kernel_t. A reduction writes only the output of the rank's own entry. */
    packet_peer_t peers[MAX_RANKS];
} packet_batch_t;

#endif
