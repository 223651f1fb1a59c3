/* What the MPI does with the calls that it is handed. */
#ifndef SHUNT_PMPI_AWARENESS_H
#define SHUNT_PMPI_AWARENESS_H

#include <stdbool.h>

/* Whether it takes device buffers. If so, it may map other ranks' memory as Shunt does. */
bool mpi_is_cuda_aware(void);

/* Whether its Alltoallv sends a message for a count of 0, as Open MPI 4 does. */
bool mpi_sends_empty_messages(void);

#endif
