/* The kernel of stencil.c. Any grid will do for it. */

/* One Jacobi step on a tile of rows x columns cells, which has a border of one cell around it. */
extern "C" __global__ void stencil_step(double *next, const double *cells, int rows, int columns)
{
    const int pitch = columns + 2;
    for (int i = int(blockIdx.x * blockDim.x + threadIdx.x); i < rows * columns;
         i += int(gridDim.x * blockDim.x)) {
        const int at = (i / columns + 1) * pitch + i % columns + 1;
        next[at] = (cells[at - 1] + cells[at + 1] + cells[at - pitch] + cells[at + pitch]) / 4;
    }
}
