#include "driver/nvml.h"

#include "base/log.h"
#include "base/util.h"
#include "driver/abi.h"

#include <dlfcn.h>
#include <string.h>

typedef struct {
#define DECLARE(name, result, parameters) result(*name) parameters; // NOLINT(bugprone-macro-*)
    NVML_FUNCTIONS(DECLARE)
    NVML_OPTIONAL_FUNCTIONS(DECLARE)
#undef DECLARE
} nvml_t;

static shunt_status_t check(int result, const char *name)
{
    return result == NVML_SUCCESS
               ? SHUNT_OK
               : log_failure(SHUNT_ERROR_DRIVER, "%s: NVML error %d", name, result);
}

#define NVML_CALL(nvml, name, ...) check((nvml)->name(__VA_ARGS__), "nvml" #name)

/* After success, the caller must call shut_down(). NVML starts threads, so it is never unloaded. */
static bool start(nvml_t *nvml)
{
    void *library = dlopen("libnvidia-ml.so.1", RTLD_NOW);
    if (!library) {
        log_failure(SHUNT_ERROR_DRIVER, "dlopen: %s", dlerror());
        return false;
    }
#define RESOLVE(name, result, parameters) *(void **)&nvml->name = dlsym(library, "nvml" #name);
#define AND_HAS(name, result, parameters) &&nvml->name
    NVML_FUNCTIONS(RESOLVE)
    NVML_OPTIONAL_FUNCTIONS(RESOLVE)
    if (true NVML_FUNCTIONS(AND_HAS))
        return check(nvml->Init_v2(), "nvmlInit") == SHUNT_OK;
    log_failure(SHUNT_ERROR_DRIVER, "NVML is a stub, or too old");
    return false;
}

static void shut_down(const nvml_t *nvml)
{
    if (nvml->Shutdown() != NVML_SUCCESS)
        log_at(LOG_INFO, "nvmlShutdown failed");
}

static bool find_device(const nvml_t *nvml, const char *bus_id, void **device)
{
    return NVML_CALL(nvml, DeviceGetHandleByPciBusId_v2, bus_id, device) == SHUNT_OK;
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
    nvml_t nvml;
    void *device = NULL;
    shunt_status_t status = SHUNT_ERROR_DRIVER;
    if (!start(&nvml))
        return status;
    if (!nvml.DeviceGetGpuFabricInfoV)
        log_failure(status, "NVML is too old to know of fabrics");
    else if (find_device(&nvml, bus_id->text, &device))
        status = NVML_CALL(&nvml, DeviceGetGpuFabricInfoV, device, info);
    shut_down(&nvml);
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
    nvml_t nvml;
    void *a = NULL, *b = NULL;
    int level = 0, link = NVML_P2P_STATUS_OK;
    if (!start(&nvml))
        return false;
    bool is_known =
        find_device(&nvml, first->text, &a) && find_device(&nvml, second->text, &b) &&
        NVML_CALL(&nvml, DeviceGetTopologyCommonAncestor, a, b, &level) == SHUNT_OK &&
        NVML_CALL(&nvml, DeviceGetP2PStatus, a, b, NVML_P2P_CAPS_INDEX_NVLINK, &link) == SHUNT_OK;
    shut_down(&nvml);
    return is_known && link != NVML_P2P_STATUS_OK && level > NVML_TOPOLOGY_MULTIPLE;
}

/* Answers are cached: starting NVML takes milliseconds, and programs create many communicators. */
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

/* NVML returns an error for a link that the GPU does not have. */
int nvml_count_links(const char *bus_id)
{
    enum { MAX_LINKS = 36 };
    nvml_t nvml;
    void *device = NULL;
    if (!start(&nvml))
        return -1;
    int count = nvml.DeviceGetNvLinkState && find_device(&nvml, bus_id, &device) ? 0 : -1, is_up;
    for (unsigned link = 0; link < MAX_LINKS && count >= 0; link++)
        count += nvml.DeviceGetNvLinkState(device, link, &is_up) == NVML_SUCCESS && is_up;
    shut_down(&nvml);
    return count;
}
