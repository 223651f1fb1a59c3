#include "gemm/gemm.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/util.h"

product_t gemm_product(const check_t *check, const shunt_gemm_t *gemm)
{
    return (product_t){*gemm, check->element_bytes, (uintptr_t)gemm->c, .ldd = gemm->ldc};
}

void gemm_skip_b(product_t *product, size_t columns)
{
    shunt_gemm_t *gemm = &product->gemm;
    size_t elements = columns * (gemm->transpose_b ? 1 : gemm->ldb);
    gemm->b = (const void *)((uintptr_t)gemm->b + elements * product->element_bytes);
}

void gemm_skip_c(product_t *product, size_t columns)
{
    shunt_gemm_t *gemm = &product->gemm;
    gemm->c = (void *)((uintptr_t)gemm->c + columns * gemm->ldc * product->element_bytes);
}

void gemm_skip_d(product_t *product, size_t columns)
{
    product->d += columns * product->ldd * product->element_bytes;
}

void gemm_skip(product_t *product, size_t columns)
{
    gemm_skip_b(product, columns);
    gemm_skip_c(product, columns);
    gemm_skip_d(product, columns);
}

enum { A, B, C, D, MATRICES };

typedef struct {
    uintptr_t start;
    size_t rows, columns, leading, stride;
} matrix_t;

/* Zeroed, it holds nothing. */
typedef struct {
    matrix_t matrices[MATRICES];
    lt_layout_t layouts[MATRICES];
    lt_operation_t operation;
    lt_preference_t preference;
    uint64_t workspace_bytes;
    lt_algorithm_t algorithm;
} matmul_t;

static void find_matrices(matmul_t *matmul, const product_t *product)
{
    const shunt_gemm_t *g = &product->gemm;
    matrix_t *matrices = matmul->matrices;
    size_t b_step = product->batch ? product->b_step : 0;
    matrices[A] = g->transpose_a ? (matrix_t){(uintptr_t)g->a, g->k, g->m, g->lda, 0}
                                 : (matrix_t){(uintptr_t)g->a, g->m, g->k, g->lda, 0};
    matrices[B] = g->transpose_b ? (matrix_t){(uintptr_t)g->b, g->n, g->k, g->ldb, b_step}
                                 : (matrix_t){(uintptr_t)g->b, g->k, g->n, g->ldb, b_step * g->ldb};
    matrices[D] =
        (matrix_t){product->d, g->m, g->n, product->ldd, product->batch ? g->n * product->ldd : 0};
    matrices[C] = g->beta == 0 ? matrices[D] : (matrix_t){(uintptr_t)g->c, g->m, g->n, g->ldc, 0};
}

static int lt_type_of(shunt_type_t type)
{
    return type == SHUNT_FP16   ? LT_FP16
           : type == SHUNT_BF16 ? LT_BF16
           : type == SHUNT_FP32 ? LT_FP32
                                : LT_FP64;
}

static shunt_status_t describe_operation(matmul_t *matmul, const shunt_gemm_t *gemm, int sms)
{
    const struct {
        int name;
        int32_t value;
    } attributes[] = {
        {LT_TRANSPOSE_A, gemm->transpose_a ? LT_TRANSPOSED : LT_PLAIN},
        {LT_TRANSPOSE_B, gemm->transpose_b ? LT_TRANSPOSED : LT_PLAIN},
        {LT_SM_COUNT_TARGET, sms},
    };
    bool is_double = gemm->type == SHUNT_FP64;
    shunt_status_t status =
        LT_CALL(MatmulDescCreate, &matmul->operation, is_double ? LT_COMPUTE_FP64 : LT_COMPUTE_FP32,
                is_double ? LT_FP64 : LT_FP32);
    for (size_t i = 0; i < COUNT_OF(attributes) && status == SHUNT_OK; i++)
        status = LT_CALL(MatmulDescSetAttribute, matmul->operation, attributes[i].name,
                         &attributes[i].value, sizeof(int32_t));
    return status;
}

