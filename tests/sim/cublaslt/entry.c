/* A libcublasLt.so.13 on the simulated driver: its entry points, and the objects that they make. */
#include "machine.h"
#include "product.h"
#include "services.h"

#include <stdio.h>
#include <string.h>

#define DECLARE(name, result, parameters) result cublasLt##name parameters;
CUBLASLT_FUNCTIONS(DECLARE)

enum {
    NOT_INITIALIZED = 1,
    ALLOC_FAILED = 3,
    INVALID_VALUE = 7,
    EXECUTION_FAILED = 13,
    NOT_SUPPORTED = 15
};
enum { LARGE_CLUSTER = 8 };
enum { WHOLE_GPU, HAS_PAIRS, HAS_UNALIGNED_KERNEL }; /* The values of SIM_PARTITIONED. */
enum { DEFAULT_ALIGNMENT = 256, WANTED_WORKSPACE = 4096, SEAL = 0x5ea1ed };

struct cublasLtContext {
    tenancy_t tenancy;
};

struct lt_operation {
    int compute_type;
    int32_t transposes[2];
};

struct lt_preference {
    algorithm_t limits;
};

static const algorithm_t default_algorithm = {
    SEAL,
    0,
    {DEFAULT_ALIGNMENT, DEFAULT_ALIGNMENT, DEFAULT_ALIGNMENT, DEFAULT_ALIGNMENT},
    LT_NO_CLUSTER};

#define FAILS() service_should_fail(__func__, __builtin_return_address(0))

static int injected(void)
{
    return sim_option("SIM_FAIL_ERROR", ALLOC_FAILED);
}

static int misuse(const char *function, const char *rule)
{
    char text[200];
    snprintf(text, sizeof text, "%s: %s", function, rule);
    service_violation(text);
    return INVALID_VALUE;
}

static void *duplicate(const void *value, size_t bytes)
{
    void *copy = malloc(bytes);
    if (!copy)
        abort();
    return memcpy(copy, value, bytes);
}

static void *create(const void *value, size_t bytes)
{
    service_count_object(SIM_CUBLASLT_OBJECTS, 1);
    return duplicate(value, bytes);
}

/* One that is made to fail still does its work, since the caller has no other way to clean up. */
static int destroy(void *object, bool fails)
{
    service_count_object(SIM_CUBLASLT_OBJECTS, object ? -1 : 0);
    free(object);
    return fails ? injected() : LT_SUCCESS;
}

const char *cublasLtGetStatusName(int status)
{
    switch (status) {
    case LT_SUCCESS:
        return "CUBLAS_STATUS_SUCCESS";
    case NOT_INITIALIZED:
        return "CUBLAS_STATUS_NOT_INITIALIZED";
    case ALLOC_FAILED:
        return "CUBLAS_STATUS_ALLOC_FAILED";
    case INVALID_VALUE:
        return "CUBLAS_STATUS_INVALID_VALUE";
    case EXECUTION_FAILED:
        return "CUBLAS_STATUS_EXECUTION_FAILED";
    default:
        return "<unknown>";
    }
}

/* It allocates on the GPU, which a capture may forbid. */
int cublasLtCreate(lt_handle_t *handle)
{
    struct cublasLtContext value;
    if (FAILS())
        return injected();
    if (!service_current_tenancy(&value.tenancy) || !service_may_be_unsafe(__func__))
        return NOT_INITIALIZED;
    *handle = create(&value, sizeof value);
    return LT_SUCCESS;
}

int cublasLtDestroy(lt_handle_t handle)
{
    service_may_be_unsafe(__func__);
    return destroy(handle, FAILS());
}

int cublasLtMatmulDescCreate(lt_operation_t *operation, int compute_type, int scale_type)
{
    if (FAILS())
        return injected();
    if (!(compute_type == LT_COMPUTE_FP32 && scale_type == LT_FP32) &&
        !(compute_type == LT_COMPUTE_FP64 && scale_type == LT_FP64))
        return misuse(__func__, "the compute and scale types are not a simulated pair");
    *operation = create(&(struct lt_operation){.compute_type = compute_type}, sizeof **operation);
    return LT_SUCCESS;
}

int cublasLtMatmulDescDestroy(lt_operation_t operation)
{
    return destroy(operation, FAILS());
}

int cublasLtMatmulDescSetAttribute(lt_operation_t operation, int attribute, const void *value,
                                   size_t bytes)
{
    if (FAILS())
        return injected();
    int32_t number = bytes == sizeof number ? *(const int32_t *)value : -1;
    bool is_transpose = attribute == LT_TRANSPOSE_A || attribute == LT_TRANSPOSE_B;
    if (is_transpose && (number == LT_PLAIN || number == LT_TRANSPOSED))
        operation->transposes[attribute - LT_TRANSPOSE_A] = number;
    else if (attribute != LT_SM_COUNT_TARGET || number < 0)
        return misuse(__func__, "an unknown attribute, or a wrong size or value");
    return LT_SUCCESS;
}

