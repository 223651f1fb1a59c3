/*
 * What kernels need to read and write buffers that have layouts. They are given addresses as if
 * such a buffer held its packed data, and a table in device memory says where each byte really
 * lies.
 */
#ifndef SHUNT_KERNELS_LAYOUTS_H
#define SHUNT_KERNELS_LAYOUTS_H

#include "base/call.h"
#include "kernels/batch.h"

/* A warp moves a tile of this many rows at a time. */
enum { LAYOUT_TILE_ROWS = 16, LAYOUT_ROW_BYTES = WARP_TILE_BYTES / LAYOUT_TILE_ROWS };

/*
 * For x below 2^32 - 1, x / n is (x + increment) * multiplier >> 32 + shift. That takes a GPU three
 * instructions, and a division twenty.
 */
typedef struct {
    uint32_t multiplier;
    uint16_t increment, shift;
} divisor_t;

divisor_t divisor_of(uint32_t n);

/* After every so many packed bytes, the address jumps by `gap`. An unused level is zeroed. */
typedef struct {
    divisor_t bytes;
    int64_t gap;
} table_level_t;

/* A layout_block_t in a buffer's table. */
typedef struct {
    uint64_t start, end; /* In the packed data. */
    int64_t offset;      /* From the buffer's address. */
    uint64_t nodes;      /* 0 if `levels` describe it. Else its layout's root, and the children. */
    int64_t extent;
    table_level_t levels[STRIDE_LEVELS];
} table_block_t;

/* It is zeroed for memory that holds its data packed. */
typedef struct {
    uint64_t address, table;
    uint32_t block_count;
    float blocks_per_byte;
    uint8_t address_bits;  /* The lowest bits of all addresses, strides and sizes, ORed. */
    uint8_t is_transposed; /* A column of a tile lies in consecutive bytes. */
} buffer_table_t;

/*
 * A flow's packed data is taken for a matrix with rows of `row_bytes`, and cut into tiles. The
 * tiles of LAYOUT_TILE_ROWS rows are a band. With rows as long as a tile's, each tile is
 * consecutive data.
 */
typedef struct {
    buffer_table_t buffers[SPACE_COUNT];
    uint64_t row_bytes;
    uint32_t band_tiles;
} tiling_t;

/* A copy between the heap and a buffer that has a layout. */
typedef struct {
    uint64_t from, to, bytes;
    uint32_t end_tile; /* The copy has the tiles from the previous one's end_tile to this. */
    uint8_t from_space, to_space;
} layout_copy_t;

typedef struct {
    tiling_t tiling;
    uint32_t count;
    layout_copy_t copies[BATCH_MOVES];
} layout_batch_t;

#endif
