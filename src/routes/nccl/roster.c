#include "routes/nccl/roster.h"

#include "base/log.h"
#include "base/system.h"
#include "config/settings.h"
#include "driver/nccl.h"
#include "routes/nccl/link.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    struct {
        uint64_t host; /* NCCL too takes one GPU under two NCCL_HOSTIDs for two. */
        CUuuid uuid;
    } gpu;
    uint64_t identity; /* Of the process and its context. */
    uint64_t heap_size;
    int32_t rank, version; /* The version is 0 if NCCL cannot serve the rank. */
} card_t;

static shunt_status_t describe(card_t *card, const team_t *team, const gpu_t *gpu)
{
    uint64_t process = 0;
    *card = (card_t){.gpu.uuid = gpu->uuid, .heap_size = settings()->heap_size, .rank = team->rank};
    shunt_status_t status = system_host_id(&card->gpu.host);
    if (status == SHUNT_OK)
        status = system_process_id(&process);
    card->identity = hash_add(process, gpu->serial);
    if (status != SHUNT_OK || nccl_load(&card->version) != SHUNT_OK)
        return status;
    if (!context_is_primary(gpu->context, gpu->device)) {
        log_failure(SHUNT_ERROR_DRIVER, "NCCL works only in a GPU's primary context");
        card->version = 0;
    }
    return SHUNT_OK;
}

/* A job that has no NCCL anywhere, and has not asked for it, is normal. */
static bool all_have_one_nccl(const team_t *team, const card_t cards[])
{
    int lacking = -1, differing = -1;
    bool some_have_it = false;
    for (int rank = team->size - 1; rank >= 0; rank--) {
        lacking = cards[rank].version ? lacking : rank;
        differing = cards[rank].version == cards[0].version ? differing : rank;
        some_have_it |= cards[rank].version != 0;
    }
    if (lacking == team->rank && (some_have_it || route_order_has(&settings()->routes, ROUTE_NCCL)))
        log_step_down(link_consequence);
    if (lacking < 0 && differing == team->rank)
        log_once(LOG_WARN, "NCCL's version is %d here and %d on the communicator's first rank; %s",
                 cards[differing].version, cards[0].version, link_consequence);
    return lacking < 0 && differing < 0;
}

static int by_gpu_and_rank(const void *left, const void *right)
{
    const card_t *a = left, *b = right;
    int order = memcmp(&a->gpu, &b->gpu, sizeof a->gpu);
    return order ? order : a->rank - b->rank;
}

static bool leads(const card_t sorted[], int index)
{
    return index == 0 ||
           memcmp(&sorted[index].gpu, &sorted[index - 1].gpu, sizeof sorted->gpu) != 0;
}

/* False if a crew is too large. */
static bool number_gpus(roster_t *roster, const card_t sorted[], int ranks)
{
    for (int i = 0, first = 0; i < ranks; i++) {
        first = leads(sorted, i) ? i : first;
        if (i - first == MAX_RANKS)
            return false;
        roster->gpu_of[sorted[i].rank] = sorted[first].rank;
    }
    /* A leader comes before its crew, so its entry is a GPU's number by the time they read it. */
    for (int rank = 0; rank < ranks; rank++) {
        int leader = roster->gpu_of[rank];
        roster->gpu_of[rank] = leader == rank ? roster->gpu_count++ : roster->gpu_of[leader];
    }
    return true;
}

static reason_t read_cards(roster_t *roster, const team_t *team, card_t cards[])
{
    if (!all_have_one_nccl(team, cards))
        return REASON_NO_NCCL;
    qsort(cards, (size_t)team->size, sizeof *cards, by_gpu_and_rank);
    if (!number_gpus(roster, cards, team->size))
        return REASON_TOO_MANY_RANKS;
    roster->heap_size = SIZE_MAX;
    for (int i = 0; i < team->size; i++) {
        int gpu = roster->gpu_of[cards[i].rank];
        roster->heap_size = min_size(roster->heap_size, cards[i].heap_size);
        roster->key += leads(cards, i) ? hash_add(cards[i].identity, (uint64_t)gpu) : 0;
        if (gpu == roster->gpu_of[team->rank]) {
            roster->crew[roster->crew_size++] = cards[i].rank;
            roster->crew_key += cards[i].identity;
        }
    }
    return REASON_NONE;
}

reason_t roster_make(roster_t *roster, const team_t *team, const gpu_t *gpu)
{
    card_t mine, *cards = calloc((size_t)team->size, sizeof *cards);
    *roster = (roster_t){.gpu_of = calloc((size_t)team->size, sizeof(int))};
    bool has_room = cards && roster->gpu_of;
    shunt_status_t status = has_room ? describe(&mine, team, gpu) : log_no_memory("a team's GPUs");
    status = team_agree(team, status, link_consequence);
    if (status == SHUNT_OK && has_room)
        status = team_allgather(team, &mine, cards, sizeof mine);
    reason_t reason =
        status == SHUNT_OK && has_room ? read_cards(roster, team, cards) : REASON_FAILURE;
    free(cards);
    return reason;
}

void roster_close(roster_t *roster)
{
    free(roster->gpu_of);
    *roster = (roster_t){0};
}
