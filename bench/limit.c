#include "limit.h"

#include "common.h"
#include "kernels/embed.h"

EMBED_FILE(flag_image, "bench/flag.fatbin");
extern const char flag_image[];

enum { LAUNCHES = 1001, COPIES = 11, TIME_LIMIT_SECONDS = 10 };

static double time_launch(CUfunction kernel, CUstream stream, volatile unsigned *flag,
                          unsigned value)
{
    double start = MPI_Wtime();
    CUDA(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, (void *[]){&flag, &value}, NULL));
    while (*flag != value) {
        if (MPI_Wtime() - start > TIME_LIMIT_SECONDS)
            CUDA(CUDA_ERROR_LAUNCH_TIMEOUT);
    }
    double elapsed = MPI_Wtime() - start;
    CUDA(cuStreamSynchronize(stream));
    return elapsed;
}

static double launch_floor(CUstream stream)
{
    CUmodule module = NULL;
    CUfunction kernel = NULL;
    void *flag = NULL;
    double samples[LAUNCHES];
    CUDA(cuModuleLoadData(&module, flag_image));
    CUDA(cuModuleGetFunction(&kernel, module, "raise_flag"));
    CUDA(cuMemHostAlloc(&flag, sizeof(unsigned), CU_MEMHOSTALLOC_DEVICEMAP));
    *(unsigned *)flag = 0;
    for (unsigned i = 0; i < LAUNCHES; i++)
        samples[i] = time_launch(kernel, stream, flag, i + 1);
    CUDA(cuMemFreeHost(flag));
    CUDA(cuModuleUnload(module));
    return median(samples, LAUNCHES);
}

static double copy_rate(CUstream stream)
{
    const size_t bytes = (size_t)1 << 30;
    CUdeviceptr memory = 0;
    CUevent before = NULL, after = NULL;
    double samples[COPIES];
    CUDA(cuMemAlloc(&memory, 2 * bytes));
    CUDA(cuMemsetD32Async(memory, 0x9e3779b9, bytes / 4, stream));
    CUDA(cuEventCreate(&before, 0));
    CUDA(cuEventCreate(&after, 0));
    for (int i = 0; i < COPIES; i++) {
        float milliseconds = 0;
        CUDA(cuEventRecord(before, stream));
        CUDA(cuMemcpyDtoDAsync(memory + bytes, memory, bytes, stream));
        CUDA(cuEventRecord(after, stream));
        CUDA(cuEventSynchronize(after));
        CUDA(cuEventElapsedTime(&milliseconds, before, after));
        samples[i] = 2e3 * (double)bytes / milliseconds;
    }
    CUDA(cuEventDestroy(before));
    CUDA(cuEventDestroy(after));
    CUDA(cuMemFree(memory));
    return median(samples, COPIES);
}

limit_t limit_measure(void)
{
    CUstream stream = NULL;
    limit_t limit;
    CUDA(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    limit.bytes_per_second = copy_rate(stream); /* First: it brings the clocks up. */
    limit.floor_seconds = launch_floor(stream);
    CUDA(cuStreamDestroy(stream));
    return limit;
}
