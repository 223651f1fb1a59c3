/* One GEMM of a tensor-parallel transformer layer and its collective, serial or overlapped. */
#ifndef BENCH_STREAM_LAYER_H
#define BENCH_STREAM_LAYER_H

#include "harness.h"
#include "tensor.h"

typedef enum { ALLGATHER, REDUCE_SCATTER, ALLREDUCE, COLLECTIVES } collective_t;

typedef struct {
    const char *name;
    collective_t collective;
    int width;    /* The dimension that the ranks share out, in hidden sizes. */
    bool is_bulk; /* The GEMM does not depend on the collective. */
} layer_case_t;

typedef struct {
    const layer_case_t *kind;
    size_t *columns, *counts; /* Each rank's tokens, and their elements in `exchanged`. */
    void *symmetric;
    tensor_t exchanged; /* Symmetric, hidden x tokens: the gathered input, or partial sums. */
    tensor_t weights, input, output;
    tensor_t saved_exchanged, saved_output;
    shunt_gemm_t gemm; /* This rank's whole GEMM, without the communication. */
    whole_gemm_t *whole;
    shunt_options_t alone, overlapped; /* The caller sets these. */
} layer_t;

/* All these functions are collective. Both sizes must be multiples of the number of ranks. */
layer_t *layer_create(const layer_case_t *kind, size_t tokens, size_t hidden);
void layer_destroy(layer_t *layer);

/* Returns the bytes that would cross a rank's link in one direction. */
double layer_link_bytes(const layer_t *layer);

/* None of these changes its own input, so each can be repeated. */
work_t layer_gemm(layer_t *layer);
work_t layer_communication(layer_t *layer);
work_t layer_serial(layer_t *layer);
work_t layer_overlapped(layer_t *layer);

/* Runs `work` and the serial work on new inputs, and tells whether all ranks' results agree. */
bool layer_check(layer_t *layer, work_t work, const char *name);

#endif
