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

/* Returns how much of a flow of `bytes` lies in the `most` bytes from `offset`. */
DEVICE unsigned bytes_in(uint64_t offset, unsigned most, uint64_t bytes)
{
    return offset >= bytes ? 0 : bytes - offset < most ? unsigned(bytes - offset) : most;
}

/*
 * Returns the block that holds the packed byte at `position`. Each probe is a trip to L2, so the
 * search begins where that would be if all blocks were equally long.
 */
DEVICE table_block_t find_block(const buffer_table_t &buffer, uint64_t position)
{
    if (!buffer.table)
        return {0, UINT64_MAX, 0, 0, 0, {}};
    uint32_t first = 0, last = buffer.block_count - 1;
    const auto guess = uint32_t(float(position + 1) * buffer.blocks_per_byte);
    ROLLED
    for (uint32_t index = guess < last ? guess : last;; index = (first + last) / 2) {
        const auto block = load_struct<table_block_t>(buffer.table + index * sizeof(table_block_t));
        if (position < block.start && index > first)
            last = index - 1;
        else if (position >= block.end && index < last)
            first = index + 1;
        else
            return block;
    }
}

/* Returns the level's gaps before a position in its block. */
DEVICE uint64_t gaps_before(const table_level_t &level, uint32_t position)
{
    const divisor_t &n = level.bytes;
    const uint32_t count = multiply_high(position + n.increment, n.multiplier) >> n.shift;
    return count * uint64_t(level.gap);
}

/* Returns where the byte lies that would be at `packed`, if the buffer held its packed data. */
DEVICE uint64_t locate(const buffer_table_t &buffer, uint64_t packed)
{
    const table_block_t block = find_block(buffer, packed - buffer.address);
    const uint64_t position = packed - buffer.address - block.start;
    uint64_t address = buffer.address + uint64_t(block.offset);
    if (block.nodes)
        return address + unpacked_offset(load_struct<layout_node_t>(block.nodes),
                                         {block.nodes + sizeof(layout_node_t), nullptr},
                                         block.extent, position);
    UNROLLED
    for (const table_level_t &level : block.levels)
        address += gaps_before(level, uint32_t(position));
    return address + position;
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
    const unsigned size = word_bytes(buffer, packed | bytes, VECTOR_BYTES);
    uint64_t low = 0, high = 0;
    ROLLED
    for (unsigned at = 0; at < bytes; at += size) {
        const uint64_t address = locate(buffer, packed + at);
        if (size == VECTOR_BYTES)
            return load<uint4>(address);
        const uint64_t word = load_word(address, size) << at % 8 * 8;
        low |= at < 8 ? word : 0;
        high |= at < 8 ? 0 : word;
    }
    return {U32(low), U32(low >> 32U), U32(high), U32(high >> 32U)};
}

DEVICE void scatter_vector(const buffer_table_t &buffer, uint64_t packed, unsigned bytes,
                           uint4 data)
{
    const unsigned size = word_bytes(buffer, packed | bytes, VECTOR_BYTES);
    const uint64_t low = uint64_t{data.y} << 32U | data.x, high = uint64_t{data.w} << 32U | data.z;
    ROLLED
    for (unsigned at = 0; at < bytes; at += size) {
        const uint64_t address = locate(buffer, packed + at);
        if (size == VECTOR_BYTES)
            store(address, data);
        else
            store_word(address, size, (at < 8 ? low : high) >> at % 8 * 8);
    }
}

/*
 * The part of a flow's packed data that a warp moves at once. Its rows are those of a block that
 * has levels, or else short, so offsets within it have 32 bits.
 */
struct Tile {
    uint64_t first; /* The offset of its first row in the flow. */
    uint32_t pitch; /* That of each further row from the one before. */
    uint32_t span;  /* From `first` to the end of its data, or 0 if it is empty. */
    unsigned width;
};

DEVICE Tile tile_number(const tiling_t &tiling, uint32_t number, uint64_t bytes)
{
    const auto pitch = uint32_t(tiling.row_bytes);
    const uint32_t band = tiling.band_tiles == 1 ? number : number / tiling.band_tiles;
    const uint32_t column = (number - band * tiling.band_tiles) * LAYOUT_ROW_BYTES;
    const uint64_t first = uint64_t{band} * LAYOUT_TILE_ROWS * pitch + column;
    const unsigned width =
        pitch - column < LAYOUT_ROW_BYTES ? pitch - column : unsigned{LAYOUT_ROW_BYTES};
    return {first, pitch, bytes_in(first, (LAYOUT_TILE_ROWS - 1) * pitch + width, bytes), width};
}

