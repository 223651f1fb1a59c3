/*
 * The primitives for Hopper's bulk copies, with the shared memory, mbarriers and clusters that they
 * need. A bulk copy runs in the async proxy, so no ordinary fence or barrier orders it. Its
 * addresses and its length are multiples of 16.
 */
#ifndef SHUNT_KERNELS_BULK_COPY_CUH
#define SHUNT_KERNELS_BULK_COPY_CUH

#include <primitives.cuh>

#define CLUSTER_KERNEL(name, members, ...) KERNEL(__cluster_dims__(members) name, __VA_ARGS__)

/* An offset in the block's shared memory. */
using Shared = uint32_t;

DEVICE Shared shared_address(const void *pointer)
{
    return Shared(__cvta_generic_to_shared(pointer));
}

/* Returns the block's one object of this type, which lies outside the dynamic shared memory. */
template <class T>
DEVICE T &static_shared()
{
    __shared__ T object;
    return object;
}

/* Returns the start of the shared memory that the launch requested. */
DEVICE Shared dynamic_shared()
{
    extern __shared__ __align__(128) unsigned char memory[];
    return shared_address(memory);
}

/* A weak load. */
DEVICE uint4 load_shared(Shared address)
{
    return *static_cast<const uint4 *>(__cvta_shared_to_generic(address));
}

/* Fails the kernel, and with it the context. */
DEVICE void abort_kernel()
{
    __trap();
}

/*
 * Orders the thread's ordinary accesses to global memory with its bulk copies, in both directions.
 * The fence for all state spaces is avoided because it also costs a fence_gpu().
 */
DEVICE void fence_async_global()
{
    asm volatile("fence.proxy.async.global;" ::: "memory");
}

/* The same for the block's shared memory, which includes a newly initialised mbarrier. */
DEVICE void fence_async_shared()
{
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

/* Orders the earlier accesses of all the cluster's threads before their later ones. */
DEVICE void cluster_sync()
{
    asm volatile("barrier.cluster.arrive.release;\n\tbarrier.cluster.wait.acquire;" ::: "memory");
}

/* Maps an address to block `member` of the cluster, which must be running when it is accessed. */
DEVICE Shared in_member(Shared address, unsigned member)
{
    Shared mapped;
    asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(mapped) : "r"(address), "r"(member));
    return mapped;
}

/* A weak load from an address that in_member() returned. */
DEVICE uint32_t load_from_member(Shared address)
{
    uint32_t value;
    asm volatile("ld.shared::cluster.u32 %0, [%1];" : "=r"(value) : "r"(address) : "memory");
    return value;
}

/*
 * A phase completes after this many arrivals, once all the bytes that they announced are written.
 */
DEVICE void mbarrier_init(Shared mbarrier, unsigned arrivals)
{
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(mbarrier), "r"(arrivals)
                 : "memory");
}

/*
 * Arrives, and announces `bytes` that may already be written. It is a block-scope release, which
 * pairs with mbarrier_has_passed().
 */
DEVICE void mbarrier_expect(Shared mbarrier, unsigned bytes)
{
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(mbarrier),
                 "r"(bytes)
                 : "memory");
}

/* Arrives at an address that in_member() returned. It releases no stores to that block. */
DEVICE void mbarrier_arrive_at_member(Shared mbarrier)
{
    asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(mbarrier) : "memory");
}

/*
 * Returns whether `phase`, the current or the previous one, is complete, and may sleep briefly. If
 * true, it is an acquire: it orders the phase's bulk loads before the thread's later accesses.
 */
DEVICE bool mbarrier_has_passed(Shared mbarrier, unsigned phase)
{
    uint32_t passed;
    asm volatile("{\n\t.reg .pred p;\n\t"
                 "mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2;\n\t"
                 "selp.u32 %0, 1, 0, p;\n\t}"
                 : "=r"(passed)
                 : "r"(mbarrier), "r"(phase % 2)
                 : "memory");
    return passed;
}

/* Starts a weak copy, whose bytes count toward the mbarrier's phase as they are written. */
DEVICE void bulk_load(Shared to, uint64_t from, unsigned bytes, Shared mbarrier)
{
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"
                 " [%0], [%1], %2, [%3];" ::"r"(to),
                 "l"(from), "r"(bytes), "r"(mbarrier)
                 : "memory");
}

/* The same, to that address and mbarrier in each block of the cluster whose bit is in `members`. */
DEVICE void bulk_load_multicast(Shared to, uint64_t from, unsigned bytes, Shared mbarrier,
                                uint16_t members)
{
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"
                 ".multicast::cluster [%0], [%1], %2, [%3], %4;" ::"r"(to),
                 "l"(from), "r"(bytes), "r"(mbarrier), "h"(members)
                 : "memory");
}

/* Starts a weak copy. */
DEVICE void bulk_store(uint64_t to, Shared from, unsigned bytes)
{
    asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;" ::"l"(to), "r"(from),
                 "r"(bytes)
                 : "memory");
}

/* Waits until the thread's bulk stores have read their source. They may not be complete yet. */
DEVICE void bulk_stores_wait_read()
{
    asm volatile("cp.async.bulk.commit_group;\n\tcp.async.bulk.wait_group.read 0;" ::: "memory");
}

/*
 * Waits until the thread's bulk stores are complete. Later fences order them like ordinary stores.
 */
DEVICE void bulk_stores_finish()
{
    asm volatile("cp.async.bulk.commit_group;\n\tcp.async.bulk.wait_group 0;" ::: "memory");
    fence_async_global();
}

#endif
