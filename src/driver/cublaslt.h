/* cuBLASLt as a table of functions. It is optional, and loaded by the first GEMM. */
#ifndef SHUNT_DRIVER_CUBLASLT_H
#define SHUNT_DRIVER_CUBLASLT_H

#include "base/util.h"
#include "driver/cublaslt_abi.h"

typedef struct {
#define DECLARE(name, result, parameters) result(*name) parameters; // NOLINT(bugprone-macro-*)
    CUBLASLT_FUNCTIONS(DECLARE)
#undef DECLARE
} cublaslt_t;

/* Filled in once cublaslt_load() has succeeded. */
extern cublaslt_t cublaslt;

shunt_status_t cublaslt_load(void);

/* Logs a failure of cuBLASLt's function `name`. */
shunt_status_t cublaslt_check(int result, const char *name);

/* Calls cublasLt<name> and gives a shunt_status_t. */
#define LT_CALL(name, ...) cublaslt_check(cublaslt.name(__VA_ARGS__), "cublasLt" #name)

#endif
