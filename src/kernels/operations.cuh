/* The C++ type of each element_t, and a struct for each op_t that combines two elements. */
#ifndef SHUNT_KERNELS_OPERATIONS_CUH
#define SHUNT_KERNELS_OPERATIONS_CUH

#include <primitives.cuh>

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <math.h>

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

/* Elements are widened before they are combined, so that 16-bit floats are rounded only once. */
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
 * The range of padding bytes in an element. They belong to the program, and those of the last
 * element may lie past the end of the buffer, so kernels neither read nor write them.
 */
template <class T>
struct Padding {
    static constexpr int begin = 0, end = 0;
    static constexpr unsigned widest_word = 16; /* A wider access could span data and padding. */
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

/* COPY is only a tag: a copy has one source, so there is nothing to combine. */
struct COPY {
};

struct SUM {
    template <class T>
    static DEVICE T combine(T a, T b)
    {
        return T(a + b);
    }
};

struct PROD {
    /* The 1U keeps narrow integers from being promoted to int, whose overflow is undefined. */
    template <class T>
    static DEVICE T combine(T a, T b)
    {
        return T(1U * a * b);
    }

    template <class Real>
    static DEVICE Complex<Real> combine(Complex<Real> a, Complex<Real> b)
    {
        return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
    }
};

template <class T>
DEVICE bool is_nan(T value)
{
    return value != value;
}

template <class T>
DEVICE bool has_sign_bit(T /* integer */)
{
    return false;
}

DEVICE bool has_sign_bit(F32 value)
{
    return signbit(value);
}

DEVICE bool has_sign_bit(F64 value)
{
    return signbit(value);
}

/* IEEE 754's minimumNumber and maximumNumber: a NaN loses to any number, and -0 is below +0. */
template <bool LEAST>
struct Extreme {
    template <class T>
    static DEVICE bool beats(T a, T b)
    {
        return (LEAST ? a < b : a > b) || (is_nan(b) && !is_nan(a));
    }

    template <class T>
    static DEVICE T combine(T a, T b)
    {
        if (a == b)
            return has_sign_bit(a) == LEAST ? a : b;
        return beats(b, a) ? b : a;
    }
};

using MIN = Extreme<true>;
using MAX = Extreme<false>;

/* If the values are equal, the lower index wins. */
template <class Order>
struct ExtremeWithIndex {
    template <class T>
    static DEVICE T combine(T a, T b)
    {
        if (Order::beats(a.value, b.value))
            return a;
        return Order::beats(b.value, a.value) || b.index < a.index ? b : a;
    }
};

using MINLOC = ExtremeWithIndex<MIN>;
using MAXLOC = ExtremeWithIndex<MAX>;

#define INTEGER_OPERATION(name, expression)                                                        \
    struct name {                                                                                  \
        template <class T>                                                                         \
        static DEVICE T combine(T a, T b)                                                          \
        {                                                                                          \
            return T(expression);                                                                  \
        }                                                                                          \
    }

INTEGER_OPERATION(LAND, (a && b));
INTEGER_OPERATION(LOR, (a || b));
INTEGER_OPERATION(LXOR, (!a != !b));
INTEGER_OPERATION(BAND, (a & b));
INTEGER_OPERATION(BOR, (a | b));
INTEGER_OPERATION(BXOR, (a ^ b));

#endif
