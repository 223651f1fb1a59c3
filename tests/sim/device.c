#include "device.h"

#include <stdio.h>
#include <string.h>

static int gpu_of[MAX_DEVICES], device_count;

bool device_is_valid(CUdevice device)
{
    return device >= 0 && device < device_count;
}

int device_gpu(CUdevice device)
{
    return gpu_of[device];
}

bool device_reaches(CUdevice device, int gpu)
{
    return gpu_of[device] == gpu || gpu == SWITCH || sim_option("SIM_PEER_ACCESS", 1);
}

static void find_devices(void)
{
    int per_host = sim_option("SIM_GPUS", 1), first = sim_host() * per_host;
    const char *list = getenv("CUDA_VISIBLE_DEVICES");
    require(per_host <= MAX_DEVICES && first + per_host <= MAX_GPUS, "too many GPUs");
    for (device_count = 0; device_count < per_host; device_count++) {
        char *end = NULL;
        long index = list ? strtol(list, &end, 10) : device_count;
        if ((list && end == list) || index < 0 || index >= per_host)
            break;
        gpu_of[device_count] = first + (int)index;
        list = list ? end + (*end == ',') : NULL;
    }
}

CUresult cuInit(unsigned flags)
{
    ENTER_OR_RETURN(NEEDS_NOTHING);
    if (flags != 0)
        return CUDA_ERROR_INVALID_VALUE;
    if (world)
        return CUDA_SUCCESS;
    find_devices();
    return device_count > 0 ? world_open() : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDeviceGetCount(int *count)
{
    ENTER_OR_RETURN(NEEDS_INIT);
    *count = device_count;
    return CUDA_SUCCESS;
}

static CUresult check(CUdevice device)
{
    return device_is_valid(device) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    ENTER_OR_RETURN(NEEDS_INIT);
    *device = ordinal;
    return check(ordinal);
}

CUresult cuDeviceGetName(char *name, int length, CUdevice device)
{
    ENTER_OR_RETURN(NEEDS_INIT);
    snprintf(name, (size_t)length, "Simulated GPU");
    return check(device);
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice device)
{
    ENTER_OR_RETURN(NEEDS_INIT);
    *bytes = GPU_MEMORY;
    return check(device);
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device)
{
    ENTER_OR_RETURN(NEEDS_INIT);
    memset(uuid, 0x5a, sizeof *uuid);
    if (device_is_valid(device))
        uuid->bytes[sizeof uuid->bytes - 1] = (char)gpu_of[device];
    return check(device);
}

CUresult cuDeviceGetPCIBusId(char *bus_id, int length, CUdevice device)
{
    ENTER_OR_RETURN(NEEDS_INIT);
    if (device_is_valid(device))
        snprintf(bus_id, (size_t)length, "0000:%02X:00.0", gpu_of[device]);
    return check(device);
}

CUresult cuDeviceCanAccessPeer(int *can, CUdevice device, CUdevice peer)
{
    ENTER_OR_RETURN(NEEDS_INIT);
    if (!device_is_valid(device) || !device_is_valid(peer))
        return CUDA_ERROR_INVALID_DEVICE;
    *can = device != peer && device_reaches(device, gpu_of[peer]);
    return CUDA_SUCCESS;
}

static int attribute_value(CUdevice_attribute attribute)
{
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
        return (int)device_sms();
    case CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH:
        return sim_option("SIM_CLUSTERS", 0);
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
        return 9;
    case CU_DEVICE_ATTRIBUTE_CLOCK_RATE:
        return 1980000;
    case CU_DEVICE_ATTRIBUTE_WARP_SIZE:
        return 32;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
        return 1024;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK:
        return DEFAULT_SHARED_BYTES;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
        return MOST_SHARED_BYTES;
    case CU_DEVICE_ATTRIBUTE_MAX_PITCH:
        return MAX_PITCH;
#if CUDA_VERSION >= 12030
    case CU_DEVICE_ATTRIBUTE_MPS_ENABLED:
        return sim_option("SIM_MPS", 0);
#endif
    case CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED:
        return sim_option("SIM_RDMA", 1);
    case CU_DEVICE_ATTRIBUTE_MULTICAST_SUPPORTED:
        return sim_option("SIM_NVLS", 0);
    case CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_FABRIC_SUPPORTED: /* Claimed even where it is refused. */
    case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING:
    case CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY:
    case CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED:
        return 1;
    default:
        return 0;
    }
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device)
{
    ENTER_OR_RETURN(NEEDS_INIT);
    if (attribute < 1 || attribute >= CU_DEVICE_ATTRIBUTE_MAX)
        return CUDA_ERROR_INVALID_VALUE;
    *value = attribute_value(attribute);
    return check(device);
}
