/*
 * The MPI job that selftest, bench and tune run in. The job's own messages go through PMPI, so that
 * Shunt does not see them. MPI_ERRORS_ARE_FATAL checks every MPI call after job_start().
 */
#ifndef SHUNT_CLI_JOB_H
#define SHUNT_CLI_JOB_H

#include "cli/machine.h"

#include <mpi.h>

typedef struct {
    int rank, ranks;
    int hosts, gpus;  /* How many the whole job uses. */
    int visible_gpus; /* How many this rank can see. */
    device_t device;
    /* For neighbourhood collectives. No rank is a neighbour twice, on which the MPIs disagree. */
    MPI_Comm ring;
    int degree, neighbors[2]; /* The next rank, and then the one before. */
} job_t;

extern job_t this_job;

/* Starts MPI, deals out each host's GPUs round-robin, and makes the primary context current. */
void job_start(void);

/* Ends MPI, and returns on every rank the exit status that rank 0's `has_succeeded` gives. */
int job_end(bool has_succeeded);

/* Collective. Returns whether the condition holds on all ranks. */
bool job_all(bool condition);

/* Adds a text such as "4 ranks on 1 GPU (NVIDIA H100), 1 host, MPICH 4.0.2". */
void job_describe(text_t *text);

#endif
