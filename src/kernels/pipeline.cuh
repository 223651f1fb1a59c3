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
    uint32_t slots; /* The offset from the barrier's state at which entry 0 has its input slot. */
};

DEVICE Chunk chunk_number(const exchange_t &x, unsigned lane, uint32_t number)
{
    const pipeline_shape_t &shape = x.pipeline;
    const unsigned first_slot = (lane * 2 + number % 2) * 2 * shape.entry_count - shape.first_entry;
    return {uint64_t{number * shape.lanes + lane} << shape.chunk_shift,
            shape.slots + (first_slot << shape.chunk_shift)};
}

DEVICE uint32_t input_slot(const exchange_t &x, const Chunk &chunk, unsigned entry)
{
    return chunk.slots + (entry << x.pipeline.chunk_shift);
}

DEVICE uint32_t result_slot(const exchange_t &x, const Chunk &chunk, unsigned entry)
{
    return input_slot(x, chunk, entry + x.pipeline.entry_count);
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
    if (bytes == WARP_TILE_BYTES && x.data_mask == ALL_BYTES && (to | from) % VECTOR_BYTES == 0) {
        copy_words<uint4>(to, from, WARP_TILE_BYTES, writes_slot);
        return;
    }
    const bool has_words = x.data_mask == ALL_BYTES && (to | from) % 4 == 0;
    const unsigned body = has_words ? bytes - bytes % VECTOR_BYTES : 0;
    copy_words<U32>(to, from, body, writes_slot);
    ROLLED
    for (unsigned at = body + warp_lane() * VECTOR_BYTES; at < bytes; at += ROW_BYTES) {
        const unsigned mask = bytes_at(x, at, bytes);
        write_vector(to + at, mask, read_vector(from + at, mask));
    }
}

/* Shares out the tiles of `count` chunks among the block's warps, as visit(index, start). */
template <class Visit>
DEVICE void for_each_tile(const exchange_t &x, unsigned count, const Visit &visit)
{
    const pipeline_shape_t &shape = x.pipeline;
    ROLLED
    for (unsigned at = thread_index() / WARP_THREADS * WARP_TILE_BYTES;
         at < count << shape.chunk_shift; at += thread_count() / WARP_THREADS * WARP_TILE_BYTES)
        visit(at >> shape.chunk_shift, at & (shape.chunk - 1));
}

DEVICE bool has_own_entry(const exchange_t &x)
{
    return unsigned(x.rank - x.pipeline.first_entry) < x.pipeline.entry_count;
}

/* for_each_tile() for the entries that have slots on this rank. Its own entry comes last, if at
 * all. */
template <bool MULTICASTS, class Visit>
DEVICE void for_each_tile_in_slots(const exchange_t &x, const Visit &visit)
{
    const pipeline_shape_t &shape = x.pipeline;
    const bool skips_own = !MULTICASTS && has_own_entry(x);
    for_each_tile(x, shape.entry_count - skips_own, [&](unsigned index, unsigned start) {
        visit(shape.first_entry + rotated(x, index, shape.entry_count), start);
    });
}

template <bool MULTICASTS>
DEVICE void copy_in(const exchange_t &x, const Chunk &chunk)
{
    for_each_tile_in_slots<MULTICASTS>(x, [&](unsigned i, unsigned start) {
        const uint64_t offset = chunk.offset + start;
        const unsigned bytes = bytes_in(offset, WARP_TILE_BYTES, x.entries[i].sent);
        if (bytes > 0)
            copy_tile(x, x.barrier.own + (input_slot(x, chunk, i) + start),
                      x.entries[i].input + offset, bytes, true);
    });
}

template <bool MULTICASTS>
DEVICE void copy_out(const exchange_t &x, const Chunk &chunk)
{
    for_each_tile_in_slots<MULTICASTS>(x, [&](unsigned i, unsigned start) {
        const uint64_t offset = chunk.offset + start;
        const unsigned bytes = bytes_in(offset, WARP_TILE_BYTES, x.entries[i].expected);
        const uint64_t heap = MULTICASTS ? x.barrier.own : heap_of(x, i);
        const uint32_t slot =
            x.pipeline.is_pairwise ? input_slot(x, chunk, x.rank) : result_slot(x, chunk, i);
        if (bytes > 0)
            copy_tile(x, x.entries[i].output + offset, heap + (slot + start), bytes, false);
    });
}

