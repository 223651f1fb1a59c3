/*
 * Which ranks share a GPU, and what the GPUs might do together by what the driver and NVML say.
 * Whether they can, peer access included, is found by trying: a GPU that CUDA_VISIBLE_DEVICES hides
 * may still be mapped.
 *
 * The ranks on one GPU are a group, and its lowest rank is its leader.
 */
#ifndef SHUNT_TEAM_TOPOLOGY_H
#define SHUNT_TEAM_TOPOLOGY_H

#include "driver/nvml.h"
#include "team/team.h"

/* What one rank tells the others. */
typedef struct {
    CUuuid uuid;      /* With CUDA_VISIBLE_DEVICES, every rank may call its own GPU 0. */
    uint64_t host;    /* Like NCCL, Shunt takes one GPU under two NCCL_HOSTIDs for two groups. */
    uint64_t context; /* Tells this process and context from all others. */
    uint64_t heap_size;
    fabric_t fabric;
    int rank, multiprocessors, lockstep_blocks;
    bool is_on_fabric, has_fabric_handles, has_multicast;
} gpu_info_t;

/* All fields but the group's are equal on all ranks. A zeroed topology is closed. */
typedef struct {
    int gpu_count;
    bool is_one_domain; /* The GPUs are in one host, or one clique of a multi-node NVLink. */
    bool is_one_gpu;
    bool has_own_gpus; /* No two ranks share a GPU. */
    bool all_gpus_are_shared;
    bool has_fabric_handles;
    bool has_multicast;  /* All GPUs have it, there are several, and each has one rank. */
    bool is_distant;     /* See topology_find_distance(). */
    int multiprocessors; /* The fewest of any GPU. */
    size_t heap_size, lockstep_blocks; /* The least of any rank. */
    uint64_t key;                      /* A hash of the ranks' contexts, in any order. */
    uint64_t leaders_key;              /* A hash of the leaders' contexts, in rank order. */
    int group[MAX_RANKS];              /* This rank's group, in ascending order. */
    int group_size;                    /* 0 if any group has more than MAX_RANKS. */

    /* By rank. Only a team of more than MAX_RANKS has the second, and needs topology_close(). */
    struct rank_place {
        int leader, gpu;
    } few[MAX_RANKS], *many;
} topology_t;

static inline int topology_leader(const topology_t *topology, int rank)
{
    return (topology->many ? topology->many : topology->few)[rank].leader;
}

/* GPUs are numbered in the order of their leaders. These are the ranks of an NCCL communicator. */
static inline int topology_gpu(const topology_t *topology, int rank)
{
    return (topology->many ? topology->many : topology->few)[rank].gpu;
}

/* Collective; succeeds on all ranks or on none. `consequence` is as for team_agree(). */
shunt_status_t topology_find(topology_t *topology, const team_t *team, const gpu_t *gpu,
                             const char *consequence);

/* The two local halves of that, for a team of up to MAX_RANKS that has its own allgather. */
shunt_status_t topology_describe(gpu_info_t *info, const team_t *team, const gpu_t *gpu);
void topology_make(topology_t *topology, const team_t *team, gpu_info_t infos[]);

/*
 * Collective. Sets `is_distant` if two GPUs of a team on one host have neither NVLink nor a PCIe
 * switch in common. Peer access across a host bridge is slow at best, and NCCL avoids it.
 */
void topology_find_distance(topology_t *topology, const team_t *team, const gpu_t *gpu);

void topology_close(topology_t *topology);

#endif
