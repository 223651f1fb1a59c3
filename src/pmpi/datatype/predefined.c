/* The common predefined datatypes, and the operations that have kernels. */
#include "pmpi/datatype/datatype.h"

#include "base/util.h"
#include "pmpi/awareness.h"

#include <limits.h>
#include <pthread.h>

#ifdef OPEN_MPI
#include <mpi-ext.h> /* This declares its 16-bit floats. */
#endif

/* How a type's bytes are read. Together with the type's size, this gives the element. */
typedef enum {
    ENCODING_UNSIGNED,
    ENCODING_SIGNED,
    ENCODING_FLOAT,
    ENCODING_BFLOAT,
    ENCODING_COMPLEX,
    ENCODING_SIGNED_AND_INT,
    ENCODING_FLOAT_AND_INT,
    ENCODING_TWO_SIGNED,
    ENCODING_TWO_FLOATS,
} encoding_t;

typedef struct {
    MPI_Datatype handle;
    family_t family;
    encoding_t encoding;
} named_type_t;

/* If the MPI was built without a type, its handle is NULL or MPI_DATATYPE_NULL, or its size is 0.
 */
static const named_type_t named_types[] = {
/* The standard defines no operation on it, but both MPIs take it for an integer. */
#if defined OPEN_MPI || CHAR_MIN < 0
    {MPI_CHAR, FAMILY_C_INTEGER, ENCODING_SIGNED},
#else
    {MPI_CHAR, FAMILY_C_INTEGER, ENCODING_UNSIGNED},
#endif
    {MPI_CHARACTER, FAMILY_NONE, ENCODING_UNSIGNED},
    {MPI_PACKED, FAMILY_NONE, ENCODING_UNSIGNED},
    {MPI_SIGNED_CHAR, FAMILY_C_INTEGER, ENCODING_SIGNED},
    {MPI_SHORT, FAMILY_C_INTEGER, ENCODING_SIGNED},
    {MPI_INT, FAMILY_C_INTEGER, ENCODING_SIGNED},
    {MPI_LONG, FAMILY_C_INTEGER, ENCODING_SIGNED},
    {MPI_LONG_LONG, FAMILY_C_INTEGER, ENCODING_SIGNED},
    {MPI_INT8_T, FAMILY_C_INTEGER, ENCODING_SIGNED},
    {MPI_INT16_T, FAMILY_C_INTEGER, ENCODING_SIGNED},
    {MPI_INT32_T, FAMILY_C_INTEGER, ENCODING_SIGNED},
    {MPI_INT64_T, FAMILY_C_INTEGER, ENCODING_SIGNED},
    {MPI_UNSIGNED_CHAR, FAMILY_C_INTEGER, ENCODING_UNSIGNED},
    {MPI_UNSIGNED_SHORT, FAMILY_C_INTEGER, ENCODING_UNSIGNED},
    {MPI_UNSIGNED, FAMILY_C_INTEGER, ENCODING_UNSIGNED},
    {MPI_UNSIGNED_LONG, FAMILY_C_INTEGER, ENCODING_UNSIGNED},
    {MPI_UNSIGNED_LONG_LONG, FAMILY_C_INTEGER, ENCODING_UNSIGNED},
    {MPI_UINT8_T, FAMILY_C_INTEGER, ENCODING_UNSIGNED},
    {MPI_UINT16_T, FAMILY_C_INTEGER, ENCODING_UNSIGNED},
    {MPI_UINT32_T, FAMILY_C_INTEGER, ENCODING_UNSIGNED},
    {MPI_UINT64_T, FAMILY_C_INTEGER, ENCODING_UNSIGNED},
    {MPI_AINT, FAMILY_INTEGER, ENCODING_SIGNED},
    {MPI_OFFSET, FAMILY_INTEGER, ENCODING_SIGNED},
    {MPI_COUNT, FAMILY_INTEGER, ENCODING_SIGNED},
    {MPI_INTEGER, FAMILY_INTEGER, ENCODING_SIGNED},
    {MPI_FLOAT, FAMILY_REAL, ENCODING_FLOAT},
    {MPI_DOUBLE, FAMILY_REAL, ENCODING_FLOAT},
    {MPI_REAL, FAMILY_REAL, ENCODING_FLOAT},
    {MPI_DOUBLE_PRECISION, FAMILY_REAL, ENCODING_FLOAT},
    {MPI_C_FLOAT_COMPLEX, FAMILY_COMPLEX, ENCODING_COMPLEX},
    {MPI_C_DOUBLE_COMPLEX, FAMILY_COMPLEX, ENCODING_COMPLEX},
    {MPI_CXX_FLOAT_COMPLEX, FAMILY_COMPLEX, ENCODING_COMPLEX},
    {MPI_CXX_DOUBLE_COMPLEX, FAMILY_COMPLEX, ENCODING_COMPLEX},
    {MPI_COMPLEX, FAMILY_COMPLEX, ENCODING_COMPLEX},
    {MPI_DOUBLE_COMPLEX, FAMILY_COMPLEX, ENCODING_COMPLEX},
    {MPI_C_BOOL, FAMILY_LOGICAL, ENCODING_UNSIGNED},
    {MPI_CXX_BOOL, FAMILY_LOGICAL, ENCODING_UNSIGNED},
    {MPI_LOGICAL, FAMILY_LOGICAL, ENCODING_UNSIGNED},
    {MPI_BYTE, FAMILY_BYTE, ENCODING_UNSIGNED},
    {MPI_SHORT_INT, FAMILY_PAIR, ENCODING_SIGNED_AND_INT},
    {MPI_2INT, FAMILY_PAIR, ENCODING_SIGNED_AND_INT},
    {MPI_LONG_INT, FAMILY_PAIR, ENCODING_SIGNED_AND_INT},
    {MPI_FLOAT_INT, FAMILY_PAIR, ENCODING_FLOAT_AND_INT},
    {MPI_DOUBLE_INT, FAMILY_PAIR, ENCODING_FLOAT_AND_INT},
    {MPI_2INTEGER, FAMILY_PAIR, ENCODING_TWO_SIGNED},
    {MPI_2REAL, FAMILY_PAIR, ENCODING_TWO_FLOATS},
    {MPI_2DOUBLE_PRECISION, FAMILY_PAIR, ENCODING_TWO_FLOATS},
#ifdef MPI_INTEGER1
    {MPI_INTEGER1, FAMILY_INTEGER, ENCODING_SIGNED},
#endif
#ifdef MPI_INTEGER2
    {MPI_INTEGER2, FAMILY_INTEGER, ENCODING_SIGNED},
#endif
#ifdef MPI_INTEGER4
    {MPI_INTEGER4, FAMILY_INTEGER, ENCODING_SIGNED},
#endif
#ifdef MPI_INTEGER8
    {MPI_INTEGER8, FAMILY_INTEGER, ENCODING_SIGNED},
#endif
#ifdef MPI_REAL2
    {MPI_REAL2, FAMILY_REAL, ENCODING_FLOAT},
#endif
#ifdef MPI_REAL4
    {MPI_REAL4, FAMILY_REAL, ENCODING_FLOAT},
#endif
#ifdef MPI_REAL8
    {MPI_REAL8, FAMILY_REAL, ENCODING_FLOAT},
#endif
#ifdef MPIX_C_FLOAT16
    {MPIX_C_FLOAT16, FAMILY_REAL, ENCODING_FLOAT},
#endif
#ifdef MPIX_SHORT_FLOAT
    {MPIX_SHORT_FLOAT, FAMILY_REAL, ENCODING_FLOAT},
#endif
#ifdef MPI_COMPLEX4
    {MPI_COMPLEX4, FAMILY_COMPLEX, ENCODING_COMPLEX},
#endif
#ifdef MPI_COMPLEX8
    {MPI_COMPLEX8, FAMILY_COMPLEX, ENCODING_COMPLEX},
#endif
#ifdef MPI_COMPLEX16
    {MPI_COMPLEX16, FAMILY_COMPLEX, ENCODING_COMPLEX},
#endif
#ifdef MPIX_C_SHORT_FLOAT_COMPLEX
    {MPIX_C_SHORT_FLOAT_COMPLEX, FAMILY_COMPLEX, ENCODING_COMPLEX},
#endif
#ifdef MPIX_CXX_SHORT_FLOAT_COMPLEX
    {MPIX_CXX_SHORT_FLOAT_COMPLEX, FAMILY_COMPLEX, ENCODING_COMPLEX},
#endif
#ifndef MPICH
#ifdef MPI_LOGICAL1
    {MPI_LOGICAL1, FAMILY_LOGICAL, ENCODING_UNSIGNED},
#endif
#ifdef MPI_LOGICAL2
    {MPI_LOGICAL2, FAMILY_LOGICAL, ENCODING_UNSIGNED},
#endif
#ifdef MPI_LOGICAL4
    {MPI_LOGICAL4, FAMILY_LOGICAL, ENCODING_UNSIGNED},
#endif
#ifdef MPI_LOGICAL8
    {MPI_LOGICAL8, FAMILY_LOGICAL, ENCODING_UNSIGNED},
#endif
#endif
};

