/*
 * Compiles only if src/driver/abi.h agrees with a vendor's header. CHECK_NCCL, CHECK_NVML or
 * CHECK_CUBLASLT says which. The simulated libraries include abi.h, and cannot find its mistakes.
 */
#include <climits>
#include <cstddef>
#include <cstdint>
#include <cuda.h>
#include <type_traits>

#if defined(CHECK_NCCL)
#include <nccl.h>
#elif defined(CHECK_NVML)
#include <nvml.h>
#elif defined(CHECK_CUBLASLT)
#include <cublasLt.h>
#endif

namespace ours
{
#include "driver/abi.h"
}

/* Two types match if they are the same, if TYPE() pairs them, or if we have int for an enum. */
template <class Ours, class Theirs>
constexpr bool matches = std::is_same_v<Ours, Theirs> ||
                         (std::is_same_v<Ours, int> && std::is_enum_v<Theirs> &&
                          alignof(std::conditional_t<std::is_enum_v<Theirs>, Theirs, char>) ==
                              alignof(int));

template <class Ours, class Theirs>
constexpr bool matches<Ours *, Theirs *> =
    std::is_const_v<Ours> ==
    std::is_const_v<Theirs> &&matches<std::remove_const_t<Ours>, std::remove_const_t<Theirs>>;

/* A different number of parameters does not compile either. */
template <class OurResult, class... Ours, class TheirResult, class... Theirs>
constexpr bool same_prototype(OurResult (* /* ours */)(Ours...),
                              TheirResult (* /* theirs */)(Theirs...))
{
    return matches<OurResult, TheirResult> && (matches<Ours, Theirs> && ...);
}

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and names.
#define PAIR(our_type, their_type)                                                                 \
    template <>                                                                                    \
    constexpr bool matches<our_type, their_type> = true

