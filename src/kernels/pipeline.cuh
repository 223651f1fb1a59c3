/*
 * The pipeline kernel, for large calls. Flows are cut into chunks, which the lanes take in turn.
 * A chunk passes through up to three stages, and a lane's step runs each stage on another chunk:
 *
 *   copy in   Each sender copies the chunk from its input to an input slot of its own heap.
 *   combine   The flow's rank reduces the senders' slots, into its output and its result slot.
 *   copy out  Each receiver copies that result slot to its output.
 *
 * A rank stores only to its own heap, and its own data needs no slot. In a pairwise call a receiver
 * copies straight from the sender's input slot. Through the switch, all data takes all three
 * stages: the second goes from slots to slots, and fills the result slot of every rank.
 *
 * A barrier among the same lane of all ranks ends each step. Even and odd chunks have separate
 * slots, so a slot is written two steps after it was last written, and one after it was last read.
 * The slots are few, so that they stay in L2. tests/model/pipeline.pml checks all this.
 */
#ifndef SHUNT_KERNELS_PIPELINE_CUH
#define SHUNT_KERNELS_PIPELINE_CUH

#include "kernels/exchange.cuh"

/* A lane's chunk, at the same offset of every flow. */
struct Chunk {
    uint64_t offset;
    uint64_t slots; /* The offset of its first slot from the barrier's state. */
    bool exists;
};

DEVICE Chunk chunk_in(const exchange_t &x, unsigned lane, uint32_t step, unsigned delay)
{
    const pipeline_shape_t &shape = x.pipeline;
    const uint32_t number = step - delay;
    const uint64_t offset = (uint64_t{number} * shape.lanes + lane) * shape.chunk;
    const unsigned first_slot = (lane * 2 + number % 2) * 2 * shape.entry_count;
    return {offset, shape.slots + uint64_t{first_slot} * shape.chunk,
            step >= delay && offset < x.longest};
}

DEVICE uint64_t input_slot(const exchange_t &x, const Chunk &chunk, unsigned entry)
{
    return chunk.slots + (entry - x.pipeline.first_entry) * uint64_t{x.pipeline.chunk};
}

DEVICE uint64_t result_slot(const exchange_t &x, const Chunk &chunk, unsigned entry)
{
    return input_slot(x, chunk, entry + x.pipeline.entry_count);
}

/* Returns how much of a flow of `bytes` lies in the `tile` bytes from `start` of the chunk. */
DEVICE unsigned bytes_in(const exchange_t &x, const Chunk &chunk, unsigned start, unsigned tile,
                         uint64_t bytes)
{
    const uint64_t begin = chunk.offset + start;
    const unsigned most = x.pipeline.chunk - start < tile ? x.pipeline.chunk - start : tile;
    return begin >= bytes ? 0 : bytes - begin < most ? unsigned(bytes - begin) : most;
}

DEVICE unsigned warp_lane()
{
    return thread_index() % WARP_THREADS;
}

/* The program's buffers are touched once, and should not push the slots out of L2. */
template <class Word>
DEVICE void copy_words(uint64_t to, uint64_t from, unsigned bytes, bool writes_slot)
{
    constexpr int row = WARP_THREADS * sizeof(Word), rows = WARP_TILE_BYTES / row;
    const unsigned first = warp_lane() * unsigned{sizeof(Word)};
    const int left = int(bytes - first);
    Word words[rows] = {};
    from += first;
    to += first;
    UNROLLED
    for (int i = 0; i < rows; i++) {
        if (i * row < left)
            words[i] = writes_slot ? load_once<Word>(from + i * uint64_t{row})
                                   : load<Word>(from + i * uint64_t{row});
    }
    UNROLLED
    for (int i = 0; i < rows && i * row < left; i++) {
        if (writes_slot)
            store(to + i * uint64_t{row}, words[i]);
        else
            store_once(to + i * uint64_t{row}, words[i]);
    }
}

