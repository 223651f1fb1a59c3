/* NCCL as a table of functions. It is optional, and loaded when a team first needs it. */
#ifndef SHUNT_DRIVER_NCCL_H
#define SHUNT_DRIVER_NCCL_H

#include "base/util.h"
#include "driver/nccl_abi.h"

typedef struct {
#define DECLARE(name, result, parameters) result(*name) parameters; // NOLINT(bugprone-macro-*)
    NCCL_FUNCTIONS(DECLARE)
#undef DECLARE
} nccl_t;

/* Filled in once nccl_load() has succeeded. */
extern nccl_t nccl;

shunt_status_t nccl_load(int *version);

/* Logs a failure of NCCL's function `name`. Work that is still in progress is no failure. */
shunt_status_t nccl_check(nccl_result_t result, const char *name);

/* Calls nccl<name> and gives a shunt_status_t. */
#define NCCL_CALL(name, ...) nccl_check(nccl.name(__VA_ARGS__), "nccl" #name)

#endif
