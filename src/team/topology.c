#include "team/topology.h"

#include "driver/nvml.h"

#include <string.h>

typedef struct {
    CUuuid uuid;
    fabric_t fabric;
    int multiprocessors;
    bool is_on_fabric, has_fabric_handles, has_multicast;
} card_t;

static card_t describe(const team_t *team, const gpu_t *gpu)
{
    card_t card;
    memset(&card, 0, sizeof card); /* Its padding is sent too. */
    card.uuid = gpu->uuid;
    card.multiprocessors = gpu->multiprocessors;
    card.has_fabric_handles = gpu->has_fabric_handles;
    card.has_multicast = gpu->has_multicast;
    /* NVML is slow to start, and one host is one domain without it. */
    card.is_on_fabric =
        team->spans_hosts && gpu->has_fabric_handles && nvml_fabric(gpu, &card.fabric) == SHUNT_OK;
    return card;
}

static bool shares_gpu(const card_t cards[], int rank)
{
    for (int other = 0; other < rank; other++) {
        if (memcmp(&cards[other].uuid, &cards[rank].uuid, sizeof(CUuuid)) == 0)
            return true;
    }
    return false;
}

shunt_status_t topology_find(topology_t *topology, const team_t *team, const gpu_t *gpu)
{
    card_t cards[MAX_RANKS], mine = describe(team, gpu);
    shunt_status_t status = team_allgather(team, &mine, cards, sizeof mine);
    if (status != SHUNT_OK)
        return status;

    *topology = (topology_t){true, true, true, true, team->size > 1, mine.multiprocessors};
    for (int rank = 0; rank < team->size; rank++) {
        const card_t *card = &cards[rank];
        bool on_same_fabric =
            card->is_on_fabric && memcmp(&card->fabric, &cards[0].fabric, sizeof(fabric_t)) == 0;
        topology->is_one_domain &= !team->spans_hosts || on_same_fabric;
        topology->has_own_gpus &= !shares_gpu(cards, rank);
        topology->is_one_gpu &= memcmp(&card->uuid, &mine.uuid, sizeof mine.uuid) == 0;
        topology->has_fabric_handles &= card->has_fabric_handles;
        topology->has_multicast &= card->has_multicast;
        if (card->multiprocessors < topology->multiprocessors)
            topology->multiprocessors = card->multiprocessors;
    }
    topology->has_multicast &= topology->has_own_gpus && topology->is_one_domain;
    return SHUNT_OK;
}

shunt_status_t topology_find_distance(const team_t *team, const gpu_t *gpu, bool *is_distant)
{
    bus_id_t all[MAX_RANKS], mine = nvml_bus_id(gpu);
    uint64_t distant = 0;
    shunt_status_t status = team_allgather(team, &mine, all, sizeof mine);
    for (int rank = 0; rank < team->rank && status == SHUNT_OK && !distant; rank++)
        distant = nvml_are_distant(&mine, &all[rank]);
    if (status == SHUNT_OK)
        status = team_sum(team, &distant, 1);
    *is_distant = distant > 0;
    return status;
}