/* With one source there is nothing to reduce. */
DEVICE void forward(const exchange_t &x, const Chunk &chunk)
{
    const exchange_entry_t &own = x.entries[x.rank];
    const unsigned source = x.pipeline.source;
    const uint64_t from = source == x.rank ? own.input + chunk.offset
                                           : heap_of(x, source) + input_slot(x, chunk, x.rank);
    const uint64_t slot = x.barrier.own + result_slot(x, chunk, x.rank);
    const bool keeps = own.expected > 0 && (source != x.rank || own.input != own.output);
    for_each_tile(x, 1, [&](unsigned, unsigned start) {
        const unsigned bytes = bytes_in(chunk.offset + start, WARP_TILE_BYTES, x.pipeline.combined);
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

template <kernel_t K>
DEVICE void combine(const exchange_t &x, const Chunk &chunk)
{
    const exchange_entry_t &own = x.entries[x.rank];
    const unsigned bytes = bytes_in(chunk.offset, x.pipeline.chunk, x.pipeline.combined);
    ROLLED
    for (unsigned at = thread_index() * VECTOR_BYTES; at < bytes;
         at += thread_count() * VECTOR_BYTES) {
        const unsigned mask = bytes_at(x, at, bytes), slot = input_slot(x, chunk, x.rank) + at;
        const uint64_t input = own.input + chunk.offset + at;
        /* A whole vector of the rank's own is loaded along with the others, not before them. */
        const bool is_whole = mask == ALL_BYTES && input % VECTOR_BYTES == 0;
        const uint4 part = is_whole ? uint4{} : read_vector(input, mask);
        const uint4 result = reduce<K>(x, [&](unsigned rank) {
            return rank != x.rank ? load<uint4>(heap_of(x, rank) + slot)
                   : is_whole     ? load_once<uint4>(input)
                                  : part;
        });
        if (x.pipeline.publishes)
            store(x.barrier.own + (result_slot(x, chunk, x.rank) + at), result);
        if (own.expected)
            write_vector(own.output + chunk.offset + at, mask, result);
    }
}

/* The switch takes whole vectors. What the last one holds beyond the flow's end is never used. */
DEVICE void combine_on_switch(const exchange_t &x, const Chunk &chunk)
{
    const pipeline_shape_t &shape = x.pipeline;
    const uint64_t source = (x.kernel != KERNEL_COPY_U8 ? x.barrier.multicast : x.barrier.own) +
                            input_slot(x, chunk, x.rank);
    const uint64_t destination =
        (shape.publishes ? x.barrier.multicast : x.barrier.own) + result_slot(x, chunk, x.rank);
    const unsigned bytes = bytes_in(chunk.offset, shape.chunk, shape.combined);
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

/* What one stage does with a tile of an entry. A slot of 0 stands for the program's buffer. */
struct TileCopy {
    uint64_t bytes, from_slot, to_slot;
    bool writes_output;
};

DEVICE TileCopy tile_copy(const exchange_t &x, const Chunk &chunk, unsigned stage, unsigned i)
{
    const pipeline_shape_t &shape = x.pipeline;
    const uint32_t for_this_rank = input_slot(x, chunk, x.rank);
    if (stage == 0)
        return {x.entries[i].sent, 0, x.barrier.own + input_slot(x, chunk, i), false};
    if (stage == 1)
        return {shape.combined,
                shape.source == x.rank ? 0 : heap_of(x, shape.source) + for_this_rank,
                shape.publishes ? x.barrier.own + result_slot(x, chunk, i) : 0,
                x.entries[i].expected > 0};
    return {x.entries[i].expected,
            heap_of(x, i) + (shape.is_pairwise ? for_this_rank : result_slot(x, chunk, i)), 0,
            true};
}

/* How many steps a stage is behind the first. */
DEVICE uint32_t delay_of(const pipeline_shape_t &shape, unsigned stage)
{
    return stage == 0 ? 0 : stage == 1 ? shape.combine_delay : shape.last_delay;
}

/*
 * The stages of a copy in which some rank has a layout. A slot then holds whole tiles, which all
 * ranks cut alike. The three share one loop, since the code for a tile is large, and since a warp
 * that took a tile of each would hold up the step.
 */
DEVICE void run_step_with_layouts(const exchange_t &x, unsigned lane, uint32_t step,
                                  uint32_t chunks)
{
    const pipeline_shape_t &shape = x.pipeline;
    const unsigned others = shape.entry_count - has_own_entry(x);
    for_each_tile(x, 2 * others + 1, [&](unsigned index, unsigned start) {
        const unsigned stage = (index >= others) + (index > others);
        const uint32_t number = step - delay_of(shape, stage);
        if (number >= chunks)
            return;
        const Chunk chunk = chunk_number(x, lane, number);
        const unsigned other = stage == 0 ? index : index - others - 1;
        const unsigned i =
            stage == 1 ? x.rank : shape.first_entry + rotated(x, other, shape.entry_count);
        const TileCopy copy = tile_copy(x, chunk, stage, i);
        const Tile tile =
            tile_number(x.tiling, uint32_t((chunk.offset + start) / WARP_TILE_BYTES), copy.bytes);
        if (tile.span == 0)
            return;
        if (copy.from_slot)
            move_slot<TO_SHARED>(tile, copy.from_slot + start);
        else
            move_tile<TO_SHARED>(tile, x.tiling, SPACE_INPUT, x.entries[i].input);
        warp_sync(); /* Orders the warp's stores to shared memory before its loads. */
        if (copy.to_slot)
            move_slot<FROM_SHARED>(tile, copy.to_slot + start);
        if (copy.writes_output)
            move_tile<FROM_SHARED>(tile, x.tiling, SPACE_OUTPUT, x.entries[i].output);
        warp_sync(); /* Orders those loads before the next tile's stores. */
    });
}

/* Returns the lane's number of chunks in a flow of this length. */
DEVICE uint32_t chunks_in(const exchange_t &x, unsigned lane, uint64_t bytes)
{
    const pipeline_shape_t &shape = x.pipeline;
    const auto chunks = uint32_t((bytes + shape.chunk - 1) >> shape.chunk_shift);
    return chunks <= lane ? 0 : chunks <= shape.lanes ? 1 : (chunks - lane - 1) / shape.lanes + 1;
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
template <bool MULTICASTS>
DEVICE bool meet(const exchange_t &x, unsigned lane, uint32_t count, bool signals)
{
    constexpr size_t received = offsetof(exchange_state_t, received);
    const uint64_t own = x.barrier.own + word_offset(received, lane, thread_index());
    const uint64_t theirs = heap_of(x, thread_index()) + word_offset(received, lane, x.rank);
    if (MULTICASTS)
        fence_alias();
    if (signals && x.header.crosses_gpus)
        store_release(theirs, count);
    else if (signals)
        store_release_gpu(theirs, count);
    const bool ok = spin_until(x.barrier, [&] {
        return int32_t((x.header.crosses_gpus ? load_acquire(own) : load_acquire_gpu(own)) -
                       count) >= 0;
    });
    if (MULTICASTS)
        fence_alias();
    return ok;
}

/* A stage that has yet to begin has a chunk number that wraps, and so is not below `chunks`. */
template <kernel_t K, bool MULTICASTS>
DEVICE void run_step(const exchange_t &x, unsigned lane, uint32_t step, uint32_t chunks)
{
    const pipeline_shape_t &shape = x.pipeline;
    if (step < chunks)
        copy_in<MULTICASTS>(x, chunk_number(x, lane, step));
    if (step - shape.combine_delay < chunks) {
        const Chunk chunk = chunk_number(x, lane, step - shape.combine_delay);
        if constexpr (MULTICASTS)
            combine_on_switch(x, chunk);
        else if (kernel_of<K>(x) == KERNEL_COPY_U8)
            forward(x, chunk);
        else
            combine<K>(x, chunk);
    }
    if (step - shape.last_delay < chunks)
        copy_out<MULTICASTS>(x, chunk_number(x, lane, step - shape.last_delay));
}

/*
 * Nothing that depends on another rank is written before the first barrier. So a call that some
 * rank has failed to launch can be repeated on another route.
 */
template <kernel_t K, bool MULTICASTS, bool HAS_LAYOUTS>
DEVICE Progress run_lane(const exchange_t &x, unsigned lane, Progress progress)
{
    const pipeline_shape_t &shape = x.pipeline;
    const unsigned partner = thread_index();
    const uint64_t own = x.barrier.own + word_offset(0, lane, partner);
    const uint32_t chunks = chunks_in(x, lane, x.longest);
    const uint32_t common_chunks = partner < x.barrier.ranks && is_partner(x.barrier, partner)
                                       ? chunks_in(x, lane, length_with(x, partner))
                                       : 0;
    const uint32_t barriers =
        common_chunks ? common_chunks + shape.last_delay - !shape.ends_in_barrier : 0;
    const uint32_t first =
        barriers && !x.is_voted ? load<uint32_t>(own + offsetof(exchange_state_t, counts)) : 0;
    ROLLED
    for (uint32_t step = progress ? progress - 1 : 0;
         chunks > 0 && step < chunks + shape.last_delay; step++) {
        const bool is_new = step >= progress; /* After a pause, only the step's wait is left. */
        if (is_new && HAS_LAYOUTS)
            run_step_with_layouts(x, lane, step, chunks);
        else if (is_new)
            run_step<K, MULTICASTS>(x, lane, step, chunks);
        block_sync(); /* Orders all threads' accesses before the release in meet(). */
        if (!block_all(step >= barriers || meet<MULTICASTS>(x, lane, first + step + 1, is_new)))
            return step + 1;
    }
    /* The partner has made its last store to this word. */
    if (barriers && x.is_voted)
        store_relaxed_32(own + offsetof(exchange_state_t, received), 0);
    else if (barriers)
        store(own + offsetof(exchange_state_t, counts), first + barriers);
    return 0;
}

/*
 * A stream call may have fewer blocks than lanes. All ranks take their lanes in ascending order, so
 * the lowest unfinished one is always running on all of them.
 */
template <kernel_t K, bool MULTICASTS, bool HAS_LAYOUTS = false>
DEVICE Progress run_pipeline(const exchange_t &x, Progress progress)
{
    /* After a failure the input may be garbage, which a partner would accept. */
    if (!x.is_voted && !block_all(!was_broken(x.barrier)))
        return 1;
    if (HAS_LAYOUTS)
        forget_blocks();
    unsigned lane = block_index();
    ROLLED
    do
        progress = run_lane<K, MULTICASTS, HAS_LAYOUTS>(x, lane, progress);
    while (progress == 0 && (lane += block_count()) < x.pipeline.lanes);
    return progress;
}

#endif
