/* Shunt's own kernel source, compiled for the host against this folder's primitives.cuh. */
#include "kernels/kernels.cu" // NOLINT(bugprone-suspicious-include)
