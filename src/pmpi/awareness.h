/* What the MPI does with the calls that it is handed. */
#ifndef SHUNT_PMPI_AWARENESS_H
#define SHUNT_PMPI_AWARENESS_H

#include <stdbool.h>

/* Whether it takes device buffers. If so, it may map other ranks' memory as Shunt does. */
bool mpi_is_cuda_aware(void);

/* Returns the answer of the MPI's own MPIX_Query_cuda_support, or 0 if it has none. */
int ask_mpi_about_cuda(void);

/* Returns MPICH's MPIX_GPU_query_support, or NULL. */
typedef int gpu_query_t(int type, int *is_supported);
gpu_query_t *find_gpu_query(void);

enum { MPICH_GPU_TYPE_CUDA = 0 };

/* The MPI that is running, which may be another than that of mpi.h. It works before MPI_Init. */
typedef struct {
    enum { VENDOR_OTHER, VENDOR_MPICH, VENDOR_OPEN_MPI } vendor;
    int major;
} implementation_t;

implementation_t find_implementation(void);

static inline bool is_open_mpi(void)
{
    return find_implementation().vendor == VENDOR_OPEN_MPI;
}

#endif
