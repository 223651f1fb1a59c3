/* Preloaded, it makes the MPI answer as a CUDA-aware MPICH 3.4 does. */
#include <stdlib.h>

int PMPI_Get_version(int *version, int *subversion)
{
    *version = 3;
    *subversion = 1;
    return 0;
}

int MPIX_Query_cuda_support(void)
{
    abort();
}

int MPIX_GPU_query_support(int type, int *is_supported)
{
    *is_supported = type == 0;
    return 0;
}