static shunt_status_t create_layout(lt_layout_t *layout, const matrix_t *matrix,
                                    const product_t *product)
{
    const int32_t batch = product->batch;
    const int64_t stride = (int64_t)matrix->stride;
    shunt_status_t status = LT_CALL(MatrixLayoutCreate, layout, lt_type_of(product->gemm.type),
                                    matrix->rows, matrix->columns, (int64_t)matrix->leading);
    if (status == SHUNT_OK && batch)
        status = LT_CALL(MatrixLayoutSetAttribute, *layout, LT_BATCH_COUNT, &batch, sizeof batch);
    if (status == SHUNT_OK && batch)
        status =
            LT_CALL(MatrixLayoutSetAttribute, *layout, LT_BATCH_STRIDE, &stride, sizeof stride);
    return status;
}

static shunt_status_t describe_matrices(matmul_t *matmul, const product_t *product)
{
    shunt_status_t status = SHUNT_OK;
    for (int i = 0; i < MATRICES && status == SHUNT_OK; i++)
        status = create_layout(&matmul->layouts[i], &matmul->matrices[i], product);
    return status;
}

static uint32_t alignment_of(const matrix_t *matrix, const product_t *product)
{
    const size_t steps = (matrix->leading | matrix->stride) * product->element_bytes;
    const uint32_t bits = (uint32_t)(matrix->start | steps | 256);
    return bits & -bits;
}

/* Unless it is told otherwise, the heuristic takes every matrix to be aligned to 256 bytes. */
static shunt_status_t describe_preference(matmul_t *matmul, const product_t *product,
                                          uint32_t most_alignment)
{
    shunt_status_t status =
        matmul->preference ? SHUNT_OK : LT_CALL(MatmulPreferenceCreate, &matmul->preference);
    if (status == SHUNT_OK)
        status = LT_CALL(MatmulPreferenceSetAttribute, matmul->preference, LT_MAX_WORKSPACE,
                         &matmul->workspace_bytes, sizeof matmul->workspace_bytes);
    const uint32_t schemes = LT_REDUCE_IN_COMPUTE_TYPE; /* shunt.h promises sums in FP32. */
    if (status == SHUNT_OK)
        status = LT_CALL(MatmulPreferenceSetAttribute, matmul->preference, LT_REDUCTION_SCHEMES,
                         &schemes, sizeof schemes);
    for (int i = 0; i < MATRICES && status == SHUNT_OK; i++) {
        const uint32_t alignment =
            (uint32_t)min_size(alignment_of(&matmul->matrices[i], product), most_alignment);
        status = LT_CALL(MatmulPreferenceSetAttribute, matmul->preference, LT_MIN_ALIGNMENT_A + i,
                         &alignment, sizeof alignment);
    }
    return status;
}

static void release(const matmul_t *matmul)
{
    bool failed = matmul->operation && cublaslt.MatmulDescDestroy(matmul->operation) != LT_SUCCESS;
    failed |=
        matmul->preference && cublaslt.MatmulPreferenceDestroy(matmul->preference) != LT_SUCCESS;
    for (int i = 0; i < MATRICES && matmul->layouts[i]; i++)
        failed |= cublaslt.MatrixLayoutDestroy(matmul->layouts[i]) != LT_SUCCESS;
    if (failed)
        log_at(LOG_INFO, "cuBLASLt failed to destroy a descriptor");
}

/*
 * Takes a suggestion with clusters of two blocks, if cuBLASLt has it so. As a rule it is as fast as
 * before. The two lie side by side, unless the result may be too narrow for two tiles.
 */
static bool take_in_pairs(matmul_t *matmul, lt_handle_t handle, const lt_heuristic_t *suggestion)
{
    const uint16_t shape = matmul->matrices[D].columns < 256 ? LT_CLUSTER_2X1 : LT_CLUSTER_1X2;
    const lt_layout_t *layouts = matmul->layouts;
    lt_heuristic_t checked;
    matmul->algorithm = suggestion->algorithm;
    return suggestion->status == LT_SUCCESS &&
           cublaslt.MatmulAlgoConfigSetAttribute(&matmul->algorithm, LT_CLUSTER_SHAPE, &shape,
                                                 sizeof shape) == LT_SUCCESS &&
           cublaslt.MatmulAlgoCheck(handle, matmul->operation, layouts[A], layouts[B], layouts[C],
                                    layouts[D], &matmul->algorithm, &checked) == LT_SUCCESS &&
           checked.workspace_bytes <= matmul->workspace_bytes;
}