/* A vector of padding after each row spreads a column over the banks. */
enum { SHARED_ROW_BYTES = LAYOUT_ROW_BYTES + VECTOR_BYTES };

struct alignas(VECTOR_BYTES) WarpMemory {
    unsigned char tile[LAYOUT_TILE_ROWS * SHARED_ROW_BYTES];
    table_block_t blocks[SPACE_COUNT]; /* The one that the warp has used last, in each buffer. */
};

DEVICE WarpMemory &warp_memory()
{
    return *reinterpret_cast<WarpMemory *>(warp_shared_memory<BLOCK_WARPS, sizeof(WarpMemory)>());
}

/* A warp calls this before its first tile. */
DEVICE void forget_blocks()
{
    if (warp_lane() < SPACE_COUNT)
        warp_memory().blocks[warp_lane()].start = warp_memory().blocks[warp_lane()].end = 0;
    warp_sync(); /* Orders those stores before the warp's loads. */
}

/* find_block() for a whole warp. L1 would not keep the table, since every acquire empties it. */
DEVICE const table_block_t &warp_find_block(const tiling_t &tiling, unsigned space,
                                            uint64_t position)
{
    table_block_t &block = warp_memory().blocks[space];
    if (position >= block.start && position < block.end)
        return block;
    warp_sync(); /* Orders the warp's loads of the old block before the store. */
    if (warp_lane() == 0)
        block = find_block(tiling.buffers[space], position);
    warp_sync(); /* Orders that store before the warp's loads. */
    return block;
}

/* A word of a tile. */
struct Cell {
    unsigned row, column; /* The column is in bytes. */

    DEVICE uint32_t offset(uint32_t pitch) const
    {
        return row * pitch + column;
    }

    DEVICE bool is_in(const Tile &tile) const
    {
        return column < tile.width && offset(tile.pitch) < tile.span;
    }

    DEVICE unsigned char *shared() const
    {
        return warp_memory().tile + offset(SHARED_ROW_BYTES);
    }
};

DEVICE Cell cell_number(unsigned number, unsigned word_bytes, bool by_columns)
{
    const unsigned at = number * word_bytes;
    return by_columns ? Cell{number % LAYOUT_TILE_ROWS, number / LAYOUT_TILE_ROWS * word_bytes}
                      : Cell{at / LAYOUT_ROW_BYTES, at % LAYOUT_ROW_BYTES};
}

template <class Word>
DEVICE Word &word_at(unsigned char *shared)
{
    return *reinterpret_cast<Word *>(shared);
}

/*
 * Words of a tile that a thread has in flight together. They lie evenly spaced in one row or one
 * column, so each costs an addition, and those within the tile come first.
 */
template <class Word>
struct Cells {
    static constexpr unsigned COUNT = sizeof(Word) > 8 ? 4 : 8;
    Cell first, step;

    /* `number` is that of the first, as in cell_number(). */
    DEVICE Cells(unsigned number, bool by_columns)
        : first(cell_number(number, sizeof(Word), by_columns)),
          step(cell_number(WARP_THREADS, sizeof(Word), by_columns))
    {
    }

    DEVICE uint32_t offset(unsigned i, uint32_t pitch) const
    {
        return first.offset(pitch) + i * step.offset(pitch);
    }

    /* Those whose offsets are below this are within the tile. */
    DEVICE uint32_t end(const Tile &tile) const
    {
        const uint32_t row_end = first.row * tile.pitch + tile.width;
        if (step.row == 0)
            return row_end < tile.span ? row_end : tile.span;
        return first.column < tile.width ? tile.span : 0;
    }
};

enum Direction { TO_SHARED, FROM_SHARED };

/* Moves words between shared memory and `base` plus their offsets. If IS_ONCE, the caches evict
 * them first. Given an array of whole addresses, the compiler of CUDA 13.0 never ends. */
template <Direction DIRECTION, bool IS_ONCE, class Word>
DEVICE void move_cells(const Tile &tile, const Cells<Word> &cells, uint64_t base,
                       const uint64_t (&offsets)[Cells<Word>::COUNT])
{
    const uint32_t end = cells.end(tile);
    const auto shared = [&](unsigned i) -> Word & {
        return word_at<Word>(warp_memory().tile + cells.offset(i, SHARED_ROW_BYTES));
    };
    Word words[Cells<Word>::COUNT] = {};
    UNROLLED
    for (unsigned i = 0; i < Cells<Word>::COUNT; i++) {
        if (DIRECTION == FROM_SHARED)
            words[i] = shared(i);
        else if (cells.offset(i, tile.pitch) < end)
            words[i] = IS_ONCE ? load_once<Word>(base + offsets[i]) : load<Word>(base + offsets[i]);
    }
    UNROLLED
    for (unsigned i = 0; i < Cells<Word>::COUNT; i++) {
        if (DIRECTION == TO_SHARED)
            shared(i) = words[i];
        else if (cells.offset(i, tile.pitch) < end && IS_ONCE)
            store_once(base + offsets[i], words[i]);
        else if (cells.offset(i, tile.pitch) < end)
            store(base + offsets[i], words[i]);
    }
}

