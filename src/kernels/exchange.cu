/* The kernels that meet the other ranks in the heap, and a kernel that delays a stream. */
#include "kernels/packets.cuh"
#include "kernels/pipeline.cuh"

static DEVICE void end_exchange(const exchange_t &x, bool ok)
{
    if (!ok && x.may_pause && block_all(!is_broken(x.barrier)))
        return;
    if (!ok)
        give_up(x.barrier);
    /* A lone block that has succeeded saves the load that tells whether another has failed. */
    write_flag(x.header, ok && block_count() == 1 ? nullptr : &x.barrier);
}

#define DEFINE_KERNELS(suffix, kernel)                                                             \
    KERNEL(shunt_packets##suffix, BLOCK_THREADS, BLOCKS_PER_MULTIPROCESSOR, exchange_t, exchange)  \
    {                                                                                              \
        end_exchange(exchange, run_packets<kernel>(exchange));                                     \
    }                                                                                              \
    KERNEL(shunt_pipeline##suffix, BLOCK_THREADS, BLOCKS_PER_MULTIPROCESSOR, exchange_t, exchange) \
    {                                                                                              \
        end_exchange(exchange, run_pipeline<kernel, false>(exchange));                             \
    }

#define DEFINE_OWN_KERNELS(op, element) DEFINE_KERNELS(_##op##_##element, KERNEL_##op##_##element)

DEFINE_KERNELS(, KERNEL_NONE)
FOR_EACH_COMMON_KERNEL(DEFINE_OWN_KERNELS)

/* Every rank has a GPU of its own, so a block may take all registers of an SM. */
KERNEL(shunt_pipeline_multicast, BLOCK_THREADS, 1, exchange_t, exchange)
{
    end_exchange(exchange, run_pipeline<KERNEL_NONE, true>(exchange));
}

KERNEL(shunt_delay, WARP_THREADS, 1, uint64_t, nanoseconds)
{
    for (const uint64_t start = time_ns(); time_ns() - start < nanoseconds;)
        relax();
}
