#include "team/team.h"

#include <sched.h>

#include <stdlib.h>
#include <string.h>

#include "base/system.h"

/* Twice the communicators that MPICH allows a rank. A GPU's first call pins 128 bytes of each. */
enum { SLOTS_PER_RANK = 4096, MOST_SLOTS = 128 * 1024 };

/* With sessions, ranks start up in any number of groups, and may have a block from each. */
enum { BLOCKS_COMPARED = 32 };

static const char no_slots[] = "this communicator's calls go to the MPI";

typedef struct {
    uint64_t host, id;
    uint64_t key;                     /* Rank 0's becomes the team's key. */
    uint64_t blocks[BLOCKS_COMPARED]; /* The ids of its latest control blocks, and then zeros. */
    process_t process;
    cpu_set_t cpus;
} member_t;

/* What all ranks conclude from the members. */
typedef struct {
    uint64_t key;
    uint64_t block; /* The id of the oldest control block that they all have, or 0. */
    bool sees_processes;
    bool has_no_blocks;
} host_facts_t;

static shunt_status_t describe_self(member_t *mine)
{
    *mine = (member_t){.process = process_self()};
    control_blocks_list(mine->blocks, BLOCKS_COMPARED);
    shunt_status_t status = system_host_id(&mine->host);
    if (status == SHUNT_OK)
        status = system_process_id(&mine->id);
    if (status == SHUNT_OK)
        status = system_unique_key(&mine->key);
    system_affinity(&mine->cpus);
    return status;
}

static bool all_have_block(const member_t all[], int size, uint64_t id)
{
    int holders = 0;
    for (int rank = 0; rank < size; rank++) {
        for (int i = 0; i < BLOCKS_COMPARED; i++)
            holders += all[rank].blocks[i] == id;
    }
    return holders == size;
}

static host_facts_t read_members(team_t *team, const member_t all[])
{
    const member_t *mine = &all[team->rank];
    host_facts_t facts = {all[0].key, 0, true, true};
    for (int i = 0; i < BLOCKS_COMPARED && all[0].blocks[i]; i++) {
        if (all_have_block(all, team->size, all[0].blocks[i]))
            facts.block = all[0].blocks[i];
    }
    int competitors = 0;
    for (int rank = 0; rank < team->size; rank++) {
        const member_t *member = &all[rank];
        bool is_local = member->host == mine->host;
        bool is_visible = is_local && process_is_visible(member->process);
        cpu_set_t common;
        CPU_AND(&common, &member->cpus, &mine->cpus);
        competitors += is_local && CPU_COUNT(&common) > 0;
        team->spans_hosts |= !is_local;

        facts.sees_processes &= is_visible;
        facts.has_no_blocks &= member->blocks[0] == 0;
        if (rank < MAX_RANKS) {
            team->processes[rank] = member->id;
            team->neighbours[rank] = is_visible ? member->process : (process_t){0};
        }
    }
    if (competitors > CPU_COUNT(&mine->cpus))
        wait_yield_always();
    return facts;
}

static shunt_status_t exchange_members(team_t *team, const char *consequence, host_facts_t *facts)
{
    member_t mine, *all = calloc((size_t)team->size, sizeof *all);
    shunt_status_t status = all ? describe_self(&mine) : log_no_memory("a team");
    status = team_agree(team, status, consequence);
    if (status == SHUNT_OK && all)
        status = team_allgather(team, &mine, all, sizeof mine);
    if (status == SHUNT_OK && all)
        *facts = read_members(team, all);
    free(all);
    return status;
}

void team_begin(team_t *team, const bootstrap_t *bootstrap)
{
    *team = (team_t){
        .bootstrap = *bootstrap,
        .rank = bootstrap->rank,
        .size = bootstrap->size,
        .progress = {bootstrap->methods->progress, bootstrap->context},
        .failure = &team->own_failure,
    };
}

shunt_status_t team_share_host(team_t *team, const char *consequence, control_block_t **block)
{
    host_facts_t facts = {0};
    shunt_status_t status = exchange_members(team, consequence, &facts);
    *block = control_block_find(facts.block);
    if (status != SHUNT_OK || *block)
        return status;
    status = control_block_open(
        block, team, min_size((size_t)team->size * SLOTS_PER_RANK, MOST_SLOTS), consequence);
    if (status != SHUNT_OK)
        return status;
    (*block)->id = facts.key;
    (*block)->self = process_self();
    (*block)->sees_processes = facts.sees_processes;
    (*block)->is_first = facts.has_no_blocks;
    control_block_keep(*block);
    return SHUNT_OK;
}

