/*
 * The GPU primitives. Kernels access memory only through these functions, so that the simulated
 * driver can compile the same kernels for the host with its own header of this name.
 */
#ifndef SHUNT_KERNELS_PRIMITIVES_CUH
#define SHUNT_KERNELS_PRIMITIVES_CUH

#include <stdint.h>

#define DEVICE __device__ __forceinline__
#define UNROLLED _Pragma("unroll")
#define ROLLED _Pragma("unroll 1")

/* With __grid_constant__, threads index the argument in place instead of copying it. */
#define KERNEL(name, threads, blocks, type, argument)                                              \
    extern "C" __global__ void __launch_bounds__(threads, blocks)                                  \
        name(const __grid_constant__ type argument)

DEVICE unsigned thread_index()
{
    return threadIdx.x;
}

DEVICE unsigned thread_count()
{
    return blockDim.x;
}

DEVICE unsigned block_index()
{
    return blockIdx.x;
}

DEVICE unsigned block_count()
{
    return gridDim.x;
}

/* Orders the earlier accesses of all the block's threads before their later ones. */
DEVICE void block_sync()
{
    __syncthreads();
}

/* The same, and returns whether all threads pass true. */
DEVICE bool block_all(bool value)
{
    return __syncthreads_and(value);
}

/* Orders the earlier accesses of all the warp's threads before their later ones. */
DEVICE void warp_sync()
{
    __syncwarp();
}

/* This warp's own BYTES of shared memory, in a block of up to WARPS. They are aligned to 16. */
template <unsigned WARPS, unsigned BYTES>
DEVICE unsigned char *warp_shared_memory()
{
    __shared__ __align__(16) unsigned char memory[WARPS][BYTES];
    return memory[threadIdx.x / 32];
}

/* The upper half of the product. */
DEVICE uint32_t multiply_high(uint32_t a, uint32_t b)
{
    return __umulhi(a, b);
}

/* A weak load of an aligned word. */
template <class Word>
DEVICE Word load(uint64_t address)
{
    return *static_cast<const Word *>(__cvta_global_to_generic(address));
}

/* A weak store of an aligned word. */
template <class Word>
DEVICE void store(uint64_t address, Word value)
{
    *static_cast<Word *>(__cvta_global_to_generic(address)) = value;
}

/* Without this, the compiler stores a vector that was built from floats as four separate words. */
DEVICE void store(uint64_t address, uint4 value)
{
    asm volatile("st.global.v4.b32 [%0], {%1, %2, %3, %4};" ::"l"(address), "r"(value.x),
                 "r"(value.y), "r"(value.z), "r"(value.w)
                 : "memory");
}

/* These two are weak accesses to data that is not needed again, so caches evict it first. */
template <class Word>
DEVICE Word load_once(uint64_t address)
{
    return __ldcs(static_cast<const Word *>(__cvta_global_to_generic(address)));
}

template <class Word>
DEVICE void store_once(uint64_t address, Word value)
{
    __stcs(static_cast<Word *>(__cvta_global_to_generic(address)), value);
}

/* An acquire-release fence. It pairs with a fence of another thread on this GPU. */
DEVICE void fence_gpu()
{
    asm volatile("fence.acq_rel.gpu;" ::: "memory");
}

/* An acquire-release fence. It pairs with a fence, acquire or release on any GPU or the host. */
DEVICE void fence_system()
{
    asm volatile("fence.acq_rel.sys;" ::: "memory");
}

/* A relaxed atomic increment that wraps from `last` to 0. Returns the old value. */
DEVICE uint32_t count_up(uint64_t address, uint32_t last)
{
    uint32_t old;
    asm volatile("atom.relaxed.gpu.global.inc.u32 %0, [%1], %2;"
                 : "=r"(old)
                 : "l"(address), "r"(last)
                 : "memory");
    return old;
}

/* Orders accesses through a multicast view and through a unicast view of the same memory. */
DEVICE void fence_alias()
{
    asm volatile("fence.proxy.alias;" ::: "memory");
}

/* A system-scope acquire: it orders this load before the thread's later accesses. */
DEVICE uint32_t load_acquire(uint64_t address)
{
    uint32_t value;
    asm volatile("ld.acquire.sys.global.u32 %0, [%1];" : "=r"(value) : "l"(address) : "memory");
    return value;
}

/* The same at the scope of this GPU, which costs less. */
DEVICE uint32_t load_acquire_gpu(uint64_t address)
{
    uint32_t value;
    asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(value) : "l"(address) : "memory");
    return value;
}

/* These two order the thread's earlier accesses before the store. They pair with those loads. */
DEVICE void store_release(uint64_t address, uint32_t value)
{
    asm volatile("st.release.sys.global.u32 [%0], %1;" ::"l"(address), "r"(value) : "memory");
}

DEVICE void store_release_gpu(uint64_t address, uint32_t value)
{
    asm volatile("st.release.gpu.global.u32 [%0], %1;" ::"l"(address), "r"(value) : "memory");
}

/* A relaxed system-scope load. It orders nothing without a fence after it. */
DEVICE uint32_t load_relaxed(uint64_t address)
{
    uint32_t value;
    asm volatile("ld.relaxed.sys.global.u32 %0, [%1];" : "=r"(value) : "l"(address) : "memory");
    return value;
}

/* A relaxed increment, which is atomic among GPUs that NVLink connects. */
DEVICE void increment_relaxed(uint64_t address)
{
    asm volatile("red.relaxed.sys.global.add.u32 [%0], 1;" ::"l"(address) : "memory");
}

DEVICE uint64_t time_ns()
{
    uint64_t time;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
    return time;
}

/* Pauses briefly in a spin loop. */
DEVICE void relax()
{
    __nanosleep(20);
}

/* A relaxed system-scope store, which any GPU or the host observes atomically. */
DEVICE void store_relaxed(uint64_t address, uint64_t value)
{
    asm volatile("st.relaxed.sys.global.u64 [%0], %1;" ::"l"(address), "l"(value) : "memory");
}

/* The same for a word that is loaded as 32 bits: PTX orders only accesses of the same size. */
DEVICE void store_relaxed_32(uint64_t address, uint32_t value)
{
    asm volatile("st.relaxed.sys.global.u32 [%0], %1;" ::"l"(address), "r"(value) : "memory");
}

DEVICE void store_relaxed_8(uint64_t address, uint8_t value)
{
    asm volatile("st.relaxed.sys.global.u8 [%0], %1;" ::"l"(address), "r"(uint32_t{value})
                 : "memory");
}

struct Halves {
    uint64_t low, high;
};

/* A relaxed system-scope store of 16 aligned bytes. Each half is atomic, but the whole is not. */
DEVICE void store_halves(uint64_t address, Halves value)
{
    asm volatile("st.relaxed.sys.global.v2.u64 [%0], {%1, %2};" ::"l"(address), "l"(value.low),
                 "l"(value.high)
                 : "memory");
}

DEVICE Halves load_halves(uint64_t address)
{
    Halves value;
    asm volatile("ld.relaxed.sys.global.v2.u64 {%0, %1}, [%2];"
                 : "=l"(value.low), "=l"(value.high)
                 : "l"(address)
                 : "memory");
    return value;
}

#endif
