/* The kernels of tensor.c, on doubles or on BF16 numbers as bits. */
#include <math.h>
#include <primitives.cuh>
#include <stdint.h>
#include <string.h>

static __device__ float tensor_widen(uint16_t number)
{
    uint32_t bits = uint32_t(number) << 16;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static __device__ uint16_t tensor_truncate(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return uint16_t(bits >> 16);
}

/* Uniform between -1 and 1, and never 0. The mixing is SplitMix64's. */
static __device__ float tensor_random(uint64_t index)
{
    uint64_t bits = index * 0x9e3779b97f4a7c15U;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebU;
    return float(bits >> 40 | 1) * 0x1p-23F - 1;
}

static __device__ double tensor_read(const void *data, size_t index, int is_double)
{
    return is_double ? static_cast<const double *>(data)[index]
                     : tensor_widen(static_cast<const uint16_t *>(data)[index]);
}

extern "C" __global__ void tensor_fill(void *data, size_t count, int is_double, uint64_t seed,
                                       float bound)
{
    for (size_t i = size_t(blockIdx.x) * blockDim.x + threadIdx.x; i < count;
         i += size_t(gridDim.x) * blockDim.x) {
        const float value = bound * tensor_random((seed << 40) + i);
        if (is_double) /* A GPU draws less power for the zeros of a short mantissa. */
            static_cast<double *>(data)[i] = value * (1 + 1e-7 * tensor_random(i));
        else
            static_cast<uint16_t *>(data)[i] = tensor_truncate(value);
    }
}

/* Adds the number of elements that are further apart than that, or are NaN, to *total. */
extern "C" __global__ void tensor_compare(double *total, const void *data, const void *expected,
                                          size_t count, int is_double, float tolerance)
{
    unsigned mismatches = 0;
    for (size_t i = size_t(blockIdx.x) * blockDim.x + threadIdx.x; i < count;
         i += size_t(gridDim.x) * blockDim.x)
        mismatches += !(fabs(tensor_read(data, i, is_double) -
                             tensor_read(expected, i, is_double)) <= tolerance);
    if (mismatches > 0)
        atomicAdd(total, double(mismatches));
}

struct alignas(16) tensor_vector {
    uint64_t words[2];
};

/* Blocks that come in pairs leave no lone SMs, which a GEMM's clusters of two could not use. */
#if defined __CUDA_ARCH__ && __CUDA_ARCH__ >= 900
#define IN_PAIRS __cluster_dims__(2) __launch_bounds__(1024)
#else
#define IN_PAIRS
#endif

/* The loads in flight also take so many registers that two blocks of 1,024 cannot share an SM. */
extern "C" __global__ void IN_PAIRS tensor_move(tensor_vector *to, const tensor_vector *from,
                                                size_t length, size_t bytes, float ns_per_byte)
{
    constexpr size_t in_flight = 8;
    const size_t threads = size_t(gridDim.x) * blockDim.x;
    const uint64_t start = time_ns();
    for (size_t done = 0; done < bytes; done += length) {
        const size_t count = (bytes - done < length ? bytes - done : length) / sizeof *to;
        for (size_t first = size_t(blockIdx.x) * blockDim.x + threadIdx.x; first < count;
             first += in_flight * threads) {
            while (float(time_ns() - start) < float(done + first * sizeof *to) * ns_per_byte)
                relax();
            tensor_vector vectors[in_flight] = {};
            for (size_t i = 0; i < in_flight; i++) {
                if (first + i * threads < count)
                    vectors[i] = from[first + i * threads];
            }
            for (size_t i = 0; i < in_flight; i++) {
                if (first + i * threads < count)
                    to[first + i * threads] = vectors[i];
            }
        }
    }
}
