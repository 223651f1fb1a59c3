#include "pmpi/next.h"

#include "base/log.h"

#include <dlfcn.h>
#include <stddef.h>

any_function_t *next_function(const char *name, any_function_t *preset)
{
    any_function_t *function;
    *(void **)&function = dlsym(RTLD_NEXT, name);
    return function ? function : preset;
}

static bool is_shunts(const void *address)
{
    static const char own = 0;
    Dl_info found, self;
    return dladdr(address, &found) && dladdr(&own, &self) && found.dli_fbase == self.dli_fbase;
}

any_function_t *next_function_for(const char *name, const void *caller)
{
    any_function_t *function = next_function(name, NULL);
    Dl_info object;
    void *scope = !function && dladdr(caller, &object)
                      ? dlopen(object.dli_fname, RTLD_LAZY | RTLD_NOLOAD)
                      : NULL;
    if (!scope)
        return function;
    void *address = dlsym(scope, name);
    if (address && !is_shunts(address))
        *(void **)&function = address;
    if (dlclose(scope) != 0)
        log_at(LOG_INFO, "dlclose: %s", dlerror());
    return function;
}
