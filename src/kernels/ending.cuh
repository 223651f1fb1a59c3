/* What a kernel does when its moves are done. Every thread of every block calls end_batch(). */
#ifndef SHUNT_KERNELS_ENDING_CUH
#define SHUNT_KERNELS_ENDING_CUH

#include "kernels/meeting.cuh"

/*
 * Each block releases its stores and then counts itself. A store on its way to another GPU is
 * released at system scope by the block that made it.
 */
DEVICE bool is_last_block(const batch_header_t &batch)
{
    const uint32_t last = block_count() - 1;
    if (last == 0)
        return true;
    fence_partners(batch);
    return count_up(batch.counter, last) == last;
}

/* A host that reads the flag knows that no thread touches a buffer any more. */
DEVICE void complete(const batch_header_t &batch, const barrier_t *barrier)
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

/* Only one thread of the grid waits, so the other blocks give their SMs back. */
DEVICE void end_in_meeting(const batch_t &batch)
{
    block_sync();
    if (thread_index() != 0)
        return;
    if (batch.barrier.is_aliased)
        fence_alias(); /* The block's stores through a multicast view are read through another. */
    if (is_last_block(batch.header) && !meet(batch.header, batch.barrier))
        raise_alarm(batch.barrier);
}

DEVICE void end_batch(const small_batch_t &batch)
{
    complete(batch.header, nullptr);
}

DEVICE void end_batch(const batch_t &batch)
{
    if (batch.barrier.syncs == SYNC_PAIRWISE)
        end_in_meeting(batch);
    else if (batch.barrier.syncs == SYNC_BLOCKS)
        barrier_sync(batch.barrier);
    else if (thread_index() == 0 && batch.barrier.alarm && was_broken(batch.barrier))
        raise_alarm(batch.barrier);
    complete(batch.header, &batch.barrier);
}

#endif
