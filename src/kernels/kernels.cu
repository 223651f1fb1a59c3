/* The kernels of list.h. Each runs a batch of moves and then raises the host's flag. */
#include "kernels/barrier.cuh"
#include "kernels/switch_move.cuh"

/* Finds the move that this thread's warp works on. The grid's last few warps may have none. */
template <class Batch>
static DEVICE bool find_move(const Batch &batch, Move &move)
{
    const unsigned thread = block_index() * thread_count() + thread_index();
    unsigned begin = 0;
    ROLLED
    for (unsigned i = 0; i < batch.header.move_count; i++) {
        const batch_move_t &found = batch.moves[i];
        const unsigned end = found.end_warp * WARP_THREADS;
        if (thread < end) {
            const uint64_t *sources = batch.addresses + found.first;
            move = {sources,         sources + found.sources,
                    found.sources,   found.destinations,
                    found.alignment, found.kind,
                    found.bytes,     thread - begin,
                    end - begin};
            return true;
        }
        begin = end;
    }
    return false;
}

/*
 * Each block releases its stores and then counts itself. A
 * store on its way to another GPU is released at system scope by the block that made it.
 */
static DEVICE bool is_last_block(const batch_header_t &batch)
{
    const uint32_t last = block_count() - 1;
    if (last == 0)
        return true;
    if (batch.crosses_gpus)
        fence_system();
    else
        fence_gpu();
    return count_up(batch.counter, last) == last;
}

/* A host that reads the flag knows that no thread touches a buffer any more. */
static DEVICE void complete(const batch_header_t &batch, const barrier_t *barrier)
{
    if (!batch.flag)
        return;
    block_sync();
    if (thread_index() != 0 || !is_last_block(batch))
        return;
    fence_system(); /* Acquires the other blocks' stores, and releases all to the host. */
    store_relaxed(batch.flag,
                  batch.flag_value | (barrier && is_broken(*barrier) ? barrier->failure_bits : 0));
}

template <class Op, class T>
static DEVICE void run_batch(const small_batch_t &batch)
{
    Move move;
    if (find_move(batch, move))
        run_move<Op, T>(move);
    complete(batch.header, nullptr);
}

/* Copies in and out of the heap run beside the moves that combine. */
template <class Op, class T>
static DEVICE void run_any_move(const Move &move)
{
    if (move.kind != MOVE_UNICAST)
        run_switch_move<Op, T>(move, move.kind == MOVE_MULTICASTS);
    else if (switch_bytes<Op, T> > 0 && !std::is_same_v<Op, COPY> && move.source_count == 1)
        run_move<COPY, U8>(move);
    else
        run_move<Op, T>(move);
}

template <class Op, class T>
static DEVICE void run_batch(const batch_t &batch)
{
    Move move;
    if (!was_broken(batch.barrier) && find_move(batch, move))
        run_any_move<Op, T>(move);
    if (batch.barrier.syncs)
        barrier_sync(batch.barrier);
    complete(batch.header, &batch.barrier);
}

#define DEFINE_KERNEL(name, Batch, op, element)                                                    \
    KERNEL(name, BLOCK_THREADS, BLOCKS_PER_MULTIPROCESSOR, Batch, batch)                           \
    {                                                                                              \
        run_batch<op, element>(batch);                                                             \
    }

#define DEFINE_TWINS(op, element)                                                                  \
    DEFINE_KERNEL(shunt_##op##_##element, batch_t, op, element)                                    \
    DEFINE_KERNEL(shunt_##op##_##element##_small, small_batch_t, op, element)

FOR_EACH_KERNEL(DEFINE_TWINS)