shunt_status_t team_join(team_t *team, uint64_t key)
{
    slots_t *slots = &team->slots;
    uint64_t id;
    shunt_status_t status = system_process_id(&id);
    if (status == SHUNT_OK)
        status = slots_join(slots, team->bootstrap.block, key, team->size, team->size);
    if (status != SHUNT_OK)
        return status;
    ballot_t *mine = &slots->ballots[team->rank];
    mine->process = slots->block->self;
    /* Release: pairs with team_process(). */
    atomic_store_explicit(&mine->process_id, id, memory_order_release);
    return SHUNT_OK;
}

void team_read_processes(team_t *team)
{
    for (int rank = 0; rank < team->size; rank++)
        team->processes[rank] = team->slots.ballots[rank].process_id;
}

/* Across hosts each rank has slots to itself, in which it keeps copies of the others' offers. */
static shunt_status_t open_slots(team_t *team, control_block_t *block, uint64_t key,
                                 const char *consequence)
{
    shunt_status_t status =
        team->spans_hosts
            ? slots_join(&team->slots, block, hash_add(key, (uint64_t)team->rank), team->size, 1)
            : slots_join(&team->slots, block, key, team->size, team->size);
    team->slots.owns_block = block != team->bootstrap.block;
    if (status == SHUNT_OK)
        slots_mark_used(&team->slots);
    status = team_agree(team, status, consequence);
    if (status != SHUNT_OK)
        slots_close(&team->slots);
    return status;
}

/* A block of the team's own is the second choice, since closing one may wait for kernels. */
static shunt_status_t find_slots(team_t *team, uint64_t key)
{
    control_block_t *block = team->bootstrap.block;
    shunt_status_t status = block ? open_slots(team, block, key, NULL) : SHUNT_ERROR_UNAVAILABLE;
    if (status == SHUNT_OK || status == SHUNT_ERROR_BOOTSTRAP)
        return status;
    status = control_block_open(&block, team, (size_t)team->size, no_slots);
    return status == SHUNT_OK ? open_slots(team, block, key, no_slots) : status;
}

shunt_status_t team_connect(team_t *team)
{
    if (team->size > MAX_RANKS) {
        team->spans_hosts = true;
        return SHUNT_OK;
    }
    host_facts_t facts = {0};
    shunt_status_t status = exchange_members(team, no_slots, &facts);
    if (status == SHUNT_OK)
        status = find_slots(team, facts.key);
    if (status != SHUNT_OK)
        team->obstacle = REASON_FAILURE;
    return status == SHUNT_ERROR_BOOTSTRAP ? status : SHUNT_OK;
}

shunt_status_t team_refuse(const bootstrap_t *bootstrap, shunt_status_t failure)
{
    team_t team;
    team_begin(&team, bootstrap);
    team_agree(&team, failure, NULL);
    team_close(&team);
    return failure;
}

void team_close(team_t *team)
{
    team_leave(team);
    slots_close(&team->slots);
    bootstrap_release(&team->bootstrap);
}

static shunt_status_t gather_alone(void *context, const void *mine, void *all, size_t bytes)
{
    (void)context;
    memcpy(all, mine, bytes);
    return SHUNT_OK;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the method's type. */
static shunt_status_t sum_alone(void *context, uint64_t words[], int count)
{
    (void)context, (void)words, (void)count;
    return SHUNT_OK;
}

static void make_no_progress(void *context)
{
    (void)context;
}

bootstrap_t bootstrap_alone(void)
{
    static const bootstrap_methods_t methods = {gather_alone, sum_alone,
                                                .progress = make_no_progress};
    return (bootstrap_t){.size = 1, .methods = &methods};
}

void bootstrap_release(bootstrap_t *bootstrap)
{
    if (bootstrap->methods && bootstrap->methods->release)
        bootstrap->methods->release(bootstrap->context);
    *bootstrap = (bootstrap_t){0};
}
