/*
 * The only instructions that may access multicast addresses. They have their own header, so that a
 * test can replace them and run the kernels on a GPU without a switch.
 */
#ifndef SHUNT_KERNELS_MULTIMEM_CUH
#define SHUNT_KERNELS_MULTIMEM_CUH

#include "kernels/catalog.h"
#include "kernels/operations.cuh"

/* Older GPUs have no multicast, so the host never gives them a multicast address. */
#if __CUDA_ARCH__ >= 900
#define MULTIMEM(...) asm volatile(__VA_ARGS__ : "memory")
#else
#define MULTIMEM(...) __trap()
#endif

#define WORD_4 U32
#define WORD_8 U64
#define WORD_16 uint4
#define LOAD_4(instruction) MULTIMEM(instruction " %0, [%1];" : "=r"(word) : "l"(address))
#define LOAD_8(instruction) MULTIMEM(instruction " %0, [%1];" : "=l"(word) : "l"(address))
#define LOAD_16(instruction)                                                                       \
    MULTIMEM(instruction " {%0, %1, %2, %3}, [%4];"                                                \
             : "=r"(word.x), "=r"(word.y), "=r"(word.z), "=r"(word.w)                              \
             : "l"(address))

/* A relaxed load that combines the word of every GPU, in an order that the switch chooses. */
template <class Op, class T, class Word>
DEVICE Word multimem_load_reduce(uint64_t address);

#define DEFINE_LOAD(op, element, bytes, instruction)                                               \
    template <>                                                                                    \
    DEVICE WORD_##bytes multimem_load_reduce<op, element, WORD_##bytes>(uint64_t address)          \
    {                                                                                              \
        WORD_##bytes word = {};                                                                    \
        LOAD_##bytes("multimem.ld_reduce.relaxed.sys.global." instruction);                        \
        return word;                                                                               \
    }
FOR_EACH_SWITCH_REDUCTION(DEFINE_LOAD)
#undef DEFINE_LOAD

/* A relaxed store of the word's bits, whatever their type, to every GPU. */
DEVICE void multimem_store(uint64_t address, U32 word)
{
    MULTIMEM("multimem.st.relaxed.sys.global.b32 [%0], %1;" ::"l"(address), "r"(word));
}

DEVICE void multimem_store(uint64_t address, U64 word)
{
    MULTIMEM("multimem.st.relaxed.sys.global.b64 [%0], %1;" ::"l"(address), "l"(word));
}

DEVICE void multimem_store(uint64_t address, uint4 word)
{
    MULTIMEM("multimem.st.relaxed.sys.global.v4.f32 [%0], {%1, %2, %3, %4};" ::"l"(address),
             "r"(word.x), "r"(word.y), "r"(word.z), "r"(word.w));
}

/* Adds one on every GPU. It is a system-scope release, which pairs with load_acquire(). */
DEVICE void multimem_increment_release(uint64_t address)
{
    MULTIMEM("multimem.red.release.sys.global.add.u32 [%0], 1;" ::"l"(address));
}

#endif
