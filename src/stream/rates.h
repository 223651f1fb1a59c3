/*
 * How fast a team's GPUs and links are, by what the driver and NVML say. These decide how a GEMM is
 * cut, and with that how it rounds. So they are not timed, and are the same on all ranks.
 */
#ifndef SHUNT_STREAM_RATES_H
#define SHUNT_STREAM_RATES_H

#include "team/topology.h"

typedef enum { PRECISION_HALF, PRECISION_SINGLE, PRECISION_DOUBLE, PRECISIONS } precision_t;

/* All are for one second. */
typedef struct {
    double link;                      /* Bytes, in one direction. */
    double sm_bytes;                  /* What one SM reads for a sum. */
    double sm_operations[PRECISIONS]; /* Of one SM in a GEMM. */
} rates_t;

/* Collective; succeeds on all ranks or on none. Gives the means of the ranks' own. */
shunt_status_t rates_find(rates_t *rates, const team_t *team, const topology_t *topology,
                          const gpu_t *gpu);

#endif
