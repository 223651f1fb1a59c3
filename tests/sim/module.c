#include "module.h"

#include "context.h"
#include "device.h"
#include "stream.h"

#include <string.h>
#include <sys/queue.h>

struct CUfunc_st {
    CUmodule module;
    const sim_kernel_t *kernel;
    int shared_bytes; /* The most that a launch may ask for. */
    SLIST_ENTRY(CUfunc_st) link;
};

struct CUmod_st {
    CUcontext context; /* NULL once it is unloaded. The struct is kept, to catch stale handles. */
    SLIST_HEAD(, CUfunc_st) functions;
    SLIST_ENTRY(CUmod_st) link;
};

static sim_kernel_t *kernels;
static SLIST_HEAD(, CUmod_st) modules = SLIST_HEAD_INITIALIZER(modules);

void sim_register(sim_kernel_t *kernel)
{
    kernel->next = kernels;
    kernels = kernel;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
    ENTER_OR_RETURN(NEEDS_CONTEXT);
    const uint32_t fatbin_magic = 0xba55ed50;
    if (memcmp(image, &fatbin_magic, sizeof fatbin_magic) != 0)
        return CUDA_ERROR_INVALID_IMAGE;
    stream_drain_all(context_current()); /* As the real driver may. */
    *module = allocate(sizeof **module);
    (*module)->context = context_current();
    SLIST_INSERT_HEAD(&modules, *module, link);
    count_object(SIM_MODULES, 1);
    return CUDA_SUCCESS;
}

static void unload(CUmodule module)
{
    module->context = NULL;
    count_object(SIM_MODULES, -1);
}

void module_unload_all(CUcontext context)
{
    CUmodule module;
    SLIST_FOREACH (module, &modules, link) {
        if (module->context == context)
            unload(module);
    }
}

static bool is_loaded(CUmodule module)
{
    if (module->context != context_current())
        violation(CUDA_ERROR_INVALID_HANDLE, "a module is unloaded, or not the current context's");
    return module->context == context_current();
}

CUresult cuModuleUnload(CUmodule module)
{
    ENTER_OR_RETURN(NEEDS_CONTEXT);
    if (!is_loaded(module))
        return CUDA_ERROR_INVALID_HANDLE;
    unload(module);
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name)
{
    ENTER_OR_RETURN(NEEDS_CONTEXT);
    if (!is_loaded(module))
        return CUDA_ERROR_INVALID_HANDLE;
    const sim_kernel_t *kernel = kernels;
    while (kernel && strcmp(kernel->name, name) != 0)
        kernel = kernel->next;
    if (!kernel)
        return violation(CUDA_ERROR_NOT_FOUND, "kernel %s is not compiled into the simulator",
                         name);
    *function = allocate(sizeof **function);
    **function = (struct CUfunc_st){module, kernel, .shared_bytes = DEFAULT_SHARED_BYTES};
    SLIST_INSERT_HEAD(&module->functions, *function, link);
    return CUDA_SUCCESS;
}

const sim_kernel_t *function_kernel(CUfunction function)
{
    return function && is_loaded(function->module) ? function->kernel : NULL;
}

unsigned function_shared_bytes(CUfunction function)
{
    return (unsigned)function->shared_bytes;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value)
{
    ENTER_OR_RETURN(NEEDS_CONTEXT);
    if (!function_kernel(function))
        return CUDA_ERROR_INVALID_HANDLE;
    if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)
        return violation(CUDA_ERROR_INVALID_VALUE,
                         "function attribute %d is read-only, or not simulated", attribute);
    if (value < 0 || value > MOST_SHARED_BYTES)
        return violation(CUDA_ERROR_INVALID_VALUE, "no block has %d bytes of shared memory", value);
    function->shared_bytes = value;
    return CUDA_SUCCESS;
}
