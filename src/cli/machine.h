/*
 * This host's GPUs, and the routes that they allow. The command loads the CUDA driver at run time,
 * so that it also starts on a host that has none.
 */
#ifndef SHUNT_CLI_MACHINE_H
#define SHUNT_CLI_MACHINE_H

#include "base/outcome.h"
#include "base/text.h"
#include "driver/cuda.h"

/* The command needs these functions beside those in the library's table, `cuda`. */
#define COMMAND_CUDA_FUNCTIONS(X)                                                                  \
    X(Init, 2000)                                                                                  \
    X(DeviceGetCount, 2000)                                                                        \
    X(DeviceGetName, 2000)                                                                         \
    X(DeviceCanAccessPeer, 4000)                                                                   \
    X(CtxSetCurrent, 4000)                                                                         \
    X(MemAllocAsync, 11020)                                                                        \
    X(MemFreeAsync, 11020)

typedef struct {
#define DECLARE(name, version) PFN_cu##name##_v##version name;
    COMMAND_CUDA_FUNCTIONS(DECLARE)
#undef DECLARE
} more_cuda_t;

extern more_cuda_t more_cuda;

/* These call cu<name> from either table, and exit if it fails. */
#define CUDA(name, ...) require_cuda(cuda.name(__VA_ARGS__), "cu" #name)
#define MORE_CUDA(name, ...) require_cuda(more_cuda.name(__VA_ARGS__), "cu" #name)
void require_cuda(CUresult result, const char *name);

/* Starts the driver and counts the visible GPUs. If there is none, log_last_failure() says why. */
int devices_count(void);

/* Does the same, but exits if there is none. */
int devices_require(void);

typedef struct {
    CUdevice handle;
    char name[128], bus_id[32];
    CUuuid uuid;
    int major, minor; /* The compute capability. */
} device_t;

device_t device_get(int ordinal);

/* binding.c: shows one GPU to the program that this rank will execute, and says which. */
void give_gpu(bool binds, text_t *summary);

/* Hopper brought multicast reductions and the bulk copy engine. */
enum { HOPPER_MAJOR = 9 };

typedef struct {
    text_t detail;    /* Where the route can run, or why it cannot. */
    const char *cure; /* NULL if the route is available. */
} availability_t;

/* Asks the driver whether the route can run on a host with this many visible GPUs. */
availability_t machine_check_route(route_id_t route, int gpus);

/* Adds the MPI's name and version to the text. It works before MPI_Init. */
void machine_name_mpi(text_t *text);

/* Prints the software, the GPUs and their links. Returns the number of visible GPUs. */
int machine_print(void);

#endif
