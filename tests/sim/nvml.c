/* A libnvidia-ml.so.1 that knows only how GPUs are connected. */
#include "driver/abi.h"
#include "machine.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

enum { UNINITIALIZED = 1, INVALID_ARGUMENT = 2, NOT_FOUND = 6, VERSION_MISMATCH = 25 };

static atomic_int users;

int nvmlInit_v2(void)
{
    users++;
    return NVML_SUCCESS;
}

int nvmlShutdown(void)
{
    if (users-- > 0)
        return NVML_SUCCESS;
    users++;
    return UNINITIALIZED;
}

/* The simulated driver's GPU number n is on bus n. */
static bool is_on_this_host(const char *bus_id)
{
    int per_host = sim_option("SIM_GPUS", 1);
    for (int gpu = sim_host() * per_host; gpu < (sim_host() + 1) * per_host; gpu++) {
        char id[32];
        snprintf(id, sizeof id, "0000:%02X:00.0", gpu);
        if (strcasecmp(id, bus_id) == 0)
            return true;
    }
    return false;
}

int nvmlDeviceGetHandleByPciBusId_v2(const char *bus_id, void **device)
{
    if (users <= 0)
        return UNINITIALIZED;
    if (!bus_id || !device)
        return INVALID_ARGUMENT;
    if (!is_on_this_host(bus_id))
        return NOT_FOUND;
    *device = &users;
    return NVML_SUCCESS;
}

/* Without multi-node NVLink, a healthy NVSwitch host has a cluster of all zeros. */
int nvmlDeviceGetGpuFabricInfoV(void *device, nvml_fabric_info_t *info)
{
    if (users <= 0)
        return UNINITIALIZED;
    if (device != &users || !info)
        return INVALID_ARGUMENT;
    if (info->version != 0x2000024)
        return VERSION_MISMATCH;
    memset(info->cluster, sim_option("SIM_FABRIC", 0) ? 0x77 : 0, sizeof info->cluster);
    info->status = NVML_SUCCESS;
    info->clique = (unsigned)sim_clique(sim_host());
    info->state = (unsigned char)sim_option("SIM_FABRIC_STATE", NVML_FABRIC_COMPLETED);
    return NVML_SUCCESS;
}

static int check_pair(const void *first, const void *second, const int *answer)
{
    return users <= 0                                      ? UNINITIALIZED
           : first == &users && second == &users && answer ? NVML_SUCCESS
                                                           : INVALID_ARGUMENT;
}

/* As in a server with NVLink, whose GPUs hang on both its CPUs. */
int nvmlDeviceGetTopologyCommonAncestor(void *first, void *second, int *level)
{
    int result = check_pair(first, second, level);
    if (result == NVML_SUCCESS)
        *level =
            sim_option("SIM_PCIE_SWITCH", 0) ? NVML_TOPOLOGY_MULTIPLE : NVML_TOPOLOGY_HOSTBRIDGE;
    return result;
}

int nvmlDeviceGetP2PStatus(void *first, void *second, int capability, int *status)
{
    int result = check_pair(first, second, status);
    if (result == NVML_SUCCESS)
        *status = capability != NVML_P2P_CAPS_INDEX_NVLINK || sim_option("SIM_NVLINK", 1)
                      ? NVML_P2P_STATUS_OK
                      : NVML_P2P_STATUS_NOT_SUPPORTED;
    return result;
}