/* A slot holds a tile's rows end to end. */
template <Direction DIRECTION>
DEVICE void move_slot(const Tile &tile, uint64_t slot)
{
    const Cells<uint4> cells(warp_lane(), false);
    uint64_t offsets[Cells<uint4>::COUNT];
    UNROLLED
    for (unsigned i = 0; i < Cells<uint4>::COUNT; i++)
        offsets[i] = i * uint64_t{ROW_BYTES};
    move_cells<DIRECTION, false>(tile, cells, slot + warp_lane() * uint64_t{VECTOR_BYTES}, offsets);
}

/* Moves a tile that begins at `position` in a block that has only levels, and ends within it. */
template <Direction DIRECTION, class Word>
DEVICE void move_strided(const Tile &tile, const buffer_table_t &buffer, const table_block_t &block,
                         uint64_t position)
{
    constexpr unsigned count = Cells<Word>::COUNT, words = WARP_TILE_BYTES / sizeof(Word);
    const uint64_t start = buffer.address + uint64_t(block.offset) + position;
    ROLLED
    for (unsigned done = 0; done < words; done += count * WARP_THREADS) {
        const Cells<Word> cells(done + warp_lane(), buffer.is_transposed);
        uint64_t offsets[count];
        UNROLLED
        for (unsigned i = 0; i < count; i++)
            offsets[i] = cells.offset(i, tile.pitch);
        UNROLLED
        for (unsigned n = 0; n < STRIDE_LEVELS && block.levels[n].bytes.multiplier; n++) {
            const table_level_t level = block.levels[n];
            UNROLLED
            for (unsigned i = 0; i < count; i++)
                offsets[i] += gaps_before(level, uint32_t(position) + cells.offset(i, tile.pitch));
        }
        move_cells<DIRECTION, true>(tile, cells, start, offsets);
    }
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
        const uint64_t address = locate(buffer, packed + cell.offset(tile.pitch));
        if (DIRECTION == FROM_SHARED) {
            const Cell aligned = {cell.row, cell.column & ~7U};
            store_word(address, size, word_at<U64>(aligned.shared()) >> cell.column % 8 * 8);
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
DEVICE void move_tile(const Tile &tile, const tiling_t &tiling, unsigned space, uint64_t flow)
{
    const buffer_table_t &buffer = tiling.buffers[space];
    const uint64_t packed = flow + tile.first, position = packed - buffer.address;
    const unsigned size = word_bytes(buffer, packed | tile.pitch | tile.span, VECTOR_BYTES);
    const table_block_t &block = warp_find_block(tiling, space, position);
    if (block.nodes || size < 4 || tile.span > block.end - position)
        move_word_by_word<DIRECTION>(tile, buffer, packed, size < 8 ? size : 8);
    else if (size == 16)
        move_strided<DIRECTION, uint4>(tile, buffer, block, position - block.start);
    else if (size == 8)
        move_strided<DIRECTION, U64>(tile, buffer, block, position - block.start);
    else
        move_strided<DIRECTION, U32>(tile, buffer, block, position - block.start);
}

/* The grid's warps take the batch's tiles in turn. */
static DEVICE void run_layout_copies(const layout_batch_t &batch)
{
    const unsigned warps = thread_count() / WARP_THREADS;
    uint32_t number = block_index() * warps + thread_index() / WARP_THREADS, first = 0;
    forget_blocks();
    ROLLED
    for (unsigned index = 0; index < batch.count; first = batch.copies[index++].end_tile) {
        const layout_copy_t &copy = batch.copies[index];
        ROLLED
        for (; number < copy.end_tile; number += block_count() * warps) {
            const Tile tile = tile_number(batch.tiling, number - first, copy.bytes);
            if (tile.span == 0)
                continue;
            move_tile<TO_SHARED>(tile, batch.tiling, copy.from_space, copy.from);
            warp_sync(); /* Orders the warp's stores to shared memory before its loads. */
            move_tile<FROM_SHARED>(tile, batch.tiling, copy.to_space, copy.to);
            warp_sync(); /* Orders those loads before the next tile's stores. */
        }
    }
}

#endif
