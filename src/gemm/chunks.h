/*
 * How a GEMM is cut when each chunk's reduction runs under the next chunk. Each is narrower than
 * the one before by the ratio of communication to multiplying, so that it just hides that one's.
 * The last, whose reduction nothing hides, is then small. It is a pure function of what all ranks
 * share.
 */
#ifndef SHUNT_GEMM_CHUNKS_H
#define SHUNT_GEMM_CHUNKS_H

#include "base/call.h"

typedef struct {
    size_t chunks;
    unsigned ratio; /* In thirty-seconds, so that no rank's rounding can differ. */
} chunking_t;

/* `ratio` is 0 if it is not known, and `chunks` 0 if the caller leaves that open. */
chunking_t chunking_make(double ratio, size_t chunks, size_t widest_shard);

/* Returns a chunk's first column and its number of columns, which may be 0. */
extent_t chunk_columns(chunking_t chunking, size_t columns, size_t chunk);

#endif
