/* D = alpha op(A) op(B) + beta C: its rules, and the work that a stream does for it. */
#ifndef SIM_CUBLASLT_PRODUCT_H
#define SIM_CUBLASLT_PRODUCT_H

#include "matrix.h"

enum { A, B, C, D, OPERANDS };

/* What a heuristic has promised, kept in an lt_algorithm_t. */
typedef struct {
    uint64_t seal, workspace_bytes;
    uint32_t alignments[OPERANDS];
    uint16_t cluster_shape;
} algorithm_t;

typedef struct {
    matrix_t operands[OPERANDS];
    double alpha, beta;
    CUdeviceptr workspace;
    size_t workspace_bytes;
} product_t;

/* Each of these gives the rule that is broken, or NULL. */
const char *product_check_shapes(const product_t *product, int compute_type);
const char *product_check_memory(const product_t *product, const algorithm_t *algorithm);

/* To the next of its batch. */
void product_advance(product_t *product);

CUresult product_run(CUcontext context, void *data);

#endif
