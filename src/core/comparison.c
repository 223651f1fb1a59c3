#include "core/comparison.h"

#include <float.h>
#include <math.h>
#include <string.h>

/* Returns the size of a real element or of one part of a complex one, and 0 for other types. */
static size_t real_bytes(const call_t *call)
{
    element_t element = call->element;
    if (element == ELEMENT_F32 || element == ELEMENT_COMPLEX_F32)
        return sizeof(float);
    return element == ELEMENT_F64 || element == ELEMENT_COMPLEX_F64 ? sizeof(double) : 0;
}

bool comparison_is_possible(const call_t *call)
{
    return !element_has_16_bit_floats(call->element);
}

bool comparison_needs_magnitudes(const call_t *call)
{
    return call->op == OP_SUM && real_bytes(call) > 0;
}

/* This uses memcpy() because a buffer need not be aligned. */
static double real_at(const char *values, size_t offset, size_t width)
{
    float narrow;
    double wide;
    if (width == sizeof wide) {
        memcpy(&wide, values + offset, sizeof wide);
        return wide;
    }
    memcpy(&narrow, values + offset, sizeof narrow);
    return narrow;
}

void comparison_take_magnitudes(const call_t *call, void *values, size_t bytes)
{
    size_t width = real_bytes(call);
    for (size_t offset = 0; offset < bytes; offset += width) {
        double wide = fabs(real_at(values, offset, width));
        float narrow = (float)wide;
        memcpy((char *)values + offset, width == sizeof wide ? (void *)&wide : &narrow, width);
    }
}

/* Returns the magnitude that the rounding error of each operation is relative to. */
static double scale_at(const comparison_t *c, size_t offset, size_t width)
{
    if (c->call->op == OP_SUM)
        return real_at(c->magnitudes, offset, width);
    double scale = fabs(real_at(c->reference, offset, width));
    if (c->call->element == ELEMENT_F32 || c->call->element == ELEMENT_F64)
        return scale;
    /* A complex product's error is relative to both parts, and is that of up to three roundings. */
    return 3 * (scale + fabs(real_at(c->reference, offset ^ width, width)));
}

/* Each result may miss the exact value by half of this. An NVSwitch may also flush subnormals. */
static double tolerance_at(const comparison_t *c, size_t offset, size_t width)
{
    if (!call_depends_on_order(c->call))
        return 0;
    double epsilon = width == sizeof(float) ? FLT_EPSILON : DBL_EPSILON;
    double least_normal = width == sizeof(float) ? FLT_MIN : DBL_MIN;
    return c->ranks * (epsilon * scale_at(c, offset, width) + least_normal);
}

static bool reals_agree(const comparison_t *c, size_t offset, size_t width)
{
    double result = real_at(c->result, offset, width);
    double reference = real_at(c->reference, offset, width);
    /* Shunt's minimum and maximum ignore a NaN, but an MPI's may return it. */
    if (isnan(reference))
        return isnan(result) || !call_depends_on_order(c->call);
    return result == reference || fabs(result - reference) <= tolerance_at(c, offset, width);
}

size_t comparison_count(const comparison_t *c, size_t bytes, size_t *first)
{
    if (memcmp(c->result, c->reference, bytes) == 0)
        return 0;
    size_t width = real_bytes(c->call), step = width ? width : 1, count = 0;
    for (size_t offset = 0; offset < bytes; offset += step) {
        if (width ? reals_agree(c, offset, width) : c->result[offset] == c->reference[offset])
            continue;
        if (count == 0)
            *first = offset;
        count += step;
    }
    return count;
}
