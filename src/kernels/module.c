#include "kernels/module.h"

#include "base/util.h"
#include "kernels/batch.h"

#include <stdatomic.h>
#include <stdio.h>

extern const char kernel_image[], exchange_image[]; /* See catalog.c. */

static shunt_status_t load_image(CUmodule *result, const char *image)
{
    CUmodule handle;
    shunt_status_t status = CUDA_CALL(ModuleLoadData, &handle, image);
    *result = status == SHUNT_OK ? handle : NULL;
    return status;
}

static void unload(void *state, bool alive)
{
    const module_t *module = state;
    if (alive && module->handle)
        CUDA_RELEASE(ModuleUnload, module->handle);
    if (alive && module->exchange_handle)
        CUDA_RELEASE(ModuleUnload, module->exchange_handle);
}

static shunt_status_t find(CUfunction *function, CUmodule handle, const char *name,
                           const char *suffix)
{
    char symbol[64];
    snprintf(symbol, sizeof symbol, "%s%s", name, suffix);
    return CUDA_CALL(ModuleGetFunction, function, handle, symbol);
}

/*
 * A cluster must fit in one GPC, so MIG, MPS or a green context can leave room for fewer clusters
 * than the SM count suggests, or for none. If the driver cannot tell, clusters are not used.
 */
static unsigned resident_blocks(const gpu_t *gpu, CUfunction function, unsigned cluster_size)
{
    const unsigned sms = (unsigned)gpu->multiprocessors;
    if (cluster_size == 1)
        return sms;
    CUlaunchAttribute cluster = {.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
                                 .value.clusterDim = {cluster_size, 1, 1}};
    const CUlaunchConfig config = {
        cluster_size,        1,        1, BLOCK_THREADS, 1, 1, BULK_SHARED_BYTES,
        gpu->barrier_stream, &cluster, 1};
    int clusters = 0;
    if (CUDA_CALL(OccupancyMaxActiveClusters, &clusters, function, &config) != SHUNT_OK)
        return 0;
    return (unsigned)min_size((size_t)clusters, sms / cluster_size) * cluster_size;
}

static shunt_status_t find_bulk_kernels(const gpu_t *gpu, module_t *module)
{
#define REDUCTION(op, element)                                                                     \
    {"shunt_" #op "_" #element "_bulk", 1,                                                         \
     &module->kernels[KERNEL_##op##_##element].bulk_reduction},
    const struct {
        const char *name;
        unsigned cluster_size;
        bulk_kernel_t *kernel;
    } all[] = {{"shunt_bulk", 1, &module->copies[MOVER_BULK]},
               {"shunt_cluster_2", 2, &module->copies[MOVER_CLUSTER_2]},
               {"shunt_cluster_4", 4, &module->copies[MOVER_CLUSTER_4]},
               {"shunt_cluster_8", 8, &module->copies[MOVER_CLUSTER_8]},
               FOR_EACH_BULK_REDUCTION(REDUCTION)};
#undef REDUCTION
    for (size_t i = 0; i < COUNT_OF(all); i++) {
        CUfunction function;
        shunt_status_t status = find(&function, module->handle, all[i].name, "");
        if (status == SHUNT_OK)
            status = CUDA_CALL(FuncSetAttribute, function,
                               CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, BULK_SHARED_BYTES);
        if (status != SHUNT_OK)
            return status;
        const unsigned blocks = resident_blocks(gpu, function, all[i].cluster_size);
        *all[i].kernel = (bulk_kernel_t){blocks ? function : NULL, blocks};
    }
    return SHUNT_OK;
}

static shunt_status_t load_exchange_kernels(module_t *module)
{
    static const char *const suffixes[KERNEL_COUNT] = {[KERNEL_NONE] = "",
#define SUFFIX(op, element) [KERNEL_##op##_##element] = "_" #op "_" #element,
                                                       FOR_EACH_COMMON_KERNEL(SUFFIX)
#undef SUFFIX
    };
    shunt_status_t status = load_image(&module->exchange_handle, exchange_image);
    for (kernel_t k = KERNEL_NONE; k < KERNEL_COUNT && status == SHUNT_OK; k++) {
        kernel_variants_t *variants = &module->kernels[k];
        variants->packets = module->kernels[KERNEL_NONE].packets;
        variants->pipeline = module->kernels[KERNEL_NONE].pipeline;
        if (suffixes[k])
            status =
                find(&variants->packets, module->exchange_handle, "shunt_packets", suffixes[k]);
        if (suffixes[k] && status == SHUNT_OK)
            status =
                find(&variants->pipeline, module->exchange_handle, "shunt_pipeline", suffixes[k]);
    }
    const struct {
        const char *name;
        CUfunction *function;
    } others[] = {{"shunt_pipeline_multicast", &module->multicast_pipeline},
                  {"shunt_packets_layouts", &module->layout_packets},
                  {"shunt_pipeline_layouts", &module->layout_pipeline},
                  {"shunt_layout_copies", &module->layout_copies},
                  {"shunt_packing", &module->packing},
                  {"shunt_delay", &module->delay}};
    for (size_t i = 0; i < COUNT_OF(others) && status == SHUNT_OK; i++)
        status = find(others[i].function, module->exchange_handle, others[i].name, "");
    return status;
}

/*
 * Every function is looked up now. The driver loads functions lazily and may synchronise the
 * context to do so. In a later call, that could deadlock with a kernel that waits for the call.
 */
static shunt_status_t load_kernels(const gpu_t *gpu, void *state)
{
    module_t *module = state;
    shunt_status_t status = load_image(&module->handle, kernel_image);
    for (kernel_t k = KERNEL_NONE + 1; k < KERNEL_COUNT && status == SHUNT_OK; k++) {
        kernel_variants_t *variants = &module->kernels[k];
        variants->copies = kernel_has_padding(k) ? NULL : module->copies;
        status = find(&variants->full, module->handle, kernel_name(k), "");
        if (status == SHUNT_OK)
            status = find(&variants->small, module->handle, kernel_name(k), "_small");
    }
    if (status == SHUNT_OK && gpu->bulk_shared_bytes >= BULK_SHARED_BYTES + BULK_CONTROL_BYTES)
        status = find_bulk_kernels(gpu, module);
    return status == SHUNT_OK ? load_exchange_kernels(module) : status;
}

const module_t *module_get(gpu_t *gpu)
{
    static const gpu_resource_t kind = {sizeof(module_t), load_kernels, .destroy = unload};
    return gpu_resource(gpu, &kind);
}

shunt_status_t module_get_gpu(CUcontext context, int ordinal, gpu_t **gpu)
{
    shunt_status_t status = gpu_get(context, ordinal, gpu);
    /* The exchange only picks one thread to try. gpu_resource() is what publishes the module. */
    if (status == SHUNT_OK && !atomic_exchange(&(*gpu)->has_tried_kernels, true))
        module_get(*gpu); /* If this fails, the first call that needs a kernel tries again. */
    return status;
}
