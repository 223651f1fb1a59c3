/*
 * A collective of the MPI does not say which ranks are missing from it. So a communicator's first
 * round comes with a roll call: each rank is the root of an MPI_Iscatterv, which MPIs send straight
 * to every other rank, and which therefore ends as soon as that one rank has come.
 *
 * Unlike a message it cannot meet a receive of the program's, and it needs no other communicator.
 */
#ifndef SHUNT_PMPI_ROLL_CALL_H
#define SHUNT_PMPI_ROLL_CALL_H

#include "base/util.h"

#include <mpi.h>
#include <stdbool.h>

typedef struct roll_call roll_call_t;

/* Collective. Gives NULL if there is nothing to wait for, as for more than MAX_RANKS ranks. */
shunt_status_t roll_call_begin(MPI_Comm comm, roll_call_t **roll_call);

/* Sets it to NULL once all have answered. One that is given up stays: the MPI may write to it. */
shunt_status_t roll_call_test(roll_call_t **roll_call);

/* As of the last test. */
bool roll_call_misses(const roll_call_t *roll_call, int rank);

#endif
