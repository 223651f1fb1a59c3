/* The packet and pipeline kernels, compiled for the host against this folder's primitives.cuh. */
#include "kernels/exchange.cu" // NOLINT(bugprone-suspicious-include)
