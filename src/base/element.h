/* The element types and the operations of reductions, independent of any MPI. */
#ifndef SHUNT_BASE_ELEMENT_H
#define SHUNT_BASE_ELEMENT_H

#include <stdbool.h>

typedef enum {
    ELEMENT_U8,
    ELEMENT_U16,
    ELEMENT_U32,
    ELEMENT_U64,
    ELEMENT_I8,
    ELEMENT_I16,
    ELEMENT_I32,
    ELEMENT_I64,
    ELEMENT_F16,
    ELEMENT_BF16,
    ELEMENT_F32,
    ELEMENT_F64,
    ELEMENT_COMPLEX_F16,
    ELEMENT_COMPLEX_F32,
    ELEMENT_COMPLEX_F64,
    /* A value and its index, laid out as a C struct of the two. */
    ELEMENT_I16_I32,
    ELEMENT_I32_I32,
    ELEMENT_I64_I32,
    ELEMENT_I64_I64,
    ELEMENT_F32_I32,
    ELEMENT_F64_I32,
    ELEMENT_F32_F32,
    ELEMENT_F64_F64,
    ELEMENT_COUNT
} element_t;

typedef enum {
    OP_COPY, /* No reduction: one source, moved as bytes. */
    OP_SUM,
    OP_PROD,
    OP_MIN,
    OP_MAX,
    OP_LAND,
    OP_LOR,
    OP_LXOR,
    OP_BAND,
    OP_BOR,
    OP_BXOR,
    OP_MINLOC,
    OP_MAXLOC,
    OP_COUNT
} op_t;

/* Returns the size of a number, of one part of a complex number, or of a pair's larger member. */
unsigned element_alignment(element_t element);

/* The size includes any padding. */
static inline unsigned element_size(element_t element)
{
    return element_alignment(element) * (element >= ELEMENT_COMPLEX_F16 ? 2 : 1);
}

static inline bool element_has_16_bit_floats(element_t element)
{
    return element == ELEMENT_F16 || element == ELEMENT_BF16 || element == ELEMENT_COMPLEX_F16;
}

/* A call must not touch padding. That of the last element may even lie past the buffer's end. */
static inline bool element_has_padding(element_t element)
{
    return element == ELEMENT_I16_I32 || element == ELEMENT_I64_I32 || element == ELEMENT_F64_I32;
}

/* Maps a signed integer to the unsigned one of its size, and any other type to itself. */
static inline element_t element_unsigned(element_t element)
{
    return element >= ELEMENT_I8 && element <= ELEMENT_I64
               ? (element_t)(element - ELEMENT_I8 + ELEMENT_U8)
               : element;
}

/* These names appear in messages. */
const char *element_name(element_t element);
const char *op_name(op_t op);

#endif
