/*
 * The kernels that use Hopper's bulk copy engine. They run unicast moves, in blocks of
 * BLOCK_THREADS threads. Each warp has one stage of shared memory and two mbarriers.
 *
 * The aligned body of each move is cut into chunks, and the warps of the grid take chunks in turn.
 * So all SMs have equal work, whatever the sizes of the moves and of the grid.
 */
#ifndef SHUNT_KERNELS_BULK_CUH
#define SHUNT_KERNELS_BULK_CUH

#include "kernels/barrier.cuh"
#include "kernels/move.cuh"

#include <bulk_copy.cuh>

/* A stage waits only for memory and for its own cluster, so a longer wait is a hardware fault. */
constexpr uint64_t STAGE_TIMEOUT_NS = 20'000'000'000;

/*
 * FILLED completes when a chunk has arrived in the stage. DRAINED completes, in the block that
 * loads for a cluster, when every block has finished reading its copy.
 */
enum { FILLED, DRAINED, STAGE_MBARRIERS };

struct Control {
    uint64_t mbarriers[BLOCK_WARPS][STAGE_MBARRIERS];
    uint32_t is_broken;
};

static_assert(sizeof(Control) <= BULK_CONTROL_BYTES);

DEVICE Control &control()
{
    return static_shared<Control>();
}

DEVICE unsigned warp_index()
{
    return thread_index() / WARP_THREADS;
}

DEVICE unsigned lane_index()
{
    return thread_index() % WARP_THREADS;
}

DEVICE Shared own_stage()
{
    return dynamic_shared() + warp_index() * STAGE_BYTES;
}

DEVICE Shared own_mbarrier(unsigned which)
{
    return shared_address(&control().mbarriers[warp_index()][which]);
}

/*
 * Every thread of a cluster of MEMBERS blocks calls this. It initialises the mbarriers, and returns
 * whether to run the moves. A peer can break the barrier at any time, so one thread reads `broken`
 * for the whole cluster: threads that wait for each other must get the same answer.
 */
template <unsigned MEMBERS>
DEVICE bool init_stages(const barrier_t &barrier)
{
    if (thread_index() == 0)
        control().is_broken = was_broken(barrier);
    if (lane_index() == 0) {
        /* The fence orders the initialisation before the async proxy's updates of the mbarriers. */
        mbarrier_init(own_mbarrier(FILLED), 1);
        mbarrier_init(own_mbarrier(DRAINED), MEMBERS);
        fence_async_shared();
    }
    /*
     * Orders what earlier kernels wrote, or acquired from peers, before this thread's bulk loads.
     */
    fence_async_global();
    /* Either sync orders the initialisation above before any other thread's use of it. */
    if constexpr (MEMBERS == 1) {
        block_sync();
        return !control().is_broken;
    } else {
        cluster_sync();
        return !load_from_member(in_member(shared_address(&control().is_broken), 0));
    }
}

/*
 * A block must not exit while a copy can still write to its shared memory, so a timeout traps. The
 * clock is read before the final test, because the whole process may be suspended in between.
 */
DEVICE void await_phase(Shared mbarrier, unsigned phase)
{
    if (mbarrier_has_passed(mbarrier, phase))
        return;
    const uint64_t start = time_ns();
    for (uint64_t now = start; !mbarrier_has_passed(mbarrier, phase); now = time_ns()) {
        if (now - start > STAGE_TIMEOUT_NS)
            abort_kernel();
    }
}

/* Returns a move that all the threads of the grid share. */
DEVICE Move grid_move(const batch_t &batch, unsigned index)
{
    const batch_move_t &move = batch.moves[index];
    const uint64_t *sources = batch.addresses + move.first;
    return {sources,
            sources + move.sources,
            move.sources,
            move.destinations,
            move.alignment,
            move.kind,
            move.bytes,
            block_index() * thread_count() + thread_index(),
            block_count() * thread_count()};
}

/* Returns the range of whole vectors, or none if vectors are misaligned or would split a T. */
template <class T>
DEVICE Body vector_body(const Move &move)
{
    const uint64_t head = -move.sources[0] % VECTOR_BYTES;
    if (move.alignment < VECTOR_BYTES || head % sizeof(T) != 0 || move.bytes < head)
        return {0, 0};
    return {head, move.bytes - (move.bytes - head) % VECTOR_BYTES};
}

/*
 * Every thread of the grid calls this. It handles the bytes outside the bodies, with plain
 * accesses.
 */
template <class Op, class T>
DEVICE void run_unaligned_ends(const batch_t &batch)
{
    ROLLED
    for (unsigned i = 0; i < batch.header.move_count; i++) {
        const Move move = grid_move(batch, i);
        const Body body = vector_body<T>(move);
        ROLLED
        for (int tail = 0; tail < 2; tail++) {
            const uint64_t begin = tail ? body.end : 0, end = tail ? move.bytes : body.begin;
            if (std::is_same_v<Op, COPY> || move.source_count == 1)
                sweep<COPY, BytePack<U8>>(move, begin, end);
            else
                sweep<Op, BytePack<T>>(move, begin, end);
        }
    }
}

