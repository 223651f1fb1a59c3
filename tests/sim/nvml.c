/* A libnvidia-ml.so.1 that knows only which fabric a GPU is on. */
#include "driver/nvml_abi.h"
#include "machine.h"

#include <stdatomic.h>
#include <string.h>

enum { UNINITIALIZED = 1, NOT_FOUND = 6, VERSION_MISMATCH = 25 };

static atomic_int users;

int nvmlInit_v2(void)
{
    users++;
    return NVML_SUCCESS;
}

int nvmlShutdown(void)
{
    return users-- > 0 ? NVML_SUCCESS : UNINITIALIZED;
}

int nvmlDeviceGetHandleByPciBusId_v2(const char *bus_id, void **device)
{
    *device = &users;
    if (users <= 0)
        return UNINITIALIZED;
    return strlen(bus_id) == strlen("0000:00:00.0") ? NVML_SUCCESS : NOT_FOUND;
}

/* Without multi-node NVLink, a healthy NVSwitch host has a cluster of all zeros. */
int nvmlDeviceGetGpuFabricInfoV(void *device, nvml_fabric_info_t *info)
{
    if (users <= 0 || device != &users)
        return UNINITIALIZED;
    if (info->version != 0x2000024)
        return VERSION_MISMATCH;
    memset(info->cluster, sim_option("SIM_FABRIC", 0) ? 0x77 : 0, sizeof info->cluster);
    info->status = NVML_SUCCESS;
    info->clique = (unsigned)sim_clique(sim_host());
    info->state = (unsigned char)sim_option("SIM_FABRIC_STATE", NVML_FABRIC_COMPLETED);
    return NVML_SUCCESS;
}
