/*
 * Reads and writes buffers that have layouts. Every tile passes through its warp's shared memory,
 * so each end of a copy picks its own word size, and goes by rows or by columns, whichever
 * coalesces.
 */
#ifndef SHUNT_KERNELS_LAYOUTS_CUH
#define SHUNT_KERNELS_LAYOUTS_CUH

#include "kernels/layouts.h"
#include "kernels/packing.cuh"

DEVICE unsigned warp_lane()
{
    return thread_index() % WARP_THREADS;
}

/* Returns the block that holds the packed byte at `position`. */
DEVICE table_block_t find_block(const buffer_table_t &buffer, uint64_t position)
{
    if (!buffer.table)
        return {0, UINT64_MAX, 0, 0, 0, {}};
    const auto address = [&](uint32_t index) {
        return buffer.table + index * sizeof(table_block_t);
    };
    return load_struct<table_block_t>(
        address(find_by_start(0, buffer.block_count, position, [&](uint32_t index) {
            return load<uint64_t>(address(index) + offsetof(table_block_t, start));
        })));
}

/*
 * A block that has levels is shorter than 2^32 bytes. Then (position + 1) * reciprocal / 2^64 is
 * the exact quotient, and takes two multiplications where a division takes dozens.
 */
DEVICE uint64_t strided_offset(const table_block_t &block, uint64_t position)
{
    const uint64_t next = uint32_t(position) + 1U;
    UNROLLED
    for (const table_level_t &level : block.levels) {
        const uint64_t low = next * uint32_t(level.reciprocal) >> 32U;
        position += ((low + next * (level.reciprocal >> 32U)) >> 32U) * uint64_t(level.gap);
    }
    return uint64_t(block.offset) + position;
}

/* Returns where the byte lies that would be at `packed`, if the buffer held its packed data. */
DEVICE uint64_t locate(const buffer_table_t &buffer, uint64_t packed)
{
    const table_block_t block = find_block(buffer, packed - buffer.address);
    const uint64_t position = packed - buffer.address - block.start;
    if (!block.nodes)
        return buffer.address + strided_offset(block, position);
    const Children children = {block.nodes + sizeof(layout_node_t), nullptr};
    return buffer.address + uint64_t(block.offset) +
           unpacked_offset(load_struct<layout_node_t>(block.nodes), children, block.extent,
                           position);
}

/* Returns the widest word, of up to `most` bytes, that divides `bits` and suits the buffer. */
DEVICE unsigned word_bytes(const buffer_table_t &buffer, uint64_t bits, unsigned most)
{
    const unsigned all = unsigned(bits) | buffer.address_bits | most;
    return all & -all;
}

/* These two move one word of up to 8 bytes, at the low end of a number. */
DEVICE uint64_t load_word(uint64_t address, unsigned bytes)
{
    return bytes == 8   ? load<U64>(address)
           : bytes == 4 ? load<U32>(address)
           : bytes == 2 ? load<U16>(address)
                        : load<U8>(address);
}

DEVICE void store_word(uint64_t address, unsigned bytes, uint64_t word)
{
    if (bytes == 8)
        store(address, U64(word));
    else if (bytes == 4)
        store(address, U32(word));
    else if (bytes == 2)
        store(address, U16(word));
    else
        store(address, U8(word));
}

/* Gathers up to 16 packed bytes, a word at a time. The rest read as 0. */
DEVICE uint4 gather_vector(const buffer_table_t &buffer, uint64_t packed, unsigned bytes)
{
    const unsigned size = word_bytes(buffer, packed | bytes, sizeof(uint64_t));
    uint64_t low = 0, high = 0;
    ROLLED
    for (unsigned at = 0; at < bytes; at += size) {
        const uint64_t word = load_word(locate(buffer, packed + at), size) << at % 8 * 8;
        low |= at < 8 ? word : 0;
        high |= at < 8 ? 0 : word;
    }
    return {U32(low), U32(low >> 32U), U32(high), U32(high >> 32U)};
}

