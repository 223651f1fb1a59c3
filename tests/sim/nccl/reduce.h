/* The arithmetic of reductions. */
#ifndef SIM_NCCL_REDUCE_H
#define SIM_NCCL_REDUCE_H

#include "driver/abi.h"

/* 0 for a type that NCCL lacks. */
size_t type_size(nccl_type_t type);

/* total[i] = total[i] op term[i], for aligned arrays that do not overlap. */
void reduce(void *total, const void *term, size_t bytes, nccl_type_t type, nccl_op_t op);

#endif
