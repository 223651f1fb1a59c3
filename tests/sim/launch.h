/* What cuLaunchKernel and a graph's kernel node have in common. Needs the driver lock. */
#ifndef SIM_LAUNCH_H
#define SIM_LAUNCH_H

#include "world.h"

/* A kernel with its shape and a copy of its arguments. free() releases it. */
typedef struct grid grid_t;

CUresult grid_create(const CUDA_KERNEL_NODE_PARAMS *parameters, grid_t **grid);
grid_t *grid_copy(const grid_t *grid);

/* Takes over the grid. `caller` is the code that called the driver. */
CUresult grid_launch(grid_t *grid, CUstream stream, const void *caller);

#endif
