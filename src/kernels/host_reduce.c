/* This file must compute what operations.cuh computes. */
#include "kernels/host_reduce.h"

#include "base/util.h"
#include "kernels/catalog.h"

#include <math.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))

/* A complex product is not fused. GCC, which lacks this pragma, fuses nothing under -std=c11. */
#ifdef __clang__
#pragma STDC FP_CONTRACT OFF
#endif

/* Each element type has a `wide` type in which it is combined, a size, a load and a store. */

#define PLAIN(name, type)                                                                          \
    typedef type wide_##name;                                                                      \
    enum { SIZE_##name = sizeof(type) };                                                           \
    INLINE wide_##name load_##name(const char *from)                                               \
    {                                                                                              \
        wide_##name value;                                                                         \
        memcpy(&value, from, sizeof value);                                                        \
        return value;                                                                              \
    }                                                                                              \
    INLINE void store_##name(char *to, wide_##name value)                                          \
    {                                                                                              \
        memcpy(to, &value, sizeof value);                                                          \
    }

/* A complex number, or a value and its index. */
#define TWO_FIELDS(name, A, B)                                                                     \
    typedef struct {                                                                               \
        wide_##A first;                                                                            \
        wide_##B second;                                                                           \
    } wide_##name;                                                                                 \
    enum { SIZE_##name = 2 * sizeof(union { char a[SIZE_##A], b[SIZE_##B]; }) };                   \
    INLINE wide_##name load_##name(const char *from)                                               \
    {                                                                                              \
        return (wide_##name){load_##A(from), load_##B(from + SIZE_##name / 2)};                    \
    }                                                                                              \
    INLINE void store_##name(char *to, wide_##name value)                                          \
    {                                                                                              \
        store_##A(to, value.first);                                                                \
        store_##B(to + SIZE_##name / 2, value.second);                                             \
    }

// clang-format off
PLAIN(U8, uint8_t) PLAIN(U16, uint16_t) PLAIN(U32, uint32_t) PLAIN(U64, uint64_t)
PLAIN(I8, int8_t) PLAIN(I16, int16_t) PLAIN(I32, int32_t) PLAIN(I64, int64_t)
PLAIN(F32, float) PLAIN(F64, double)

typedef float wide_F16, wide_BF16;
// clang-format on
enum { SIZE_F16 = 2, SIZE_BF16 = 2 };

INLINE float as_float(uint32_t bits)
{
    return load_F32((const char *)&bits);
}

INLINE uint32_t as_bits(float value)
{
    return load_U32((const char *)&value);
}

/* Drops the low bits, and rounds to the nearest value, or to the even one in a tie. */
INLINE uint32_t round_off(uint32_t bits, int dropped)
{
    return (bits + (1U << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped;
}

INLINE float load_BF16(const char *from)
{
    return as_float((uint32_t)load_U16(from) << 16);
}

INLINE void store_BF16(char *to, float value)
{
    store_U16(to, isnan(value) ? 0x7fff : (uint16_t)round_off(as_bits(value), 16));
}

/* The exponent's bias is 15 in FP16 and 127 in FP32, and FP32 has 13 more bits of fraction. */
enum { BIAS_DIFFERENCE = (127 - 15) << 23, EXTRA_BITS = 13, F16_INFINITY = 0x7c00 };

INLINE float load_F16(const char *from)
{
    const uint32_t bits = load_U16(from), magnitude = bits & 0x7fff;
    const uint32_t wide = magnitude >= F16_INFINITY ? magnitude << EXTRA_BITS | as_bits(INFINITY)
                          : magnitude < 0x400       ? as_bits((float)magnitude * 0x1p-24F)
                                                    : (magnitude << EXTRA_BITS) + BIAS_DIFFERENCE;
    return as_float(wide | (bits & 0x8000) << 16);
}

INLINE void store_F16(char *to, float value)
{
    const float size = as_float(as_bits(value) & 0x7fffffff);
    /* The last bit of 0.5 is worth that of a subnormal FP16, so the addition rounds to one. */
    const uint32_t magnitude = size < 0x1p-14F ? as_bits(size + 0.5F) - as_bits(0.5F)
                               : size < 0x1p16F
                                   ? round_off(as_bits(size) - BIAS_DIFFERENCE, EXTRA_BITS)
                                   : F16_INFINITY;
    store_U16(to, isnan(value) ? 0x7fff : (uint16_t)(magnitude | (as_bits(value) >> 16 & 0x8000)));
}

// clang-format off
TWO_FIELDS(COMPLEX_F16, F16, F16) TWO_FIELDS(COMPLEX_F32, F32, F32) TWO_FIELDS(COMPLEX_F64, F64, F64)
TWO_FIELDS(I16_I32, I16, I32) TWO_FIELDS(I32_I32, I32, I32) TWO_FIELDS(I64_I32, I64, I32)
TWO_FIELDS(I64_I64, I64, I64) TWO_FIELDS(F32_I32, F32, I32) TWO_FIELDS(F64_I32, F64, I32)
TWO_FIELDS(F32_F32, F32, F32) TWO_FIELDS(F64_F64, F64, F64)

/* A GPU's FP32 arithmetic yields this one NaN, whatever the operands were. */
INLINE float canonical(float value)
{
    return isnan(value) ? as_float(0x7fffffff) : value;
}
#define AS_ON_GPU(x) _Generic(x, float: canonical((float)(x)), default: (x))

/* The 1U keeps narrow integers from being promoted to int, whose overflow is undefined. */
#define SCALAR_PRODUCT(X, element) \
    INLINE wide_##element multiply_##element(wide_##element a, wide_##element b) \
    { \
        return (wide_##element)AS_ON_GPU(1U * a * b); \
    }
#define COMPLEX_PRODUCT(X, element) \
    INLINE wide_##element multiply_##element(wide_##element a, wide_##element b) \
    { \
        return (wide_##element){AS_ON_GPU(a.first * b.first - a.second * b.second), \
                                AS_ON_GPU(a.first * b.second + a.second * b.first)}; \
    }
FOR_UNSIGNED(SCALAR_PRODUCT, PROD) FOR_REAL(SCALAR_PRODUCT, PROD) FOR_COMPLEX(COMPLEX_PRODUCT, PROD)

/* A NaN loses to any number, -0 is below +0, and of two equal values the lower index wins. */
#define IS_NAN(x) isnan((double)(x))
#define BEATS(a, order, b) ((a) order (b) || (IS_NAN(b) && !IS_NAN(a)))
#define EXTREME(a, order, b, is_least) \
    ((a) == (b) ? (!!signbit((double)(a)) == (is_least) ? (a) : (b)) : BEATS(b, order, a) ? (b) : (a))
#define EXTREME_WITH_INDEX(a, order, b) \
    (!BEATS((a).first, order, (b).first) && \
     (BEATS((b).first, order, (a).first) || (b).second < (a).second) ? (b) : (a))

#define COMBINE_COPY(element, a, b) ((void)(b), (a))
#define COMBINE_SUM(element, a, b) (wide_##element)AS_ON_GPU((a) + (b))
#define COMBINE_PROD(element, a, b) multiply_##element(a, b)
#define COMBINE_MIN(element, a, b) (wide_##element)EXTREME(a, <, b, true)
#define COMBINE_MAX(element, a, b) (wide_##element)EXTREME(a, >, b, false)
#define COMBINE_LAND(element, a, b) ((a) && (b))
#define COMBINE_LOR(element, a, b) ((a) || (b))
#define COMBINE_LXOR(element, a, b) (!(a) != !(b))
#define COMBINE_BAND(element, a, b) ((a) & (b))
#define COMBINE_BOR(element, a, b) ((a) | (b))
#define COMBINE_BXOR(element, a, b) ((a) ^ (b))
#define COMBINE_MINLOC(element, a, b) EXTREME_WITH_INDEX(a, <, b)
#define COMBINE_MAXLOC(element, a, b) EXTREME_WITH_INDEX(a, >, b)

/* At -O2 compilers vectorise only loops of a constant length, so the elements go in groups. */
enum { LANES = 32 };

#define REDUCTION(op, element) \
    INLINE void group_##op##_##element(char *result, const void *const sources[], int count, \
                                       size_t offset, size_t lanes) \
    { \
        wide_##element totals[LANES]; \
        for (size_t i = 0; i < lanes; i++) \
            totals[i] = load_##element((const char *)sources[0] + offset + i * SIZE_##element); \
        for (int source = 1; source < count; source++) { \
            const char *from = (const char *)sources[source] + offset; \
            for (size_t i = 0; i < lanes; i++) { \
                const wide_##element a = totals[i], b = load_##element(from + i * SIZE_##element); \
                totals[i] = COMBINE_##op(element, a, b); \
            } \
        } \
        for (size_t i = 0; i < lanes; i++) \
            store_##element(result + offset + i * SIZE_##element, totals[i]); \
    } \
    static void reduce_##op##_##element(char *result, const void *const sources[], int count, \
                                        size_t bytes) \
    { \
        const size_t group = (size_t)LANES * SIZE_##element; \
        size_t offset = 0; \
        for (; offset + group <= bytes; offset += group) \
            group_##op##_##element(result, sources, count, offset, LANES); \
        for (; offset < bytes; offset += SIZE_##element) \
            group_##op##_##element(result, sources, count, offset, 1); \
    }
FOR_EACH_KERNEL(REDUCTION)

/*
 * The program may flush subnormals to zero, round another way or trap on a NaN, and a kernel does
 * none of that. <fenv.h> would need libm, and it also saves the x87 state, which is slow.
 */
#if defined(__x86_64__)
// clang-format on
enum { DEFAULT_FLOAT_MODE = 0x1f80 };

static uint64_t exchange_float_mode(uint64_t mode)
{
    const uint64_t old = __builtin_ia32_stmxcsr();
    __builtin_ia32_ldmxcsr((unsigned)mode);
    return old;
}
#elif defined(__aarch64__)
enum { DEFAULT_FLOAT_MODE = 0 };

static uint64_t exchange_float_mode(uint64_t mode)
{
    uint64_t old;
    __asm__ volatile("mrs %0, fpcr\n\tmsr fpcr, %1" : "=&r"(old) : "r"(mode) : "memory");
    return old;
}
#else
#error "CUDA runs on x86-64 and AArch64 hosts only"
#endif

void host_reduce(op_t op, element_t element, void *result, const void *const sources[], int count,
                 size_t bytes)
{
    static void (*const reductions[KERNEL_COUNT])(char *, const void *const[], int, size_t) = {
#define ENTRY(op, element) [KERNEL_##op##_##element] = reduce_##op##_##element,
        FOR_EACH_KERNEL(ENTRY)
#undef ENTRY
    };
    if (op == OP_COPY) {
        memmove(result, sources[0], bytes);
        return;
    }
    const uint64_t mode = exchange_float_mode(DEFAULT_FLOAT_MODE);
    reductions[kernel_for(op, element)](result, sources, count, bytes);
    exchange_float_mode(mode);
}