/*
 * On an H100, every suggestion has large clusters for about half of all shapes. If none can run in
 * pairs either, this asks again with an alignment of 8, which gives slow kernels without clusters.
 */
static shunt_status_t ask_heuristic(matmul_t *matmul, lt_handle_t handle, const product_t *product,
                                    sm_budget_t budget)
{
    enum { CANDIDATES = 32 };
    static const uint32_t alignments[] = {256, 8};
    const lt_layout_t *layouts = matmul->layouts;
    for (size_t i = 0; i < COUNT_OF(alignments); i++) {
        lt_heuristic_t results[CANDIDATES];
        int listed = 0;
        shunt_status_t status = describe_preference(matmul, product, alignments[i]);
        if (status == SHUNT_OK)
            status =
                LT_CALL(MatmulAlgoGetHeuristic, handle, matmul->operation, layouts[A], layouts[B],
                        layouts[C], layouts[D], matmul->preference, CANDIDATES, results, &listed);
        if (status != SHUNT_OK)
            return status;
        const lt_algorithm_t *best = algorithm_choose(results, listed, product, budget);
        if (best) {
            matmul->algorithm = *best;
            return SHUNT_OK;
        }
        for (int n = 0; n < listed; n++) {
            if (take_in_pairs(matmul, handle, &results[n]))
                return SHUNT_OK;
        }
    }
    return log_failure(SHUNT_ERROR_DRIVER, "cuBLASLt has no kernel for a result of %zu x %zu",
                       matmul->matrices[D].rows, matmul->matrices[D].columns);
}

/* All that a team's choice of an algorithm depends on. It has no padding, and is compared as bytes.
 */
typedef struct {
    matrix_t matrices[MATRICES]; /* With their alignments in place of their starts. */
    uint64_t workspace_bytes, type, transposes, batch, sms, is_shared;
} problem_t;

/* The heuristic takes about 130 microseconds, which is longer than many a chunk's GEMM. */
struct gemm_choices {
    size_t made;
    struct {
        problem_t problem;
        lt_algorithm_t algorithm;
    } latest[256];
};

static problem_t problem_of(const matmul_t *matmul, const product_t *product, sm_budget_t budget)
{
    problem_t problem = {
        .workspace_bytes = matmul->workspace_bytes,
        .type = product->gemm.type,
        .transposes = (product->gemm.transpose_a ? 1 : 0) | (product->gemm.transpose_b ? 2 : 0),
        .batch = (uint64_t)product->batch,
        .sms = (uint64_t)budget.sms,
        .is_shared = budget.is_shared,
    };
    for (int i = 0; i < MATRICES; i++) {
        problem.matrices[i] = matmul->matrices[i];
        problem.matrices[i].start = alignment_of(&matmul->matrices[i], product);
    }
    return problem;
}

static shunt_status_t choose_algorithm(matmul_t *matmul, side_streams_t *streams,
                                       const product_t *product, sm_budget_t budget)
{
    if (!streams->gemm_choices)
        streams->gemm_choices = calloc(1, sizeof *streams->gemm_choices);
    struct gemm_choices *choices = streams->gemm_choices;
    if (!choices)
        return log_no_memory("the choices of GEMM kernels");
    const problem_t problem = problem_of(matmul, product, budget);
    for (size_t i = 0; i < min_size(choices->made, COUNT_OF(choices->latest)); i++) {
        if (memcmp(&choices->latest[i].problem, &problem, sizeof problem) == 0) {
            matmul->algorithm = choices->latest[i].algorithm;
            return SHUNT_OK;
        }
    }
    const shunt_status_t status = ask_heuristic(matmul, streams->handle, product, budget);
    if (status != SHUNT_OK)
        return status;
    const size_t oldest = choices->made++ % COUNT_OF(choices->latest);
    choices->latest[oldest].problem = problem;
    choices->latest[oldest].algorithm = matmul->algorithm;
    return SHUNT_OK;
}

