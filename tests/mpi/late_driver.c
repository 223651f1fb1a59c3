/*
 * A program that makes calls on host buffers, loads the CUDA driver only then, and goes on with
 * every pairing of memory. A device buffer that is taken for the host's faults inside the MPI.
 */
#include <cuda.h>
#include <cudaTypedefs.h>
#include <dlfcn.h>
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { ROOM = 4096 };

/* Shunt knows static data by its address, and has to ask about a mapping. */
typedef enum { STATIC, MAPPED, DEVICE, PLACES } place_t;

static int *buffers[PLACES];
static int rank, ranks;

static struct {
    PFN_cuInit_v2000 init;
    PFN_cuDevicePrimaryCtxRetain_v7000 retain;
    PFN_cuDevicePrimaryCtxRelease_v11000 release;
    PFN_cuCtxSetCurrent_v4000 set_current;
    PFN_cuMemAlloc_v3020 allocate;
    PFN_cuMemFree_v3020 free;
    PFN_cuMemcpyHtoD_v3020 upload;
    PFN_cuMemcpyDtoH_v3020 download;
} driver;

static void require(bool holds, const char *what)
{
    if (!holds) {
        fprintf(stderr, "rank %d: failed: %s\n", rank, what);
        exit(EXIT_FAILURE);
    }
}
#define REQUIRE(condition) require(condition, #condition)
#define FIND(library, function, name) REQUIRE((*(void **)&(function) = dlsym(library, name)))

static void load_driver(void)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    REQUIRE(library);
    FIND(library, driver.init, "cuInit");
    FIND(library, driver.retain, "cuDevicePrimaryCtxRetain");
    FIND(library, driver.release, "cuDevicePrimaryCtxRelease_v2");
    FIND(library, driver.set_current, "cuCtxSetCurrent");
    FIND(library, driver.allocate, "cuMemAlloc_v2");
    FIND(library, driver.free, "cuMemFree_v2");
    FIND(library, driver.upload, "cuMemcpyHtoD_v2");
    FIND(library, driver.download, "cuMemcpyDtoH_v2");
}

static void open_gpu(void)
{
    CUcontext context = NULL;
    CUdeviceptr memory = 0;
    REQUIRE(driver.init(0) == CUDA_SUCCESS);
    REQUIRE(driver.retain(&context, 0) == CUDA_SUCCESS);
    REQUIRE(driver.set_current(context) == CUDA_SUCCESS);
    REQUIRE(driver.allocate(&memory, ROOM) == CUDA_SUCCESS);
    buffers[DEVICE] = (int *)memory;
}

static void store(place_t place, int *address, int value)
{
    if (place == DEVICE)
        REQUIRE(driver.upload((CUdeviceptr)address, &value, sizeof value) == CUDA_SUCCESS);
    else
        *address = value;
}

static int load(place_t place, const int *address)
{
    if (place != DEVICE)
        return *address;
    int value = 0;
    REQUIRE(driver.download(&value, (CUdeviceptr)address, sizeof value) == CUDA_SUCCESS);
    return value;
}

static void sum(place_t from, place_t to)
{
    static int addend;
    const char *(*last_route)(void);
    FIND(RTLD_DEFAULT, last_route, "shunt_last_route");
    int *send = buffers[from], *recv = buffers[to] + 1;
    store(from, send, ++addend);
    MPI_Allreduce(send, recv, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    REQUIRE(load(to, recv) == addend * ranks);
    static const char *const routes[] = {"mpi", "peer", "peer"};
    REQUIRE(strcmp(last_route(), routes[(from == DEVICE) + (to == DEVICE)]) == 0);
}

/* Each comes after a call on mapped memory, since Shunt asks least when it expects the host's. */
static void sum_every_pairing(place_t last)
{
    for (place_t from = 0; from <= last; from++) {
        for (place_t to = 0; to <= last; to++) {
            sum(MAPPED, MAPPED);
            sum(from, to);
        }
    }
}

int main(int argc, char **argv)
{
    static int data[2];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    buffers[STATIC] = data;
    buffers[MAPPED] = mmap(NULL, ROOM, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(buffers[MAPPED] != MAP_FAILED);

    sum_every_pairing(MAPPED);
    REQUIRE(!dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD));
    load_driver();
    sum_every_pairing(MAPPED); /* Before cuInit, the driver's queries fail. */
    open_gpu();
    sum_every_pairing(DEVICE);

    REQUIRE(driver.free((CUdeviceptr)buffers[DEVICE]) == CUDA_SUCCESS);
    MPI_Finalize();
    REQUIRE(driver.release(0) == CUDA_SUCCESS);
    return EXIT_SUCCESS;
}
