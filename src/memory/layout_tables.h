/*
 * Keeps the tables of kernels/layouts.h in device memory. A call that is repeated finds its tables
 * there, even on other buffers, and an irregular datatype's layout is uploaded once.
 */
#ifndef SHUNT_MEMORY_LAYOUT_TABLES_H
#define SHUNT_MEMORY_LAYOUT_TABLES_H

#include "driver/gpu.h"

/*
 * Completes the call's layouts. Their tables stay valid while the caller keeps the heap's lock. It
 * returns SHUNT_ERROR_UNAVAILABLE if they would take more than 1/64 of the GPU's memory.
 */
shunt_status_t layout_tables_upload(gpu_t *gpu, const call_t *call, const progress_t *progress);

#endif
