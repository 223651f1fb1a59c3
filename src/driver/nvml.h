/* NVML, for what the CUDA driver does not tell: how GPUs are connected. */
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

/* NVML numbers GPUs in its own way. The text is empty if the driver does not tell it. */
typedef struct {
    char text[32];
} bus_id_t;

bus_id_t nvml_bus_id(const gpu_t *gpu);

/* Whether two GPUs of this host are known to have neither NVLink nor a PCIe switch in common. */
bool nvml_are_distant(const bus_id_t *first, const bus_id_t *second);

#endif