struct Chunk {
    unsigned move;   /* The move's index in the batch. */
    unsigned bytes;  /* The length in each source, or 0 if there are no more chunks. */
    unsigned stride; /* The distance between sources in the stage, in bytes of whole tiles. */
    uint64_t offset;
};

/*
 * Iterates over this warp's chunks. Adjacent chunks go to different clusters of `members` blocks.
 */
template <class T>
class Chunks
{
  public:
    DEVICE Chunks(const batch_t &work, unsigned members)
        : batch(work), total_warps(BLOCK_WARPS * (block_count() / members)),
          next_index(warp_index() * (block_count() / members) + block_index() / members)
    {
    }

    DEVICE Chunk next()
    {
        while (next_index >= count) {
            if (moves_started == batch.header.move_count)
                return {};
            next_index -= count;
            start_move(grid_move(batch, moves_started++));
        }
        const uint64_t offset = body.begin + uint64_t{next_index} * step;
        next_index += total_warps;
        return {moves_started - 1, unsigned(min(uint64_t{step}, body.end - offset)), step, offset};
    }

  private:
    DEVICE void start_move(const Move &move)
    {
        const unsigned tiles = BULK_SOURCES / move.source_count;
        body = vector_body<T>(move);
        step = tiles * TILE_BYTES;
        /* A 64-bit division is slow, and 32 bits can count the tiles of 6 TiB. */
        count =
            (unsigned((body.end - body.begin + TILE_BYTES - 1) / TILE_BYTES) + tiles - 1) / tiles;
    }

    const batch_t &batch;
    const unsigned total_warps;
    unsigned next_index;          /* Counted in chunks from the start of the current move. */
    unsigned moves_started = 0;   /* The current move is the last one started. */
    unsigned count = 0, step = 0; /* The current move's number of chunks, and their length. */
    Body body = {};
};

/*
 * Copies. One thread of each warp loads a chunk into its stage and stores it to every destination,
 * so no data passes through a register.
 *
 * In a cluster, the warps with the same index take the same chunks. One of them multicasts the load
 * to all, and each does a share of the stores. The loading block differs from stage to stage.
 */

template <unsigned MEMBERS>
DEVICE void fill_stage(uint64_t source, unsigned bytes, unsigned phase)
{
    mbarrier_expect(own_mbarrier(FILLED), bytes);
    if constexpr (MEMBERS == 1) {
        bulk_load(own_stage(), source, bytes, own_mbarrier(FILLED));
    } else if (block_index() % MEMBERS == warp_index() % MEMBERS) {
        if (phase > 0)
            /*
             * Orders every block's reads of the previous chunk before this load. See drain_stage().
             */
            await_phase(own_mbarrier(DRAINED), phase - 1);
        bulk_load_multicast(own_stage(), source, bytes, own_mbarrier(FILLED), (1U << MEMBERS) - 1);
    }
    await_phase(own_mbarrier(FILLED), phase);
}

/*
 * The stores to all destinations are treated as one range, of which each block takes an equal
 * share.
 */
template <unsigned MEMBERS>
DEVICE void drain_stage(const Move &move, const Chunk &chunk)
{
    const unsigned member = block_index() % MEMBERS;
    const unsigned vectors = move.destination_count * chunk.bytes / VECTOR_BYTES;
    const unsigned first = vectors * member / MEMBERS * VECTOR_BYTES;
    const unsigned last = vectors * (member + 1) / MEMBERS * VECTOR_BYTES;
    ROLLED
    for (unsigned i = 0, copy = 0; copy < last; i++, copy += chunk.bytes) {
        const unsigned begin = max(first, copy), end = min(last, copy + chunk.bytes);
        if (begin < end)
            bulk_store(move.destinations[i] + chunk.offset + (begin - copy),
                       own_stage() + (begin - copy), end - begin);
    }
    /* Orders the stores' reads of the stage before the next load into it, in fill_stage(). */
    bulk_stores_wait_read();
    if constexpr (MEMBERS > 1)
        mbarrier_arrive_at_member(in_member(own_mbarrier(DRAINED), warp_index() % MEMBERS));
}

/* One thread of each warp calls this. */
template <unsigned MEMBERS>
DEVICE void move_chunks(const batch_t &batch)
{
    Chunks<U8> chunks(batch, MEMBERS);
    unsigned phase = 0;
    for (Chunk chunk = chunks.next(); chunk.bytes; chunk = chunks.next()) {
        const Move move = grid_move(batch, chunk.move);
        fill_stage<MEMBERS>(move.sources[0] + chunk.offset, chunk.bytes, phase++);
        drain_stage<MEMBERS>(move, chunk);
    }
    /* Orders the bulk stores before warp_sync(), and so before the release in end_batch(). */
    bulk_stores_finish();
}

