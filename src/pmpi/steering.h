/*
 * The `shunt` command uses these functions to try routes and kernel settings within one job. They
 * are exported but are not in shunt.h, since the command and the library are installed together.
 */
#ifndef SHUNT_PMPI_STEERING_H
#define SHUNT_PMPI_STEERING_H

#include <mpi.h>
#include <stdbool.h>

#include "shunt.h"

/*
 * Collective over an intracommunicator, with the same text on all ranks. Its later calls behave as
 * if SHUNT_ROUTES were `routes` and no min_size were set. NULL returns to the settings.
 */
shunt_status_t shunt_comm_set_routes(MPI_Comm comm, const char *routes);

/*
 * Replaces the three settings of these names, with values that the caller has checked. `mover` is a
 * mover_t. All ranks call it between the same two collectives, while no other thread is in Shunt.
 */
void shunt_set_shapes(size_t blocks_per_multiprocessor, size_t lockstep_blocks, int mover);

/* Unlike MPIX_Query_cuda_support, this does not heed `advertise_cuda`. */
bool shunt_mpi_is_cuda_aware(void);

#endif
