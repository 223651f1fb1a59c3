#include "cli/machine.h"

#include "base/log.h"
#include "cli/command.h"
#include "cli/discovery.h"
#include "cli/preload.h"
#include "driver/nccl.h"
#include "driver/nvml.h"

#include <dlfcn.h>
#include <string.h>
#include <unistd.h>

more_cuda_t more_cuda;

void require_cuda(CUresult result, const char *name)
{
    if (cuda_check(result, name) != SHUNT_OK)
        die("%s", log_last_failure());
}

static bool resolve(void *driver, const char *name, int version, void **function)
{
    PFN_cuGetProcAddress_v12000 get;
    *(void **)&get = dlsym(driver, "cuGetProcAddress_v2");
    return get &&
           get(name, function, version, CU_GET_PROC_ADDRESS_LEGACY_STREAM, NULL) == CUDA_SUCCESS &&
           *function;
}

static shunt_status_t load_driver(void)
{
    void *driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_GLOBAL);
    if (!driver)
        return log_failure(SHUNT_ERROR_DRIVER, "no NVIDIA driver: %s", dlerror());
    bool is_complete = cuda_is_loaded();
#define RESOLVE(name, version)                                                                     \
    is_complete &= resolve(driver, "cu" #name, version, (void **)&more_cuda.name);
    COMMAND_CUDA_FUNCTIONS(RESOLVE)
#undef RESOLVE
    return is_complete
               ? cuda_check(more_cuda.Init(0), "cuInit")
               : log_failure(SHUNT_ERROR_DRIVER, "libcuda.so.1 is a stub or older than CUDA 12");
}

int devices_count(void)
{
    int count = 0;
    if (load_driver() != SHUNT_OK)
        return 0;
    MORE_CUDA(DeviceGetCount, &count);
    if (count == 0)
        log_failure(SHUNT_ERROR_DRIVER, "the driver shows no GPU");
    return count;
}

int devices_require(void)
{
    int count = devices_count();
    if (count == 0)
        die("this needs a GPU: %s", log_last_failure());
    return count;
}

static int attribute_of(const device_t *device, CUdevice_attribute attribute)
{
    int value = 0;
    CUDA(DeviceGetAttribute, &value, attribute, device->handle);
    return value;
}

