/* NVML, for what the CUDA driver does not tell: which NVLink fabric a GPU is on. */
#ifndef SHUNT_DRIVER_NVML_H
#define SHUNT_DRIVER_NVML_H

#include "driver/gpu.h"

/* GPUs with equal values can map each other's memory, whichever hosts they are in. */
typedef struct {
    unsigned char cluster[16];
    unsigned clique;
} fabric_t;

/* Loads NVML for the time of the call. Fails if the GPU is on no fabric that can span hosts. */
shunt_status_t nvml_fabric(const gpu_t *gpu, fabric_t *fabric);

#endif
