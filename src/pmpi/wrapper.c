#include "pmpi/wrapper.h"

#include "base/log.h"

#include <dlfcn.h>
#include <stdlib.h>

void *find_in_library(const char *path, const char *symbol)
{
    void *library = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
    void *address = library ? dlsym(library, symbol) : NULL;
    dlerror(); /* Clears the error, which the program would take for one of its own. */
    if (library && dlclose(library) != 0)
        log_at(LOG_INFO, "dlclose: %s", dlerror());
    return address;
}

any_function_t *next_function(const char *name, any_function_t *otherwise)
{
    any_function_t *function;
    *(void **)&function = dlsym(RTLD_NEXT, name);
    return function ? function : otherwise;
}

static bool is_in_shunt(const void *address)
{
    static const char marker = 0;
    Dl_info found, self;
    return dladdr(address, &found) && dladdr(&marker, &self) && found.dli_fbase == self.dli_fbase;
}

any_function_t *next_fortran_procedure(const char *const names[], const void *caller)
{
    for (const char *const *name = names; *name; name++) {
        any_function_t *procedure = next_function(*name, NULL);
        Dl_info library;
        if (!procedure && dladdr(caller, &library))
            *(void **)&procedure = find_in_library(library.dli_fname, *name);
        if (procedure && !is_in_shunt(*(void **)&procedure))
            return procedure;
    }
    log_at(LOG_ERROR, "the MPI's Fortran library has no %s", names[0]);
    exit(EXIT_FAILURE);
}
