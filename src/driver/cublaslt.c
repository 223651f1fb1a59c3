#include "driver/cublaslt.h"

#include "base/log.h"
#include "base/util.h"
#include "config/settings.h"
#include "driver/cuda.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <strings.h>

cublaslt_t cublaslt;

static char load_failure[200]; /* Empty unless loading failed. */

/* A cuBLASLt that is newer than the driver still loads, but then cannot create a handle. */
static bool driver_is_at_least(int version)
{
    int found = 0;
    return CUDA_CALL(DriverGetVersion, &found) != SHUNT_OK || found >= version;
}

/* Prefers a version that the program has already loaded. */
static void *open_any_version(void)
{
    static const struct {
        const char *name;
        int least_driver;
    } versions[] = {{"libcublasLt.so.13", 13000}, {"libcublasLt.so.12", 0}};
    void *library = NULL;
    for (size_t i = 0; i < COUNT_OF(versions) && !library; i++)
        library = dlopen(versions[i].name, RTLD_NOW | RTLD_NOLOAD);
    for (size_t i = 0; i < COUNT_OF(versions) && !library; i++) {
        if (driver_is_at_least(versions[i].least_driver))
            library = dlopen(versions[i].name, RTLD_NOW);
    }
    return library;
}

static void load(void)
{
    const char *path = settings()->cublaslt_library;
    void *library = strcasecmp(path, "auto") == 0 ? open_any_version() : dlopen(path, RTLD_NOW);
    if (!library) {
        snprintf(load_failure, sizeof load_failure, "%s", dlerror());
        return;
    }
#define RESOLVE(name, result, parameters)                                                          \
    *(void **)&cublaslt.name = dlsym(library, "cublasLt" #name);                                   \
    missing = cublaslt.name ? missing : "cublasLt" #name;
    const char *missing = NULL;
    CUBLASLT_FUNCTIONS(RESOLVE)
#undef RESOLVE
    if (missing)
        snprintf(load_failure, sizeof load_failure, "the library has no %s", missing);
}

shunt_status_t cublaslt_load(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return *load_failure
               ? log_failure(SHUNT_ERROR_UNAVAILABLE,
                             "cannot load cuBLASLt, which SHUNT_CUBLASLT_LIBRARY can name: %s",
                             load_failure)
               : SHUNT_OK;
}

shunt_status_t cublaslt_check(int result, const char *name)
{
    return result == LT_SUCCESS
               ? SHUNT_OK
               : log_failure(SHUNT_ERROR_DRIVER, "%s: %s", name, cublaslt.GetStatusName(result));
}
