/* The C++ type of each element_t, and the type in which it is combined. */
#ifndef SHUNT_KERNELS_ELEMENTS_CUH
#define SHUNT_KERNELS_ELEMENTS_CUH

#include <primitives.cuh>

#include <cuda_bf16.h>
#include <cuda_fp16.h>

template <class Real>
struct Complex {
    Real re, im;
};

template <class Value, class Index>
struct Pair {
    Value value;
    Index index;
};

using U8 = uint8_t;
using U16 = uint16_t;
using U32 = uint32_t;
using U64 = uint64_t;
using I8 = int8_t;
using I16 = int16_t;
using I32 = int32_t;
using I64 = int64_t;
using F16 = __half;
using BF16 = __nv_bfloat16;
using F32 = float;
using F64 = double;
using COMPLEX_F16 = Complex<F16>;
using COMPLEX_F32 = Complex<F32>;
using COMPLEX_F64 = Complex<F64>;
using I16_I32 = Pair<I16, I32>;
using I32_I32 = Pair<I32, I32>;
using I64_I32 = Pair<I64, I32>;
using I64_I64 = Pair<I64, I64>;
using F32_I32 = Pair<F32, I32>;
using F64_I32 = Pair<F64, I32>;
using F32_F32 = Pair<F32, F32>;
using F64_F64 = Pair<F64, F64>;

/* 16-bit floats are combined in FP32 and rounded once. */
template <class T>
DEVICE T widen(T value)
{
    return value;
}

DEVICE F32 widen(F16 value)
{
    return __half2float(value);
}

DEVICE F32 widen(BF16 value)
{
    return __bfloat162float(value);
}

DEVICE COMPLEX_F32 widen(COMPLEX_F16 value)
{
    return {widen(value.re), widen(value.im)};
}

template <class T>
DEVICE void narrow(T wide, T &value)
{
    value = wide;
}

DEVICE void narrow(F32 wide, F16 &value)
{
    value = __float2half_rn(wide);
}

DEVICE void narrow(F32 wide, BF16 &value)
{
    value = __float2bfloat16_rn(wide);
}

DEVICE void narrow(COMPLEX_F32 wide, COMPLEX_F16 &value)
{
    narrow(wide.re, value.re);
    narrow(wide.im, value.im);
}

/*
 * The bytes of an element that are no part of it. They belong to the program, and the last
 * element's may lie past the buffer's end, so they are neither read nor written.
 */
template <class T>
struct Padding {
    static constexpr int begin = 0, end = 0;
    static constexpr unsigned widest_word = 16; /* That never straddles data and padding. */
};

template <>
struct Padding<I16_I32> {
    static constexpr int begin = 2, end = 4;
    static constexpr unsigned widest_word = 2;
};

template <>
struct Padding<I64_I32> {
    static constexpr int begin = 12, end = 16;
    static constexpr unsigned widest_word = 4;
};

template <>
struct Padding<F64_I32> : Padding<I64_I32> {
};

#endif
