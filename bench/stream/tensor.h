/* Arrays of BF16 or FP64 numbers on the GPU, and the plain cuBLASLt GEMM that Shunt is compared
 * with. */
#ifndef BENCH_STREAM_TENSOR_H
#define BENCH_STREAM_TENSOR_H

#include <shunt.h>
#include <stdbool.h>
#include <stddef.h>

typedef struct {
    char *data; /* Device memory. */
    size_t count;
} tensor_t;

/* Loads the kernels that fill and compare tensors. The host would take seconds to do that. */
void tensors_open(shunt_type_t type);
void tensors_close(void);

extern shunt_type_t tensor_type;

size_t tensor_bytes(tensor_t tensor);
tensor_t tensor_slice(tensor_t tensor, size_t first, size_t count);

tensor_t tensor_allocate(size_t count);
void tensor_free(tensor_t tensor);

/* These three are enqueued on the stream. Random numbers have this deviation, and mean 0. */
void tensor_randomize(tensor_t tensor, unsigned seed, double deviation);
void tensor_poison(tensor_t tensor);
void tensor_copy(tensor_t to, tensor_t from);

/*
 * Copies so many bytes, from the start again if need be, on an even number of SMs. It keeps to the
 * rate unless that is 0. An H100's SM copies at most 40 GB/s.
 */
void tensor_copy_paced(tensor_t to, tensor_t from, size_t bytes, double bytes_per_second, int sms,
                       shunt_stream_t on_stream);

/* Waits for the stream, and counts the elements that differ. A NaN matches nothing. */
size_t tensor_mismatches(tensor_t tensor, tensor_t expected, float tolerance);

/* A whole GEMM is one cuBLASLt call on all of the rank's SMs, without Shunt. */
typedef struct whole_gemm whole_gemm_t;

/* Takes the algorithm that cuBLASLt's heuristic ranks first. B must not be transposed. */
whole_gemm_t *whole_gemm_create(const shunt_gemm_t *gemm);
void whole_gemm_destroy(whole_gemm_t *whole);

void whole_gemm_enqueue(const whole_gemm_t *whole);

/* On a part of a GPU, kernels with large clusters skip tiles, so they are then no candidates. */
extern bool whole_gemm_is_partitioned;

/* Selects an algorithm by its place in the heuristic's list. Returns false past the list's end. */
bool whole_gemm_choose(whole_gemm_t *whole, int algorithm);

#endif
