/* Cuts flows into the tiles of layouts.cuh, and launches the copies that pack and unpack. */
#include "kernels/launch.h"

#include "base/util.h"

/*
 * The reciprocal of n is off by at most 2^shift / n if it is rounded the nearer way. Rounded up it
 * gives exact quotients as it is, and rounded down it does so with the increment.
 */
divisor_t divisor_of(uint32_t n)
{
    const uint16_t shift = (uint16_t)(31 - __builtin_clz(n));
    const uint64_t scale = (uint64_t)1 << (32 + shift), below = (scale - 1) / n;
    const bool rounds_down = scale - below * n <= (uint64_t)1 << shift;
    return (divisor_t){(uint32_t)(below + !rounds_down), rounds_down, shift};
}

void tiling_init(tiling_t *tiling, const call_t *call, size_t row_bytes, size_t longest)
{
    const bool has_rows = row_bytes > 0 && longest / LAYOUT_TILE_ROWS >= row_bytes;
    tiling->row_bytes = has_rows ? row_bytes : LAYOUT_ROW_BYTES;
    tiling->band_tiles = (uint32_t)divide_up(tiling->row_bytes, LAYOUT_ROW_BYTES);
    for (space_t space = SPACE_INPUT; space < SPACE_COUNT; space++) {
        const block_list_t *list = space != SPACE_HEAP ? call->layouts[space] : NULL;
        buffer_table_t *buffer = &tiling->buffers[space];
        buffer->address = list ? call_buffer(call, space)->address : 0;
        buffer->table = list ? list->table : 0;
        buffer->block_count = list ? (uint32_t)list->count : 0;
        buffer->blocks_per_byte =
            (float)buffer->block_count / (float)(list ? call_buffer(call, space)->bytes + 1 : 1);
        buffer->address_bits = list ? (uint8_t)list->address_bits : 0;
        buffer->is_transposed = list && list->row_bytes == tiling->row_bytes;
    }
}

size_t tiling_count_tiles(const tiling_t *tiling, size_t bytes)
{
    return divide_up(bytes, LAYOUT_TILE_ROWS * tiling->row_bytes) * tiling->band_tiles;
}

void launch_layout_copies(launch_t *launch, layout_batch_t *batch, const call_t *call)
{
    size_t longest = 0, tiles = 0;
    for (unsigned i = 0; i < batch->count; i++)
        longest = max_size(longest, batch->copies[i].bytes);
    tiling_init(&batch->tiling, call, call_row_bytes(call), longest);
    for (unsigned i = 0; i < batch->count; i++) {
        tiles += tiling_count_tiles(&batch->tiling, batch->copies[i].bytes);
        batch->copies[i].end_tile = (uint32_t)tiles;
    }
    const size_t resident = (size_t)launch->gpu->multiprocessors * BLOCKS_PER_MULTIPROCESSOR;
    const grid_t grid = {module_get(launch->gpu)->layout_copies,
                         (unsigned)min_size(divide_up(tiles, BLOCK_WARPS), resident),
                         (unsigned)min_size(tiles, BLOCK_WARPS) * WARP_THREADS, batch,
                         sizeof *batch};
    if (launch->status == SHUNT_OK)
        launch->status = grid_launch(&grid, 0, launch->stream);
    launch->kernels += launch->status == SHUNT_OK;
    batch->count = 0;
}
