/* The CUDA driver, which the command loads itself, so that it also starts where there is none. */
#ifndef SHUNT_CLI_GPUS_H
#define SHUNT_CLI_GPUS_H

#include "driver/cuda.h"

/* What the command needs beyond the library's table, `cuda`. */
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

/* Call cu<name> from either table, and end the command if it fails. */
#define CUDA(name, ...) gpus_check(cuda.name(__VA_ARGS__), "cu" #name)
#define MORE_CUDA(name, ...) gpus_check(more_cuda.name(__VA_ARGS__), "cu" #name)
void gpus_check(CUresult result, const char *name);

/* Starts the driver, and counts the visible GPUs. If there are none, log_last_failure() says why.
 */
int gpus_count(void);

/* The same, but having none ends the command. */
int gpus_require(void);

typedef struct {
    CUdevice device;
    char name[128], bus_id[32];
    CUuuid uuid;
} card_t;

card_t gpus_describe(int ordinal);
int gpus_attribute(const card_t *card, CUdevice_attribute attribute);

#endif
