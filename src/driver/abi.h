/*
 * The parts of NCCL, NVML and cuBLASLt that Shunt calls. All three libraries are optional, so the
 * build must not need their headers. tests/abi compares every declaration here with those headers,
 * and a new one needs a line there.
 *
 * Each list of functions has the form X(name without the library's prefix, result, parameters).
 */
#ifndef SHUNT_DRIVER_ABI_H
#define SHUNT_DRIVER_ABI_H

#include <cuda.h>
#include <limits.h>
#include <stddef.h>
#include <stdint.h>

/* NCCL, as of version 2.18 */

/* A version is major x 10000 + minor x 100 + patch. */
enum { NCCL_OLDEST_VERSION = 21800 };

typedef enum {
    NCCL_SUCCESS = 0,
    NCCL_CUDA_ERROR = 1,
    NCCL_SYSTEM_ERROR = 2,
    NCCL_INTERNAL_ERROR = 3,
    NCCL_INVALID_ARGUMENT = 4,
    NCCL_INVALID_USAGE = 5,
    NCCL_REMOTE_ERROR = 6,
    NCCL_IN_PROGRESS = 7,
} nccl_result_t;

typedef enum {
    NCCL_INT8 = 0,
    NCCL_UINT8 = 1,
    NCCL_INT32 = 2,
    NCCL_UINT32 = 3,
    NCCL_INT64 = 4,
    NCCL_UINT64 = 5,
    NCCL_FLOAT16 = 6,
    NCCL_FLOAT32 = 7,
    NCCL_FLOAT64 = 8,
    NCCL_BFLOAT16 = 9,
} nccl_type_t;

typedef enum { NCCL_SUM = 0, NCCL_PROD = 1, NCCL_MAX = 2, NCCL_MIN = 3 } nccl_op_t;

typedef struct ncclComm *nccl_comm_t;

typedef struct {
    char bytes[128];
} nccl_id_t;

/* A newer NCCL reads `size` and `version`, and uses defaults for the members that this lacks. */
typedef struct {
    size_t size;
    unsigned magic, version;
    int blocking;
    int cluster_size, min_blocks, max_blocks;
    const char *network;
    int split_shares, traffic_class;
} nccl_config_t;

#define NCCL_CONFIG_MAGIC 0xcafebeefU
#define NCCL_UNSET INT_MIN

// clang-format off
#define NCCL_FUNCTIONS(X) \
    X(GetVersion, nccl_result_t, (int *version)) \
    X(GetErrorString, const char *, (nccl_result_t result)) \
    X(GetLastError, const char *, (nccl_comm_t comm)) \
    X(GetUniqueId, nccl_result_t, (nccl_id_t *id)) \
    X(CommInitRankConfig, nccl_result_t, \
      (nccl_comm_t *comm, int ranks, nccl_id_t id, int rank, nccl_config_t *config)) \
    X(CommGetAsyncError, nccl_result_t, (nccl_comm_t comm, nccl_result_t *state)) \
    X(CommAbort, nccl_result_t, (nccl_comm_t comm)) \
    X(GroupStart, nccl_result_t, (void)) \
    X(GroupEnd, nccl_result_t, (void)) \
    X(AllReduce, nccl_result_t, (const void *send, void *recv, size_t count, nccl_type_t type, \
                                 nccl_op_t op, nccl_comm_t comm, CUstream stream)) \
    X(ReduceScatter, nccl_result_t, (const void *send, void *recv, size_t count, nccl_type_t type, \
                                     nccl_op_t op, nccl_comm_t comm, CUstream stream)) \
    X(Reduce, nccl_result_t, (const void *send, void *recv, size_t count, nccl_type_t type, \
                              nccl_op_t op, int root, nccl_comm_t comm, CUstream stream)) \
    X(AllGather, nccl_result_t, (const void *send, void *recv, size_t count, nccl_type_t type, \
                                 nccl_comm_t comm, CUstream stream)) \
    X(Broadcast, nccl_result_t, (const void *send, void *recv, size_t count, nccl_type_t type, \
                                 int root, nccl_comm_t comm, CUstream stream)) \
    X(Send, nccl_result_t, (const void *send, size_t count, nccl_type_t type, int peer, \
                            nccl_comm_t comm, CUstream stream)) \
    X(Recv, nccl_result_t, (void *recv, size_t count, nccl_type_t type, int peer, \
                            nccl_comm_t comm, CUstream stream))
// clang-format on

/* NVML */

enum { NVML_SUCCESS = 0, NVML_FABRIC_COMPLETED = 3 };

/* nvmlGpuTopologyLevel_t. MULTIPLE is the longest path that crosses no host bridge. */
enum { NVML_TOPOLOGY_MULTIPLE = 20, NVML_TOPOLOGY_HOSTBRIDGE = 30 };

/* nvmlGpuP2PCapsIndex_t and nvmlGpuP2PStatus_t. */
enum { NVML_P2P_CAPS_INDEX_NVLINK = 2, NVML_P2P_STATUS_OK = 0, NVML_P2P_STATUS_NOT_SUPPORTED = 5 };

/* nvmlGpuFabricInfo_v2_t. */
typedef struct {
    unsigned version;
    unsigned char cluster[16];
    int status; /* Valid only in the state NVML_FABRIC_COMPLETED. */
    unsigned clique;
    unsigned char state;
    unsigned health;
} nvml_fabric_info_t;

#define NVML_FABRIC_INFO_VERSION ((unsigned)sizeof(nvml_fabric_info_t) | 2U << 24)

