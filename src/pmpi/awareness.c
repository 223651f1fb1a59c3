#include "pmpi/awareness.h"

#include "config/settings.h"

#include <dlfcn.h>
#include <mpi.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* Both MPICH and Open MPI offer this query, but not in every version and build. */
int ask_mpi_about_cuda(void)
{
    int (*query)(void);
    *(void **)&query = dlsym(RTLD_NEXT, "MPIX_Query_cuda_support");
    return query ? query() : 0;
}

gpu_query_t *find_gpu_query(void)
{
    gpu_query_t *query;
    *(void **)&query = dlsym(RTLD_NEXT, "MPIX_GPU_query_support");
    return query;
}

static bool ask_mpi(void)
{
    /* In the `shunt` command the library may come next, and its queries may not tell the truth. */
    bool (*ask_library)(void);
    *(void **)&ask_library = dlsym(RTLD_NEXT, "shunt_mpi_is_cuda_aware");
    if (ask_library)
        return ask_library();

    /* MPICH 3.4, and the MPIs that are built on it, fail an assertion in the first query. */
    int version = 0, subversion, is_supported = 0;
    gpu_query_t *query = find_gpu_query();
    if (query && PMPI_Get_version(&version, &subversion) == MPI_SUCCESS && version < 4)
        return query(MPICH_GPU_TYPE_CUDA, &is_supported) == MPI_SUCCESS && is_supported;
    return ask_mpi_about_cuda() == 1;
}

bool mpi_is_cuda_aware(void)
{
    static _Atomic choice_t answer = CHOICE_AUTO;
    if (answer == CHOICE_AUTO) {
        choice_t choice = settings()->mpi_cuda_aware;
        if (choice == CHOICE_AUTO)
            choice = ask_mpi() ? CHOICE_YES : CHOICE_NO;
        dlerror(); /* Clears the error, which the program would take for one of its own. */
        answer = choice;
    }
    return answer == CHOICE_YES;
}

static implementation_t implementation;

/* Vendors' builds of Open MPI have names of their own, but all have its handles. */
static void read_implementation(void)
{
    static char text[MPI_MAX_LIBRARY_VERSION_STRING];
    int length;
    if (PMPI_Get_library_version(text, &length) != MPI_SUCCESS)
        return;
    implementation.major = (int)strtol(text + strcspn(text, "0123456789"), NULL, 10);
    if (strstr(text, "Open MPI") || dlsym(RTLD_DEFAULT, "ompi_mpi_comm_world"))
        implementation.vendor = VENDOR_OPEN_MPI;
    else if (strncmp(text, "MPICH", strlen("MPICH")) == 0)
        implementation.vendor = VENDOR_MPICH;
    dlerror();
}

implementation_t find_implementation(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_implementation);
    return implementation;
}
