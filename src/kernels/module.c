#include "kernels/module.h"

#include <stdatomic.h>
#include <stdio.h>

#include "base/util.h"
#include "kernels/bulk.h"
#include "kernels/embed.h"

extern const char kernel_image[];

static shunt_status_t find_twins(CUmodule handle, const char *name, kernel_variants_t *twins)
{
    char small_name[64];
    snprintf(small_name, sizeof small_name, "%s_small", name);
    shunt_status_t status = CUDA_CALL(ModuleGetFunction, &twins->full, handle, name);
    return status == SHUNT_OK ? CUDA_CALL(ModuleGetFunction, &twins->small, handle, small_name)
                              : status;
}

static shunt_status_t find_bulk(CUmodule handle, const char *name, CUfunction *function)
{
    shunt_status_t status = CUDA_CALL(ModuleGetFunction, function, handle, name);
    if (status == SHUNT_OK)
        status = CUDA_CALL(FuncSetAttribute, *function,
                           CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, BULK_SHARED_BYTES);
    return status;
}

static shunt_status_t find_movers(module_t *module)
{
#define REDUCTION(op, element)                                                                     \
    {"shunt_" #op "_" #element "_bulk", &module->kernels[KERNEL_##op##_##element].bulk},
    const struct {
        const char *name;
        CUfunction *function;
    } movers[] = {{"shunt_bulk", &module->movers[MOVER_BULK]},
                  {"shunt_cluster_2", &module->movers[MOVER_CLUSTER_2]},
                  {"shunt_cluster_4", &module->movers[MOVER_CLUSTER_4]},
                  {"shunt_cluster_8", &module->movers[MOVER_CLUSTER_8]},
                  FOR_EACH_BULK_REDUCTION(REDUCTION)};
#undef REDUCTION
    shunt_status_t status = SHUNT_OK;
    for (size_t i = 0; i < COUNT_OF(movers) && status == SHUNT_OK; i++)
        status = find_bulk(module->handle, movers[i].name, movers[i].function);
    return status;
}

/*
 * Every function is looked up now. The driver loads them lazily and may synchronise the context
 * to do so, which at a later call could wait for a kernel that waits for that call.
 */
static shunt_status_t load(const gpu_t *gpu, void *part)
{
    module_t *module = part;
    CUmodule handle;
    shunt_status_t status = CUDA_CALL(ModuleLoadData, &handle, kernel_image);
    if (status == SHUNT_OK)
        module->handle = handle;
    for (kernel_t k = KERNEL_NONE + 1; k < KERNEL_COUNT && status == SHUNT_OK; k++)
        status = find_twins(handle, kernel_name(k), &module->kernels[k]);
    if (status == SHUNT_OK && gpu->bulk_shared_bytes >= BULK_SHARED_BYTES + BULK_CONTROL_BYTES)
        status = find_movers(module);
    return status;
}

static void unload(void *part, bool alive)
{
    module_t *module = part;
    if (alive && module->handle)
        CUDA_RELEASE(ModuleUnload, module->handle);
}

static const gpu_part_t module_part = {sizeof(module_t), load, unload};

const module_t *module_get(gpu_t *gpu)
{
    return gpu_part(gpu, &module_part);
}

shunt_status_t module_get_gpu(CUcontext context, int ordinal, gpu_t **gpu)
{
    shunt_status_t status = gpu_get(context, ordinal, gpu);
    if (status == SHUNT_OK && !atomic_exchange(&(*gpu)->has_tried_kernels, true))
        module_get(*gpu); /* After a failure, a call that needs them tries again and says why. */
    return status;
}

CUfunction module_mover(const gpu_t *gpu, const kernel_variants_t *kernel, mover_t mover)
{
    const module_t *module = gpu_find_part(gpu, &module_part);
    return mover == MOVER_BULK_REDUCTION ? kernel->bulk : module->movers[mover];
}

EMBED_FILE(packet_image, "src/kernels/packet.fatbin");
extern const char packet_image[];

static shunt_status_t load_packets(const gpu_t *gpu, void *part)
{
    (void)gpu;
    packet_module_t *module = part;
    CUmodule handle;
    shunt_status_t status = CUDA_CALL(ModuleLoadData, &handle, packet_image);
    if (status != SHUNT_OK)
        return status;
    module->handle = handle;
    status = CUDA_CALL(ModuleGetFunction, &module->packets, handle, "shunt_packets");
    return status == SHUNT_OK ? CUDA_CALL(ModuleGetFunction, &module->delay, handle, "shunt_delay")
                              : status;
}

static void unload_packets(void *part, bool alive)
{
    packet_module_t *module = part;
    if (alive && module->handle)
        CUDA_RELEASE(ModuleUnload, module->handle);
}

const packet_module_t *packet_module_get(gpu_t *gpu)
{
    static const gpu_part_t kind = {sizeof(packet_module_t), load_packets, unload_packets};
    return gpu_part(gpu, &kind);
}
