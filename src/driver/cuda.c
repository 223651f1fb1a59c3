#include "driver/cuda.h"

#include "base/log.h"
#include "base/util.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdatomic.h>

cuda_t cuda;

typedef enum { DRIVER_ABSENT, DRIVER_LOADED, DRIVER_TOO_OLD } driver_state_t;

/*
 * The store to `state` publishes the table `cuda` to the unlocked loads in cuda_is_loaded(). The
 * count is stored after `state`, so a thread that reads the new count also reads the new state.
 */
static _Atomic driver_state_t state;
static atomic_ullong objects_at_last_search;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

typedef struct {
    const char *name;
    int version;
    void **slot;
} function_t;

static bool resolve_each(PFN_cuGetProcAddress_v12000 resolve, const function_t functions[],
                         size_t count)
{
    for (size_t i = 0; i < count; i++) {
        CUresult result = resolve(functions[i].name, functions[i].slot, functions[i].version,
                                  CU_GET_PROC_ADDRESS_LEGACY_STREAM, NULL);
        /* For a function that it lacks, the driver returns success and a null pointer. */
        if (result != CUDA_SUCCESS || !*functions[i].slot)
            return false;
    }
    return true;
}

static bool resolve_all(void *library)
{
#define ENTRY(name, version) {"cu" #name, version, (void **)&cuda.name},
    static const function_t needed[] = {CUDA_FUNCTIONS(ENTRY)};
    static const function_t bulk[] = {CUDA_BULK_FUNCTIONS(ENTRY)};
    static const function_t green[] = {CUDA_GREEN_FUNCTIONS(ENTRY)};
    static const function_t multicast[] = {CUDA_MULTICAST_FUNCTIONS(ENTRY)};
#undef ENTRY

    PFN_cuGetProcAddress_v12000 resolve;
    *(void **)&resolve = dlsym(library, "cuGetProcAddress_v2");
    cuda.has_bulk = resolve && resolve_each(resolve, bulk, COUNT_OF(bulk));
    cuda.has_green = resolve && resolve_each(resolve, green, COUNT_OF(green));
    cuda.has_multicast = resolve && resolve_each(resolve, multicast, COUNT_OF(multicast));
    return resolve && resolve_each(resolve, needed, COUNT_OF(needed));
}

static void find_driver(void)
{
    /* The handle is never closed, so the table stays valid if the program calls dlclose. */
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    if (!library)
        return;
    state = resolve_all(library) ? DRIVER_LOADED : DRIVER_TOO_OLD;
    if (state == DRIVER_TOO_OLD)
        log_at(LOG_INFO, "libcuda.so.1 is a stub or older than CUDA 12: all calls go to the MPI");
}

static int read_object_count(struct dl_phdr_info *info, size_t size, void *count)
{
    (void)size;
    *(unsigned long long *)count = info->dlpi_adds;
    return 1;
}

bool cuda_is_loaded(void)
{
    if (state != DRIVER_ABSENT)
        return state == DRIVER_LOADED;

    /*
     * A failing dlopen searches the file system, so it is retried only after a new object is
     * loaded.
     */
    unsigned long long objects = 0;
    dl_iterate_phdr(read_object_count, &objects);
    if (objects != objects_at_last_search) {
        pthread_mutex_lock(&lock);
        if (state == DRIVER_ABSENT)
            find_driver();
        objects_at_last_search = objects;
        pthread_mutex_unlock(&lock);
    }
    return state == DRIVER_LOADED;
}

static const char *error_name(CUresult result)
{
    const char *name;
    return cuda.GetErrorName(result, &name) == CUDA_SUCCESS ? name : "an unknown error";
}

shunt_status_t cuda_failure(CUresult result, const char *name)
{
    return log_failure(result == CUDA_ERROR_OUT_OF_MEMORY ? SHUNT_ERROR_NO_MEMORY
                                                          : SHUNT_ERROR_DRIVER,
                       "%s: %s", name, error_name(result));
}

void cuda_check_release(CUresult result, const char *name)
{
    if (result != CUDA_SUCCESS)
        log_at(LOG_INFO, "%s: %s", name, error_name(result));
}
