/* The CUDA driver as a table of functions, so that libshunt.so loads where there is no driver. */
#ifndef SHUNT_DRIVER_CUDA_H
#define SHUNT_DRIVER_CUDA_H

#include "base/log.h"

#include <cuda.h>
#include <cudaTypedefs.h>
#include <stdbool.h>
#include <stdint.h>

/* The largest pitch of a 2-D copy on every GPU that CUDA 12 supports. */
#define CUDA_MAX_PITCH ((size_t)INT32_MAX)

/*
 * X(name, version). Each function is requested at the version of its typedef, because a later
 * version may take other arguments.
 */
#define CUDA_FUNCTIONS(X)                                                                          \
    X(DriverGetVersion, 2020)                                                                      \
    X(GetErrorName, 6000)                                                                          \
    X(PointerGetAttribute, 4000)                                                                   \
    X(PointerGetAttributes, 7000)                                                                  \
    X(DeviceGet, 2000)                                                                             \
    X(DeviceGetUuid, 11040)                                                                        \
    X(DeviceGetAttribute, 2000)                                                                    \
    X(DeviceTotalMem, 3020)                                                                        \
    X(DevicePrimaryCtxRetain, 7000)                                                                \
    X(DevicePrimaryCtxRelease, 11000)                                                              \
    X(DevicePrimaryCtxGetState, 7000)                                                              \
    X(DeviceGetPCIBusId, 4010)                                                                     \
    X(CtxGetDevice, 2000)                                                                          \
    X(CtxSynchronize, 2000)                                                                        \
    X(CtxGetCurrent, 4000)                                                                         \
    X(CtxPushCurrent, 4000)                                                                        \
    X(CtxPopCurrent, 4000)                                                                         \
    X(CtxGetStreamPriorityRange, 5050)                                                             \
    X(StreamCreateWithPriority, 5050)                                                              \
    X(StreamDestroy, 4000)                                                                         \
    X(StreamQuery, 2000)                                                                           \
    X(StreamSynchronize, 2000)                                                                     \
    X(MemAlloc, 3020)                                                                              \
    X(MemFree, 3020)                                                                               \
    X(MemsetD8Async, 3020)                                                                         \
    X(MemcpyAsync, 4000)                                                                           \
    X(Memcpy2DAsync, 3020)                                                                         \
    X(MemHostAlloc, 2020)                                                                          \
    X(MemFreeHost, 2000)                                                                           \
    X(MemHostRegister, 6050)                                                                       \
    X(MemHostUnregister, 4000)                                                                     \
    X(MemHostGetDevicePointer, 3020)                                                               \
    X(IpcGetMemHandle, 4010)                                                                       \
    X(IpcOpenMemHandle, 11000)                                                                     \
    X(IpcCloseMemHandle, 4010)                                                                     \
    X(MemGetAllocationGranularity, 10020)                                                          \
    X(MemCreate, 10020)                                                                            \
    X(MemRelease, 10020)                                                                           \
    X(MemExportToShareableHandle, 10020)                                                           \
    X(MemImportFromShareableHandle, 10020)                                                         \
    X(MemAddressReserve, 10020)                                                                    \
    X(MemAddressFree, 10020)                                                                       \
    X(MemMap, 10020)                                                                               \
    X(MemUnmap, 10020)                                                                             \
    X(MemGetAccess, 10020)                                                                         \
    X(MemSetAccess, 10020)                                                                         \
    X(ModuleLoadData, 2000)                                                                        \
    X(ModuleUnload, 2000)                                                                          \
    X(ModuleGetFunction, 2000)                                                                     \
    X(LaunchKernel, 4000)                                                                          \
    X(GraphCreate, 10000)                                                                          \
    X(GraphAddKernelNode, 12000)                                                                   \
    X(GraphInstantiateWithFlags, 11040)                                                            \
    X(GraphExecKernelNodeSetParams, 12000)                                                         \
    X(GraphLaunch, 10000)                                                                          \
    X(GraphExecDestroy, 10000)                                                                     \
    X(GraphDestroy, 10000)                                                                         \
    X(EventCreate, 2000)                                                                           \
    X(EventDestroy, 4000)                                                                          \
    X(EventRecord, 2000)                                                                           \
    X(EventQuery, 2000)                                                                            \
    X(StreamWaitEvent, 3020)                                                                       \
    X(StreamGetCaptureInfo, 11030)                                                                 \
    X(ThreadExchangeStreamCaptureMode, 10010)

/* Only the bulk movers need these. */
#define CUDA_BULK_FUNCTIONS(X) X(FuncSetAttribute, 9000) X(OccupancyMaxActiveClusters, 11070)

/* A driver that lacks this has no green contexts. */
#define CUDA_GREEN_FUNCTIONS(X) X(CtxGetDevResource, 12040)

/* A driver that lacks these has no multicast. */
#define CUDA_MULTICAST_FUNCTIONS(X)                                                                \
    X(MulticastGetGranularity, 12010)                                                              \
    X(MulticastCreate, 12010)                                                                      \
    X(MulticastAddDevice, 12010)                                                                   \
    X(MulticastBindMem, 12010)                                                                     \
    X(MulticastUnbind, 12010)

typedef struct {
#define DECLARE(name, version) PFN_cu##name##_v##version name;
    CUDA_FUNCTIONS(DECLARE)
    CUDA_BULK_FUNCTIONS(DECLARE)
    CUDA_GREEN_FUNCTIONS(DECLARE)
    CUDA_MULTICAST_FUNCTIONS(DECLARE)
#undef DECLARE
    bool has_bulk, has_green, has_multicast;
} cuda_t;

/* This table is valid once cuda_is_loaded() has returned true. */
extern cuda_t cuda;

/*
 * Returns whether the program has loaded the driver. Until then the program can own no device
 * memory, so Shunt never loads or initialises the driver itself.
 */
bool cuda_is_loaded(void);

RARE shunt_status_t cuda_failure(CUresult result, const char *name);

/* Converts the result of the driver function `name`, and logs a failure. */
static inline shunt_status_t cuda_check(CUresult result, const char *name)
{
    return result == CUDA_SUCCESS ? SHUNT_OK : cuda_failure(result, name);
}

/* Calls cu<name> and returns a shunt_status_t. */
#define CUDA_CALL(name, ...) cuda_check(cuda.name(__VA_ARGS__), "cu" #name)

/* Clean-up calls use these. They log a failure without replacing the thread's last one. */
void cuda_check_release(CUresult result, const char *name);
#define CUDA_RELEASE(name, ...) cuda_check_release(cuda.name(__VA_ARGS__), "cu" #name)

#endif