int cublasLtMatrixLayoutCreate(lt_layout_t *layout, int type, uint64_t rows, uint64_t columns,
                               int64_t leading)
{
    if (FAILS())
        return injected();
    if (element_bytes(type) == 0)
        return misuse(__func__, "the type is not simulated");
    if (leading < 1 || (uint64_t)leading < rows)
        return misuse(__func__, "the leading dimension is less than 1 or than the rows");
    *layout = create(&(struct lt_layout){type, rows, columns, (size_t)leading, .batch = 1},
                     sizeof **layout);
    return LT_SUCCESS;
}

int cublasLtMatrixLayoutSetAttribute(lt_layout_t layout, int attribute, const void *value,
                                     size_t bytes)
{
    if (FAILS())
        return injected();
    if (attribute == LT_BATCH_COUNT && bytes == sizeof(int32_t) && *(const int32_t *)value > 0)
        layout->batch = (size_t) * (const int32_t *)value;
    else if (attribute == LT_BATCH_STRIDE && bytes == sizeof(int64_t))
        layout->stride = (size_t) * (const int64_t *)value;
    else
        return misuse(__func__, "an unknown attribute, or a wrong size or value");
    return LT_SUCCESS;
}

int cublasLtMatrixLayoutDestroy(lt_layout_t layout)
{
    return destroy(layout, FAILS());
}

int cublasLtMatmulPreferenceCreate(lt_preference_t *preference)
{
    if (FAILS())
        return injected();
    *preference = create(&(struct lt_preference){default_algorithm}, sizeof **preference);
    return LT_SUCCESS;
}

int cublasLtMatmulPreferenceDestroy(lt_preference_t preference)
{
    return destroy(preference, FAILS());
}

int cublasLtMatmulPreferenceSetAttribute(lt_preference_t preference, int attribute,
                                         const void *value, size_t bytes)
{
    if (FAILS())
        return injected();
    int operand = attribute - LT_MIN_ALIGNMENT_A;
    uint32_t alignment = bytes == sizeof alignment ? *(const uint32_t *)value : 0;
    if (attribute == LT_MAX_WORKSPACE && bytes == sizeof(uint64_t))
        preference->limits.workspace_bytes = *(const uint64_t *)value;
    else if (operand >= 0 && operand < OPERANDS && __builtin_popcount(alignment) == 1)
        preference->limits.alignments[operand] = alignment;
    else if (attribute != LT_REDUCTION_SCHEMES || bytes != sizeof(uint32_t) ||
             *(const uint32_t *)value > LT_REDUCE_IN_ANY_WAY)
        return misuse(__func__, "an unknown attribute, or a wrong size or value");
    return LT_SUCCESS;
}

/* Fills in the product's shapes, and gives the rule that is broken, or NULL. */
static const char *describe(product_t *product, lt_handle_t handle, lt_operation_t operation,
                            const lt_layout_t layouts[OPERANDS])
{
    tenancy_t current;
    if (!handle || !operation || !layouts[A] || !layouts[B] || !layouts[C] || !layouts[D])
        return "the handle or a descriptor is NULL";
    if (!service_current_tenancy(&current) || current.context != handle->tenancy.context ||
        current.life != handle->tenancy.life)
        return "the handle's context is not current";
    for (int i = 0; i < OPERANDS; i++) {
        product->operands[i].layout = *layouts[i];
        product->operands[i].is_transposed = i <= B && operation->transposes[i] == LT_TRANSPOSED;
    }
    return product_check_shapes(product, operation->compute_type);
}

/* The one algorithm needs all the alignment that it was promised. */
int cublasLtMatmulAlgoGetHeuristic(lt_handle_t handle, lt_operation_t operation, lt_layout_t a,
                                   lt_layout_t b, lt_layout_t c, lt_layout_t d,
                                   lt_preference_t preference, int wanted, lt_heuristic_t results[],
                                   int *found)
{
    if (FAILS())
        return injected();
    const char *rule = describe(&(product_t){0}, handle, operation, (lt_layout_t[]){a, b, c, d});
    if (rule || !preference || wanted < 1)
        return misuse(__func__, rule ? rule : "there is no preference, or no room for a result");
    algorithm_t algorithm = preference->limits;
    if (algorithm.workspace_bytes > WANTED_WORKSPACE)
        algorithm.workspace_bytes = WANTED_WORKSPACE;
    const long partitioned = sim_option("SIM_PARTITIONED", WHOLE_GPU);
    const bool is_aligned = algorithm.alignments[A] >= 16 && algorithm.alignments[B] >= 16;
    if (partitioned == HAS_PAIRS || (partitioned == HAS_UNALIGNED_KERNEL && is_aligned))
        algorithm.cluster_shape = LARGE_CLUSTER;
    results[0] = (lt_heuristic_t){.workspace_bytes = algorithm.workspace_bytes, .waves = 1};
    memcpy(&results[0].algorithm, &algorithm, sizeof algorithm);
    *found = 1;
    return LT_SUCCESS;
}

