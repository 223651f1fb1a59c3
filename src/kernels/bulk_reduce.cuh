/*
 * Runs reductions whose loads are bulk copies, so that an SM has many bytes in flight however few
 * the sources are. A warp loads a chunk of every source into its stage and combines them, in the
 * order and with the rounding of move.cuh, while the other warps' stages fill. A chunk is read
 * before it is written, so a destination may be one of the sources.
 */
#ifndef SHUNT_KERNELS_BULK_REDUCE_CUH
#define SHUNT_KERNELS_BULK_REDUCE_CUH

#include "kernels/chunks.cuh"
#include "kernels/ending.cuh"
#include "kernels/stages.cuh"

/* A thread's vectors of a tile, which lie a row apart, in the type that they are combined in. */
template <class T>
using Totals = decltype(widen(T{}))[TILE_ROWS][VectorPack<T>::lanes];

template <class T>
DEVICE auto widen_lane(const VectorPack<T> &pack, unsigned lane)
{
    T elements[VectorPack<T>::lanes];
    pack.unpack(elements);
    return widen(elements[lane]);
}

/* One instruction, where the compiler takes two for the upper half of a word. */
template <>
DEVICE auto widen_lane<BF16>(const VectorPack<BF16> &pack, unsigned lane)
{
    const uint4 vector = pack.words[0];
    const U32 words[] = {vector.x, vector.y, vector.z, vector.w};
    return __uint_as_float(lane % 2 ? words[lane / 2] & 0xffff0000U : words[lane / 2] << 16);
}

/* Starts the totals with a source's vectors, or combines these into them. */
template <class Op, bool IS_FIRST, class T>
DEVICE void accumulate(Shared vectors, Totals<T> &totals)
{
    UNROLLED
    for (unsigned row = 0; row < TILE_ROWS; row++) {
        const VectorPack<T> pack = {load_shared(vectors + row * ROW_BYTES)};
        UNROLLED
        for (unsigned lane = 0; lane < VectorPack<T>::lanes; lane++) {
            auto next = widen_lane<T>(pack, lane);
            totals[row][lane] = IS_FIRST ? next : Op::combine(totals[row][lane], next);
        }
    }
}

/* Of `count` sources that lie `stride` apart. A single one keeps its bits, even a NaN's. */
template <class Op, class T>
DEVICE void combine_tile(Shared vectors, unsigned stride, unsigned count,
                         VectorPack<T> (&packs)[TILE_ROWS])
{
    if (count == 1) {
        UNROLLED
        for (unsigned row = 0; row < TILE_ROWS; row++)
            packs[row] = {load_shared(vectors + row * ROW_BYTES)};
        return;
    }
    Totals<T> totals;
    accumulate<Op, true, T>(vectors, totals);
    ROLLED
    for (unsigned i = 1; i < count; i++)
        accumulate<Op, false, T>(vectors + i * stride, totals);
    UNROLLED
    for (unsigned row = 0; row < TILE_ROWS; row++) {
        T elements[VectorPack<T>::lanes];
        UNROLLED
        for (unsigned lane = 0; lane < VectorPack<T>::lanes; lane++)
            narrow(totals[row][lane], elements[lane]);
        packs[row].pack(elements);
    }
}

/* Only the rows within `bytes`: the rest of a move's last tile is what the stage held before. */
template <class T>
DEVICE void write_tile(const Move &move, uint64_t offset, unsigned bytes,
                       const VectorPack<T> (&packs)[TILE_ROWS])
{
    ROLLED
    for (unsigned i = 0; i < move.destination_count; i++) {
        const uint64_t address = move.destinations[i] + offset;
        UNROLLED
        for (unsigned row = 0; row < TILE_ROWS; row++) {
            if (row * ROW_BYTES < bytes)
                packs[row].write(address + row * ROW_BYTES);
        }
    }
}

/* A lane for each source, so that they work out their addresses at once. */
DEVICE void load_sources(const Move &move, const Chunk &chunk)
{
    const unsigned lane = lane_index();
    if (lane == 0)
        mbarrier_expect(own_mbarrier(FILLED), move.source_count * chunk.bytes);
    if (lane < move.source_count)
        bulk_load(own_stage() + lane * chunk.room, move.sources[lane] + chunk.offset, chunk.bytes,
                  own_mbarrier(FILLED));
}

template <class Op, class T>
DEVICE void reduce_chunk(const Move &move, const Chunk &chunk, unsigned turn)
{
    load_sources(move, chunk);
    await_phase(own_mbarrier(FILLED), turn);
    ROLLED
    for (unsigned at = lane_index() * VECTOR_BYTES; at < chunk.bytes; at += TILE_BYTES) {
        VectorPack<T> packs[TILE_ROWS];
        combine_tile<Op, T>(own_stage() + at, chunk.room, move.source_count, packs);
        write_tile<T>(move, chunk.offset + at, chunk.bytes - at, packs);
    }
    /* Every lane has read the stage before it is filled again, which is through another proxy. */
    fence_async_shared();
    warp_sync();
}

/* No move has more than BULK_SOURCES sources. */
template <class Op, class T>
DEVICE void run_bulk_reductions(const batch_t &batch)
{
    if (open_stages<1>(batch.barrier)) {
        run_ends<Op, T>(batch);
        Chunks<T> chunks(batch, 1);
        unsigned turn = 0;
        for (Chunk chunk = chunks.next(); chunk.bytes; chunk = chunks.next())
            reduce_chunk<Op, T>(whole_move(batch, chunk.move), chunk, turn++);
    }
    end_batch(batch);
}

#endif
