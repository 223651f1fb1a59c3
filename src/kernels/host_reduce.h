/* The kernels' reductions on the CPU, for data that passes through host memory. */
#ifndef SHUNT_KERNELS_HOST_REDUCE_H
#define SHUNT_KERNELS_HOST_REDUCE_H

#include "base/element.h"

#include <stddef.h>

/*
 * Combines `count` sources of `bytes` each, from the first to the last, and gives the bits that a
 * kernel gives. kernel_for() must know the operation and the type. OP_COPY copies the first source.
 *
 * Addresses may have any alignment, and `result` may be one of the sources. Padding is neither read
 * nor written. `bytes` may include the last element's padding or leave it out.
 */
void host_reduce(op_t op, element_t element, void *result, const void *const sources[], int count,
                 size_t bytes);

#endif