static bool is_supported(const algorithm_t *algorithm)
{
    const uint16_t shape = algorithm->cluster_shape;
    return (shape != LT_CLUSTER_2X1 && shape != LT_CLUSTER_1X2) ||
           sim_option("SIM_PARTITIONED", WHOLE_GPU) == HAS_PAIRS;
}

int cublasLtMatmulAlgoCheck(lt_handle_t handle, lt_operation_t operation, lt_layout_t a,
                            lt_layout_t b, lt_layout_t c, lt_layout_t d,
                            const lt_algorithm_t *algorithm, lt_heuristic_t *result)
{
    if (FAILS())
        return injected();
    algorithm_t chosen;
    memcpy(&chosen, algorithm, sizeof chosen);
    const char *rule = describe(&(product_t){0}, handle, operation, (lt_layout_t[]){a, b, c, d});
    if (rule || chosen.seal != SEAL)
        return misuse(__func__, rule ? rule : "the algorithm is not from a heuristic");
    *result = (lt_heuristic_t){.workspace_bytes = chosen.workspace_bytes, .waves = 1};
    return is_supported(&chosen) ? LT_SUCCESS : NOT_SUPPORTED;
}

int cublasLtMatmulAlgoConfigSetAttribute(lt_algorithm_t *algorithm, int attribute,
                                         const void *value, size_t bytes)
{
    if (FAILS())
        return injected();
    if (algorithm->data[0] != SEAL || attribute != LT_CLUSTER_SHAPE || bytes != sizeof(uint16_t))
        return misuse(__func__, "an unknown algorithm or attribute, or a wrong size");
    memcpy((char *)algorithm + offsetof(algorithm_t, cluster_shape), value, bytes);
    return LT_SUCCESS;
}

int cublasLtMatmulAlgoConfigGetAttribute(const lt_algorithm_t *algorithm, int attribute,
                                         void *value, size_t bytes, size_t *written)
{
    if (FAILS())
        return injected();
    size_t size = attribute == LT_TILE ? sizeof(uint32_t) : sizeof(uint16_t);
    if (algorithm->data[0] != SEAL || (attribute != LT_CLUSTER_SHAPE && attribute != LT_TILE) ||
        bytes != size)
        return misuse(__func__, "an unknown algorithm or attribute, or a wrong size");
    algorithm_t chosen;
    memcpy(&chosen, algorithm, sizeof chosen);
    if (attribute == LT_TILE)
        *(uint32_t *)value = LT_TILE_256X128;
    else
        *(uint16_t *)value = chosen.cluster_shape;
    *written = bytes;
    return LT_SUCCESS;
}

static double scalar(lt_operation_t operation, const void *value)
{
    return operation->compute_type == LT_COMPUTE_FP64 ? *(const double *)value
                                                      : *(const float *)value;
}

int cublasLtMatmul(lt_handle_t handle, lt_operation_t operation, const void *alpha, const void *a,
                   lt_layout_t a_layout, const void *b, lt_layout_t b_layout, const void *beta,
                   const void *c, lt_layout_t c_layout, void *d, lt_layout_t d_layout,
                   const lt_algorithm_t *algorithm, void *workspace, size_t workspace_bytes,
                   CUstream stream)
{
    if (FAILS())
        return injected();
    product_t product = {.operands = {{.address = (CUdeviceptr)a},
                                      {.address = (CUdeviceptr)b},
                                      {.address = (CUdeviceptr)c},
                                      {.address = (CUdeviceptr)d}},
                         .workspace = (CUdeviceptr)workspace,
                         .workspace_bytes = workspace_bytes};
    algorithm_t chosen = default_algorithm;
    if (algorithm)
        memcpy(&chosen, algorithm, sizeof chosen);
    if (!alpha || !beta || !a || !b || !c || !d || chosen.seal != SEAL)
        return misuse(__func__, "a pointer is NULL, or the algorithm is not from a heuristic");
    if (!is_supported(&chosen))
        return NOT_SUPPORTED;
    if (chosen.cluster_shape == LARGE_CLUSTER)
        return misuse(__func__, "a kernel with large clusters runs on a part of a GPU");
    const char *rule = describe(&product, handle, operation,
                                (lt_layout_t[]){a_layout, b_layout, c_layout, d_layout});
    product.alpha = rule ? 0 : scalar(operation, alpha);
    product.beta = rule ? 0 : scalar(operation, beta);
    for (size_t i = 0; !rule && i < d_layout->batch; i++, product_advance(&product)) {
        rule = product_check_memory(&product, &chosen);
        if (!rule && !service_enqueue(handle->tenancy.context, stream, product_run,
                                      duplicate(&product, sizeof product)))
            return EXECUTION_FAILED;
    }
    return rule ? misuse(__func__, rule) : LT_SUCCESS;
}
