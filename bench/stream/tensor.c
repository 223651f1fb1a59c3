#include "tensor.h"

#include "base/util.h"
#include "driver/abi.h"
#include "harness.h"
#include "kernels/embed.h"

#include <dlfcn.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

EMBED_FILE(tensor_image, "bench/stream/tensor_kernels.fatbin");
extern const char tensor_image[];

enum { THREADS = 256, MAX_BLOCKS = 1024, ELEMENTS_PER_THREAD = 64, NAN_BYTE = 0xff };

shunt_type_t tensor_type;
static int is_double;
static CUmodule module;
static CUfunction fill_kernel, compare_kernel, copy_kernel;
static CUdeviceptr counter;

void tensors_open(shunt_type_t type)
{
    tensor_type = type;
    is_double = type == SHUNT_FP64;
    CUDA(cuModuleLoadData(&module, tensor_image));
    CUDA(cuModuleGetFunction(&fill_kernel, module, "tensor_fill"));
    CUDA(cuModuleGetFunction(&compare_kernel, module, "tensor_compare"));
    CUDA(cuModuleGetFunction(&copy_kernel, module, "tensor_move"));
    CUDA(cuMemAlloc(&counter, sizeof(double)));
}

void tensors_close(void)
{
    CUDA(cuMemFree(counter));
    CUDA(cuModuleUnload(module));
}

size_t tensor_bytes(tensor_t tensor)
{
    return tensor.count * (is_double ? sizeof(double) : sizeof(uint16_t));
}

tensor_t tensor_slice(tensor_t tensor, size_t first, size_t count)
{
    return (tensor_t){tensor.data + tensor_bytes((tensor_t){.count = first}), count};
}

tensor_t tensor_allocate(size_t count)
{
    CUdeviceptr address = 0;
    CUDA(cuMemAlloc(&address, tensor_bytes((tensor_t){.count = count})));
    return (tensor_t){(char *)address, count};
}

void tensor_free(tensor_t tensor)
{
    CUDA(cuMemFree((CUdeviceptr)tensor.data));
}

static void launch(CUfunction kernel, size_t count, void **arguments)
{
    size_t blocks = min_size(divide_up(count, (size_t)THREADS * ELEMENTS_PER_THREAD), MAX_BLOCKS);
    CUDA(cuLaunchKernel(kernel, (unsigned)blocks, 1, 1, THREADS, 1, 1, 0, stream, arguments, NULL));
}

void tensor_randomize(tensor_t tensor, unsigned seed, double deviation)
{
    uint64_t wide_seed = seed;
    float bound = (float)(sqrt(3) * deviation);
    launch(fill_kernel, tensor.count,
           (void *[]){&tensor.data, &tensor.count, &is_double, &wide_seed, &bound});
}

void tensor_poison(tensor_t tensor)
{
    CUDA(cuMemsetD8Async((CUdeviceptr)tensor.data, NAN_BYTE, tensor_bytes(tensor), stream));
}

void tensor_copy(tensor_t to, tensor_t from)
{
    CUDA(cuMemcpyDtoDAsync((CUdeviceptr)to.data, (CUdeviceptr)from.data, tensor_bytes(from),
                           stream));
}

void tensor_copy_paced(tensor_t to, tensor_t from, size_t bytes, double bytes_per_second, int sms,
                       shunt_stream_t on_stream)
{
    enum { WIDE_BLOCK = 1024 };
    size_t length = tensor_bytes(from);
    float ns_per_byte = bytes_per_second > 0 ? (float)(1e9 / bytes_per_second) : 0;
    CUDA(cuLaunchKernel(copy_kernel, (unsigned)sms, 1, 1, WIDE_BLOCK, 1, 1, 0, on_stream,
                        (void *[]){&to.data, &from.data, &length, &bytes, &ns_per_byte}, NULL));
}

size_t tensor_mismatches(tensor_t tensor, tensor_t expected, float tolerance)
{
    double mismatches = 0;
    CUDA(cuMemsetD8Async(counter, 0, sizeof mismatches, stream));
    launch(
        compare_kernel, tensor.count,
        (void *[]){&counter, &tensor.data, &expected.data, &tensor.count, &is_double, &tolerance});
    SHUNT(shunt_team_synchronize(team, stream));
    CUDA(cuMemcpyDtoH(&mismatches, counter, sizeof mismatches));
    return (size_t)mismatches;
}

/* ---- The whole GEMM ---- */

/* NVIDIA recommends this size for Hopper. */
#define WORKSPACE_BYTES ((uint64_t)32 << 20)

enum { MOST_CANDIDATES = 16 };

struct whole_gemm {
    shunt_gemm_t gemm;
    lt_handle_t handle;
    lt_operation_t operation;
    lt_layout_t a, b, c;
    lt_heuristic_t candidates[MOST_CANDIDATES];
    int found, chosen;
    CUdeviceptr workspace;
};

static struct {
// NOLINTNEXTLINE(bugprone-macro-parentheses): they are parts of a declaration.
#define DECLARE(name, result, parameters) result(*name) parameters;
    CUBLASLT_FUNCTIONS(DECLARE)
#undef DECLARE
} lt;

static void check_lt(int status, const char *name)
{
    if (status != LT_SUCCESS)
        fail("cublasLt%s: %s", name, lt.GetStatusName(status));
}

#define LT(name, ...) check_lt(lt.name(__VA_ARGS__), #name)

