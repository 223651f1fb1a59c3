#include "driver/nccl.h"

#include "base/log.h"
#include "config/settings.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>

nccl_t nccl;

static int loaded_version; /* 0 if it could not be loaded, */
static char obstacle[200]; /* for this reason. */

static shunt_status_t resolve(void *library, const char *path)
{
#define RESOLVE(name, result, parameters)                                                          \
    *(void **)&nccl.name = dlsym(library, "nccl" #name);                                           \
    missing = nccl.name ? missing : "nccl" #name;
    const char *missing = NULL;
    NCCL_FUNCTIONS(RESOLVE)
#undef RESOLVE
    return missing ? log_failure(SHUNT_ERROR_DRIVER, "%s has no %s; Shunt needs NCCL 2.18 or later",
                                 path, missing)
                   : SHUNT_OK;
}

/* The library stays loaded: it starts threads of its own. */
static shunt_status_t open_library(int *version)
{
    const char *path = settings()->nccl_library;
    void *library = dlopen(path, RTLD_NOW);
    if (!library)
        return log_failure(SHUNT_ERROR_DRIVER, "cannot load NCCL: %s", dlerror());
    shunt_status_t status = resolve(library, path);
    if (status == SHUNT_OK)
        status = NCCL_CALL(GetVersion, version);
    if (status == SHUNT_OK && *version < NCCL_OLDEST_VERSION)
        status = log_failure(SHUNT_ERROR_DRIVER, "%s is NCCL %d; Shunt needs %d or later", path,
                             *version, NCCL_OLDEST_VERSION);
    return status;
}

static void load(void)
{
    int version = 0;
    if (open_library(&version) == SHUNT_OK)
        loaded_version = version;
    else
        snprintf(obstacle, sizeof obstacle, "%s", log_last_failure());
}

shunt_status_t nccl_load(int *version)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    *version = loaded_version;
    return loaded_version ? SHUNT_OK : log_failure(SHUNT_ERROR_DRIVER, "%s", obstacle);
}

shunt_status_t nccl_check(nccl_result_t result, const char *name)
{
    if (result == NCCL_SUCCESS || result == NCCL_IN_PROGRESS)
        return SHUNT_OK;
    const char *details = nccl.GetLastError(NULL);
    return log_failure(SHUNT_ERROR_DRIVER, "%s: %s%s%s", name, nccl.GetErrorString(result),
                       details && *details ? ": " : "", details ? details : "");
}
