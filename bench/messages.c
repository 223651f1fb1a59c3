/*
 * A ping-pong on device memory: staged by Shunt, and staged by hand through pinned memory. The two
 * take turns, so that both meet the same noise. Then the same for a strided buffer, and an
 * MPI_Allgatherv of columns beside one of plain blocks.
 *
 * Usage: mpiexec -n 2 messages [--rounds N] [--largest BYTES]
 */
#include "common.h"

#include <stdio.h>
#include <stdlib.h>

enum { MOST_ROUNDS = 101, TRIPS = 5 };

static char *on_device, *pinned;
static int rounds = 21;

typedef struct {
    int bytes;
    MPI_Datatype type; /* One item of it has `bytes`. */
} message_t;

typedef void call_t(const message_t *message);

static void through_shunt(const message_t *m)
{
    for (int sender = 0; sender < 2; sender++) {
        if (rank == sender)
            MPI_Send(on_device, m->bytes, MPI_BYTE, !rank, 0, MPI_COMM_WORLD);
        else
            MPI_Recv(on_device, m->bytes, MPI_BYTE, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
}

static void by_hand(const message_t *m)
{
    for (int sender = 0; sender < 2; sender++) {
        if (rank == sender) {
            CUDA(cuMemcpyDtoH(pinned, (CUdeviceptr)on_device, (size_t)m->bytes));
            PMPI_Send(pinned, m->bytes, MPI_BYTE, !rank, 0, MPI_COMM_WORLD);
        } else {
            PMPI_Recv(pinned, m->bytes, MPI_BYTE, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            CUDA(cuMemcpyHtoD((CUdeviceptr)on_device, pinned, (size_t)m->bytes));
        }
    }
}

static void strided(const message_t *m)
{
    for (int sender = 0; sender < 2; sender++) {
        if (rank == sender)
            MPI_Send(on_device, 1, m->type, !rank, 0, MPI_COMM_WORLD);
        else
            MPI_Recv(on_device, 1, m->type, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
}

static void gather_columns(const message_t *m)
{
    MPI_Allgatherv(MPI_IN_PLACE, 0, MPI_BYTE, on_device, (int[]){1, 1}, (int[]){0, 1}, m->type,
                   MPI_COMM_WORLD);
}

static void gather_blocks(const message_t *m)
{
    MPI_Allgatherv(MPI_IN_PLACE, 0, MPI_BYTE, on_device, (int[]){m->bytes, m->bytes},
                   (int[]){0, m->bytes}, MPI_BYTE, MPI_COMM_WORLD);
}

static double microseconds(call_t *call, const message_t *message)
{
    call(message);
    PMPI_Barrier(MPI_COMM_WORLD);
    const double start = MPI_Wtime();
    for (int i = 0; i < TRIPS; i++)
        call(message);
    return (MPI_Wtime() - start) / TRIPS * 1e6;
}

static void time_size(int bytes)
{
    call_t *const calls[] = {through_shunt, by_hand, strided, gather_columns, gather_blocks};
    enum { CALLS = sizeof calls / sizeof *calls };
    message_t message = {.bytes = bytes};
    MPI_Datatype column;
    MPI_Type_vector(bytes / (int)sizeof(double), 1, 2, MPI_DOUBLE, &column);
    MPI_Type_create_resized(column, 0, sizeof(double), &message.type);
    MPI_Type_commit(&message.type);
    double times[CALLS][MOST_ROUNDS], medians[CALLS];
    for (int i = 0; i < rounds * CALLS; i++)
        times[i % CALLS][i / CALLS] = microseconds(calls[i % CALLS], &message);
    for (int i = 0; i < CALLS; i++)
        medians[i] = median(times[i], rounds);
    if (rank == 0)
        printf("%10d %10.1f %10.1f %6.2f %10.1f %10.1f %10.1f\n", bytes, medians[0] / 2,
               medians[1] / 2, medians[0] / medians[1], medians[2] / 2, medians[3], medians[4]);
    MPI_Type_free(&column);
    MPI_Type_free(&message.type);
}

int main(int argc, char **argv)
{
    int largest = 64 << 20;
    bench_start(&argc, &argv);
    const option_t options[] = {{"--rounds", 1, MOST_ROUNDS, .number = &rounds},
                                {"--largest", 8, 1 << 29, .number = &largest},
                                {0}};
    if (arguments_parse(argc, argv, options, "messages [--rounds N] [--largest BYTES]") > 0)
        arguments_reject("it takes no operands");
    if (ranks != 2)
        arguments_reject("it needs 2 ranks");
    CUdeviceptr memory = 0;
    CUDA(cuMemAlloc(&memory, 2 * (size_t)largest));
    CUDA(cuMemsetD8(memory, 0x3c, 2 * (size_t)largest));
    CUDA(cuMemAllocHost((void **)&pinned, (size_t)largest));
    on_device = (char *)memory;

    if (rank == 0)
        printf("Microseconds: one way of a ping-pong, and a whole MPI_Allgatherv\n"
               "%10s %10s %10s %6s %10s %10s %10s\n",
               "bytes", "Shunt", "by hand", "ratio", "strided", "columns", "blocks");
    for (int bytes = 8; bytes<largest; bytes = bytes> largest / 8 ? largest : 8 * bytes)
        time_size(bytes);
    time_size(largest);
    CUDA(cuMemFreeHost(pinned));
    CUDA(cuMemFree(memory));
    bench_end();
    return EXIT_SUCCESS;
}
