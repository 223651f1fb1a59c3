/* Which ranks share a GPU. A rank may use another GPU in each call, so every vote can change it. */
#ifndef SHUNT_ROUTES_PLACEMENT_H
#define SHUNT_ROUTES_PLACEMENT_H

#include "routes/offer.h"
#include "team/team.h"

typedef struct placement {
    uint32_t serials[MAX_RANKS];
    int launcher_of[MAX_RANKS]; /* The lowest rank on the same GPU, which launches for them all. */
    int gpu_count;              /* 0 before the first vote. */
    bool all_gpus_are_shared;
    uint64_t key; /* A hash of the processes and their GPUs, whatever their order. */
} placement_t;

/* Brings the placement, zeroed at first, up to date. Returns whether it changed. */
bool placement_update(placement_t *placement, const team_t *team, const offer_t *const offers[]);

#endif
