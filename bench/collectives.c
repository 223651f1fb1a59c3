/*
 * Times blocking collectives of floats on device buffers, beside the limit for ranks that share one
 * GPU, and checks their results. A time is the median over calls of the slowest rank's.
 *
 * Usage: mpiexec -n 4 collectives
 */
#include "common.h"
#include "limit.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

enum { MIN_SAMPLES = 3, MAX_SAMPLES = 501, WARM_UP_CALLS = 3 };
#define SECONDS_PER_CASE 0.1
#define LARGEST ((size_t)128 << 20)

typedef struct {
    void *send, *recv;
    int share; /* Each rank's part of the vector, in elements. */
    int *counts, *displacements;
} job_t;

typedef struct {
    const char *name;
    void (*call)(const job_t *job);
    bool reduces, scatters;
} collective_t;

static void allreduce(const job_t *job)
{
    MPI_Allreduce(job->send, job->recv, job->share * ranks, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
}

static void allgatherv(const job_t *job)
{
    MPI_Allgatherv(job->send, job->share, MPI_FLOAT, job->recv, job->counts, job->displacements,
                   MPI_FLOAT, MPI_COMM_WORLD);
}

static void reduce_scatter(const job_t *job)
{
    MPI_Reduce_scatter(job->send, job->recv, job->counts, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
}

/* Whole numbers whose sum over the ranks is exact, and has a closed form. */
static float input_at(size_t index, int owner)
{
    return (float)(index * 7919 % 4093 + 1) * (float)(owner + 1);
}

static bool result_is_right(const collective_t *collective, const job_t *job, float *host)
{
    size_t share = (size_t)job->share, count = collective->scatters ? share : share * ranks;
    size_t first = collective->scatters ? share * rank : 0;
    CUDA(cuMemsetD8((CUdeviceptr)job->recv, 0, count * sizeof *host));
    CUDA(cuCtxSynchronize());
    collective->call(job);
    CUDA(cuMemcpyDtoH(host, (CUdeviceptr)job->recv, count * sizeof *host));
    int right = 1, weight = ranks * (ranks + 1) / 2;
    for (size_t i = 0; i < count; i++)
        right &= host[i] == (collective->reduces ? input_at(first + i, 0) * (float)weight
                                                 : input_at(i % share, (int)(i / share)));
    PMPI_Allreduce(MPI_IN_PLACE, &right, 1, MPI_INT, MPI_LAND, MPI_COMM_WORLD);
    return right;
}

static double time_one_call(const collective_t *collective, const job_t *job)
{
    PMPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    collective->call(job);
    double mine = MPI_Wtime() - start, slowest;
    PMPI_Allreduce(&mine, &slowest, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return slowest;
}

static double time_calls(const collective_t *collective, const job_t *job)
{
    double samples[MAX_SAMPLES], spent = 0;
    int count = 0;
    for (int i = 0; i < WARM_UP_CALLS; i++)
        time_one_call(collective, job);
    while (count < MAX_SAMPLES && (count < MIN_SAMPLES || spent < SECONDS_PER_CASE))
        spent += samples[count++] = time_one_call(collective, job);
    return median(samples, count);
}

static bool run_case(const collective_t *collective, job_t *job, size_t bytes, limit_t limit,
                     float *host)
{
    job->share = (int)(bytes / sizeof(float) / ranks);
    for (int r = 0; r < ranks; r++) {
        job->counts[r] = job->share;
        job->displacements[r] = r * job->share;
    }
    double seconds = time_calls(collective, job);
    bool right = result_is_right(collective, job, host);
    int passes = collective->reduces && !collective->scatters ? 2 * ranks : ranks + 1;
    double least = limit.floor_seconds + passes * (double)bytes / limit.bytes_per_second;
    if (rank == 0)
        printf("%-15s %10zu %10.1f %9.1f %8.2f  %s\n", collective->name, bytes, seconds * 1e6,
               least * 1e6, seconds / least, right ? "ok" : "WRONG");
    return right;
}

static limit_t print_heading(void)
{
    char card[128] = "";
    CUdevice device = 0;
    limit_t limit = limit_measure();
    CUDA(cuCtxGetDevice(&device));
    CUDA(cuDeviceGetName(card, sizeof card, device));
    printf("%d ranks on %s: launch floor %.1f us, copy rate %.2f TB/s\n", ranks, card,
           limit.floor_seconds * 1e6, limit.bytes_per_second / 1e12);
    printf("%-15s %10s %10s %9s %8s\n", "collective", "bytes", "us", "limit", "ratio");
    return limit;
}

int main(int argc, char **argv)
{
    static const collective_t collectives[] = {
        {"allreduce", allreduce, true, false},
        {"allgatherv", allgatherv, false, false},
        {"reduce_scatter", reduce_scatter, true, true},
    };
    static const size_t sizes[] = {1 << 10, 1 << 16, 1 << 20, 1 << 24, LARGEST};
    bench_start(&argc, &argv);

    CUdeviceptr send = 0, recv = 0;
    float *host = allocate(LARGEST);
    for (size_t i = 0; i < LARGEST / sizeof *host; i++)
        host[i] = input_at(i, rank);
    CUDA(cuMemAlloc(&send, LARGEST));
    CUDA(cuMemAlloc(&recv, LARGEST));
    CUDA(cuMemcpyHtoD(send, host, LARGEST));
    CUDA(cuCtxSynchronize());
    job_t job = {(void *)send, (void *)recv, 0, allocate(ranks * sizeof(int)),
                 allocate(ranks * sizeof(int))};

    PMPI_Barrier(MPI_COMM_WORLD);
    limit_t limit = rank == 0 ? print_heading() : (limit_t){1, 1};
    bool right = true;
    for (size_t c = 0; c < sizeof collectives / sizeof *collectives; c++) {
        for (size_t s = 0; s < sizeof sizes / sizeof *sizes; s++)
            right &= run_case(&collectives[c], &job, sizes[s], limit, host);
    }
    CUDA(cuMemFree(send));
    CUDA(cuMemFree(recv));
    free(job.counts);
    free(job.displacements);
    free(host);
    MPI_Finalize();
    return right ? EXIT_SUCCESS : EXIT_FAILURE;
}
