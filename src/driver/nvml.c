#include "driver/nvml.h"

#include "base/log.h"
#include "base/util.h"
#include "driver/nvml_abi.h"

#include <dlfcn.h>
#include <string.h>

typedef struct {
    int (*init)(void);
    int (*shutdown)(void);
    int (*find_device)(const char *bus_id, void **device);
    int (*fabric_info)(void *device, nvml_fabric_info_t *info);
    int (*common_ancestor)(void *first, void *second, int *level);
    int (*p2p_status)(void *first, void *second, int capability, int *status);
} nvml_t;

/* The library stays loaded: it starts threads of its own. */
static bool load(nvml_t *nvml)
{
    void *library = dlopen("libnvidia-ml.so.1", RTLD_NOW);
    if (!library) {
        log_failure(SHUNT_ERROR_DRIVER, "dlopen: %s", dlerror());
        return false;
    }
    *(void **)&nvml->init = dlsym(library, "nvmlInit_v2");
    *(void **)&nvml->shutdown = dlsym(library, "nvmlShutdown");
    *(void **)&nvml->find_device = dlsym(library, "nvmlDeviceGetHandleByPciBusId_v2");
    *(void **)&nvml->fabric_info = dlsym(library, "nvmlDeviceGetGpuFabricInfoV");
    *(void **)&nvml->common_ancestor = dlsym(library, "nvmlDeviceGetTopologyCommonAncestor");
    *(void **)&nvml->p2p_status = dlsym(library, "nvmlDeviceGetP2PStatus");
    if (nvml->init && nvml->shutdown && nvml->find_device && nvml->common_ancestor &&
        nvml->p2p_status)
        return true;
    log_failure(SHUNT_ERROR_DRIVER, "NVML is a stub, or too old");
    return false;
}

static shunt_status_t check(int result, const char *name)
{
    return result == NVML_SUCCESS
               ? SHUNT_OK
               : log_failure(SHUNT_ERROR_DRIVER, "%s: NVML error %d", name, result);
}

/* end() is due after success. */
static shunt_status_t begin(nvml_t *nvml)
{
    return load(nvml) ? check(nvml->init(), "nvmlInit") : SHUNT_ERROR_DRIVER;
}

static void end(const nvml_t *nvml)
{
    if (nvml->shutdown() != NVML_SUCCESS)
        log_at(LOG_INFO, "nvmlShutdown failed");
}

static shunt_status_t find_device(const nvml_t *nvml, const bus_id_t *bus_id, void **device)
{
    return check(nvml->find_device(bus_id->text, device), "nvmlDeviceGetHandleByPciBusId");
}

bus_id_t nvml_bus_id(const gpu_t *gpu)
{
    bus_id_t bus_id = {0};
    return CUDA_CALL(DeviceGetPCIBusId, bus_id.text, sizeof bus_id.text, gpu->device) == SHUNT_OK
               ? bus_id
               : (bus_id_t){0};
}

static shunt_status_t query_fabric(const bus_id_t *bus_id, nvml_fabric_info_t *info)
{
    nvml_t nvml = {0};
    void *device = NULL;
    shunt_status_t status = begin(&nvml);
    if (status != SHUNT_OK)
        return status;
    status = nvml.fabric_info
                 ? find_device(&nvml, bus_id, &device)
                 : log_failure(SHUNT_ERROR_DRIVER, "NVML is too old to know of fabrics");
    if (status == SHUNT_OK && nvml.fabric_info)
        status = check(nvml.fabric_info(device, info), "nvmlDeviceGetGpuFabricInfoV");
    end(&nvml);
    return status;
}

shunt_status_t nvml_fabric(const gpu_t *gpu, fabric_t *fabric)
{
    static const unsigned char no_cluster[sizeof fabric->cluster];
    const bus_id_t bus_id = nvml_bus_id(gpu);
    nvml_fabric_info_t info = {.version = NVML_FABRIC_INFO_VERSION};
    shunt_status_t status = *bus_id.text ? query_fabric(&bus_id, &info) : SHUNT_ERROR_DRIVER;
    if (status != SHUNT_OK)
        return status;
    if (info.state != NVML_FABRIC_COMPLETED || info.status != NVML_SUCCESS ||
        memcmp(info.cluster, no_cluster, sizeof no_cluster) == 0)
        return log_failure(SHUNT_ERROR_DRIVER,
                           "GPU %s is on no multi-node NVLink (fabric state %d)", bus_id.text,
                           info.state);
    memcpy(fabric->cluster, info.cluster, sizeof info.cluster);
    fabric->clique = info.clique;
    return SHUNT_OK;
}

static bool query_distance(const bus_id_t *first, const bus_id_t *second)
{
    nvml_t nvml = {0};
    void *a = NULL, *b = NULL;
    int level = 0, link = NVML_P2P_STATUS_OK;
    if (begin(&nvml) != SHUNT_OK)
        return false;
    bool is_known =
        find_device(&nvml, first, &a) == SHUNT_OK && find_device(&nvml, second, &b) == SHUNT_OK &&
        check(nvml.common_ancestor(a, b, &level), "nvmlDeviceGetTopologyCommonAncestor") ==
            SHUNT_OK &&
        check(nvml.p2p_status(a, b, NVML_P2P_CAPS_INDEX_NVLINK, &link), "nvmlDeviceGetP2PStatus") ==
            SHUNT_OK;
    end(&nvml);
    return is_known && link != NVML_P2P_STATUS_OK && level > NVML_TOPOLOGY_MULTIPLE;
}

/* Starting NVML takes many milliseconds, and programs make communicators all the time. */
bool nvml_are_distant(const bus_id_t *first, const bus_id_t *second)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct {
        uint64_t pair;
        bool are_distant;
    } answers[256];
    static size_t count;

    if (!*first->text || !*second->text || strcmp(first->text, second->text) == 0)
        return false;
    const uint64_t pair = hash_text(hash_text(1, first->text), second->text);
    pthread_mutex_lock(&lock);
    size_t index = 0;
    while (index < count && answers[index].pair != pair)
        index++;
    if (index == count) {
        index = count < COUNT_OF(answers) ? count++ : 0;
        answers[index].pair = pair;
        answers[index].are_distant = query_distance(first, second);
    }
    bool are_distant = answers[index].are_distant;
    pthread_mutex_unlock(&lock);
    return are_distant;
}
