#include "routes/placement.h"

#include <string.h>

/* GPUs are told apart by UUID: with CUDA_VISIBLE_DEVICES, every rank may call its own GPU 0. */
static int first_on_same_gpu(const offer_t *const offers[], int rank)
{
    int first = 0;
    while (memcmp(&offers[first]->uuid, &offers[rank]->uuid, sizeof(CUuuid)) != 0)
        first++;
    return first;
}

bool placement_update(placement_t *placement, const team_t *team, const offer_t *const offers[])
{
    bool changed = false;
    for (int rank = 0; rank < team->size; rank++)
        changed |= placement->serials[rank] != offers[rank]->gpu_serial;
    if (!changed)
        return false;

    placement->gpu_count = 0;
    placement->key = 0;
    for (int rank = 0; rank < team->size; rank++) {
        placement->serials[rank] = offers[rank]->gpu_serial;
        placement->launcher_of[rank] = first_on_same_gpu(offers, rank);
        placement->key += hash_add(team->processes[rank], offers[rank]->gpu_serial);
        placement->gpu_count += placement->launcher_of[rank] == rank;
    }
    bool is_shared[MAX_RANKS] = {0};
    int shared_count = 0;
    for (int rank = 0; rank < team->size; rank++) {
        int launcher = placement->launcher_of[rank];
        shared_count += launcher != rank && !is_shared[launcher];
        is_shared[launcher] |= launcher != rank;
    }
    placement->all_gpus_are_shared = shared_count == placement->gpu_count;
    return true;
}
