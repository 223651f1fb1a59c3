/* The kernels that meet the other ranks in the heap, pack a datatype, or delay a stream. */
#include "kernels/packets.cuh"
#include "kernels/packing.cuh"
#include "kernels/pipeline.cuh"

/* Starts or resumes this block, and then pauses it or counts it towards the flag. */
template <Progress (&RUN)(const exchange_t &, Progress)>
static DEVICE void run_block(const exchange_t &x)
{
    const uint64_t note = x.barrier.own + EXCHANGE_STATE + offsetof(exchange_state_t, paused) +
                          block_index() * sizeof(uint32_t);
    const Progress before = x.resumes ? load<uint32_t>(note) : 0;
    if (x.resumes && before == 0)
        return;
    const Progress after =
        RUN(x, before); /* Its syncs order all threads' loads before the store. */
    if (x.may_pause && after != before && thread_index() == 0)
        store(note, after);
    if (x.may_pause && after != 0)
        return;
    if (after != 0)
        give_up(x.barrier);
    /* The flag saves a load if it is known that no block has given up. */
    const bool all_is_well = x.may_pause || (after == 0 && block_count() == 1);
    write_flag(x.header, all_is_well ? nullptr : &x.barrier);
}

#define DEFINE_KERNELS(suffix, kernel)                                                             \
    KERNEL(shunt_packets##suffix, BLOCK_THREADS, BLOCKS_PER_MULTIPROCESSOR, exchange_t, exchange)  \
    {                                                                                              \
        run_block<run_packets<(kernel)>>(exchange);                                                \
    }                                                                                              \
    KERNEL(shunt_pipeline##suffix, BLOCK_THREADS, BLOCKS_PER_MULTIPROCESSOR, exchange_t, exchange) \
    {                                                                                              \
        run_block<run_pipeline<kernel, false>>(exchange);                                          \
    }

#define DEFINE_OWN_KERNELS(op, element) DEFINE_KERNELS(_##op##_##element, KERNEL_##op##_##element)

DEFINE_KERNELS(, KERNEL_NONE)
FOR_EACH_COMMON_KERNEL(DEFINE_OWN_KERNELS)

/* Every rank has a GPU of its own, so a block may take all registers of an SM. */
KERNEL(shunt_pipeline_multicast, BLOCK_THREADS, 1, exchange_t, exchange)
{
    run_block<run_pipeline<KERNEL_NONE, true>>(exchange);
}

KERNEL(shunt_packets_layouts, BLOCK_THREADS, BLOCKS_PER_MULTIPROCESSOR, exchange_t, exchange)
{
    run_block<run_packets<KERNEL_COPY_U8, true>>(exchange);
}

KERNEL(shunt_pipeline_layouts, BLOCK_THREADS, BLOCKS_PER_MULTIPROCESSOR, exchange_t, exchange)
{
    run_block<run_pipeline<KERNEL_COPY_U8, false, true>>(exchange);
}

KERNEL(shunt_layout_copies, BLOCK_THREADS, BLOCKS_PER_MULTIPROCESSOR, layout_batch_t, batch)
{
    run_layout_copies(batch);
}

KERNEL(shunt_packing, PACKING_THREADS, 1, packing_t, packing)
{
    run_packing(packing);
}

KERNEL(shunt_delay, WARP_THREADS, 1, uint64_t, nanoseconds)
{
    for (const uint64_t start = time_ns(); time_ns() - start < nanoseconds;)
        relax();
}