static shunt_status_t multiply(const matmul_t *matmul, const shunt_gemm_t *gemm, lt_handle_t handle,
                               CUdeviceptr workspace, CUstream stream)
{
    const lt_layout_t *layouts = matmul->layouts;
    const matrix_t *matrices = matmul->matrices;
    const float alpha = (float)gemm->alpha, beta = (float)gemm->beta;
    bool is_double = gemm->type == SHUNT_FP64;
    return LT_CALL(
        Matmul, handle, matmul->operation, is_double ? (const void *)&gemm->alpha : &alpha,
        (void *)matrices[A].start, layouts[A], (void *)matrices[B].start, layouts[B],
        is_double ? (const void *)&gemm->beta : &beta, (void *)matrices[C].start, layouts[C],
        (void *)matrices[D].start, layouts[D], &matmul->algorithm,
        matmul->workspace_bytes ? (void *)workspace : NULL, matmul->workspace_bytes, stream);
}

/* cuBLASLt takes no empty sum, so that becomes a column of zeros times a row of them. */
static shunt_status_t multiply_zeros_instead(product_t *product, CUdeviceptr zeros, CUstream stream)
{
    shunt_gemm_t *gemm = &product->gemm;
    product->b_step = 0;
    *gemm =
        (shunt_gemm_t){gemm->type,         .m = gemm->m,       .n = gemm->n,    .k = 1,
                       .beta = gemm->beta, .a = (void *)zeros, .lda = gemm->m,  .b = (void *)zeros,
                       .ldb = 1,           .c = gemm->c,       .ldc = gemm->ldc};
    return CUDA_CALL(MemsetD8Async, zeros, 0, max_size(gemm->m, gemm->n) * product->element_bytes,
                     stream);
}

shunt_status_t gemm_enqueue(side_streams_t *streams, int index, CUstream stream, product_t product,
                            sm_budget_t budget)
{
    CUdeviceptr workspace = streams->workspaces + (size_t)index * GEMM_WORKSPACE_BYTES;
    matmul_t matmul = {.workspace_bytes = product.gemm.k ? GEMM_WORKSPACE_BYTES : 0};
    shunt_status_t status =
        product.gemm.k ? SHUNT_OK : multiply_zeros_instead(&product, workspace, stream);
    find_matrices(&matmul, &product);
    if (status == SHUNT_OK)
        status = describe_operation(&matmul, &product.gemm, budget.sms);
    if (status == SHUNT_OK)
        status = describe_matrices(&matmul, &product);
    if (status == SHUNT_OK)
        status = choose_algorithm(&matmul, streams, &product, budget);
    if (status == SHUNT_OK)
        status = multiply(&matmul, &product.gemm, streams->handle, workspace, stream);
    release(&matmul);
    return status;
}

typedef enum { UNUSABLE, LAST_RESORT, SUITABLE, BEST } suitability_t;

static bool read_attribute(const lt_algorithm_t *algorithm, int name, void *value, size_t bytes)
{
    size_t written;
    return LT_CALL(MatmulAlgoConfigGetAttribute, algorithm, name, value, bytes, &written) ==
           SHUNT_OK;
}

typedef enum { ALONE, IN_PAIRS, IN_LARGE_CLUSTERS } clustering_t;

static clustering_t clustering_of(const lt_algorithm_t *algorithm)
{
    uint16_t shape = 0;
    if (!read_attribute(algorithm, LT_CLUSTER_SHAPE, &shape, sizeof shape))
        return IN_LARGE_CLUSTERS;
    if (shape == LT_NO_CLUSTER || shape == LT_CLUSTER_1X1)
        return ALONE;
    return shape == LT_CLUSTER_2X1 || shape == LT_CLUSTER_1X2 ? IN_PAIRS : IN_LARGE_CLUSTERS;
}

/*
 * The heuristic gives up large tiles to fill its last wave. On an H100 they are still the fastest
 * for 16-bit floats, as long as no more than an eighth of the SMs' time is idle.
 */