// clang-format off
#define NVML_FUNCTIONS(X) \
    X(Init_v2, int, (void)) \
    X(Shutdown, int, (void)) \
    X(DeviceGetHandleByPciBusId_v2, int, (const char *bus_id, void **device)) \
    X(DeviceGetTopologyCommonAncestor, int, (void *first, void *second, int *level)) \
    X(DeviceGetP2PStatus, int, (void *first, void *second, int capability, int *status))

/* An NVML that lacks these can still answer the other queries. */
#define NVML_OPTIONAL_FUNCTIONS(X) \
    X(DeviceGetGpuFabricInfoV, int, (void *device, nvml_fabric_info_t *info)) \
    X(DeviceGetNvLinkState, int, (void *device, unsigned link, int *is_up))
// clang-format on

/* cuBLASLt, as of CUDA 12 */

enum { LT_SUCCESS = 0 };

/* cudaDataType_t, cublasComputeType_t and cublasOperation_t. */
enum { LT_FP32 = 0, LT_FP64 = 1, LT_FP16 = 2, LT_BF16 = 14 };
enum { LT_COMPUTE_FP32 = 68, LT_COMPUTE_FP64 = 70 };
enum { LT_PLAIN = 0, LT_TRANSPOSED = 1 };

/* Attributes of a matmul descriptor. Each is an int32_t. */
enum { LT_TRANSPOSE_A = 3, LT_TRANSPOSE_B = 4, LT_SM_COUNT_TARGET = 15 };

/* Attributes of a layout. The count is an int32_t, and the stride an int64_t in elements. */
enum { LT_BATCH_COUNT = 5, LT_BATCH_STRIDE = 6 };

/*
 * Attributes of a preference. The workspace is a uint64_t. The alignment is a uint32_t, and those
 * of B, C and D have the next three numbers.
 */
enum { LT_MAX_WORKSPACE = 1, LT_MIN_ALIGNMENT_A = 5 };

/*
 * This preference, a uint32_t, says how split-K may add its partial sums. The default includes
 * schemes that round each partial sum to the output's type.
 */
enum { LT_REDUCTION_SCHEMES = 3 };
enum { LT_REDUCE_IN_COMPUTE_TYPE = 2, LT_REDUCE_IN_ANY_WAY = 7 };

/* An attribute of an algorithm, a uint16_t, and its values for clusters of one or two blocks. */
enum { LT_CLUSTER_SHAPE = 8 };
enum { LT_NO_CLUSTER = 0, LT_CLUSTER_1X1 = 2, LT_CLUSTER_2X1 = 3, LT_CLUSTER_1X2 = 5 };

/* An attribute of an algorithm, a uint32_t, and its values for the largest tiles. */
enum { LT_TILE = 1 };
enum { LT_TILE_128X256 = 23, LT_TILE_256X128 = 24 };

typedef struct cublasLtContext *lt_handle_t;
typedef struct lt_operation *lt_operation_t;
typedef struct lt_layout *lt_layout_t;
typedef struct lt_preference *lt_preference_t;

typedef struct {
    uint64_t data[8];
} lt_algorithm_t;

typedef struct {
    lt_algorithm_t algorithm;
    size_t workspace_bytes;
    int status;
    float waves;
    int reserved[4];
} lt_heuristic_t;

// clang-format off
#define CUBLASLT_FUNCTIONS(X) \
    X(GetStatusName, const char *, (int status)) \
    X(Create, int, (lt_handle_t *handle)) \
    X(Destroy, int, (lt_handle_t handle)) \
    X(MatmulDescCreate, int, (lt_operation_t *operation, int compute_type, int scale_type)) \
    X(MatmulDescDestroy, int, (lt_operation_t operation)) \
    X(MatmulDescSetAttribute, int, \
      (lt_operation_t operation, int attribute, const void *value, size_t bytes)) \
    X(MatrixLayoutCreate, int, \
      (lt_layout_t *layout, int type, uint64_t rows, uint64_t columns, int64_t leading)) \
    X(MatrixLayoutSetAttribute, int, \
      (lt_layout_t layout, int attribute, const void *value, size_t bytes)) \
    X(MatrixLayoutDestroy, int, (lt_layout_t layout)) \
    X(MatmulPreferenceCreate, int, (lt_preference_t *preference)) \
    X(MatmulPreferenceDestroy, int, (lt_preference_t preference)) \
    X(MatmulPreferenceSetAttribute, int, \
      (lt_preference_t preference, int attribute, const void *value, size_t bytes)) \
    X(MatmulAlgoGetHeuristic, int, \
      (lt_handle_t handle, lt_operation_t operation, lt_layout_t a, lt_layout_t b, lt_layout_t c, \
       lt_layout_t d, lt_preference_t preference, int wanted, lt_heuristic_t results[], \
       int *found)) \
    X(MatmulAlgoConfigGetAttribute, int, \
      (const lt_algorithm_t *algorithm, int attribute, void *value, size_t bytes, size_t *written)) \
    X(MatmulAlgoConfigSetAttribute, int, \
      (lt_algorithm_t *algorithm, int attribute, const void *value, size_t bytes)) \
    X(MatmulAlgoCheck, int, \
      (lt_handle_t handle, lt_operation_t operation, lt_layout_t a, lt_layout_t b, lt_layout_t c, \
       lt_layout_t d, const lt_algorithm_t *algorithm, lt_heuristic_t *result)) \
    X(Matmul, int, \
      (lt_handle_t handle, lt_operation_t operation, const void *alpha, const void *a, \
       lt_layout_t a_layout, const void *b, lt_layout_t b_layout, const void *beta, const void *c, \
       lt_layout_t c_layout, void *d, lt_layout_t d_layout, const lt_algorithm_t *algorithm, \
       void *workspace, size_t workspace_bytes, CUstream stream))
// clang-format on

#endif
