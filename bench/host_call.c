/*
 * What Shunt adds to an 8-byte Allreduce on host buffers: first in a process that has not loaded
 * the CUDA driver, and then in one that has a context. Batches of MPI_Allreduce and of
 * PMPI_Allreduce take turns, so that both meet the same noise.
 *
 * Usage: mpiexec -n 4 host_call
 */
#include "cli/median.h"

#include <cuda.h>
#include <cudaTypedefs.h>
#include <dlfcn.h>
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

enum { BATCHES = 101, CALLS = 2000, ARRAY_BYTES = 64 << 20 };

static int rank, ranks;

static void require(bool holds, const char *failure)
{
    if (!holds) {
        fprintf(stderr, "rank %d: %s\n", rank, failure);
        exit(EXIT_FAILURE);
    }
}

typedef int allreduce_t(const void *, void *, int, MPI_Datatype, MPI_Op, MPI_Comm);

static double seconds_per_call(allreduce_t *allreduce, const double *send, double *recv, int calls)
{
    *recv = 0;
    PMPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    for (int i = 0; i < calls; i++)
        allreduce(send, recv, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    double seconds = (MPI_Wtime() - start) / calls;
    require(*recv == ranks, "the sum is wrong");
    return seconds;
}

static void compare(const char *driver, const char *where, double *send, double *recv)
{
    double through[BATCHES], direct[BATCHES];
    *send = 1;
    for (int i = 0; i < BATCHES; i++) {
        direct[i] = seconds_per_call(PMPI_Allreduce, send, recv, CALLS);
        through[i] = seconds_per_call(MPI_Allreduce, send, recv, CALLS);
    }
    double with = median(through, BATCHES) * 1e6, without = median(direct, BATCHES) * 1e6;
    if (rank == 0)
        printf("%s, %s: MPI_Allreduce %.3f us, PMPI_Allreduce %.3f us, added %.3f us\n", driver,
               where, with, without, with - without);
}

/* Arrays this large are mappings of their own, which only the driver can tell from a GPU's. */
static void compare_everywhere(const char *driver)
{
    double send = 0, recv = 0, *arrays[] = {malloc(ARRAY_BYTES), malloc(ARRAY_BYTES)};
    require(arrays[0] && arrays[1], "out of memory");
    compare(driver, "on the stack", &send, &recv);
    compare(driver, "in large arrays", arrays[0], arrays[1]);
    free(arrays[0]);
    free(arrays[1]);
}

#define FIND(driver, function, name) ((*(void **)&(function) = dlsym(driver, name)) != NULL)

/* The context gets an allocation, so that the driver has something to look a pointer up in. */
static bool make_context(void)
{
    PFN_cuInit_v2000 init;
    PFN_cuDevicePrimaryCtxRetain_v7000 retain;
    PFN_cuCtxSetCurrent_v4000 set_current;
    PFN_cuMemAlloc_v3020 allocate;
    CUcontext context;
    CUdeviceptr memory;
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    return driver && FIND(driver, init, "cuInit") &&
           FIND(driver, retain, "cuDevicePrimaryCtxRetain") &&
           FIND(driver, set_current, "cuCtxSetCurrent") &&
           FIND(driver, allocate, "cuMemAlloc_v2") && init(0) == CUDA_SUCCESS &&
           retain(&context, 0) == CUDA_SUCCESS && set_current(context) == CUDA_SUCCESS &&
           allocate(&memory, ARRAY_BYTES) == CUDA_SUCCESS;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    double sum, first = seconds_per_call(MPI_Allreduce, &(double){1}, &sum, 1);
    if (rank == 0)
        printf("%d ranks. The first call takes %.2f ms.\n", ranks, first * 1e3);
    /* A CUDA-aware MPI has already loaded the driver. */
    if (!dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD))
        compare_everywhere("No driver");
    int has_context = make_context();
    PMPI_Allreduce(MPI_IN_PLACE, &has_context, 1, MPI_INT, MPI_LAND, MPI_COMM_WORLD);
    if (has_context)
        compare_everywhere("A context");
    else if (rank == 0)
        puts("A context: skipped, since a rank cannot make one");
    MPI_Finalize();
    return EXIT_SUCCESS;
}