device_t device_get(int ordinal)
{
    device_t device = {0};
    CUDA(DeviceGet, &device.handle, ordinal);
    MORE_CUDA(DeviceGetName, device.name, sizeof device.name, device.handle);
    CUDA(DeviceGetPCIBusId, device.bus_id, sizeof device.bus_id, device.handle);
    CUDA(DeviceGetUuid, &device.uuid, device.handle);
    device.major = attribute_of(&device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
    device.minor = attribute_of(&device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
    return device;
}

static bool can_access_peer(int from, int to)
{
    int can = from == to;
    if (!can)
        MORE_CUDA(DeviceCanAccessPeer, &can, device_get(from).handle, device_get(to).handle);
    return can;
}

/* ---- Which routes can run. Each check fills in the detail, and returns the cure or NULL. ---- */

static const char *check_nvls(int gpus, text_t *detail)
{
    for (int ordinal = 0; ordinal < gpus; ordinal++) {
        device_t device = device_get(ordinal);
        if (device.major < HOPPER_MAJOR) {
            text_add(detail, "GPU %d is older than Hopper", ordinal);
            return "none on this hardware; peer takes these calls";
        }
        if (!cuda.has_multicast) {
            text_add(detail, "the driver has no multicast");
            return "install a driver for CUDA 12.1 or later";
        }
        if (!attribute_of(&device, CU_DEVICE_ATTRIBUTE_MULTICAST_SUPPORTED)) {
            text_add(detail, "GPU %d does not support multicast", ordinal);
            return "on a machine with an NVSwitch, start nvidia-fabricmanager; without one, peer "
                   "takes these calls";
        }
    }
    text_add(detail, "where each rank has a GPU of its own");
    return NULL;
}

static const char *check_peer(int gpus, text_t *detail)
{
    for (int pair = 0; pair < gpus * gpus; pair++) {
        if (!can_access_peer(pair / gpus, pair % gpus)) {
            text_add(detail, "GPU %d cannot map GPU %d's memory", pair / gpus, pair % gpus);
            return "use GPUs that 'nvidia-smi topo -p2p r' shows as OK, or leave the others to "
                   "nccl";
        }
    }
    text_add(detail, gpus == 1 ? "for ranks that share the GPU" : "among all visible GPUs");
    return NULL;
}

static const char *check_nccl(text_t *detail)
{
    int version;
    if (nccl_load(&version) != SHUNT_OK) {
        text_add(detail, "%s", log_last_failure());
        return "put NCCL 2.18 or later on LD_LIBRARY_PATH, or set SHUNT_NCCL_LIBRARY";
    }
    text_add(detail, "NCCL %d.%d.%d", version / 10000, version / 100 % 100, version % 100);
    return NULL;
}

/* The switch has no default, so that the compiler asks for a new route's check. */
static const char *check_route(route_id_t route, int gpus, text_t *detail)
{
    switch (route) {
    case ROUTE_NVLS:
        return check_nvls(gpus, detail);
    case ROUTE_PEER:
        return check_peer(gpus, detail);
    case ROUTE_NCCL:
        return check_nccl(detail);
    case ROUTE_STAGED:
    case ROUTE_MPI:
    case ROUTE_COUNT:
        break;
    }
    return NULL;
}

availability_t machine_check_route(route_id_t route, int gpus)
{
    availability_t result = {0};
    if (gpus == 0) {
        text_add(&result.detail, "there is no GPU");
        result.cure = "run on a host with an NVIDIA GPU and a driver for CUDA 12 or later";
    } else {
        result.cure = check_route(route, gpus, &result.detail);
    }
    return result;
}

/* ---- The description of the host ---- */

void machine_name_mpi(text_t *text)
{
    char version[MPI_MAX_LIBRARY_VERSION_STRING], *rest = NULL;
    int length;
    if (PMPI_Get_library_version(version, &length) != MPI_SUCCESS)
        die("MPI_Get_library_version failed");
    version[strcspn(version, ",\n")] = '\0';
    const char *space = "";
    for (char *word = strtok_r(version, " \t", &rest); word; word = strtok_r(NULL, " \t", &rest)) {
        if (strcmp(word, "Version:") != 0)
            text_add(text, "%s%s", space, word);
        space = " ";
    }
}

static void print_gpu(int ordinal)
{
    device_t device = device_get(ordinal);
    size_t bytes = 0;
    CUDA(DeviceTotalMem, &bytes, device.handle);
    printf("GPU %-6d %s, %s, sm_%d%d, %zu GiB", ordinal, device.name, device.bus_id, device.major,
           device.minor, (bytes / MIB + KIB / 2) / KIB);
    const int links = nvml_count_links(device.bus_id);
    if (links >= 0)
        printf(", %d NVLinks up", links);
    printf("\n");
}

static void print_links(int gpus)
{
    for (int from = 0; from < gpus && gpus > 1; from++) {
        text_t peers = {0};
        for (int to = 0; to < gpus; to++) {
            if (to != from && can_access_peer(from, to))
                text_add(&peers, " %d", to);
        }
        printf("%-10s GPU %d maps%s\n", from == 0 ? "Links" : "", from,
               peers.length ? peers.chars : " no other");
    }
}

static void print_fabric(void)
{
    fabric_t fabric;
    const gpu_t gpu = {.device = device_get(0).handle};
    if (nvml_fabric(&gpu, &fabric) != SHUNT_OK)
        printf("Fabric     none, so calls across hosts need nccl: %s\n", log_last_failure());
    else
        printf("Fabric     multi-node NVLink, clique %u%s\n", fabric.clique,
               access("/dev/nvidia-caps-imex-channels", R_OK) == 0
                   ? ""
                   : "; it needs an IMEX channel in /dev/nvidia-caps-imex-channels");
}

int machine_print(void)
{
    text_t mpi = {0};
    if (MPI_IS_LOADED) {
        machine_name_mpi(&mpi);
        text_add(&mpi, ", %s", loaded_mpi_path());
    }
    printf("Shunt      %s, %s\n", PACKAGE_VERSION, preload_path());
    printf("MPI        %s%s\n", mpi.chars, MPI_IS_LOADED ? "" : "none");
    int gpus = devices_count(), version = 0;
    if (gpus == 0) {
        printf("GPUs       none: %s\n", log_last_failure());
        return 0;
    }
    CUDA(DriverGetVersion, &version);
    printf("Driver     CUDA %d.%d\n", version / 1000, version / 10 % 100);
    for (int ordinal = 0; ordinal < gpus; ordinal++)
        print_gpu(ordinal);
    print_links(gpus);
    print_fabric();
    return gpus;
}