/* A warp copies up to WARP_TILE_BYTES, at any alignment. */
DEVICE void copy_tile(const exchange_t &x, uint64_t to, uint64_t from, unsigned bytes,
                      bool writes_slot)
{
    const bool has_words = x.data_mask == ALL_BYTES && (to | from) % 4 == 0;
    const unsigned body = has_words ? bytes - bytes % VECTOR_BYTES : 0;
    if ((to | from) % VECTOR_BYTES == 0)
        copy_words<uint4>(to, from, body, writes_slot);
    else
        copy_words<U32>(to, from, body, writes_slot);
    ROLLED
    for (unsigned at = body + warp_lane() * VECTOR_BYTES; at < bytes; at += ROW_BYTES) {
        const unsigned mask = bytes_at(x, at, bytes);
        write_vector(to + at, mask, read_vector(from + at, mask));
    }
}

/* Shares out the tiles of `count` chunks among the block's warps, as visit(index, start). */
template <class Visit>
DEVICE void for_each_tile(const exchange_t &x, unsigned count, unsigned tile, const Visit &visit)
{
    const unsigned tiles = (x.pipeline.chunk + tile - 1) / tile;
    ROLLED
    for (unsigned i = thread_index() / WARP_THREADS; i < count * tiles;
         i += thread_count() / WARP_THREADS)
        visit(i % count, i / count * tile);
}

/* Whether the entry's data passes through slots on this rank. */
DEVICE bool uses_slots(const exchange_t &x, unsigned entry)
{
    return entry != x.rank || x.barrier.multicast;
}

DEVICE unsigned entry_at(const exchange_t &x, unsigned index)
{
    return x.pipeline.first_entry + rotated(x, index, x.pipeline.entry_count);
}

DEVICE void copy_in(const exchange_t &x, const Chunk &chunk)
{
    for_each_tile(x, x.pipeline.entry_count, WARP_TILE_BYTES, [&](unsigned index, unsigned start) {
        const unsigned i = entry_at(x, index);
        const unsigned bytes = bytes_in(x, chunk, start, WARP_TILE_BYTES, x.entries[i].sent);
        if (bytes > 0 && uses_slots(x, i))
            copy_tile(x, x.barrier.own + input_slot(x, chunk, i) + start,
                      x.entries[i].input + chunk.offset + start, bytes, true);
    });
}

DEVICE void copy_out(const exchange_t &x, const Chunk &chunk)
{
    for_each_tile(x, x.pipeline.entry_count, WARP_TILE_BYTES, [&](unsigned index, unsigned start) {
        const unsigned i = entry_at(x, index);
        const unsigned bytes = bytes_in(x, chunk, start, WARP_TILE_BYTES, x.entries[i].expected);
        const uint64_t heap = x.barrier.multicast ? x.barrier.own : heap_of(x, i);
        const uint64_t slot =
            x.pipeline.is_pairwise ? input_slot(x, chunk, x.rank) : result_slot(x, chunk, i);
        if (bytes > 0 && uses_slots(x, i))
            copy_tile(x, x.entries[i].output + chunk.offset + start, heap + slot + start, bytes,
                      false);
    });
}

/* With one source there is nothing to reduce. The two destinations are separate tiles. */
DEVICE void forward(const exchange_t &x, const Chunk &chunk)
{
    const exchange_entry_t &own = x.entries[x.rank];
    const unsigned source = x.pipeline.first_source;
    const uint64_t from = source == x.rank ? own.input + chunk.offset
                                           : heap_of(x, source) + input_slot(x, chunk, x.rank);
    const uint64_t slot = x.barrier.own + result_slot(x, chunk, x.rank);
    const bool keeps = own.expected > 0 && (source != x.rank || own.input != own.output);
    for_each_tile(x, 1, WARP_TILE_BYTES, [&](unsigned, unsigned start) {
        const unsigned bytes = bytes_in(x, chunk, start, WARP_TILE_BYTES, x.pipeline.combined);
        uint64_t at = from + start;
        /* The second copy reads the local slot, so that the data crosses a link once. */
        ROLLED
        for (unsigned pass = !x.pipeline.publishes; pass <= unsigned{keeps} && bytes > 0; pass++) {
            copy_tile(x, (pass ? own.output + chunk.offset : slot) + start, at, bytes, pass == 0);
            at = slot + start;
            warp_sync(); /* Orders the warp's stores to the slot before its loads. */
        }
    });
}

