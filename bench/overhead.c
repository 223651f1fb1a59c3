/*
 * Times work that Shunt leaves to the MPI, and must not slow down. Run it with the preload. Samples
 * through MPI_* and PMPI_* alternate, since two runs differ by more than Shunt adds.
 *
 * Usage: mpiexec -n RANKS overhead [communicators | managed]
 */
#include "common.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SAMPLES = 31, SCATTERED = 50000, SPREAD = 3 };

#define SECONDS_FOR_A_SAMPLE 0.004

#define CALL(name, ...) (goes_past_shunt ? PMPI_##name : MPI_##name)(__VA_ARGS__)

static bool goes_past_shunt;
static double *managed_send, *managed_recv, *managed_array;
static MPI_Datatype scattered;

static void require(bool holds)
{
    if (!holds)
        fail("a result is wrong");
}

static void use_and_free(MPI_Comm comm, int size)
{
    int one = 1, sum = 0;
    CALL(Allreduce, &one, &sum, 1, MPI_INT, MPI_SUM, comm);
    require(sum == size);
    CALL(Comm_free, &comm);
}

static void duplicate_world(void)
{
    MPI_Comm comm;
    CALL(Comm_dup, MPI_COMM_WORLD, &comm);
    use_and_free(comm, ranks);
}

static void split_world(void)
{
    MPI_Comm comm;
    CALL(Comm_split, MPI_COMM_WORLD, 0, -rank, &comm);
    use_and_free(comm, ranks);
}

static void create_group(void)
{
    MPI_Comm comm;
    MPI_Group group;
    MPI_Comm_group(MPI_COMM_WORLD, &group);
    CALL(Comm_create_group, MPI_COMM_WORLD, group, 0, &comm);
    MPI_Group_free(&group);
    use_and_free(comm, ranks);
}

static void duplicate_self(void)
{
    MPI_Comm comm;
    CALL(Comm_dup, MPI_COMM_SELF, &comm);
    use_and_free(comm, 1);
}

static void sum_managed(void)
{
    *managed_send += 1;
    CALL(Allreduce, managed_send, managed_recv, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    require(*managed_recv == *managed_send * ranks);
}

static void broadcast_scattered(void)
{
    static double round;
    round++;
    if (rank == 0)
        managed_array[0] = round;
    CALL(Bcast, managed_array, 1, scattered, 0, MPI_COMM_WORLD);
    require(managed_array[0] == round);
}

/* Returns the slowest rank's time. */
static double seconds_per_call(void (*call)(void), int calls)
{
    PMPI_Barrier(MPI_COMM_WORLD);
    double seconds = MPI_Wtime();
    for (int i = 0; i < calls; i++)
        call();
    seconds = (MPI_Wtime() - seconds) / calls;
    PMPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return seconds;
}

static void measure(const char *name, void (*call)(void))
{
    double samples[2][SAMPLES];
    seconds_per_call(call, 3);
    int calls = 1 + (int)(SECONDS_FOR_A_SAMPLE / seconds_per_call(call, 3));
    for (int i = 0; i < 2 * SAMPLES; i++) {
        goes_past_shunt = i % 2;
        samples[i % 2][i / 2] = seconds_per_call(call, calls);
    }
    if (rank == 0)
        printf("%-36s %10.2f %10.2f\n", name, median(samples[1], SAMPLES) * 1e6,
               median(samples[0], SAMPLES) * 1e6);
}

static double *allocate_managed(size_t count)
{
    CUdeviceptr memory = 0;
    CUDA(cuMemAllocManaged(&memory, count * sizeof(double), CU_MEM_ATTACH_GLOBAL));
    return memset((void *)memory, 0, count * sizeof(double));
}

static void measure_managed(void)
{
    int *places = allocate(SCATTERED * sizeof *places);
    for (int i = 0; i < SCATTERED; i++)
        places[i] = SPREAD * i + i % 2;
    MPI_Type_create_indexed_block(SCATTERED, 1, places, MPI_DOUBLE, &scattered);
    MPI_Type_commit(&scattered);
    managed_send = allocate_managed(1);
    managed_recv = allocate_managed(1);
    managed_array = allocate_managed((size_t)SPREAD * SCATTERED);

    measure("sum of a managed double", sum_managed);
    measure("broadcast of 50,000 indexed ones", broadcast_scattered);

    CUDA(cuMemFree((CUdeviceptr)managed_send));
    CUDA(cuMemFree((CUdeviceptr)managed_recv));
    CUDA(cuMemFree((CUdeviceptr)managed_array));
    MPI_Type_free(&scattered);
    free(places);
}

int main(int argc, char **argv)
{
    const bool communicators = argc == 1 || strcmp(argv[1], "communicators") == 0;
    const bool managed = argc == 1 || strcmp(argv[1], "managed") == 0;
    if (argc > 2 || (!communicators && !managed)) {
        fputs("usage: overhead [communicators | managed]\n", stderr);
        return 2;
    }
    bench_start(&argc, &argv);
    if (rank == 0)
        printf("%-36s %10s %10s\n", "microseconds", "MPI alone", "with Shunt");
    if (communicators) {
        measure("dup, Allreduce and free", duplicate_world);
        measure("the same by split", split_world);
        measure("the same by create_group", create_group);
        measure("the same on MPI_COMM_SELF", duplicate_self);
    }
    if (managed)
        measure_managed();
    bench_end();
    return EXIT_SUCCESS;
}
