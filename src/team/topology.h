/*
 * What a team's GPUs might do together, by what the driver and NVML say. Whether they can, peer
 * access included, is found by trying: a GPU that CUDA_VISIBLE_DEVICES hides may still be mapped.
 */
#ifndef SHUNT_TEAM_TOPOLOGY_H
#define SHUNT_TEAM_TOPOLOGY_H

#include "team/team.h"

typedef struct {
    bool is_one_domain; /* One host, or one clique of a multi-node NVLink. */
    bool has_own_gpus;  /* No two ranks share one. */
    bool is_one_gpu;
    bool has_fabric_handles;
    bool has_multicast;  /* And there are two GPUs or more, one for each rank. */
    int multiprocessors; /* The fewest of any GPU. */
} topology_t;

/* Collective, and the same on all ranks. Fails only if the bootstrap does. */
shunt_status_t topology_find(topology_t *topology, const team_t *team, const gpu_t *gpu);

/*
 * The same, for up to MAX_RANKS ranks on one host: whether two of the GPUs have neither NVLink nor
 * a PCIe switch in common. Peer access across a host bridge is slow at best, and NCCL avoids it.
 */
shunt_status_t topology_find_distance(const team_t *team, const gpu_t *gpu, bool *is_distant);

#endif
