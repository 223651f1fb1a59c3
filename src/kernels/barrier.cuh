/*
 * How a kernel ends: the block barrier, the pairwise barrier and the completion flag.
 *
 * The counts of both barriers live in device memory, where a replayed graph finds them. They only
 * grow, and may wrap. A peer can be one barrier ahead, so counts are compared by signed difference.
 */
#ifndef SHUNT_KERNELS_BARRIER_CUH
#define SHUNT_KERNELS_BARRIER_CUH

#include "kernels/batch.h"

#include <multimem.cuh>

#include <stddef.h>

DEVICE uint64_t broken_address(const barrier_t &barrier)
{
    return barrier.own + offsetof(barrier_state_t, broken);
}

/* A weak load, cheap enough for every thread. It may miss a break after the kernel's start. */
DEVICE bool was_broken(const barrier_t &barrier)
{
    return barrier.own && load<uint32_t>(broken_address(barrier)) != 0;
}

/* Acquire: orders this load before later accesses. It pairs with a peer's break_barrier(). */
DEVICE bool is_broken(const barrier_t &barrier)
{
    return barrier.own && load_acquire(broken_address(barrier)) != 0;
}

/*
 * A rank that gives up returns its buffers to the program, which may overwrite them while a peer
 * still reads them. So the call must fail on every rank.
 */
DEVICE void break_barrier(const barrier_t &barrier)
{
    ROLLED
    for (unsigned rank = 0; rank < barrier.ranks; rank++)
        store_relaxed_32(barrier.first + rank * barrier.stride + offsetof(barrier_state_t, broken),
                         1);
    /* Orders these stores before the flag or the kernel's end, after which buffers are reused. */
    fence_system();
}

/* A stream call has no completion flag, so the host polls this word. It publishes no other data. */
DEVICE void raise_alarm(const barrier_t &barrier)
{
    if (barrier.alarm)
        store_relaxed(barrier.alarm, 1);
}

/* Fails the call on all ranks. All threads of a block call it. */
DEVICE void give_up(const barrier_t &barrier)
{
    if (thread_index() != 0)
        return;
    break_barrier(barrier);
    raise_alarm(barrier);
}

/* Returns false if the wait times out or the barrier is broken. A short wait reads no clock. */
template <class Test>
DEVICE bool spin_until(const barrier_t &barrier, const Test &test)
{
    constexpr unsigned eager_polls = 64;
    ROLLED
    for (unsigned polls = 0; polls < eager_polls; polls++) {
        if (test())
            return true;
    }
    for (const uint64_t start = time_ns(); !test(); relax()) {
        if (time_ns() - start > barrier.timeout_ns || load_relaxed(broken_address(barrier)))
            return false;
    }
    return true;
}

/*
 * The block barrier joins the blocks that have the same index on all ranks. Each rank has a counter
 * for each block, and every rank adds one to it. tests/model/block_barrier.pml checks it.
 */

/*
 * Release: the multimem.red, or the fence before the relaxed adds, orders the block's earlier
 * accesses before the increment. It pairs with the acquire load in a peer's await_count().
 */
DEVICE void arrive(const barrier_t &barrier, uint64_t counter)
{
    /*
     * Orders the block's data accesses before later ones through the other view, multicast or
     * unicast. It pairs with the alias fence in a peer's await_count().
     */
    fence_alias();
    if (barrier.multicast) {
        multimem_increment_release(barrier.multicast + counter);
        /* Orders the multicast increment before this thread's unicast loads of the counter. */
        fence_alias();
        return;
    }
    fence_system();
    ROLLED
    for (unsigned rank = 0; rank < barrier.ranks; rank++)
        increment_relaxed(barrier.first + rank * barrier.stride + counter);
}

/* Acquire: orders the block's later accesses after every peer's increment. Pairs with arrive(). */
DEVICE bool await_count(const barrier_t &barrier, uint64_t counter, uint32_t expected)
{
    const uint64_t start = time_ns();
    while (int32_t(load_acquire(barrier.own + counter) - expected) < 0) {
        if (time_ns() - start > barrier.timeout_ns || is_broken(barrier))
            return false;
        relax();
    }
    fence_alias(); /* Orders the acquire before accesses through either view. See arrive(). */
    return true;
}

DEVICE bool arrive_and_wait(const barrier_t &barrier)
{
    const uint64_t slot = block_index() * sizeof(barrier_slot_t);
    const uint64_t counter = slot + offsetof(barrier_slot_t, arrived);
    const uint64_t expected_address = barrier.own + slot + offsetof(barrier_slot_t, expected);
    const uint32_t expected = load<uint32_t>(expected_address) + barrier.ranks;
    store(expected_address, expected);
    arrive(barrier, counter);
    return await_count(barrier, counter, expected);
}

/*
 * The first block_sync() orders all threads' accesses before thread 0's release. The second orders
 * thread 0's acquire before what all threads do next.
 */
DEVICE void block_barrier(const barrier_t &barrier)
{
    block_sync();
    if (thread_index() == 0 && (is_broken(barrier) || !arrive_and_wait(barrier)))
        break_barrier(barrier);
    block_sync();
}

