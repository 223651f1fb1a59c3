/* The kernels that catalog.h lists. Each runs a batch of moves and then signals its completion. */
#include "kernels/barrier.cuh"
#include "kernels/move.cuh"

#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 900
#include "kernels/bulk.cuh"
#endif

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

template <class Op, class T>
static DEVICE void run_batch(const small_batch_t &batch)
{
    Move move;
    if (find_move(batch, move))
        run_move<Op, T>(move);
    end_batch(batch);
}

/* A batch can hold copies to and from the heap as well as reductions. */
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
    end_batch(batch);
}

#define DEFINE_KERNEL(name, Batch, op, element)                                                    \
    KERNEL(name, BLOCK_THREADS, BLOCKS_PER_MULTIPROCESSOR, Batch, batch)                           \
    {                                                                                              \
        run_batch<op, element>(batch);                                                             \
    }

#define DEFINE_VARIANTS(op, element)                                                               \
    DEFINE_KERNEL(shunt_##op##_##element, batch_t, op, element)                                    \
    DEFINE_KERNEL(shunt_##op##_##element##_small, small_batch_t, op, element)

FOR_EACH_KERNEL(DEFINE_VARIANTS)
