/* One GEMM by cuBLASLt: the check of its description, the choice of a kernel, and its launch. */
#ifndef SHUNT_GEMM_GEMM_H
#define SHUNT_GEMM_GEMM_H

#include "stream/call.h"

/* D = alpha op(A) op(B) + beta C. D may be C. */
typedef struct {
    shunt_gemm_t gemm;
    size_t element_bytes;
    uintptr_t d;
    size_t ldd;
    int batch; /* If not 0, the number of products. Beta is 0, and their Ds follow each other. */
    size_t b_step; /* How many columns apart their op(B)s are. */
} product_t;

/* Where the operands lie. */
typedef struct {
    buffer_t a, b, c;
} operands_t;

/* Begins the check of a GEMM function's arguments. Unless it has failed, `gemm` is not NULL. */
check_t gemm_check_begin(stream_call_t *api, const shunt_gemm_t *gemm);

/* Checks the operands, given how many columns op(B) and C have on this rank. */
operands_t gemm_check_operands(check_t *check, const shunt_gemm_t *gemm, size_t b_columns,
                               size_t c_columns);

/* The whole GEMM, into its own C. */
product_t gemm_product(const check_t *check, const shunt_gemm_t *gemm);

/* These move on by some columns in op(B), in C, in D, and in all three. */
void gemm_skip_b(product_t *product, size_t columns);
void gemm_skip_c(product_t *product, size_t columns);
void gemm_skip_d(product_t *product, size_t columns);
void gemm_skip(product_t *product, size_t columns);

typedef struct {
    int sms;                 /* The SMs that the GEMM can count on. */
    bool is_shared;          /* Other kernels hold some of the GPU's. */
    bool may_be_partitioned; /* By MPS, or as a green context. */
} sm_budget_t;

/* Enqueues the product on `stream`, with the workspace of GEMM stream number `index`. */
shunt_status_t gemm_enqueue(side_streams_t *streams, int index, CUstream stream, product_t product,
                            sm_budget_t budget);

/* Picks one of cuBLASLt's suggestions. Returns NULL if none of them can run. */
const lt_algorithm_t *algorithm_choose(const lt_heuristic_t suggestions[], int count,
                                       const product_t *product, sm_budget_t budget);

#endif