#define TYPE(our_type, their_type)                                                                 \
    static_assert(sizeof(ours::our_type) == sizeof(their_type) &&                                  \
                      alignof(ours::our_type) == alignof(their_type),                              \
                  #our_type);                                                                      \
    PAIR(ours::our_type, their_type)

#define MEMBER(our_type, our_name, their_type, their_name)                                         \
    static_assert(                                                                                 \
        offsetof(ours::our_type, our_name) == offsetof(their_type, their_name) &&                  \
            sizeof(ours::our_type::our_name) == sizeof(their_type::their_name) &&                  \
            matches<decltype(ours::our_type::our_name), decltype(their_type::their_name)>,         \
        #our_name)

#define CONSTANT(our_name, their_name)                                                             \
    static_assert(long{ours::our_name} == long{their_name}, #our_name)

#define FUNCTION(symbol, result, parameters)                                                       \
    namespace ours                                                                                 \
    {                                                                                              \
    using symbol##_type = result parameters;                                                       \
    }                                                                                              \
    static_assert(same_prototype(static_cast<ours::symbol##_type *>(nullptr), symbol), #symbol);
// NOLINTEND(bugprone-macro-parentheses)

#if defined(CHECK_NCCL)

static_assert(ours::NCCL_OLDEST_VERSION == NCCL_VERSION(2, 18, 0));

TYPE(nccl_result_t, ncclResult_t);
CONSTANT(NCCL_SUCCESS, ncclSuccess);
CONSTANT(NCCL_CUDA_ERROR, ncclUnhandledCudaError);
CONSTANT(NCCL_SYSTEM_ERROR, ncclSystemError);
CONSTANT(NCCL_INTERNAL_ERROR, ncclInternalError);
CONSTANT(NCCL_INVALID_ARGUMENT, ncclInvalidArgument);
CONSTANT(NCCL_INVALID_USAGE, ncclInvalidUsage);
CONSTANT(NCCL_REMOTE_ERROR, ncclRemoteError);
CONSTANT(NCCL_IN_PROGRESS, ncclInProgress);

TYPE(nccl_type_t, ncclDataType_t);
CONSTANT(NCCL_INT8, ncclInt8);
CONSTANT(NCCL_UINT8, ncclUint8);
CONSTANT(NCCL_INT32, ncclInt32);
CONSTANT(NCCL_UINT32, ncclUint32);
CONSTANT(NCCL_INT64, ncclInt64);
CONSTANT(NCCL_UINT64, ncclUint64);
CONSTANT(NCCL_FLOAT16, ncclFloat16);
CONSTANT(NCCL_FLOAT32, ncclFloat32);
CONSTANT(NCCL_FLOAT64, ncclFloat64);
CONSTANT(NCCL_BFLOAT16, ncclBfloat16);

TYPE(nccl_op_t, ncclRedOp_t);
CONSTANT(NCCL_SUM, ncclSum);
CONSTANT(NCCL_PROD, ncclProd);
CONSTANT(NCCL_MAX, ncclMax);
CONSTANT(NCCL_MIN, ncclMin);

TYPE(nccl_comm_t, ncclComm_t);
TYPE(nccl_id_t, ncclUniqueId);
MEMBER(nccl_id_t, bytes, ncclUniqueId, internal);

/* NCCL appends members to this struct, so ours must be a prefix of it with no gap at the end. */
PAIR(ours::nccl_config_t, ncclConfig_t);
static_assert(sizeof(ours::nccl_config_t) <= sizeof(ncclConfig_t));
static_assert(sizeof(ours::nccl_config_t) ==
              offsetof(ours::nccl_config_t, traffic_class) + sizeof(int));
MEMBER(nccl_config_t, size, ncclConfig_t, size);
MEMBER(nccl_config_t, magic, ncclConfig_t, magic);
MEMBER(nccl_config_t, version, ncclConfig_t, version);
MEMBER(nccl_config_t, blocking, ncclConfig_t, blocking);
MEMBER(nccl_config_t, cluster_size, ncclConfig_t, cgaClusterSize);
MEMBER(nccl_config_t, min_blocks, ncclConfig_t, minCTAs);
MEMBER(nccl_config_t, max_blocks, ncclConfig_t, maxCTAs);
MEMBER(nccl_config_t, network, ncclConfig_t, netName);
MEMBER(nccl_config_t, split_shares, ncclConfig_t, splitShare);
#if NCCL_VERSION_CODE >= NCCL_VERSION(2, 27, 0)
MEMBER(nccl_config_t, traffic_class, ncclConfig_t, trafficClass);
#endif

constexpr ncclConfig_t initial_config = NCCL_CONFIG_INITIALIZER;
static_assert(NCCL_CONFIG_MAGIC == initial_config.magic);
static_assert(NCCL_UNSET == NCCL_CONFIG_UNDEF_INT);

#define CHECK(name, ...) FUNCTION(nccl##name, __VA_ARGS__)
NCCL_FUNCTIONS(CHECK)

#elif defined(CHECK_NVML)

CONSTANT(NVML_SUCCESS, NVML_SUCCESS);
CONSTANT(NVML_FABRIC_COMPLETED, NVML_GPU_FABRIC_STATE_COMPLETED);
CONSTANT(NVML_TOPOLOGY_MULTIPLE, NVML_TOPOLOGY_MULTIPLE);
CONSTANT(NVML_TOPOLOGY_HOSTBRIDGE, NVML_TOPOLOGY_HOSTBRIDGE);
CONSTANT(NVML_P2P_CAPS_INDEX_NVLINK, NVML_P2P_CAPS_INDEX_NVLINK);
CONSTANT(NVML_P2P_STATUS_OK, NVML_P2P_STATUS_OK);
CONSTANT(NVML_P2P_STATUS_NOT_SUPPORTED, NVML_P2P_STATUS_NOT_SUPPORTED);

PAIR(void *, nvmlDevice_t);

/* The function is declared with the newest struct, and takes any that `version` names. */
TYPE(nvml_fabric_info_t, nvmlGpuFabricInfo_v2_t);
#ifdef nvmlGpuFabricInfo_v3
PAIR(ours::nvml_fabric_info_t, nvmlGpuFabricInfoV_t);
#endif
MEMBER(nvml_fabric_info_t, version, nvmlGpuFabricInfo_v2_t, version);
MEMBER(nvml_fabric_info_t, cluster, nvmlGpuFabricInfo_v2_t, clusterUuid);
MEMBER(nvml_fabric_info_t, status, nvmlGpuFabricInfo_v2_t, status);
MEMBER(nvml_fabric_info_t, clique, nvmlGpuFabricInfo_v2_t, cliqueId);
MEMBER(nvml_fabric_info_t, state, nvmlGpuFabricInfo_v2_t, state);
MEMBER(nvml_fabric_info_t, health, nvmlGpuFabricInfo_v2_t, healthMask);

using ours::nvml_fabric_info_t;
static_assert(NVML_FABRIC_INFO_VERSION == nvmlGpuFabricInfo_v2);

#define CHECK(name, ...) FUNCTION(nvml##name, __VA_ARGS__)
NVML_FUNCTIONS(CHECK)
NVML_OPTIONAL_FUNCTIONS(CHECK)

#elif defined(CHECK_CUBLASLT)

CONSTANT(LT_SUCCESS, CUBLAS_STATUS_SUCCESS);
CONSTANT(LT_FP32, CUDA_R_32F);
CONSTANT(LT_FP64, CUDA_R_64F);
CONSTANT(LT_FP16, CUDA_R_16F);
CONSTANT(LT_BF16, CUDA_R_16BF);
CONSTANT(LT_COMPUTE_FP32, CUBLAS_COMPUTE_32F);
CONSTANT(LT_COMPUTE_FP64, CUBLAS_COMPUTE_64F);
CONSTANT(LT_PLAIN, CUBLAS_OP_N);
CONSTANT(LT_TRANSPOSED, CUBLAS_OP_T);
CONSTANT(LT_TRANSPOSE_A, CUBLASLT_MATMUL_DESC_TRANSA);
CONSTANT(LT_TRANSPOSE_B, CUBLASLT_MATMUL_DESC_TRANSB);
CONSTANT(LT_SM_COUNT_TARGET, CUBLASLT_MATMUL_DESC_SM_COUNT_TARGET);
CONSTANT(LT_BATCH_COUNT, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT);
CONSTANT(LT_BATCH_STRIDE, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET);
CONSTANT(LT_MAX_WORKSPACE, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES);
CONSTANT(LT_MIN_ALIGNMENT_A, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES);
CONSTANT(LT_MIN_ALIGNMENT_A + 1, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES);
CONSTANT(LT_MIN_ALIGNMENT_A + 2, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES);
CONSTANT(LT_MIN_ALIGNMENT_A + 3, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES);
CONSTANT(LT_REDUCTION_SCHEMES, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK);
CONSTANT(LT_REDUCE_IN_COMPUTE_TYPE, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
CONSTANT(LT_REDUCE_IN_ANY_WAY, CUBLASLT_REDUCTION_SCHEME_MASK);
CONSTANT(LT_CLUSTER_SHAPE, CUBLASLT_ALGO_CONFIG_CLUSTER_SHAPE_ID);
CONSTANT(LT_NO_CLUSTER, CUBLASLT_CLUSTER_SHAPE_AUTO);
CONSTANT(LT_CLUSTER_1X1, CUBLASLT_CLUSTER_SHAPE_1x1x1);
CONSTANT(LT_CLUSTER_2X1, CUBLASLT_CLUSTER_SHAPE_2x1x1);
CONSTANT(LT_CLUSTER_1X2, CUBLASLT_CLUSTER_SHAPE_1x2x1);
CONSTANT(LT_TILE, CUBLASLT_ALGO_CONFIG_TILE_ID);
CONSTANT(LT_TILE_128X256, CUBLASLT_MATMUL_TILE_128x256);
CONSTANT(LT_TILE_256X128, CUBLASLT_MATMUL_TILE_256x128);

TYPE(lt_handle_t, cublasLtHandle_t);
TYPE(lt_operation_t, cublasLtMatmulDesc_t);
TYPE(lt_layout_t, cublasLtMatrixLayout_t);
TYPE(lt_preference_t, cublasLtMatmulPreference_t);
TYPE(lt_algorithm_t, cublasLtMatmulAlgo_t);
MEMBER(lt_algorithm_t, data, cublasLtMatmulAlgo_t, data);
TYPE(lt_heuristic_t, cublasLtMatmulHeuristicResult_t);
MEMBER(lt_heuristic_t, algorithm, cublasLtMatmulHeuristicResult_t, algo);
MEMBER(lt_heuristic_t, workspace_bytes, cublasLtMatmulHeuristicResult_t, workspaceSize);
MEMBER(lt_heuristic_t, status, cublasLtMatmulHeuristicResult_t, state);
MEMBER(lt_heuristic_t, waves, cublasLtMatmulHeuristicResult_t, wavesCount);
MEMBER(lt_heuristic_t, reserved, cublasLtMatmulHeuristicResult_t, reserved);

#define CHECK(name, ...) FUNCTION(cublasLt##name, __VA_ARGS__)
CUBLASLT_FUNCTIONS(CHECK)

#endif
