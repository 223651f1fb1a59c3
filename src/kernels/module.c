#include "kernels/module.h"

#include <stdio.h>

extern const char kernel_image[];

static shunt_status_t find_twins(CUmodule handle, const char *name, twins_t *twins)
{
    char small_name[64];
    snprintf(small_name, sizeof small_name, "%s_small", name);
    shunt_status_t status = CUDA_CALL(ModuleGetFunction, &twins->full, handle, name);
    return status == SHUNT_OK ? CUDA_CALL(ModuleGetFunction, &twins->small, handle, small_name)
                              : status;
}

/*
 * Every function is looked up now. The driver loads them lazily and may synchronise the context
 * to do so, which at a later call could wait for a kernel that waits for that call.
 */
static shunt_status_t load(const gpu_t *gpu, void *part)
{
    (void)gpu;
    module_t *module = part;
    CUmodule handle;
    shunt_status_t status = CUDA_CALL(ModuleLoadData, &handle, kernel_image);
    if (status == SHUNT_OK)
        module->handle = handle;
    for (kernel_t k = KERNEL_NONE + 1; k < KERNEL_COUNT && status == SHUNT_OK; k++)
        status = find_twins(handle, kernel_name(k), &module->kernels[k]);
    return status;
}

static void unload(void *part, bool alive)
{
    module_t *module = part;
    if (alive && module->handle)
        CUDA_RELEASE(ModuleUnload, module->handle);
}

const module_t *module_get(gpu_t *gpu)
{
    static const gpu_part_t kind = {sizeof(module_t), load, unload};
    return gpu_part(gpu, &kind);
}
