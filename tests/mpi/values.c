#include "values.h"

#include <string.h>

enum { REAL = ARITHMETIC | ORDER, INTEGER = REAL | BITS, C_INTEGER = INTEGER | LOGIC };

// clang-format off
#define SCALAR(type, number, bytes, groups) {#type, type, bytes, groups, .first = {number, 0, bytes}}
#define TWIN(type, number, bytes, groups) \
    {#type, type, 2 * (bytes), groups, {number, 0, bytes}, {number, bytes, bytes}}
// clang-format on

const type_t types[] = {
    SCALAR(MPI_SIGNED_CHAR, SIGNED, 1, C_INTEGER),
    SCALAR(MPI_SHORT, SIGNED, 2, C_INTEGER),
    SCALAR(MPI_INT, SIGNED, 4, C_INTEGER),
    SCALAR(MPI_LONG, SIGNED, 8, C_INTEGER),
    SCALAR(MPI_LONG_LONG, SIGNED, 8, C_INTEGER),
    SCALAR(MPI_INT8_T, SIGNED, 1, C_INTEGER),
    SCALAR(MPI_INT16_T, SIGNED, 2, C_INTEGER),
    SCALAR(MPI_INT32_T, SIGNED, 4, C_INTEGER),
    SCALAR(MPI_INT64_T, SIGNED, 8, C_INTEGER),
    SCALAR(MPI_UNSIGNED_CHAR, UNSIGNED, 1, C_INTEGER),
    SCALAR(MPI_UNSIGNED_SHORT, UNSIGNED, 2, C_INTEGER),
    SCALAR(MPI_UNSIGNED, UNSIGNED, 4, C_INTEGER),
    SCALAR(MPI_UNSIGNED_LONG, UNSIGNED, 8, C_INTEGER),
    SCALAR(MPI_UNSIGNED_LONG_LONG, UNSIGNED, 8, C_INTEGER),
    SCALAR(MPI_UINT8_T, UNSIGNED, 1, C_INTEGER),
    SCALAR(MPI_UINT16_T, UNSIGNED, 2, C_INTEGER),
    SCALAR(MPI_UINT32_T, UNSIGNED, 4, C_INTEGER),
    SCALAR(MPI_UINT64_T, UNSIGNED, 8, C_INTEGER),
    SCALAR(MPI_AINT, SIGNED, 8, INTEGER),
    SCALAR(MPI_OFFSET, SIGNED, 8, INTEGER),
    SCALAR(MPI_COUNT, SIGNED, 8, INTEGER),
    SCALAR(MPI_INTEGER, SIGNED, 4, INTEGER),
    SCALAR(MPI_INTEGER1, SIGNED, 1, INTEGER),
    SCALAR(MPI_INTEGER2, SIGNED, 2, INTEGER),
    SCALAR(MPI_INTEGER4, SIGNED, 4, INTEGER),
    SCALAR(MPI_INTEGER8, SIGNED, 8, INTEGER),
    SCALAR(MPI_FLOAT, FLOAT, 4, REAL),
    SCALAR(MPI_DOUBLE, FLOAT, 8, REAL),
    SCALAR(MPI_REAL, FLOAT, 4, REAL),
    SCALAR(MPI_DOUBLE_PRECISION, FLOAT, 8, REAL),
    SCALAR(MPI_REAL4, FLOAT, 4, REAL),
    SCALAR(MPI_REAL8, FLOAT, 8, REAL),
#ifdef MPIX_C_FLOAT16
    SCALAR(MPIX_C_FLOAT16, FLOAT, 2, REAL),
#endif
#ifdef MPIX_BFLOAT16
    SCALAR(MPIX_BFLOAT16, BFLOAT, 2, REAL),
#endif
    TWIN(MPI_C_FLOAT_COMPLEX, FLOAT, 4, ARITHMETIC),
    TWIN(MPI_C_DOUBLE_COMPLEX, FLOAT, 8, ARITHMETIC),
    TWIN(MPI_CXX_FLOAT_COMPLEX, FLOAT, 4, ARITHMETIC),
    TWIN(MPI_CXX_DOUBLE_COMPLEX, FLOAT, 8, ARITHMETIC),
    TWIN(MPI_COMPLEX, FLOAT, 4, ARITHMETIC),
    TWIN(MPI_DOUBLE_COMPLEX, FLOAT, 8, ARITHMETIC),
    TWIN(MPI_COMPLEX8, FLOAT, 4, ARITHMETIC),
    TWIN(MPI_COMPLEX16, FLOAT, 8, ARITHMETIC),
#ifdef MPIX_C_SHORT_FLOAT_COMPLEX
    TWIN(MPIX_C_SHORT_FLOAT_COMPLEX, FLOAT, 2, ARITHMETIC),
#endif
    SCALAR(MPI_C_BOOL, TRUTH, 1, LOGIC),
    SCALAR(MPI_CXX_BOOL, TRUTH, 1, LOGIC),
    SCALAR(MPI_LOGICAL, TRUTH, 4, LOGIC),
#ifdef MPI_LOGICAL1
    SCALAR(MPI_LOGICAL1, TRUTH, 1, LOGIC),
#endif
#ifdef MPI_LOGICAL2
    SCALAR(MPI_LOGICAL2, TRUTH, 2, LOGIC),
#endif
#ifdef MPI_LOGICAL8
    SCALAR(MPI_LOGICAL8, TRUTH, 8, LOGIC),
#endif
    SCALAR(MPI_BYTE, UNSIGNED, 1, BITS),
    TWIN(MPI_2INT, SIGNED, 4, LOCATION),
    TWIN(MPI_2INTEGER, SIGNED, 4, LOCATION),
    TWIN(MPI_2REAL, FLOAT, 4, LOCATION),
    TWIN(MPI_2DOUBLE_PRECISION, FLOAT, 8, LOCATION),
    {"MPI_FLOAT_INT", MPI_FLOAT_INT, 8, LOCATION, {FLOAT, 0, 4}, {SIGNED, 4, 4}},
    {"MPI_DOUBLE_INT", MPI_DOUBLE_INT, 16, LOCATION, {FLOAT, 0, 8}, {SIGNED, 8, 4}},
    {"MPI_LONG_INT", MPI_LONG_INT, 16, LOCATION, {SIGNED, 0, 8}, {SIGNED, 8, 4}},
    {"MPI_SHORT_INT", MPI_SHORT_INT, 8, LOCATION, {SIGNED, 0, 2}, {SIGNED, 4, 4}},
    {0},
};

const operation_t operations[] = {
    {"MPI_SUM", MPI_SUM, ARITHMETIC},
    {"MPI_PROD", MPI_PROD, ARITHMETIC},
    {"MPI_MIN", MPI_MIN, ORDER},
    {"MPI_MAX", MPI_MAX, ORDER},
    {"MPI_LAND", MPI_LAND, LOGIC},
    {"MPI_LOR", MPI_LOR, LOGIC},
    {"MPI_LXOR", MPI_LXOR, LOGIC},
    {"MPI_BAND", MPI_BAND, BITS},
    {"MPI_BOR", MPI_BOR, BITS},
    {"MPI_BXOR", MPI_BXOR, BITS},
    {"MPI_MINLOC", MPI_MINLOC, LOCATION},
    {"MPI_MAXLOC", MPI_MAXLOC, LOCATION},
    {0},
};

const operation_t *operation_of(MPI_Op handle)
{
    const operation_t *operation = operations;
    while (operation->handle != handle)
        operation++;
    return operation;
}

const type_t *type_of(MPI_Datatype handle)
{
    const type_t *type = types;
    while (type->name && type->handle != handle)
        type++;
    EXPECT(type->name != NULL);
    return type;
}

uint64_t scramble(uint64_t value)
{
    for (int round = 0; round < 2; round++) {
        value = (value + 0x632be59bd9b4e019U) * 0xd6e8feb86659fd93U;
        value ^= value >> 29;
    }
    return value;
}

/* An integer, shifted to the top of `bits`; or else one or two numbers. */
typedef struct {
    uint64_t bits;
    double first, second;
} value_t;

static bool is_integer(const type_t *type)
{
    return type->groups & (BITS | LOGIC);
}

static int spare_bits(const type_t *type)
{
    return 64 - 8 * type->first.bytes;
}

static value_t integer_input(const type_t *type, MPI_Op op, uint64_t key, uint64_t random)
{
    uint64_t bits = type->first.number == TRUTH ? 1 : random | (op == MPI_PROD);
    /* Some elements are true on all ranks, some on none and some on a few. */
    bool is_logical = op == MPI_LAND || op == MPI_LOR || op == MPI_LXOR;
    if (is_logical && scramble(random) % 4 < scramble(key) % 5)
        bits = 0;
    return (value_t){.bits = bits << spare_bits(type)};
}

static value_t input_of(const type_t *type, MPI_Op op, uint64_t key, int owner)
{
    static const double factors[] = {1, -1, 2, 0.5};
    uint64_t random = scramble(key * MAX_TEST_RANKS + (uint64_t)owner);
    int low = (int)(random & 0xffff), high = (int)(random >> 48);
    if (is_integer(type))
        return integer_input(type, op, key, random);
    if (type->groups == LOCATION)
        return (value_t){0, low % 5 - 2, high % 100};
    if (op == MPI_PROD && type->second.bytes)
        return (value_t){0, low % 3 - 1, high % 3 - 1};
    if (op == MPI_PROD)
        return (value_t){0, factors[low % 4], 0};
    return (value_t){0, low % 15 - 7, high % 15 - 7};
}

static uint64_t combine_integers(const type_t *type, MPI_Op op, uint64_t a, uint64_t b)
{
    const uint64_t one = (uint64_t)1 << spare_bits(type);
    bool a_is_less = type->first.number == SIGNED ? (int64_t)a < (int64_t)b : a < b;
    if (op == MPI_MIN || op == MPI_MAX)
        return a_is_less == (op == MPI_MIN) ? a : b;
    if (op == MPI_SUM || op == MPI_PROD)
        return op == MPI_SUM ? a + b : a * (b >> spare_bits(type));
    if (op == MPI_BAND || op == MPI_BOR || op == MPI_BXOR)
        return op == MPI_BAND ? a & b : op == MPI_BOR ? a | b : a ^ b;
    int trues = (a != 0) + (b != 0);
    return one * (op == MPI_LAND ? trues == 2 : op == MPI_LOR ? trues > 0 : trues == 1);
}

static value_t combine(const type_t *type, MPI_Op op, value_t a, value_t b)
{
    if (is_integer(type))
        return (value_t){.bits = combine_integers(type, op, a.bits, b.bits)};
    if (op == MPI_SUM)
        return (value_t){0, a.first + b.first, a.second + b.second};
    if (op == MPI_PROD)
        return (value_t){0, a.first * b.first - a.second * b.second,
                         a.first * b.second + a.second * b.first};
    if (a.first == b.first)
        return a.second < b.second ? a : b;
    return (a.first < b.first) == (op == MPI_MIN || op == MPI_MINLOC) ? a : b;
}

/* The value is exact in the field's format, so narrowing only drops zero bits. */
static uint64_t encode(field_t field, double value)
{
    float single = (float)value;
    uint32_t narrow;
    uint64_t wide;
    memcpy(&narrow, &single, sizeof narrow);
    memcpy(&wide, &value, sizeof wide);
    if (field.number == SIGNED)
        return (uint64_t)(int64_t)value;
    if (field.number == BFLOAT)
        return narrow >> 16;
    if (field.bytes == 2)
        return (narrow >> 16 & 0x8000) | (value == 0 ? 0 : ((narrow >> 13) - (112 << 10)) & 0x7fff);
    return field.bytes == 4 ? narrow : wide;
}

/* Most fields have four bytes, and a copy of a constant size is no call. */
static void write_field(char *element, field_t field, uint64_t bits)
{
    if (field.bytes == 4)
        memcpy(element + field.offset, &bits, 4);
    else
        memcpy(element + field.offset, &bits, (size_t)field.bytes);
}

static void write_value(char *element, const type_t *type, value_t value)
{
    write_field(element, type->first,
                is_integer(type) ? value.bits >> spare_bits(type)
                                 : encode(type->first, value.first));
    if (type->second.bytes)
        write_field(element, type->second, encode(type->second, value.second));
}

void write_input(char *element, const type_t *type, MPI_Op op, uint64_t key, int owner)
{
    write_value(element, type, input_of(type, op, key, owner));
}

void write_result(char *element, const type_t *type, MPI_Op op, uint64_t key, int owners)
{
    value_t total = input_of(type, op, key, 0);
    for (int owner = 1; owner < owners; owner++)
        total = combine(type, op, total, input_of(type, op, key, owner));
    write_value(element, type, total);
}

bool mpi_may_differ(const type_t *type, const operation_t *operation)
{
    return (operation->group == ORDER &&
            (type->first.number == UNSIGNED || type->handle == MPI_OFFSET)) ||
           (operation->handle == MPI_PROD && type->second.bytes);
}