DEVICE void combine(const exchange_t &x, const Chunk &chunk)
{
    const exchange_entry_t &own = x.entries[x.rank];
    const uint64_t slot = input_slot(x, chunk, x.rank);
    const unsigned bytes = bytes_in(x, chunk, 0, x.pipeline.chunk, x.pipeline.combined);
    ROLLED
    for (unsigned at = thread_index() * VECTOR_BYTES; at < bytes;
         at += thread_count() * VECTOR_BYTES) {
        const unsigned mask = bytes_at(x, at, bytes);
        const uint4 own_data = read_vector(own.input + chunk.offset + at, own.sent ? mask : 0);
        const uint4 result = reduce(x.kernel, x.pipeline.source_count, [&](unsigned index) {
            const unsigned rank = x.pipeline.first_source + index;
            return rank == x.rank ? own_data : load<uint4>(heap_of(x, rank) + slot + at);
        });
        if (x.pipeline.publishes)
            store(x.barrier.own + result_slot(x, chunk, x.rank) + at, result);
        write_vector(own.output + chunk.offset + at, own.expected ? mask : 0, result);
    }
}

/* The switch takes whole vectors. What the last one holds beyond the flow's end is never used. */
DEVICE void combine_on_switch(const exchange_t &x, const Chunk &chunk)
{
    const pipeline_shape_t &shape = x.pipeline;
    const uint64_t source = (shape.source_count > 1 ? x.barrier.multicast : x.barrier.own) +
                            input_slot(x, chunk, x.rank);
    const uint64_t destination =
        (shape.publishes ? x.barrier.multicast : x.barrier.own) + result_slot(x, chunk, x.rank);
    const unsigned bytes = bytes_in(x, chunk, 0, shape.chunk, shape.combined);
    Move move = {};
    move.sources = &source;
    move.destinations = &destination;
    move.bytes = (bytes + VECTOR_BYTES - 1) / VECTOR_BYTES * uint64_t{VECTOR_BYTES};
    move.thread = thread_index();
    move.threads = thread_count();
    switch (x.kernel) {
#define SWEEP(op, element, width, instruction)                                                     \
    case KERNEL_##op##_##element:                                                                  \
        switch_sweep<op, element, Pack<U8, width, width>, SWITCH_LOADS_IN_FLIGHT>(                 \
            move, shape.publishes);                                                                \
        break;
        SWEEP(COPY, U8, VECTOR_BYTES, "")
        FOR_EACH_SWITCH_REDUCTION(SWEEP)
#undef SWEEP
    default:
        break;
    }
}

/* Returns the lane's number of steps for flows of this length. */
DEVICE uint32_t steps_for(const exchange_t &x, unsigned lane, uint64_t bytes)
{
    const pipeline_shape_t &shape = x.pipeline;
    const auto chunks = uint32_t((bytes + shape.chunk - 1) >> shape.chunk_shift);
    return chunks > lane ? (chunks - lane - 1) / shape.lanes + 1 + shape.last_delay : 0;
}

DEVICE uint64_t word_offset(size_t array, unsigned lane, unsigned rank)
{
    return EXCHANGE_STATE + array + (lane * MAX_RANKS + rank) * sizeof(uint32_t);
}

/*
 * Thread r runs the lane's barrier with rank r. Its store releases the accesses that block_sync()
 * has ordered before it, and pairs with the acquire load of that rank. The alias fences extend this
 * to accesses through the multicast view.
 */
DEVICE bool meet(const exchange_t &x, unsigned lane, uint32_t count)
{
    constexpr size_t received = offsetof(exchange_state_t, received);
    const uint64_t own = x.barrier.own + word_offset(received, lane, thread_index());
    const uint64_t theirs = heap_of(x, thread_index()) + word_offset(received, lane, x.rank);
    if (x.barrier.multicast)
        fence_alias();
    if (x.header.crosses_gpus)
        store_release(theirs, count);
    else
        store_release_gpu(theirs, count);
    const bool ok = spin_until(x.barrier, [&] {
        return int32_t((x.header.crosses_gpus ? load_acquire(own) : load_acquire_gpu(own)) -
                       count) >= 0;
    });
    if (x.barrier.multicast)
        fence_alias();
    return ok;
}

