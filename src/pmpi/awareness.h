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

/* Whether its Alltoallv sends a message for a count of 0, as Open MPI 4 does. */
bool mpi_sends_empty_messages(void);

#endif
