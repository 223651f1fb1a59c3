/* cuBLASLt as a table of functions. The library is optional, and the first GEMM loads it. */
#ifndef SHUNT_DRIVER_CUBLASLT_H
#define SHUNT_DRIVER_CUBLASLT_H

#include "base/util.h"
#include "driver/abi.h"

typedef struct {
#define DECLARE(name, result, parameters) result(*name) parameters; // NOLINT(bugprone-macro-*)
    CUBLASLT_FUNCTIONS(DECLARE)
#undef DECLARE
} cublaslt_t;

/* This table is valid once cublaslt_load() has succeeded. */
extern cublaslt_t cublaslt;

shunt_status_t cublaslt_load(void);

/* Converts the result of cuBLASLt's function `name`, and logs a failure. */
shunt_status_t cublaslt_check(int result, const char *name);

/* Calls cublasLt<name> and returns a shunt_status_t. */
#define LT_CALL(name, ...) cublaslt_check(cublaslt.name(__VA_ARGS__), "cublasLt" #name)

#endif
