/* Asks NVML how GPUs are connected, which the CUDA driver does not report. */
#ifndef SHUNT_DRIVER_NVML_H
#define SHUNT_DRIVER_NVML_H

#include "driver/gpu.h"

/* GPUs with equal values can map each other's memory, whichever hosts they are in. */
typedef struct {
    unsigned char cluster[16];
    unsigned clique;
} fabric_t;

/* Fails if the GPU is not on an NVLink fabric that can span hosts. */
shunt_status_t nvml_fabric(const gpu_t *gpu, fabric_t *fabric);

/* NVML and CUDA number GPUs differently, so a PCI bus id names one. It is empty if unknown. */
typedef struct {
    char text[32];
} bus_id_t;

bus_id_t nvml_bus_id(const gpu_t *gpu);

/* Returns true if two GPUs of this host are known to share neither NVLink nor a PCIe switch. */
bool nvml_are_distant(const bus_id_t *first, const bus_id_t *second);

/* Returns how many of a GPU's NVLinks are up, or -1 if NVML cannot tell. */
int nvml_count_links(const char *bus_id);

#endif
