#include "pmpi/wrapper.h"

#include "base/log.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void *find_in_library(const char *path, const char *symbol)
{
    void *library = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
    void *address = library ? dlsym(library, symbol) : NULL;
    dlerror(); /* Clears the error, which the program would take for one of its own. */
    if (library && dlclose(library) != 0)
        log_at(LOG_INFO, "dlclose: %s", dlerror());
    return address;
}

static any_function_t *find_next(const char *name)
{
    any_function_t *function;
    *(void **)&function = dlsym(RTLD_NEXT, name);
    dlerror();
    return function;
}

static int fail_as_missing(void)
{
    PMPI_Comm_call_errhandler(MPI_COMM_SELF, MPI_ERR_UNSUPPORTED_OPERATION);
    return MPI_ERR_UNSUPPORTED_OPERATION;
}

/*
 * mpi4py takes a function to exist if Shunt exports it, and otherwise makes do without. So those
 * that Open MPI 4.1 lacks must work where they can. An MPI may ignore any hint.
 */
static int idup_without_info(MPI_Comm parent, MPI_Info info, MPI_Comm *child, MPI_Request *request)
{
    (void)info;
    return NEXT(Comm_idup)(parent, child, request);
}

static any_function_t *find_substitute(const char *name)
{
    if (strcmp(name, "MPI_Comm_idup_with_info") == 0)
        return (any_function_t *)idup_without_info;
    char extension[64];
    snprintf(extension, sizeof extension, "MPIX%s", name + strlen("MPI"));
    return find_next(extension);
}

any_function_t *next_function(const char *name, any_function_t *otherwise)
{
    any_function_t *function = find_next(name);
    if (!function)
        function = otherwise ? otherwise : find_substitute(name);
    if (function)
        return function;
    log_at(LOG_ERROR, "this MPI has no %s", name);
    return (any_function_t *)fail_as_missing;
}

static bool is_in_shunt(const void *address)
{
    static const char marker = 0;
    Dl_info found, self;
    return dladdr(address, &found) && dladdr(&marker, &self) && found.dli_fbase == self.dli_fbase;
}

bool completion_calls_are_seen(void)
{
#ifdef FORTRAN_INTEGER_IS_NOT_INT
    return false;
#else
    static const char *const names[] = {
        "MPI_Wait",  "MPI_Waitall",  "MPI_Waitany",      "MPI_Waitsome",
        "MPI_Test",  "MPI_Testall",  "MPI_Testany",      "MPI_Testsome",
        "MPI_Start", "MPI_Startall", "MPI_Request_free", "MPI_Request_get_status"};
    static _Atomic enum { UNKNOWN, SEEN, UNSEEN } answer;
    if (answer == UNKNOWN) {
        bool are_seen = true;
        for (size_t i = 0; i < COUNT_OF(names); i++)
            are_seen &= is_in_shunt(dlsym(RTLD_DEFAULT, names[i]));
        answer = are_seen ? SEEN : UNSEEN;
    }
    return answer == SEEN;
#endif
}

any_function_t *next_fortran_procedure(const char *const names[], const void *caller)
{
    for (const char *const *name = names; *name; name++) {
        any_function_t *procedure = find_next(*name);
        Dl_info library;
        if (!procedure && dladdr(caller, &library))
            *(void **)&procedure = find_in_library(library.dli_fname, *name);
        if (procedure && !is_in_shunt(*(void **)&procedure))
            return procedure;
    }
    log_at(LOG_ERROR, "the MPI's Fortran library has no %s", names[0]);
    exit(EXIT_FAILURE);
}