/* Lets the memory work on the next step's input while the lane is in its barrier. */
DEVICE void prefetch_input(const exchange_t &x, unsigned lane, uint32_t step)
{
    constexpr unsigned line = 128;
    const unsigned shift = x.pipeline.chunk_shift - 7;
    ROLLED
    for (unsigned i = thread_index(); i < unsigned{x.pipeline.entry_count} << shift;
         i += thread_count()) {
        const unsigned entry = x.pipeline.first_entry + (i >> shift);
        const Chunk chunk =
            chunk_in(x, lane, step, uses_slots(x, entry) ? 0 : x.pipeline.combine_delay);
        const uint64_t offset = chunk.offset + (i & ((1U << shift) - 1)) * uint64_t{line};
        if (chunk.exists && offset < x.entries[entry].sent)
            prefetch(x.entries[entry].input + offset);
    }
}

template <bool MULTICASTS>
DEVICE void run_step(const exchange_t &x, unsigned lane, uint32_t step)
{
    const pipeline_shape_t &shape = x.pipeline;
    const Chunk entering = chunk_in(x, lane, step, 0);
    const Chunk combining = chunk_in(x, lane, step, shape.combine_delay);
    const Chunk leaving = chunk_in(x, lane, step, shape.last_delay);
    if (entering.exists)
        copy_in(x, entering);
    if (combining.exists && combining.offset < shape.combined) {
        if constexpr (MULTICASTS)
            combine_on_switch(x, combining);
        else if (shape.source_count == 1)
            forward(x, combining);
        else
            combine(x, combining);
    }
    if (leaving.exists)
        copy_out(x, leaving);
}

/*
 * Nothing that depends on another rank is written before the first barrier. So a call that some
 * rank has failed to launch can be repeated on another route.
 */
template <bool MULTICASTS>
DEVICE bool run_lane(const exchange_t &x, unsigned lane)
{
    const unsigned partner = thread_index();
    const uint64_t own = x.barrier.own + word_offset(0, lane, partner);
    const uint32_t steps = steps_for(x, lane, x.longest);
    const uint32_t common_steps = partner < x.barrier.ranks && is_partner(x.barrier, partner)
                                      ? steps_for(x, lane, length_with(x, partner))
                                      : 0;
    const uint32_t barriers = common_steps ? common_steps - !x.pipeline.ends_in_barrier : 0;
    const uint32_t first =
        barriers && !x.is_voted ? load<uint32_t>(own + offsetof(exchange_state_t, counts)) : 0;
    ROLLED
    for (uint32_t step = 0; step < steps; step++) {
        run_step<MULTICASTS>(x, lane, step);
        prefetch_input(x, lane, step + 1);
        block_sync(); /* Orders all threads' accesses before the release in meet(). */
        if (!block_all(step >= barriers || meet(x, lane, first + step + 1)))
            return false;
    }
    /* The partner has made its last store to this word. */
    if (barriers && x.is_voted)
        store_relaxed_32(own + offsetof(exchange_state_t, received), 0);
    else if (barriers)
        store(own + offsetof(exchange_state_t, counts), first + barriers);
    return true;
}

/*
 * A grid may have fewer blocks than lanes. All ranks take their lanes in ascending order, so the
 * lowest unfinished one is always running on all of them.
 */
template <bool MULTICASTS>
DEVICE bool run_pipeline(const exchange_t &x)
{
    /* After a failure the input may be garbage, which a partner would accept. */
    bool ok = x.is_voted || block_all(!was_broken(x.barrier));
    ROLLED
    for (unsigned lane = block_index(); lane < x.pipeline.lanes && ok; lane += block_count())
        ok = run_lane<MULTICASTS>(x, lane);
    if (!ok)
        give_up(x.barrier);
    return ok;
}

#endif
