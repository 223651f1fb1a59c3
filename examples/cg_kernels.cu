/* The kernels of cg.c. Any grid will do for each. */

/* y = A x, for `rows` rows from `first` of the five-point Laplacian on a side x side grid. */
extern "C" __global__ void cg_multiply(double *y, const double *x, int side, int first, int rows)
{
    for (int i = int(blockIdx.x * blockDim.x + threadIdx.x); i < rows;
         i += int(gridDim.x * blockDim.x)) {
        int point = first + i, column = point % side, row = point / side;
        y[i] = 4 * x[point] - (column > 0 ? x[point - 1] : 0) -
               (column < side - 1 ? x[point + 1] : 0) - (row > 0 ? x[point - side] : 0) -
               (row < side - 1 ? x[point + side] : 0);
    }
}

/* *sum += x . y */
extern "C" __global__ void cg_dot(double *sum, const double *x, const double *y, int count)
{
    double part = 0;
    for (unsigned i = blockIdx.x * blockDim.x + threadIdx.x; i < unsigned(count);
         i += gridDim.x * blockDim.x)
        part += x[i] * y[i];
    atomicAdd(sum, part);
}

/* y = a x + b y */
extern "C" __global__ void cg_combine(double *y, double a, const double *x, double b, int count)
{
    for (unsigned i = blockIdx.x * blockDim.x + threadIdx.x; i < unsigned(count);
         i += gridDim.x * blockDim.x)
        y[i] = a * x[i] + b * y[i];
}
