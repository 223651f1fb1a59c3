/* The ordinary CUDA kernels of the examples, the benchmarks and the tests, compiled for the host.
 */
#include "registration.hpp"

#include <unistd.h>

struct Dimension {
    unsigned x;
};

#define __global__ // NOLINT(bugprone-reserved-identifier,cert-dcl*)
#define __device__ // NOLINT(bugprone-reserved-identifier,cert-dcl*)
#define threadIdx (Dimension{sim_place()->thread})
#define blockDim (Dimension{sim_place()->threads})
#define blockIdx (Dimension{sim_place()->block})
#define gridDim (Dimension{sim_place()->blocks})

static void __nanosleep(unsigned ns) // NOLINT(bugprone-reserved-identifier,cert-dcl*)
{
    usleep(ns / 1000);
}

/* A grid's threads never run at once here. */
static void atomicAdd(double *sum, double value)
{
    *sum += value;
}

#include "bench/stream/tensor_kernels.cu" // NOLINT(bugprone-suspicious-include)
#include "examples/cg_kernels.cu"         // NOLINT(bugprone-suspicious-include)
#include "examples/mlp_kernels.cu"        // NOLINT(bugprone-suspicious-include)
#include "examples/stencil_kernels.cu"    // NOLINT(bugprone-suspicious-include)
#include "tests/conformance/kernels.cu"   // NOLINT(bugprone-suspicious-include)
#include "tests/mpi/kernels.cu"           // NOLINT(bugprone-suspicious-include)

SIM_REGISTER(cg_multiply);
SIM_REGISTER(cg_dot);
SIM_REGISTER(cg_combine);
SIM_REGISTER(mlp_activate);
SIM_REGISTER(stencil_step);
SIM_REGISTER(tensor_fill);
SIM_REGISTER(tensor_compare);
SIM_REGISTER(tensor_move);
SIM_REGISTER(test_fill);
SIM_REGISTER(test_copy);
SIM_REGISTER(test_wait);
SIM_REGISTER(conformance_mark);
SIM_REGISTER(conformance_wait);
SIM_REGISTER(conformance_shape);