#ifdef MPICH
/* Its ABI fixes their values. An older MPICH would take any use of them for an error. */
static const named_type_t since_mpich_5[] = {
    {0x4c00024c, FAMILY_REAL, ENCODING_BFLOAT},      /* MPIX_BFLOAT16 */
    {0x4c000147, FAMILY_LOGICAL, ENCODING_UNSIGNED}, /* MPI_LOGICAL1, and 2, 4 and 8 */
    {0x4c000248, FAMILY_LOGICAL, ENCODING_UNSIGNED},
    {0x4c000449, FAMILY_LOGICAL, ENCODING_UNSIGNED},
    {0x4c00084a, FAMILY_LOGICAL, ENCODING_UNSIGNED},
};
#endif

/* The size is not fixed by the name: Fortran's default kinds and C's long vary between builds. */
static void classify(datatype_t *type, family_t family, encoding_t encoding)
{
    static const struct {
        encoding_t encoding;
        int size, extent;
        element_t element;
    } elements[] = {
        {ENCODING_UNSIGNED, 1, 1, ELEMENT_U8},
        {ENCODING_UNSIGNED, 2, 2, ELEMENT_U16},
        {ENCODING_UNSIGNED, 4, 4, ELEMENT_U32},
        {ENCODING_UNSIGNED, 8, 8, ELEMENT_U64},
        {ENCODING_SIGNED, 1, 1, ELEMENT_I8},
        {ENCODING_SIGNED, 2, 2, ELEMENT_I16},
        {ENCODING_SIGNED, 4, 4, ELEMENT_I32},
        {ENCODING_SIGNED, 8, 8, ELEMENT_I64},
        {ENCODING_FLOAT, 2, 2, ELEMENT_F16},
        {ENCODING_FLOAT, 4, 4, ELEMENT_F32},
        {ENCODING_FLOAT, 8, 8, ELEMENT_F64},
        {ENCODING_BFLOAT, 2, 2, ELEMENT_BF16},
        {ENCODING_COMPLEX, 4, 4, ELEMENT_COMPLEX_F16},
        {ENCODING_COMPLEX, 8, 8, ELEMENT_COMPLEX_F32},
        {ENCODING_COMPLEX, 16, 16, ELEMENT_COMPLEX_F64},
        {ENCODING_SIGNED_AND_INT, 6, 8, ELEMENT_I16_I32},
        {ENCODING_SIGNED_AND_INT, 8, 8, ELEMENT_I32_I32},
        {ENCODING_SIGNED_AND_INT, 12, 16, ELEMENT_I64_I32},
        {ENCODING_FLOAT_AND_INT, 8, 8, ELEMENT_F32_I32},
        {ENCODING_FLOAT_AND_INT, 12, 16, ELEMENT_F64_I32},
        {ENCODING_TWO_SIGNED, 8, 8, ELEMENT_I32_I32},
        {ENCODING_TWO_SIGNED, 16, 16, ELEMENT_I64_I64},
        {ENCODING_TWO_FLOATS, 8, 8, ELEMENT_F32_F32},
        {ENCODING_TWO_FLOATS, 16, 16, ELEMENT_F64_F64},
    };
    for (size_t i = 0; i < COUNT_OF(elements); i++) {
        if (elements[i].encoding == encoding && elements[i].size == type->size &&
            elements[i].extent == type->extent) {
            type->family = family;
            type->element = elements[i].element;
        }
    }
}

