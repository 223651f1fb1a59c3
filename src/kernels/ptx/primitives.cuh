/*
 * All that the kernels know of the GPU. They touch memory only through these functions, so that
 * the same source also compiles for the host against another header of this name.
 */
#ifndef SHUNT_KERNELS_PRIMITIVES_CUH
#define SHUNT_KERNELS_PRIMITIVES_CUH

#include <stdint.h>

#define DEVICE __device__ __forceinline__
#define UNROLLED _Pragma("unroll")
#define ROLLED _Pragma("unroll 1")

/* __grid_constant__ lets the argument be indexed where it lies, without a copy for each thread. */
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

/* Orders the accesses of the block's threads before it ahead of those after it. */
DEVICE void block_sync()
{
    __syncthreads();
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

/* Left to itself, the compiler stores a vector that was made of floats as four words. */
DEVICE void store(uint64_t address, uint4 value)
{
    asm volatile("st.global.v4.b32 [%0], {%1, %2, %3, %4};" ::"l"(address), "r"(value.x),
                 "r"(value.y), "r"(value.z), "r"(value.w)
                 : "memory");
}

/* Acquire and release, toward the threads of this GPU. */
DEVICE void fence_gpu()
{
    asm volatile("fence.acq_rel.gpu;" ::: "memory");
}

/* Acquire and release, toward every GPU and the host. */
DEVICE void fence_system()
{
    asm volatile("fence.acq_rel.sys;" ::: "memory");
}

/* Relaxed. Adds one, or wraps to 0 from `last`, and returns the old value. */
DEVICE uint32_t count_up(uint64_t address, uint32_t last)
{
    uint32_t old;
    asm volatile("atom.relaxed.gpu.global.inc.u32 %0, [%1], %2;"
                 : "=r"(old)
                 : "l"(address), "r"(last)
                 : "memory");
    return old;
}

/* Orders accesses through a multicast view with those through a unicast view of the same memory. */
DEVICE void fence_alias()
{
    asm volatile("fence.proxy.alias;" ::: "memory");
}

/* Acquire, at system scope. */
DEVICE uint32_t load_acquire(uint64_t address)
{
    uint32_t value;
    asm volatile("ld.acquire.sys.global.u32 %0, [%1];" : "=r"(value) : "l"(address) : "memory");
    return value;
}

/* Relaxed, at system scope. */
DEVICE uint32_t load_relaxed(uint64_t address)
{
    uint32_t value;
    asm volatile("ld.relaxed.sys.global.u32 %0, [%1];" : "=r"(value) : "l"(address) : "memory");
    return value;
}

/* Relaxed, and atomic among GPUs that NVLink joins. */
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

/* One turn of a spin. */
DEVICE void relax()
{
    __nanosleep(20);
}

/* Relaxed: arrives whole, at any GPU or the host. */
DEVICE void store_relaxed(uint64_t address, uint64_t value)
{
    asm volatile("st.relaxed.sys.global.u64 [%0], %1;" ::"l"(address), "l"(value) : "memory");
}

/* PTX orders two accesses to a word only if they have the same size. */
DEVICE void store_relaxed_32(uint64_t address, uint32_t value)
{
    asm volatile("st.relaxed.sys.global.u32 [%0], %1;" ::"l"(address), "r"(value) : "memory");
}

struct Halves {
    uint64_t low, high;
};

/* Relaxed, at system scope. Sixteen aligned bytes, of which only each half is indivisible. */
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
