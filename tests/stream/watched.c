/* Its other functions are found in the simulated cuBLASLt, which it is linked with. */
#include "watched.h"

#include "driver/abi.h"

#include <dlfcn.h>

#define DECLARE(name, result, parameters) result cublasLt##name parameters;
CUBLASLT_FUNCTIONS(DECLARE)

watcher_t *gemm_watcher;

int cublasLtMatmul(lt_handle_t handle, lt_operation_t operation, const void *alpha, const void *a,
                   lt_layout_t a_layout, const void *b, lt_layout_t b_layout, const void *beta,
                   const void *c, lt_layout_t c_layout, void *d, lt_layout_t d_layout,
                   const lt_algorithm_t *algorithm, void *workspace, size_t workspace_bytes,
                   CUstream stream)
{
    __typeof__(cublasLtMatmul) *multiply;
    *(void **)&multiply = dlsym(RTLD_NEXT, "cublasLtMatmul");
    gemm_watcher(d, stream);
    return multiply(handle, operation, alpha, a, a_layout, b, b_layout, beta, c, c_layout, d,
                    d_layout, algorithm, workspace, workspace_bytes, stream);
}
