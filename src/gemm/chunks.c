#include "gemm/overlap.h"

#include "base/util.h"

enum { WHOLE = 32, DEFAULT_RATIO = 20, FIRST_WEIGHT = 1 << 20 };
enum { MOST_CHUNKS = 256 };

/* The weights of the chunks from `first` on. */
static uint64_t weight_from(chunking_t chunking, size_t first)
{
    uint64_t total = 0, weight = FIRST_WEIGHT;
    for (size_t chunk = 0; chunk < chunking.chunks;
         chunk++, weight = weight * chunking.ratio / WHOLE)
        total += chunk >= first ? weight : 0;
    return total;
}

/* Whether it is more than a twelfth of the whole, and wide enough to make two of. */
static bool last_is_large(chunking_t chunking, size_t columns)
{
    uint64_t last = weight_from(chunking, chunking.chunks - 1), all = weight_from(chunking, 0);
    return 12 * last > all && columns * last / all >= 2 * (size_t)TILE_COLUMNS;
}

chunking_t chunking_make(double ratio, size_t chunks, size_t widest_shard)
{
    chunking_t chunking = {min_size(max_size(chunks, 1), MOST_CHUNKS), DEFAULT_RATIO};
    if (ratio > 0)
        chunking.ratio = ratio < 1 ? (unsigned)(ratio * WHOLE) + 1 : WHOLE;
    while (chunks == 0 && chunking.chunks < MOST_CHUNKS_BY_DEFAULT &&
           last_is_large(chunking, widest_shard))
        chunking.chunks++;
    return chunking;
}

/* A wide shard is cut at whole tiles of the GEMM. */
static size_t columns_from(chunking_t chunking, size_t columns, size_t chunk)
{
    size_t share = columns * weight_from(chunking, chunk) / max_size(1, weight_from(chunking, 0));
    if (chunk == 0 || columns < 2 * chunking.chunks * TILE_COLUMNS)
        return share;
    size_t left = chunking.chunks - chunk;
    return max_size(round_down(share + TILE_COLUMNS / 2, TILE_COLUMNS), left * TILE_COLUMNS);
}

extent_t chunk_columns(chunking_t chunking, size_t columns, size_t chunk)
{
    size_t from_here = columns_from(chunking, columns, chunk);
    return (extent_t){columns - from_here, from_here - columns_from(chunking, columns, chunk + 1)};
}

/* The GEMM starts after `first` others, when first / ratio shards have arrived. */
int last_gathered_with(int first, int end, double ratio)
{
    int last = first;
    while (last + 1 < end && (last + 1) * ratio <= first)
        last++;
    return last;
}

/* The GEMMs that follow must hide the transfers of this one's shards, and of all later ones. */
int last_scattered_with(int first, int ranks, double ratio)
{
    int last = first;
    while (last + 1 < ranks && (ranks - first) * ratio <= ranks - (last + 1))
        last++;
    return last;
}
