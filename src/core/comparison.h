/*
 * Compares two results of one call. They must have the same bits, except where the standard lets
 * them differ: in the rounding of a floating-point reduction, the sign of a zero and a NaN's bits.
 */
#ifndef SHUNT_CORE_COMPARISON_H
#define SHUNT_CORE_COMPARISON_H

#include "base/call.h"

/* False for 16-bit floats, which many MPIs have datatypes for but cannot reduce. */
bool comparison_is_possible(const call_t *call);

/* Terms can cancel, so a sum's rounding error is bounded only by the sum of their magnitudes. */
bool comparison_needs_magnitudes(const call_t *call);
void comparison_take_magnitudes(const call_t *call, void *values, size_t bytes);

typedef struct {
    const call_t *call;
    int ranks;
    const char *result, *reference;
    const char *magnitudes; /* This is read only if comparison_needs_magnitudes(). */
} comparison_t;

/* Returns the total size of the values that differ, and if any does, the offset of the first. */
size_t comparison_count(const comparison_t *comparison, size_t bytes, size_t *first);

#endif