static bool has_large_tiles_that_fit(const lt_algorithm_t *algorithm, const product_t *product,
                                     size_t sms)
{
    uint32_t tile = 0;
    if (product->element_bytes != 2 || !read_attribute(algorithm, LT_TILE, &tile, sizeof tile) ||
        (tile != LT_TILE_128X256 && tile != LT_TILE_256X128))
        return false;
    size_t rows = tile == LT_TILE_128X256 ? 128 : 256, columns = 128 + 256 - rows;
    size_t batch = max_size(1, (size_t)product->batch), m = product->gemm.m, n = product->gemm.n;
    size_t places = round_up(divide_up(m, rows) * divide_up(n, columns) * batch, sms);
    return 8 * (m * n * batch / (rows * columns)) >= 7 * places;
}

/*
 * A cluster needs free SMs that lie together. Beside other kernels the last large one may find none
 * until the rest have ended, and the GEMM then takes twice as long. On a part of a GPU, cuBLASLt
 * 13.1's kernels with large clusters leave some tiles unwritten. A kernel without clusters may be
 * one for older GPUs, and is never put ahead of the heuristic's order.
 */
static suitability_t suitability_of(const lt_heuristic_t *suggestion, const product_t *product,
                                    sm_budget_t budget)
{
    if (suggestion->status != LT_SUCCESS)
        return UNUSABLE;
    clustering_t clustering = clustering_of(&suggestion->algorithm);
    if (clustering == IN_LARGE_CLUSTERS)
        return budget.may_be_partitioned ? UNUSABLE : budget.is_shared ? LAST_RESORT : SUITABLE;
    bool is_best = clustering == IN_PAIRS &&
                   has_large_tiles_that_fit(&suggestion->algorithm, product, (size_t)budget.sms);
    return is_best ? BEST : SUITABLE;
}

/* Among equals the heuristic's order holds. */
const lt_algorithm_t *algorithm_choose(const lt_heuristic_t suggestions[], int count,
                                       const product_t *product, sm_budget_t budget)
{
    const lt_algorithm_t *chosen = NULL;
    suitability_t best = UNUSABLE;
    for (int i = 0; i < count && best != BEST; i++) {
        suitability_t suitability = suitability_of(&suggestions[i], product, budget);
        chosen = suitability > best ? &suggestions[i].algorithm : chosen;
        best = suitability > best ? suitability : best;
    }
    return chosen;
}

/* What cuBLASLt would refuse is refused here, before anything is enqueued. */

check_t gemm_check_begin(stream_call_t *api, const shunt_gemm_t *gemm)
{
    check_t check = check_begin(api, gemm ? gemm->type : SHUNT_FP32);
    if (!CHECK(&check, gemm, "gemm is null"))
        return check;
    (void)CHECK(&check, gemm->type >= SHUNT_FP16, "a GEMM needs a floating-point type");
    (void)CHECK(&check, max_size(gemm->m, max_size(gemm->n, gemm->k)) <= INT_MAX,
                "m, n or k is too large: %zu, %zu, %zu", gemm->m, gemm->n, gemm->k);
    (void)CHECK(&check, gemm->k > 0 || max_size(gemm->m, gemm->n) <= GEMM_WORKSPACE_BYTES / 8,
                "with a k of 0, m or n is too large");
    return check;
}

static buffer_t check_matrix(check_t *check, const char *name, const void *start, size_t rows,
                             size_t columns, size_t leading)
{
    if (rows == 0 || columns == 0 ||
        !CHECK(check, leading >= rows && leading <= INT_MAX,
               "the leading dimension ld%s is %zu, for %zu rows", name, leading, rows))
        return (buffer_t){0};
    return check_buffer(check, name, start,
                        check_count(check, name, (columns - 1) * leading + rows));
}

operands_t gemm_check_operands(check_t *check, const shunt_gemm_t *g, size_t b_columns,
                               size_t c_columns)
{
    operands_t operands;
    operands.a = g->transpose_a ? check_matrix(check, "a", g->a, g->k, g->m, g->lda)
                                : check_matrix(check, "a", g->a, g->m, g->k, g->lda);
    operands.b = g->transpose_b ? check_matrix(check, "b", g->b, b_columns, g->k, g->ldb)
                                : check_matrix(check, "b", g->b, g->k, b_columns, g->ldb);
    operands.c = check_matrix(check, "c", g->c, g->m, c_columns, g->ldc);
    return operands;
}
