/* The GPUs that this process sees. */
#ifndef SIM_DEVICE_H
#define SIM_DEVICE_H

#include "world.h"

bool device_is_valid(CUdevice device);

/* Its number among all hosts' GPUs. */
int device_gpu(CUdevice device);

/* Whether a device can map the memory of a GPU whose handle it has. */
bool device_reaches(CUdevice device, int gpu);

#endif
