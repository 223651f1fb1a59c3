/* The kernels that meet the other ranks in the heap, and a kernel that delays a stream. */
#include "kernels/packets.cuh"
#include "kernels/pipeline.cuh"

/* A lone block that has succeeded saves the load that tells whether another has failed. */
static DEVICE void end_exchange(const exchange_t &x, bool ok)
{
    write_flag(x.header, ok && block_count() == 1 ? nullptr : &x.barrier);
}

KERNEL(shunt_packets, BLOCK_THREADS, BLOCKS_PER_MULTIPROCESSOR, exchange_t, exchange)
{
    end_exchange(exchange, run_packets(exchange));
}

KERNEL(shunt_pipeline, BLOCK_THREADS, BLOCKS_PER_MULTIPROCESSOR, exchange_t, exchange)
{
    end_exchange(exchange, run_pipeline<false>(exchange));
}

/* Every rank has a GPU of its own, so a block may take all registers of an SM. */
KERNEL(shunt_pipeline_multicast, BLOCK_THREADS, 1, exchange_t, exchange)
{
    end_exchange(exchange, run_pipeline<true>(exchange));
}

KERNEL(shunt_delay, WARP_THREADS, 1, uint64_t, nanoseconds)
{
    for (const uint64_t start = time_ns(); time_ns() - start < nanoseconds;)
        relax();
}
