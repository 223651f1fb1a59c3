/* The GPUs that this process sees. */
#ifndef SIM_DEVICE_H
#define SIM_DEVICE_H

#include "world.h"

enum {
    DEFAULT_SHARED_BYTES = 48 << 10, /* Of a block, unless its function has asked for more. */
    MOST_SHARED_BYTES = 227 << 10,
    MAX_PITCH = INT32_MAX,
};

/* There are few by default, so that small buffers already take several sweeps. */
static inline unsigned device_sms(void)
{
    return (unsigned)sim_option("SIM_SMS", 2);
}

bool device_is_valid(CUdevice device);

/* Its number among all hosts' GPUs. */
int device_gpu(CUdevice device);

/* Whether a device can map the memory of a GPU whose handle it has. */
bool device_reaches(CUdevice device, int gpu);

#endif
