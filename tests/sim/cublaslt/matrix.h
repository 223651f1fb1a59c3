/* Column-major matrices in simulated GPU memory. */
#ifndef SIM_CUBLASLT_MATRIX_H
#define SIM_CUBLASLT_MATRIX_H

#include "driver/abi.h"

#include <stdbool.h>

struct lt_layout {
    int type;
    size_t rows, columns, leading;
    size_t batch, stride;
};

typedef struct {
    CUdeviceptr address;
    struct lt_layout layout;
    bool is_transposed;
} matrix_t;

/* 0 for a type that is not simulated. */
size_t element_bytes(int type);

/* Of op(matrix). */
size_t matrix_rows(const matrix_t *matrix);
size_t matrix_columns(const matrix_t *matrix);

/* From the first element to the end of the last. */
size_t matrix_span(const matrix_t *matrix);

/* Between op(matrix) and dense columns of doubles. False if the GPU cannot reach all of it. */
bool matrix_load(CUcontext context, const matrix_t *matrix, double *values);
bool matrix_store(CUcontext context, const matrix_t *matrix, const double *values);

#endif