void datatype_classify_f90(datatype_t *type)
{
    if (type->combiner == MPI_COMBINER_F90_INTEGER)
        classify(type, FAMILY_INTEGER, ENCODING_SIGNED);
    else if (type->combiner == MPI_COMBINER_F90_REAL)
        classify(type, FAMILY_REAL, ENCODING_FLOAT);
    else if (type->combiner == MPI_COMBINER_F90_COMPLEX)
        classify(type, FAMILY_COMPLEX, ENCODING_COMPLEX);
}

/* A hash table with open addressing. A free slot has size 0. */
static datatype_t known[256];
_Static_assert(2 * COUNT_OF(named_types) <= COUNT_OF(known), "the table would be over half full");

static datatype_t *slot_of(MPI_Datatype handle)
{
    size_t slot = hash_add(0, (uintptr_t)handle) % COUNT_OF(known);
    while (known[slot].size && known[slot].handle != handle)
        slot = (slot + 1) % COUNT_OF(known);
    return &known[slot];
}

static void read_types(const named_type_t types[], size_t count)
{
    for (size_t i = 0; i < count; i++) {
        MPI_Datatype handle = types[i].handle;
        datatype_t type;
        if (!handle || handle == MPI_DATATYPE_NULL || datatype_read(handle, &type) != SHUNT_OK)
            continue;
        classify(&type, types[i].family, types[i].encoding);
        if (type.size > 0)
            *slot_of(handle) = type;
    }
}

