#include "driver/nvml.h"

#include "base/log.h"
#include "driver/nvml_abi.h"

#include <dlfcn.h>
#include <string.h>

typedef struct {
    int (*init)(void);
    int (*shutdown)(void);
    int (*find_device)(const char *bus_id, void **device);
    int (*fabric_info)(void *device, nvml_fabric_info_t *info);
} nvml_t;

/* The library stays loaded: it starts threads of its own. */
static shunt_status_t load(nvml_t *nvml)
{
    void *library = dlopen("libnvidia-ml.so.1", RTLD_NOW);
    if (!library)
        return log_failure(SHUNT_ERROR_DRIVER, "dlopen: %s", dlerror());
    *(void **)&nvml->init = dlsym(library, "nvmlInit_v2");
    *(void **)&nvml->shutdown = dlsym(library, "nvmlShutdown");
    *(void **)&nvml->find_device = dlsym(library, "nvmlDeviceGetHandleByPciBusId_v2");
    *(void **)&nvml->fabric_info = dlsym(library, "nvmlDeviceGetGpuFabricInfoV");
    return SHUNT_OK;
}

static shunt_status_t check(int result, const char *name)
{
    return result == NVML_SUCCESS
               ? SHUNT_OK
               : log_failure(SHUNT_ERROR_DRIVER, "%s: NVML error %d", name, result);
}

/* By bus id, since NVML numbers GPUs in its own way. */
static shunt_status_t query(const nvml_t *nvml, const char *bus_id, nvml_fabric_info_t *info)
{
    if (!nvml->init || !nvml->shutdown || !nvml->find_device || !nvml->fabric_info)
        return log_failure(SHUNT_ERROR_DRIVER, "NVML is missing or too old to know of fabrics");
    shunt_status_t status = check(nvml->init(), "nvmlInit");
    if (status != SHUNT_OK)
        return status;
    void *device = NULL;
    status = check(nvml->find_device(bus_id, &device), "nvmlDeviceGetHandleByPciBusId");
    if (status == SHUNT_OK)
        status = check(nvml->fabric_info(device, info), "nvmlDeviceGetGpuFabricInfoV");
    if (nvml->shutdown() != NVML_SUCCESS)
        log_at(LOG_INFO, "nvmlShutdown failed");
    return status;
}

shunt_status_t nvml_fabric(const gpu_t *gpu, fabric_t *fabric)
{
    static const unsigned char no_cluster[sizeof fabric->cluster];
    nvml_t nvml = {0};
    char bus_id[32];
    nvml_fabric_info_t info = {.version = NVML_FABRIC_INFO_VERSION};
    shunt_status_t status = CUDA_CALL(DeviceGetPCIBusId, bus_id, sizeof bus_id, gpu->device);
    if (status == SHUNT_OK)
        status = load(&nvml);
    if (status == SHUNT_OK)
        status = query(&nvml, bus_id, &info);
    if (status != SHUNT_OK)
        return status;
    if (info.state != NVML_FABRIC_COMPLETED || info.status != NVML_SUCCESS ||
        memcmp(info.cluster, no_cluster, sizeof no_cluster) == 0)
        return log_failure(SHUNT_ERROR_DRIVER,
                           "GPU %s is on no multi-node NVLink (fabric state %d)", bus_id,
                           info.state);
    memcpy(fabric->cluster, info.cluster, sizeof info.cluster);
    fabric->clique = info.clique;
    return SHUNT_OK;
}
