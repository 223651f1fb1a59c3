/* The driver's version, its error names, and its functions by name and version. */
#include "world.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

enum { DRIVER_VERSION = 13000 };

CUresult cuDriverGetVersion(int *version)
{
    *version = (int)sim_option("SIM_DRIVER_VERSION", DRIVER_VERSION);
    return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char **name)
{
#define NAMED(code)                                                                                \
    {                                                                                              \
        code, #code                                                                                \
    }
    static const struct {
        CUresult code;
        const char *name;
    } names[] = {
        NAMED(CUDA_SUCCESS),
        NAMED(CUDA_ERROR_INVALID_VALUE),
        NAMED(CUDA_ERROR_OUT_OF_MEMORY),
        NAMED(CUDA_ERROR_NOT_INITIALIZED),
        NAMED(CUDA_ERROR_NO_DEVICE),
        NAMED(CUDA_ERROR_INVALID_DEVICE),
        NAMED(CUDA_ERROR_INVALID_IMAGE),
        NAMED(CUDA_ERROR_INVALID_CONTEXT),
        NAMED(CUDA_ERROR_ALREADY_MAPPED),
        NAMED(CUDA_ERROR_PEER_ACCESS_UNSUPPORTED),
        NAMED(CUDA_ERROR_OPERATING_SYSTEM),
        NAMED(CUDA_ERROR_INVALID_HANDLE),
        NAMED(CUDA_ERROR_ILLEGAL_STATE),
        NAMED(CUDA_ERROR_NOT_FOUND),
        NAMED(CUDA_ERROR_NOT_READY),
        NAMED(CUDA_ERROR_ILLEGAL_ADDRESS),
        NAMED(CUDA_ERROR_CONTEXT_IS_DESTROYED),
        NAMED(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED),
        NAMED(CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED),
        NAMED(CUDA_ERROR_NOT_PERMITTED),
        NAMED(CUDA_ERROR_NOT_SUPPORTED),
        NAMED(CUDA_ERROR_SYSTEM_NOT_READY),
        NAMED(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED),
        NAMED(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED),
        NAMED(CUDA_ERROR_STREAM_CAPTURE_MERGE),
        NAMED(CUDA_ERROR_STREAM_CAPTURE_UNMATCHED),
        NAMED(CUDA_ERROR_STREAM_CAPTURE_UNJOINED),
        NAMED(CUDA_ERROR_STREAM_CAPTURE_ISOLATION),
        NAMED(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT),
        NAMED(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD),
        NAMED(CUDA_ERROR_CAPTURED_EVENT),
        NAMED(CUDA_ERROR_TIMEOUT),
    };
    *name = NULL;
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        if (names[i].code == error)
            *name = names[i].name;
    }
    return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult error, const char **text)
{
    return cuGetErrorName(error, text);
}

/*
 * From `since` on, a name means the symbol with this suffix. The newest of a name comes last. With
 * no suffix, `since` is the version that introduced it.
 */
static const struct {
    const char *name;
    int since;
    const char *suffix;
} revisions[] = {
    {"cuCtxCreate", 3020, "_v2"},
    {"cuCtxCreate", 11040, "_v3"},
    {"cuCtxCreate", 12050, "_v4"},
    {"cuCtxDestroy", 4000, "_v2"},
    {"cuCtxGetDevResource", 12040, ""},
    {"cuCtxGetDevice", 13000, "_v2"},
    {"cuCtxPopCurrent", 4000, "_v2"},
    {"cuCtxPushCurrent", 4000, "_v2"},
    {"cuCtxSynchronize", 13000, "_v2"},
    {"cuDeviceGetUuid", 11040, "_v2"},
    {"cuDevicePrimaryCtxRelease", 11000, "_v2"},
    {"cuDevicePrimaryCtxReset", 11000, "_v2"},
    {"cuDeviceTotalMem", 3020, "_v2"},
    {"cuEventDestroy", 4000, "_v2"},
    {"cuGetProcAddress", 12000, "_v2"},
    {"cuGraphAddKernelNode", 12000, "_v2"},
    {"cuGraphExecKernelNodeSetParams", 12000, "_v2"},
    {"cuGraphInstantiateWithFlags", 11040, ""},
    {"cuIpcOpenMemHandle", 11000, "_v2"},
    {"cuMemAlloc", 3020, "_v2"},
    {"cuMemAllocHost", 3020, "_v2"},
    {"cuMemFree", 3020, "_v2"},
    {"cuMemGetAddressRange", 3020, "_v2"},
    {"cuMemGetInfo", 3020, "_v2"},
    {"cuMemHostGetDevicePointer", 3020, "_v2"},
    {"cuMemHostRegister", 6050, "_v2"},
    {"cuMemcpy2DAsync", 3020, "_v2"},
    {"cuMemcpyDtoD", 3020, "_v2"},
    {"cuMemcpyDtoDAsync", 3020, "_v2"},
    {"cuMemcpyDtoH", 3020, "_v2"},
    {"cuMemcpyDtoHAsync", 3020, "_v2"},
    {"cuMemcpyHtoD", 3020, "_v2"},
    {"cuMemcpyHtoDAsync", 3020, "_v2"},
    {"cuMemsetD32", 3020, "_v2"},
    {"cuMemsetD8", 3020, "_v2"},
    {"cuMulticastAddDevice", 12010, ""},
    {"cuMulticastBindMem", 12010, ""},
    {"cuMulticastCreate", 12010, ""},
    {"cuMulticastGetGranularity", 12010, ""},
    {"cuMulticastUnbind", 12010, ""},
    {"cuStreamBeginCapture", 10010, "_v2"},
    {"cuStreamDestroy", 4000, "_v2"},
    {"cuStreamGetCaptureInfo", 11030, "_v2"},
    {"cuStreamGetCaptureInfo", 12030, "_v3"},
};

static bool is_newer(const char *name, int version)
{
    for (size_t i = 0; i < sizeof revisions / sizeof *revisions; i++) {
        if (strcmp(revisions[i].name, name) == 0 && !*revisions[i].suffix)
            return version < revisions[i].since;
    }
    return false;
}

static void *find(const char *name, int version)
{
    const char *suffix = "";
    for (size_t i = 0; i < sizeof revisions / sizeof *revisions; i++) {
        if (strcmp(revisions[i].name, name) == 0 && version >= revisions[i].since)
            suffix = revisions[i].suffix;
    }
    char symbol[128];
    snprintf(symbol, sizeof symbol, "%s%s", name, suffix);
    void *self = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    require(self != NULL, "the simulator is not loaded as libcuda.so.1");
    void *function = strchr(name, '_') ? NULL : dlsym(self, symbol); /* Base names only. */
    dlclose(self);
    return function;
}

CUresult cuGetProcAddress(const char *name, void **function, int version, cuuint64_t flags,
                          CUdriverProcAddressQueryResult *status)
{
    (void)flags;
    if (version > DRIVER_VERSION)
        return CUDA_ERROR_INVALID_VALUE;
    bool is_too_new = is_newer(name, version);
    *function = is_too_new ? NULL : find(name, version);
    if (status)
        *status = *function    ? CU_GET_PROC_ADDRESS_SUCCESS
                  : is_too_new ? CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT
                               : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
    return CUDA_SUCCESS;
}
