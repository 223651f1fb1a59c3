/*
 * What Shunt adds to an 8-byte Allreduce on host buffers, in a process that has a CUDA context.
 * Batches of MPI_Allreduce and of PMPI_Allreduce take turns, so that both meet the same noise.
 *
 * Usage: mpiexec -n 4 host_call
 */
#include "common.h"

#include <stdio.h>
#include <stdlib.h>

enum { BATCHES = 101, CALLS = 2000 };

typedef int allreduce_t(const void *, void *, int, MPI_Datatype, MPI_Op, MPI_Comm);

static double seconds_per_call(allreduce_t *allreduce, double *buffers)
{
    PMPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    for (int i = 0; i < CALLS; i++)
        allreduce(&buffers[0], &buffers[1], 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    return (MPI_Wtime() - start) / CALLS;
}

int main(int argc, char **argv)
{
    bench_start(&argc, &argv);
    CUdeviceptr memory = 0;
    CUDA(cuMemAlloc(&memory, 1 << 20));
    double *buffers = allocate(2 * sizeof *buffers), through[BATCHES], direct[BATCHES];
    buffers[0] = 1;
    for (int i = 0; i < BATCHES; i++) {
        direct[i] = seconds_per_call(PMPI_Allreduce, buffers);
        through[i] = seconds_per_call(MPI_Allreduce, buffers);
    }
    double with = median(through, BATCHES) * 1e6, without = median(direct, BATCHES) * 1e6;
    if (rank == 0)
        printf("%d ranks: MPI_Allreduce %.3f us, PMPI_Allreduce %.3f us, added %.3f us\n", ranks,
               with, without, with - without);
    int status = buffers[1] == ranks ? EXIT_SUCCESS : EXIT_FAILURE;
    free(buffers);
    CUDA(cuMemFree(memory));
    MPI_Finalize();
    return status;
}
