/* Whether the MPI takes device buffers. If so, it may map other ranks' memory as Shunt does. */
#ifndef SHUNT_PMPI_AWARENESS_H
#define SHUNT_PMPI_AWARENESS_H

#include <stdbool.h>

bool mpi_is_cuda_aware(void);

#endif