static void read_named_types(void)
{
    read_types(named_types, COUNT_OF(named_types));
#ifdef MPICH
    if (find_implementation().vendor == VENDOR_MPICH && find_implementation().major >= 5)
        read_types(since_mpich_5, COUNT_OF(since_mpich_5));
#endif
}

const datatype_t *datatype_find(MPI_Datatype handle)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_named_types);
    const datatype_t *type = slot_of(handle);
    return type->size ? type : NULL;
}

enum {
    INTEGERS = 1 << FAMILY_C_INTEGER | 1 << FAMILY_INTEGER,
    ORDERED = INTEGERS | 1 << FAMILY_REAL,
    NUMBERS = ORDERED | 1 << FAMILY_COMPLEX,
    BITS = INTEGERS | 1 << FAMILY_BYTE,
};

/*
 * Compilers differ on the bits of .TRUE., so logicals are combined bit by bit, which keeps
 * whichever encoding the program uses.
 */
static const struct {
    MPI_Op handle;
    unsigned families;
    op_t op;
} operations[] = {
    {MPI_SUM, NUMBERS, OP_SUM},
    {MPI_MAX, ORDERED, OP_MAX},
    {MPI_MIN, ORDERED, OP_MIN},
    {MPI_PROD, NUMBERS, OP_PROD},
    {MPI_LAND, 1 << FAMILY_C_INTEGER, OP_LAND},
    {MPI_LOR, 1 << FAMILY_C_INTEGER, OP_LOR},
    {MPI_LXOR, 1 << FAMILY_C_INTEGER, OP_LXOR},
    {MPI_LAND, 1 << FAMILY_LOGICAL, OP_BAND},
    {MPI_LOR, 1 << FAMILY_LOGICAL, OP_BOR},
    {MPI_LXOR, 1 << FAMILY_LOGICAL, OP_BXOR},
    {MPI_BAND, BITS, OP_BAND},
    {MPI_BOR, BITS, OP_BOR},
    {MPI_BXOR, BITS, OP_BXOR},
    {MPI_MINLOC, 1 << FAMILY_PAIR, OP_MINLOC},
    {MPI_MAXLOC, 1 << FAMILY_PAIR, OP_MAXLOC},
    {MPI_OP_NULL, 0, OP_COPY},
    {MPI_REPLACE, 0, OP_COPY},
    {MPI_NO_OP, 0, OP_COPY},
};

reason_t datatype_operation(const datatype_t *type, MPI_Op handle, op_t *op)
{
    reason_t reason = REASON_USER_OPERATION;
    for (size_t i = 0; i < COUNT_OF(operations); i++) {
        if (operations[i].handle != handle)
            continue;
        if (operations[i].families & 1U << type->family) {
            *op = operations[i].op;
            return REASON_NONE;
        }
        reason = type->family == FAMILY_NONE ? REASON_DATATYPE : REASON_ARGUMENTS;
    }
    return reason;
}