/*
 * The pairwise barrier joins one block of each rank in a set of partners. Every pair of ranks keeps
 * its own count, so two ranks can synchronise without the others, and their grids may differ.
 * tests/model/pairwise_barrier.pml checks it.
 */

DEVICE bool is_partner(const barrier_t &barrier, unsigned rank)
{
    return barrier.partners.words[rank / 64] >> rank % 64 & 1U;
}

DEVICE uint64_t count_address(const barrier_t &barrier, unsigned partner)
{
    return barrier.own + offsetof(pairwise_state_t, counts) + partner * sizeof(uint32_t);
}

DEVICE uint64_t received_offset(unsigned rank)
{
    return offsetof(pairwise_state_t, received) + rank * sizeof(uint32_t);
}

/* The store is relaxed. The caller's fence before it makes it a release for await_partner(). */
DEVICE void signal_partner(const barrier_t &barrier, unsigned partner)
{
    const uint32_t count = load<uint32_t>(count_address(barrier, partner)) + 1;
    store(count_address(barrier, partner), count);
    store_relaxed_32(barrier.first + partner * barrier.stride + received_offset(barrier.rank),
                     count);
}

/* The loads are relaxed. The caller's fence after them acquires from signal_partner(). */
DEVICE bool await_partner(const barrier_t &barrier, unsigned partner)
{
    const uint32_t expected = load<uint32_t>(count_address(barrier, partner));
    return spin_until(barrier, [&] {
        return int32_t(load_relaxed(barrier.own + received_offset(partner)) - expected) >= 0;
    });
}

/* A system-scope fence costs microseconds, and ranks that share one GPU do not need it. */
DEVICE void fence_partners(const batch_header_t &batch)
{
    if (batch.crosses_gpus)
        fence_system();
    else
        fence_gpu();
}

/*
 * All threads of the last block call this, and share out the partners. Afterwards those see this
 * grid's stores, and this rank's next kernel sees theirs. Returns false if the barrier is broken.
 */
DEVICE bool pairwise_barrier(const batch_header_t &batch, const barrier_t &barrier)
{
    if (thread_index() >= barrier.ranks)
        return true;
    bool ok = !load_relaxed(broken_address(barrier));
    /*
     * Acquires the stores that the other blocks released in is_last_block(), and orders them before
     * the signals. It pairs with each partner's second fence below.
     */
    fence_partners(batch);
    ROLLED
    for (unsigned rank = thread_index(); rank < barrier.ranks && ok; rank += thread_count()) {
        if (is_partner(barrier, rank))
            signal_partner(barrier, rank);
    }
    ROLLED
    for (unsigned rank = thread_index(); rank < barrier.ranks && ok; rank += thread_count())
        ok = !is_partner(barrier, rank) || await_partner(barrier, rank);
    /* Orders the loads of the signals before later accesses. Pairs with a partner's fence above. */
    fence_partners(batch);
    return ok && !load_relaxed(broken_address(barrier));
}

/*
 * The fence orders the block's accesses before its relaxed increment of the counter. It pairs with
 * the fence that the last block runs next, in write_flag() or pairwise_barrier(). Stores to another
 * GPU must be released at system scope by the block that made them.
 */
DEVICE bool is_last_block(const batch_header_t &batch)
{
    const uint32_t last = block_count() - 1;
    if (last == 0)
        return true;
    fence_partners(batch);
    return count_up(batch.counter, last) == last;
}

/* Once the host reads the flag, no thread of the grid touches a buffer any more. */
DEVICE void write_flag(const batch_header_t &batch, const barrier_t *barrier)
{
    if (!batch.flag)
        return;
    block_sync(); /* Orders all threads' accesses before thread 0's release. */
    if (thread_index() != 0 || !is_last_block(batch))
        return;
    /*
     * Acquires the stores that the other blocks released in is_last_block(), and orders them before
     * the flag. It pairs with the host's acquire load of the flag.
     */
    fence_system();
    store_relaxed_8(batch.flag,
                    barrier && is_broken(*barrier) ? barrier->failure_value : batch.flag_value);
}

/* Only the grid's last block waits, so the others free their SMs. */
DEVICE void end_with_pairwise_barrier(const batch_t &batch)
{
    block_sync(); /* Orders all threads' accesses before thread 0's release. */
    /* Orders the block's multicast stores before the signal, since partners read by unicast. */
    if (thread_index() == 0 && batch.barrier.is_aliased)
        fence_alias();
    if (block_all(thread_index() != 0 || is_last_block(batch.header)) &&
        !block_all(pairwise_barrier(batch.header, batch.barrier)))
        give_up(batch.barrier);
}

/* Every thread of every block calls end_batch() after its moves. */
DEVICE void end_batch(const small_batch_t &batch)
{
    write_flag(batch.header, nullptr);
}

DEVICE void end_batch(const batch_t &batch)
{
    if (batch.barrier.syncs == SYNC_PAIRWISE)
        end_with_pairwise_barrier(batch);
    else if (batch.barrier.syncs == SYNC_BLOCKS)
        block_barrier(batch.barrier);
    else if (thread_index() == 0 && batch.barrier.alarm && was_broken(batch.barrier))
        raise_alarm(batch.barrier);
    write_flag(batch.header, &batch.barrier);
}

#endif