DEVICE void scatter_vector(const buffer_table_t &buffer, uint64_t packed, unsigned bytes,
                           uint4 data)
{
    const unsigned size = word_bytes(buffer, packed | bytes, sizeof(uint64_t));
    const uint64_t low = uint64_t{data.y} << 32U | data.x, high = uint64_t{data.w} << 32U | data.z;
    ROLLED
    for (unsigned at = 0; at < bytes; at += size)
        store_word(locate(buffer, packed + at), size, (at < 8 ? low : high) >> at % 8 * 8);
}

/* The part of a flow's packed data that a warp moves at once. */
struct Tile {
    uint64_t first; /* The offset of its first row in the flow. */
    uint64_t pitch; /* That of each further row from the one before. */
    uint64_t left;  /* The bytes of the flow from `first` on, or 0 if the tile is empty. */
    unsigned width;
};

DEVICE Tile tile_number(const tiling_t &tiling, uint32_t number, uint64_t bytes)
{
    const uint64_t band = number / tiling.band_tiles;
    const uint64_t column = uint64_t{number % tiling.band_tiles} * LAYOUT_ROW_BYTES;
    const uint64_t first = band * LAYOUT_TILE_ROWS * tiling.row_bytes + column;
    const uint64_t width = tiling.row_bytes - column;
    return {first, tiling.row_bytes, first < bytes ? bytes - first : 0,
            width < LAYOUT_ROW_BYTES ? unsigned(width) : unsigned{LAYOUT_ROW_BYTES}};
}

/* A word of a tile. */
struct Cell {
    unsigned row, column; /* The column is in bytes. */

    DEVICE uint64_t offset(const Tile &tile) const
    {
        return row * tile.pitch + column;
    }

    DEVICE bool is_in(const Tile &tile) const
    {
        return column < tile.width && offset(tile) < tile.left;
    }

    /* A vector of padding after each row spreads a column over the banks. */
    DEVICE unsigned char *shared() const
    {
        constexpr unsigned pitch = LAYOUT_ROW_BYTES + VECTOR_BYTES;
        return warp_shared_memory<BLOCK_WARPS, LAYOUT_TILE_ROWS * pitch>() + (row * pitch + column);
    }
};

DEVICE Cell cell_number(unsigned number, unsigned word_bytes, bool by_columns)
{
    const unsigned at = number * word_bytes;
    return by_columns ? Cell{number % LAYOUT_TILE_ROWS, number / LAYOUT_TILE_ROWS * word_bytes}
                      : Cell{at / LAYOUT_ROW_BYTES, at % LAYOUT_ROW_BYTES};
}

template <class Word>
DEVICE Word &shared_word(Cell cell)
{
    return *reinterpret_cast<Word *>(cell.shared());
}

enum Direction { TO_SHARED, FROM_SHARED };

/*
 * Moves the tile's words between shared memory and address(cell), with many loads in flight. If
 * IS_ONCE, the caches evict them first.
 */
template <class Word, Direction DIRECTION, bool IS_ONCE, class Address>
DEVICE void move_words(const Tile &tile, bool by_columns, const Address &address)
{
    constexpr unsigned count = WARP_TILE_BYTES / sizeof(Word), batch = sizeof(Word) > 8 ? 4 : 8;
    ROLLED
    for (unsigned first = warp_lane(); first < count; first += batch * WARP_THREADS) {
        Word words[batch] = {};
        UNROLLED
        for (unsigned i = 0; i < batch; i++) {
            const Cell cell = cell_number(first + i * WARP_THREADS, sizeof(Word), by_columns);
            if (!cell.is_in(tile))
                continue;
            if (DIRECTION == TO_SHARED)
                words[i] = IS_ONCE ? load_once<Word>(address(cell)) : load<Word>(address(cell));
            else if (IS_ONCE)
                store_once(address(cell), shared_word<Word>(cell));
            else
                store(address(cell), shared_word<Word>(cell));
        }
        UNROLLED
        for (unsigned i = 0; i < batch && DIRECTION == TO_SHARED; i++)
            shared_word<Word>(cell_number(first + i * WARP_THREADS, sizeof(Word), by_columns)) =
                words[i];
    }
}

