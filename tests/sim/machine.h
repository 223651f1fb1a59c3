/* The simulated machine, as tests/sim/run describes it in SIM_* variables. */
#ifndef SIM_MACHINE_H
#define SIM_MACHINE_H

#include <limits.h>
#include <stdlib.h>

static inline int sim_option(const char *variable, int preset)
{
    const char *text = getenv(variable);
    return text && *text ? (int)strtol(text, NULL, 10) : preset;
}

static inline int sim_rank(void)
{
    return sim_option("PMI_RANK", sim_option("OMPI_COMM_WORLD_RANK", 0));
}

/* Each host has a run of consecutive ranks. */
static inline int sim_host_of(int world_rank)
{
    return world_rank * sim_option("SIM_NODES", 1) / sim_option("SIM_RANKS", INT_MAX);
}

static inline int sim_host(void)
{
    return sim_host_of(sim_rank());
}

static inline int sim_clique(int host)
{
    return host % sim_option("SIM_CLIQUES", 1);
}

#endif
