#include "team/topology.h"

#include <stdlib.h>
#include <string.h>

#include "base/system.h"
#include "config/settings.h"

shunt_status_t topology_describe(gpu_info_t *info, const team_t *team, const gpu_t *gpu)
{
    memset(info, 0, sizeof *info); /* Its padding is sent too. */
    info->uuid = gpu->uuid;
    info->heap_size = settings()->heap_size;
    info->lockstep_blocks = (int)settings()->lockstep_blocks;
    info->rank = team->rank;
    info->multiprocessors = gpu->multiprocessors;
    info->has_fabric_handles = gpu->has_fabric_handles;
    info->has_multicast = gpu->has_multicast;
    /* NVML is slow to start, and one host is one domain without it. */
    info->is_on_fabric = team->spans_hosts && team->size <= MAX_RANKS && gpu->has_fabric_handles &&
                         nvml_fabric(gpu, &info->fabric) == SHUNT_OK;
    shunt_status_t status = system_process_id(&info->context);
    info->context = hash_add(info->context, gpu->serial);
    return status == SHUNT_OK && team->spans_hosts ? system_host_id(&info->host) : status;
}

static int compare_uuids(const gpu_info_t *a, const gpu_info_t *b)
{
    return memcmp(&a->uuid, &b->uuid, sizeof a->uuid);
}

static int by_group_and_rank(const void *left, const void *right)
{
    const gpu_info_t *a = left, *b = right;
    int order = compare_uuids(a, b);
    if (order == 0 && a->host != b->host)
        order = a->host < b->host ? -1 : 1;
    return order ? order : a->rank - b->rank;
}

static bool is_leader(const gpu_info_t sorted[], int i)
{
    return i == 0 || compare_uuids(&sorted[i], &sorted[i - 1]) != 0 ||
           sorted[i].host != sorted[i - 1].host;
}

static void find_groups(topology_t *topology, const team_t *team, const gpu_info_t sorted[])
{
    struct rank_place *places = topology->many ? topology->many : topology->few;
    bool groups_fit = true;
    for (int i = 0, first = 0; i < team->size; i++) {
        first = is_leader(sorted, i) ? i : first;
        places[sorted[i].rank].leader = sorted[first].rank;
        groups_fit &= i - first < MAX_RANKS;
        if (i == first && (i + 1 == team->size || is_leader(sorted, i + 1)))
            topology->all_gpus_are_shared = false;
    }
    /* A leader precedes the rest of its group, so it has its GPU's number when they need it. */
    for (int rank = 0; rank < team->size; rank++) {
        const int leader = places[rank].leader;
        places[rank].gpu = leader == rank ? topology->gpu_count++ : places[leader].gpu;
    }
    for (int rank = 0; rank < team->size && groups_fit; rank++) {
        if (places[rank].leader == places[team->rank].leader)
            topology->group[topology->group_size++] = rank;
    }
}

static void add_rank(topology_t *topology, const team_t *team, const gpu_info_t sorted[], int i)
{
    const gpu_info_t *info = &sorted[i];
    bool is_on_same_fabric =
        info->is_on_fabric && memcmp(&info->fabric, &sorted->fabric, sizeof(fabric_t)) == 0;
    topology->is_one_domain &= !team->spans_hosts || is_on_same_fabric;
    topology->is_one_gpu &= compare_uuids(info, sorted) == 0;
    topology->has_own_gpus &= i == 0 || compare_uuids(info, info - 1) != 0;
    topology->has_fabric_handles &= info->has_fabric_handles;
    topology->has_multicast &= info->has_multicast;
    if (info->multiprocessors < topology->multiprocessors)
        topology->multiprocessors = info->multiprocessors;
    topology->heap_size = min_size(topology->heap_size, info->heap_size);
    topology->lockstep_blocks = min_size(topology->lockstep_blocks, (size_t)info->lockstep_blocks);
    topology->key += info->context;
    if (is_leader(sorted, i))
        topology->leaders_key +=
            hash_add(info->context, (uint64_t)topology_gpu(topology, info->rank));
}

static void make(topology_t *topology, const team_t *team, gpu_info_t infos[],
                 struct rank_place *many)
{
    *topology = (topology_t){
        .is_one_domain = true,
        .is_one_gpu = true,
        .has_own_gpus = true,
        .all_gpus_are_shared = true,
        .has_fabric_handles = true,
        .has_multicast = team->size > 1,
        .multiprocessors = infos->multiprocessors,
        .heap_size = SIZE_MAX,
        .lockstep_blocks = SIZE_MAX,
        .many = many,
    };
    qsort(infos, (size_t)team->size, sizeof *infos, by_group_and_rank);
    find_groups(topology, team, infos);
    for (int i = 0; i < team->size; i++)
        add_rank(topology, team, infos, i);
    topology->has_multicast &= topology->has_own_gpus && topology->is_one_domain;
}

void topology_make(topology_t *topology, const team_t *team, gpu_info_t infos[])
{
    make(topology, team, infos, NULL);
}

shunt_status_t topology_find(topology_t *topology, const team_t *team, const gpu_t *gpu,
                             const char *consequence)
{
    const bool is_large = team->size > MAX_RANKS;
    gpu_info_t mine, few[MAX_RANKS],
        *infos = is_large ? calloc((size_t)team->size, sizeof mine) : few;
    struct rank_place *many = is_large ? calloc((size_t)team->size, sizeof *many) : NULL;
    const bool has_memory = infos && (many || !is_large);
    shunt_status_t status =
        has_memory ? topology_describe(&mine, team, gpu) : log_no_memory("a team's GPUs");
    status = team_agree(team, status, consequence);
    if (status == SHUNT_OK && has_memory)
        status = team_allgather(team, &mine, infos, sizeof mine);
    if (status == SHUNT_OK && has_memory)
        make(topology, team, infos, many);
    else
        free(many);
    if (is_large)
        free(infos);
    return status;
}

/* A round that fails has aborted the team, which the caller's next round finds. */
void topology_find_distance(topology_t *topology, const team_t *team, const gpu_t *gpu)
{
    if (team->spans_hosts || topology->gpu_count == 1)
        return;
    bus_id_t all[MAX_RANKS], mine = nvml_bus_id(gpu);
    uint64_t distant = 0;
    if (team_allgather(team, &mine, all, sizeof mine) != SHUNT_OK)
        return;
    for (int rank = 0; rank < team->rank && !distant; rank++)
        distant = nvml_are_distant(&mine, &all[rank]);
    topology->is_distant = team_sum(team, &distant, 1) == SHUNT_OK && distant > 0;
}

void topology_close(topology_t *topology)
{
    free(topology->many);
    topology->many = NULL;
    topology->gpu_count = 0;
}
