/* The little of NVML's interface that Shunt uses. Not every CUDA toolkit has nvml.h. */
#ifndef SHUNT_DRIVER_NVML_ABI_H
#define SHUNT_DRIVER_NVML_ABI_H

enum { NVML_SUCCESS = 0, NVML_FABRIC_COMPLETED = 3 };

/* Of nvmlGpuTopologyLevel_t. The first is the farthest that needs no host bridge. */
enum { NVML_TOPOLOGY_MULTIPLE = 20, NVML_TOPOLOGY_HOSTBRIDGE = 30 };

/* Of nvmlGpuP2PCapsIndex_t and nvmlGpuP2PStatus_t. */
enum { NVML_P2P_CAPS_INDEX_NVLINK = 2, NVML_P2P_STATUS_OK = 0, NVML_P2P_STATUS_NOT_SUPPORTED = 5 };

/* nvmlGpuFabricInfo_v2_t. */
typedef struct {
    unsigned version;
    unsigned char cluster[16];
    int status; /* Counts only in the state NVML_FABRIC_COMPLETED. */
    unsigned clique;
    unsigned char state;
    unsigned health;
} nvml_fabric_info_t;

#define NVML_FABRIC_INFO_VERSION ((unsigned)sizeof(nvml_fabric_info_t) | 2U << 24)

#endif
