#include "pmpi/awareness.h"

#include "config/settings.h"

#include <mpi.h>
#include <string.h>

/* Both MPICH and Open MPI offer this query, but not in every version and build. */
static int query_cuda_support(void) __attribute__((weakref("MPIX_Query_cuda_support")));

/* This is MPICH's own query, in which CUDA is type 0. */
static int query_gpu_support(int type, int *is_supported)
    __attribute__((weakref("MPIX_GPU_query_support")));

/* MPICH 3.4, and the MPIs that are built on it, fail an assertion in MPIX_Query_cuda_support. */
static bool ask_mpi(void)
{
    int version = 0, subversion, is_supported = 0;
    if (query_gpu_support && PMPI_Get_version(&version, &subversion) == MPI_SUCCESS && version < 4)
        return query_gpu_support(0, &is_supported) == MPI_SUCCESS && is_supported;
    return query_cuda_support && query_cuda_support() == 1;
}

bool mpi_is_cuda_aware(void)
{
    static _Atomic choice_t answer = CHOICE_AUTO;
    if (answer == CHOICE_AUTO) {
        choice_t choice = settings()->mpi_cuda_aware;
        if (choice == CHOICE_AUTO)
            choice = ask_mpi() ? CHOICE_YES : CHOICE_NO;
        answer = choice;
    }
    return answer == CHOICE_YES;
}

bool mpi_sends_empty_messages(void)
{
    static const char sender[] = "Open MPI v4.";
    static _Atomic choice_t answer = CHOICE_AUTO;
    if (answer == CHOICE_AUTO) {
        char version[MPI_MAX_LIBRARY_VERSION_STRING];
        int length;
        bool sends = PMPI_Get_library_version(version, &length) == MPI_SUCCESS &&
                     strncmp(version, sender, sizeof sender - 1) == 0;
        answer = sends ? CHOICE_YES : CHOICE_NO;
    }
    return answer == CHOICE_YES;
}
