/* One struct for each op_t, which combines two widened elements. */
#ifndef SHUNT_KERNELS_OPERATIONS_CUH
#define SHUNT_KERNELS_OPERATIONS_CUH

#include "kernels/elements.cuh"

#include <math.h>

/* A marker: a copy has one source, so there is nothing to combine. */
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
DEVICE bool is_minus(T /* integer */)
{
    return false;
}

DEVICE bool is_minus(F32 value)
{
    return signbit(value);
}

DEVICE bool is_minus(F64 value)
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
            return is_minus(a) == LEAST ? a : b;
        return beats(b, a) ? b : a;
    }
};

using MIN = Extreme<true>;
using MAX = Extreme<false>;

/* Of values that tie, the one with the lower index wins. */
template <class Order>
struct Located {
    template <class T>
    static DEVICE T combine(T a, T b)
    {
        if (Order::beats(a.value, b.value))
            return a;
        return Order::beats(b.value, a.value) || b.index < a.index ? b : a;
    }
};

using MINLOC = Located<MIN>;
using MAXLOC = Located<MAX>;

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