/* The benchmark obeys Shunt's variable, so that both use the same cuBLASLt. */
static void *open_library(void)
{
    const char *path = getenv("SHUNT_CUBLASLT_LIBRARY");
    if (path && *path && strcmp(path, "auto") != 0)
        return dlopen(path, RTLD_NOW);
    void *library = dlopen("libcublasLt.so.13", RTLD_NOW);
    return library ? library : dlopen("libcublasLt.so.12", RTLD_NOW);
}

static void load_library(void)
{
    void *library = open_library();
    if (!library)
        fail("cannot load cuBLASLt; set SHUNT_CUBLASLT_LIBRARY to its path: %s", dlerror());
#define FIND(name, result, parameters)                                                             \
    *(void **)&lt.name = find_function(library, "cublasLt" #name);
    CUBLASLT_FUNCTIONS(FIND)
#undef FIND
}

static void describe(whole_gemm_t *whole)
{
    const shunt_gemm_t *gemm = &whole->gemm;
    int32_t transpose = gemm->transpose_a ? LT_TRANSPOSED : LT_PLAIN;
    size_t a_rows = gemm->transpose_a ? gemm->k : gemm->m;
    size_t a_columns = gemm->transpose_a ? gemm->m : gemm->k;
    LT(MatmulDescCreate, &whole->operation, is_double ? LT_COMPUTE_FP64 : LT_COMPUTE_FP32,
       is_double ? LT_FP64 : LT_FP32);
    LT(MatmulDescSetAttribute, whole->operation, LT_TRANSPOSE_A, &transpose, sizeof transpose);
    const int type = is_double ? LT_FP64 : LT_BF16;
    int32_t sms = harness_sms();
    LT(MatmulDescSetAttribute, whole->operation, LT_SM_COUNT_TARGET, &sms, sizeof sms);
    LT(MatrixLayoutCreate, &whole->a, type, a_rows, a_columns, (int64_t)gemm->lda);
    LT(MatrixLayoutCreate, &whole->b, type, gemm->k, gemm->n, (int64_t)gemm->ldb);
    LT(MatrixLayoutCreate, &whole->c, type, gemm->m, gemm->n, (int64_t)gemm->ldc);
}

bool whole_gemm_is_partitioned;

static bool has_large_clusters(const lt_algorithm_t *algorithm)
{
    uint16_t shape = 0;
    size_t written;
    LT(MatmulAlgoConfigGetAttribute, algorithm, LT_CLUSTER_SHAPE, &shape, sizeof shape, &written);
    return shape != LT_NO_CLUSTER && shape != LT_CLUSTER_1X1 && shape != LT_CLUSTER_2X1 &&
           shape != LT_CLUSTER_1X2;
}

static void list_algorithms(whole_gemm_t *whole)
{
    const uint64_t bytes = WORKSPACE_BYTES;
    lt_preference_t preference = NULL;
    LT(MatmulPreferenceCreate, &preference);
    LT(MatmulPreferenceSetAttribute, preference, LT_MAX_WORKSPACE, &bytes, sizeof bytes);
    LT(MatmulAlgoGetHeuristic, whole->handle, whole->operation, whole->a, whole->b, whole->c,
       whole->c, preference, MOST_CANDIDATES, whole->candidates, &whole->found);
    LT(MatmulPreferenceDestroy, preference);
    const int listed = whole->found;
    whole->found = 0;
    for (int i = 0; i < listed; i++) {
        if (!whole_gemm_is_partitioned || !has_large_clusters(&whole->candidates[i].algorithm))
            whole->candidates[whole->found++] = whole->candidates[i];
    }
    if (whole->found == 0)
        fail("cuBLASLt has no algorithm for m = %zu, n = %zu, k = %zu", whole->gemm.m,
             whole->gemm.n, whole->gemm.k);
}

whole_gemm_t *whole_gemm_create(const shunt_gemm_t *gemm)
{
    if (!lt.Create)
        load_library();
    whole_gemm_t *whole = allocate(sizeof *whole);
    whole->gemm = *gemm;
    CUDA(cuMemAlloc(&whole->workspace, WORKSPACE_BYTES));
    LT(Create, &whole->handle);
    describe(whole);
    list_algorithms(whole);
    return whole;
}

void whole_gemm_destroy(whole_gemm_t *whole)
{
    LT(MatrixLayoutDestroy, whole->c);
    LT(MatrixLayoutDestroy, whole->b);
    LT(MatrixLayoutDestroy, whole->a);
    LT(MatmulDescDestroy, whole->operation);
    LT(Destroy, whole->handle);
    CUDA(cuMemFree(whole->workspace));
    free(whole);
}

void whole_gemm_enqueue(const whole_gemm_t *whole)
{
    const shunt_gemm_t *gemm = &whole->gemm;
    const float alpha = (float)gemm->alpha, beta = (float)gemm->beta;
    LT(Matmul, whole->handle, whole->operation, is_double ? (const void *)&gemm->alpha : &alpha,
       gemm->a, whole->a, gemm->b, whole->b, is_double ? (const void *)&gemm->beta : &beta, gemm->c,
       whole->c, gemm->c, whole->c, &whole->candidates[whole->chosen].algorithm,
       (void *)whole->workspace, WORKSPACE_BYTES, stream);
}

bool whole_gemm_choose(whole_gemm_t *whole, int algorithm)
{
    if (algorithm < whole->found)
        whole->chosen = algorithm;
    return algorithm < whole->found;
}
