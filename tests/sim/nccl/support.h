/* What all parts of the simulated NCCL share. */
#ifndef SIM_NCCL_SUPPORT_H
#define SIM_NCCL_SUPPORT_H

#include "driver/abi.h"
#include "services.h"

#include <stdio.h>
#include <stdlib.h>

/* Reports a use that NCCL forbids, which fails a strict run. Returns `result`. */
nccl_result_t misuse(nccl_result_t result, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Only keeps the text for ncclGetLastError. Returns `result`. */
nccl_result_t mishap(nccl_result_t result, const char *text);
const char *last_error(void);

/* For host resources, whose lack the simulator does not model. */
static inline void insist(bool condition, const char *what)
{
    if (!condition) {
        fprintf(stderr, "sim: %s: %m\n", what);
        abort();
    }
}

void *zeroed(size_t bytes);

/* Gives up the core, for longer as the count of fruitless rounds grows. */
void idle(unsigned *rounds);

#endif
