/*
 * What Shunt adds to calls on 8 bytes of host memory: first in a process that has not loaded the
 * CUDA driver, and then in one that has a context. Batches through MPI_ and through PMPI_ take
 * turns, so that both meet the same noise.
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

typedef void call_t(bool is_direct, const double *send, double *recv);

#define CALL(name, ...) (is_direct ? PMPI_##name : MPI_##name)(__VA_ARGS__)

static void allreduce(bool is_direct, const double *send, double *recv)
{
    CALL(Allreduce, send, recv, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    require(*recv == ranks, "the sum is wrong");
}

static void iallreduce(bool is_direct, const double *send, double *recv)
{
    MPI_Request request;
    CALL(Iallreduce, send, recv, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD, &request);
    CALL(Wait, &request, MPI_STATUS_IGNORE);
    require(*recv == ranks, "the sum is wrong");
}

/* Only the send goes through Shunt. The message is to the rank itself, which keeps noise low. */
static void send_to_self(bool is_direct, const double *send, double *recv)
{
    MPI_Request request;
    PMPI_Irecv(recv, 1, MPI_DOUBLE, rank, 0, MPI_COMM_WORLD, &request);
    CALL(Send, send, 1, MPI_DOUBLE, rank, 0, MPI_COMM_WORLD);
    PMPI_Wait(&request, MPI_STATUS_IGNORE);
}

static MPI_Datatype derived;

static void send_derived(bool is_direct, const double *send, double *recv)
{
    MPI_Request request;
    PMPI_Irecv(recv, 1, MPI_DOUBLE, rank, 0, MPI_COMM_WORLD, &request);
    CALL(Send, send, 1, derived, rank, 0, MPI_COMM_WORLD);
    PMPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void wait_for_self(bool is_direct, const double *send, double *recv)
{
    MPI_Request request;
    PMPI_Irecv(recv, 1, MPI_DOUBLE, rank, 0, MPI_COMM_WORLD, &request);
    PMPI_Send(send, 1, MPI_DOUBLE, rank, 0, MPI_COMM_WORLD);
    CALL(Wait, &request, MPI_STATUS_IGNORE);
}

static double seconds_per_call(call_t *call, bool is_direct, const double *send, double *recv,
                               int calls)
{
    *recv = 0;
    PMPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    for (int i = 0; i < calls; i++)
        call(is_direct, send, recv);
    return (MPI_Wtime() - start) / calls;
}

static void compare_call(const char *driver, const char *where, const char *name, call_t *call,
                         const double *send, double *recv)
{
    double through[BATCHES], direct[BATCHES];
    for (int i = 0; i < BATCHES; i++) {
        direct[i] = seconds_per_call(call, true, send, recv, CALLS);
        through[i] = seconds_per_call(call, false, send, recv, CALLS);
    }
    double with = median(through, BATCHES) * 1e6, without = median(direct, BATCHES) * 1e6;
    if (rank == 0)
        printf("%s, %s: MPI_%s %.3f us, PMPI_%s %.3f us, added %.3f us\n", driver, where, name,
               with, name, without, with - without);
}

static void compare(const char *driver, const char *where, double *send, double *recv)
{
    *send = 1;
    compare_call(driver, where, "Allreduce", allreduce, send, recv);
    compare_call(driver, where, "Iallreduce", iallreduce, send, recv);
    compare_call(driver, where, "Send", send_to_self, send, recv);
    compare_call(driver, where, "Send (derived)", send_derived, send, recv);
    compare_call(driver, where, "Wait", wait_for_self, send, recv);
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
    MPI_Type_vector(1, 1, 2, MPI_DOUBLE, &derived);
    MPI_Type_commit(&derived);
    double sum, first = seconds_per_call(allreduce, false, &(double){1}, &sum, 1);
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
    MPI_Type_free(&derived);
    MPI_Finalize();
    return EXIT_SUCCESS;
}
