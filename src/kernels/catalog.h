/*
 * Lists the kernels for both host and device code, and finds the one for an operation and a type.
 */
#ifndef SHUNT_KERNELS_CATALOG_H
#define SHUNT_KERNELS_CATALOG_H

#include "base/element.h"

#include <stdbool.h>

// clang-format off
#define FOR_UNSIGNED(X, op) X(op, U8) X(op, U16) X(op, U32) X(op, U64)
#define FOR_SIGNED(X, op) X(op, I8) X(op, I16) X(op, I32) X(op, I64)
#define FOR_REAL(X, op) X(op, F16) X(op, BF16) X(op, F32) X(op, F64)
#define FOR_COMPLEX(X, op) X(op, COMPLEX_F16) X(op, COMPLEX_F32) X(op, COMPLEX_F64)
#define FOR_BITS(X, op) X(op, U8) X(op, U32)
#define FOR_PAIRS(X, op) \
    X(op, I16_I32) X(op, I32_I32) X(op, I64_I32) X(op, I64_I64) \
    X(op, F32_I32) X(op, F64_I32) X(op, F32_F32) X(op, F64_F64)

/* Every kernel, as X(operation, element). kernel_for() maps the other valid pairs to these. */
#define FOR_EACH_KERNEL(X) X(COPY, U8) FOR_EACH_REDUCTION(X)
#define FOR_EACH_REDUCTION(X) \
    FOR_UNSIGNED(X, SUM) FOR_REAL(X, SUM) \
    FOR_UNSIGNED(X, PROD) FOR_REAL(X, PROD) FOR_COMPLEX(X, PROD) \
    FOR_UNSIGNED(X, MIN) FOR_SIGNED(X, MIN) FOR_REAL(X, MIN) \
    FOR_UNSIGNED(X, MAX) FOR_SIGNED(X, MAX) FOR_REAL(X, MAX) \
    FOR_UNSIGNED(X, LAND) FOR_UNSIGNED(X, LOR) FOR_UNSIGNED(X, LXOR) \
    FOR_BITS(X, BAND) FOR_BITS(X, BOR) FOR_BITS(X, BXOR) \
    FOR_PAIRS(X, MINLOC) FOR_PAIRS(X, MAXLOC)

/*
 * The reductions that NVSwitch can do, as X(operation, element, bytes per instruction, PTX
 * qualifiers). Only 16-bit and 32-bit floats have vector instructions.
 */
#define FOR_EACH_SWITCH_REDUCTION(X) \
    X(SUM, U32, 4, "add.u32") X(SUM, U64, 8, "add.u64") \
    X(SUM, F16, 16, "add.acc::f32.v4.f16x2") X(SUM, BF16, 16, "add.acc::f32.v4.bf16x2") \
    X(SUM, F32, 16, "add.v4.f32") X(SUM, F64, 8, "add.f64") \
    FOR_SWITCH_EXTREMES(X, MIN, "min") FOR_SWITCH_EXTREMES(X, MAX, "max") \
    FOR_SWITCH_BITS(X, BAND, "and") FOR_SWITCH_BITS(X, BOR, "or") FOR_SWITCH_BITS(X, BXOR, "xor")

#define FOR_SWITCH_EXTREMES(X, op, name) \
    X(op, U32, 4, name ".u32") X(op, U64, 8, name ".u64") \
    X(op, I32, 4, name ".s32") X(op, I64, 8, name ".s64") \
    X(op, F16, 16, name ".v4.f16x2") X(op, BF16, 16, name ".v4.bf16x2")
#define FOR_SWITCH_BITS(X, op, name) X(op, U8, 8, name ".b64") X(op, U32, 8, name ".b64")

/*
 * These have a packet kernel and a pipeline kernel of their own. The others share one that branches
 * on the operation, which on an H100 takes a tenth longer.
 */
#define FOR_EACH_COMMON_KERNEL(X) X(COPY, U8) X(SUM, BF16) X(SUM, F32) X(SUM, F64)

/* The reductions that have a bulk variant: the sums that follow a GEMM. */
#define FOR_EACH_BULK_REDUCTION(X) FOR_REAL(X, SUM)
// clang-format on

typedef enum {
    KERNEL_NONE,
#define ENUMERATE(op, element) KERNEL_##op##_##element,
    FOR_EACH_KERNEL(ENUMERATE)
#undef ENUMERATE
        KERNEL_COUNT
} kernel_t;

/* Returns KERNEL_NONE if the operation is not defined for the type. */
kernel_t kernel_for(op_t op, element_t element);

/* Returns whether the kernel can load from and store to multicast addresses. */
bool kernel_is_on_switch(kernel_t kernel);

/* Returns whether the kernel's elements contain padding, which a copy must leave untouched. */
bool kernel_has_padding(kernel_t kernel);

/* Returns the kernel's symbol. Its variants append "_small" and "_bulk". */
const char *kernel_name(kernel_t kernel);

#endif