template <unsigned MEMBERS>
DEVICE void run_bulk_moves(const batch_t &batch)
{
    if (init_stages<MEMBERS>(batch.barrier)) {
        run_unaligned_ends<COPY, U8>(batch);
        if (lane_index() == 0)
            move_chunks<MEMBERS>(batch);
        warp_sync();
    }
    if constexpr (MEMBERS > 1)
        /* Orders all remote accesses to a block's shared memory before that block exits. */
        cluster_sync();
    end_batch(batch);
}

/*
 * Reductions. Bulk loads keep many bytes in flight on an SM, even with few sources. A warp loads a
 * chunk of every source into its stage and combines them, with the same order and rounding as
 * move.cuh. It reads a chunk before it writes it, so a destination may also be a source.
 */

/* A thread's running totals: one widened vector for each row of a tile. */
template <class T>
using Totals = decltype(widen(T{}))[TILE_ROWS][VectorPack<T>::lanes];

template <class T>
DEVICE auto widen_lane(const VectorPack<T> &pack, unsigned lane)
{
    T elements[VectorPack<T>::lanes];
    pack.unpack(elements);
    return widen(elements[lane]);
}

/* This takes one instruction, where the compiler uses two for the upper half of a word. */
template <>
DEVICE auto widen_lane<BF16>(const VectorPack<BF16> &pack, unsigned lane)
{
    const uint4 vector = pack.words[0];
    const U32 words[] = {vector.x, vector.y, vector.z, vector.w};
    return __uint_as_float(lane % 2 ? words[lane / 2] & 0xffff0000U : words[lane / 2] << 16);
}

/*
 * Combines one source's vectors into the totals, or initialises the totals with the first source.
 */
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

/*
 * Combines `count` sources that lie `stride` apart. A single source is copied exactly, even a NaN.
 */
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

/* Writes only the rows within `bytes`, because the rest of a move's last tile is stale data. */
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
                packs[row].write(address + uint64_t{row} * ROW_BYTES);
        }
    }
}

/* Each lane loads one source, so that the addresses are computed in parallel. */
DEVICE void load_sources(const Move &move, const Chunk &chunk)
{
    const unsigned lane = lane_index();
    if (lane == 0)
        mbarrier_expect(own_mbarrier(FILLED), move.source_count * chunk.bytes);
    if (lane < move.source_count)
        bulk_load(own_stage() + lane * chunk.stride, move.sources[lane] + chunk.offset, chunk.bytes,
                  own_mbarrier(FILLED));
}

template <class Op, class T>
DEVICE void reduce_chunk(const Move &move, const Chunk &chunk, unsigned phase)
{
    load_sources(move, chunk);
    await_phase(own_mbarrier(FILLED), phase);
    ROLLED
    for (unsigned at = lane_index() * VECTOR_BYTES; at < chunk.bytes; at += TILE_BYTES) {
        VectorPack<T> packs[TILE_ROWS];
        combine_tile<Op, T>(own_stage() + at, chunk.stride, move.source_count, packs);
        write_tile<T>(move, chunk.offset + at, chunk.bytes - at, packs);
    }
    /*
     * The fence orders this lane's reads of the stage before the async proxy's next write to it.
     * warp_sync() then orders every lane's fence before the next load_sources().
     */
    fence_async_shared();
    warp_sync();
}

/* No move may have more than BULK_SOURCES sources. */
template <class Op, class T>
DEVICE void run_bulk_reductions(const batch_t &batch)
{
    if (init_stages<1>(batch.barrier)) {
        run_unaligned_ends<Op, T>(batch);
        Chunks<T> chunks(batch, 1);
        unsigned phase = 0;
        for (Chunk chunk = chunks.next(); chunk.bytes; chunk = chunks.next())
            reduce_chunk<Op, T>(grid_move(batch, chunk.move), chunk, phase++);
    }
    end_batch(batch);
}

KERNEL(shunt_bulk, BLOCK_THREADS, 1, batch_t, batch)
{
    run_bulk_moves<1>(batch);
}

/* The cluster size is compiled in, so cuLaunchKernel can launch these. */
#define DEFINE_CLUSTER_MOVER(members)                                                              \
    CLUSTER_KERNEL(shunt_cluster_##members, members, BLOCK_THREADS, 1, batch_t, batch)             \
    {                                                                                              \
        run_bulk_moves<members>(batch);                                                            \
    }

DEFINE_CLUSTER_MOVER(2)
DEFINE_CLUSTER_MOVER(4)
DEFINE_CLUSTER_MOVER(8)

#define DEFINE_BULK_REDUCTION(op, element)                                                         \
    KERNEL(shunt_##op##_##element##_bulk, BLOCK_THREADS, 1, batch_t, batch)                        \
    {                                                                                              \
        run_bulk_reductions<op, element>(batch);                                                   \
    }

FOR_EACH_BULK_REDUCTION(DEFINE_BULK_REDUCTION)

#endif