/* A slot holds a tile's rows end to end. */
template <Direction DIRECTION>
DEVICE void move_slot(const Tile &tile, uint64_t slot)
{
    move_words<uint4, DIRECTION, false>(
        tile, false, [&](Cell cell) { return slot + (cell.row * LAYOUT_ROW_BYTES + cell.column); });
}

/* The way for narrow words, irregular layouts, and tiles that go on into another block. */
template <Direction DIRECTION>
DEVICE void move_word_by_word(const Tile &tile, const buffer_table_t &buffer, uint64_t packed,
                              unsigned size)
{
    ROLLED
    for (unsigned number = warp_lane(); number * size < WARP_TILE_BYTES; number += WARP_THREADS) {
        const Cell cell = cell_number(number, size, buffer.is_transposed);
        if (!cell.is_in(tile))
            continue;
        const uint64_t address = locate(buffer, packed + cell.offset(tile));
        if (DIRECTION == FROM_SHARED) {
            store_word(address, size,
                       shared_word<U64>({cell.row, cell.column & ~7U}) >> cell.column % 8 * 8);
            continue;
        }
        const uint64_t word = load_word(address, size);
        ROLLED
        for (unsigned byte = 0; byte < size; byte++)
            cell.shared()[byte] = U8(word >> 8 * byte);
    }
}

/* Moves a tile of the flow that would begin at `flow`, if the buffer held its packed data. */
template <Direction DIRECTION>
DEVICE void move_tile(const Tile &tile, const buffer_table_t &buffer, uint64_t flow)
{
    const uint64_t packed = flow + tile.first, position = packed - buffer.address;
    const unsigned size = word_bytes(buffer, packed | tile.pitch | tile.left, VECTOR_BYTES);
    const table_block_t block = find_block(buffer, position);
    const uint64_t span = (LAYOUT_TILE_ROWS - 1) * tile.pitch + tile.width;
    const auto address = [&](Cell cell) {
        return buffer.address + strided_offset(block, position - block.start + cell.offset(tile));
    };
    if (block.nodes || size < 4 || (span < tile.left ? span : tile.left) > block.end - position)
        move_word_by_word<DIRECTION>(tile, buffer, packed, size < 8 ? size : 8);
    else if (size == 16)
        move_words<uint4, DIRECTION, true>(tile, buffer.is_transposed, address);
    else if (size == 8)
        move_words<U64, DIRECTION, true>(tile, buffer.is_transposed, address);
    else
        move_words<U32, DIRECTION, true>(tile, buffer.is_transposed, address);
}

/* The grid's warps take the batch's tiles in turn. */
static DEVICE void run_layout_copies(const layout_batch_t &batch)
{
    const unsigned warps = thread_count() / WARP_THREADS;
    uint32_t number = block_index() * warps + thread_index() / WARP_THREADS, first = 0;
    ROLLED
    for (unsigned index = 0; index < batch.count; first = batch.copies[index++].end_tile) {
        const layout_copy_t &copy = batch.copies[index];
        ROLLED
        for (; number < copy.end_tile; number += block_count() * warps) {
            const Tile tile = tile_number(batch.tiling, number - first, copy.bytes);
            if (tile.left == 0)
                continue;
            move_tile<TO_SHARED>(tile, batch.tiling.buffers[copy.from_space], copy.from);
            warp_sync(); /* Orders the warp's stores to shared memory before its loads. */
            move_tile<FROM_SHARED>(tile, batch.tiling.buffers[copy.to_space], copy.to);
            warp_sync(); /* Orders those loads before the next tile's stores. */
        }
    }
}

#endif
