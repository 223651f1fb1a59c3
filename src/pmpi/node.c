#include "pmpi/node.h"

#include "base/system.h"
#include "config/settings.h"
#include "core/mismatch.h"
#include "pmpi/error.h"

#include <stdlib.h>

static const char consequence[] = "all calls go to the MPI";

static shunt_status_t compare_settings(node_t *node, const team_t *team, uint64_t *key)
{
    enum { KEY, REPORTS, WORDS };
    uint64_t words[WORDS] = {[KEY] = *key, [REPORTS] = settings()->report.wanted};
    shunt_status_t status = team_sum(team, words, WORDS);
    *key = words[KEY];
    node->has_report = words[REPORTS] > 0;
    if (status == SHUNT_OK)
        status = mismatch_check_settings(team);

    node->obstacle = status == SHUNT_ERROR_ARGUMENT ? REASON_SETTINGS_DIFFER
                     : settings()->disable          ? REASON_DISABLED
                                                    : REASON_NONE;
    if (status == SHUNT_ERROR_ARGUMENT && team->rank == 0)
        log_fallback(consequence);
    return status == SHUNT_ERROR_ARGUMENT ? SHUNT_OK : status;
}

/* MPI_Comm_split_type cannot do this, because it ignores NCCL_HOSTID. */
static shunt_status_t find_first_on_host(const team_t *team, int *first)
{
    uint64_t mine = 0, *hosts = calloc((size_t)team->size, sizeof *hosts);
    shunt_status_t status =
        team_agree(team, hosts ? system_host_id(&mine) : log_no_memory("start-up"), consequence);
    if (status == SHUNT_OK)
        status = team_allgather(team, &mine, hosts, sizeof mine);
    for (*first = 0; status == SHUNT_OK && hosts && hosts[*first] != mine;)
        ++*first;
    free(hosts);
    return status;
}

static shunt_status_t share_block(node_t *node)
{
    bootstrap_state_t state = {.comm = node->comm, .blocks = true};
    bootstrap_t bootstrap;
    shunt_status_t status = bootstrap_on(&state, &bootstrap);
    if (status != SHUNT_OK)
        return status;
    team_t team;
    team_begin(&team, &bootstrap);
    node->size = team.size;
    status = team_share_host(&team, consequence, &node->block);
    team_close(&team);
    return status;
}

static shunt_status_t gather_host(node_t *node, const team_t *team, MPI_Comm comm)
{
    int first;
    shunt_status_t status = find_first_on_host(team, &first);
    if (status != SHUNT_OK)
        return status;
    status = MPI_CALL(Comm_split, comm, first, 0, &node->comm);
    if (status == SHUNT_OK)
        status = MPI_CALL(Comm_set_errhandler, node->comm, MPI_ERRORS_RETURN);
    if (status == SHUNT_OK)
        status = MPI_CALL(Comm_group, node->comm, &node->group);
    status = team_agree(team, status, consequence);
    return status == SHUNT_OK ? team_agree(team, share_block(node), NULL) : status;
}

static shunt_status_t start_up(node_t *node, const team_t *team, bootstrap_state_t *state,
                               uint64_t *key)
{
    shunt_status_t status =
        team_agree(team, node ? system_unique_key(key) : log_no_memory("start-up"), NULL);
    if (status != SHUNT_OK || !node)
        return status;

    /* All ranks have arrived, so none can be late, and blocking collectives scale best. */
    state->blocks = true;
    status = compare_settings(node, team, key);
    if (status == SHUNT_OK && node->obstacle == REASON_NONE &&
        gather_host(node, team, state->comm) != SHUNT_OK) {
        node->obstacle = REASON_FAILURE;
        node_close(node);
    }
    state->blocks = false;
    return team_is_aborted(team) ? team_abort_failure(team) : status;
}

shunt_status_t node_open(bootstrap_state_t *state, node_t **result, uint64_t *key)
{
    bootstrap_t bootstrap;
    shunt_status_t status = bootstrap_on(state, &bootstrap);
    if (status != SHUNT_OK)
        return status;
    node_t *node = malloc(sizeof *node);
    if (node)
        *node = (node_t){.comm = MPI_COMM_NULL, .group = MPI_GROUP_NULL, .references = 1};

    team_t team;
    team_begin(&team, &bootstrap);
    status = start_up(node, &team, state, key);
    team_close(&team);
    if (status == SHUNT_OK)
        *result = node;
    else
        node_drop(node);
    return status; // NOLINT(clang-analyzer-unix.Malloc): it cannot count references.
}

static shunt_status_t locate_group(const node_t *node, MPI_Group group, int size, int *first)
{
    enum { BATCH = 64 };
    shunt_status_t status = SHUNT_OK;
    *first = 0;
    for (int done = 0; done < size && *first >= 0 && status == SHUNT_OK; done += BATCH) {
        int count = size - done < BATCH ? size - done : BATCH, ranks[BATCH], here[BATCH];
        for (int i = 0; i < count; i++)
            ranks[i] = done + i;
        status = MPI_CALL(Group_translate_ranks, group, count, ranks, node->group, here);
        if (status == SHUNT_OK && done == 0)
            *first = here[0];
        for (int i = 0; i < count && status == SHUNT_OK; i++)
            *first = here[i] == MPI_UNDEFINED ? -1 : *first;
    }
    return status;
}

shunt_status_t node_locate(const node_t *node, MPI_Comm comm, int size, int *first)
{
    *first = -1;
    if (size > node->size)
        return SHUNT_OK;
    MPI_Group group;
    shunt_status_t status = MPI_CALL(Comm_group, comm, &group);
    if (status != SHUNT_OK)
        return status;
    status = locate_group(node, group, size, first);
    MPI_CALL(Group_free, &group);
    return status;
}

void node_close(node_t *node)
{
    if (node->group != MPI_GROUP_NULL)
        MPI_CALL(Group_free, &node->group);
    if (node->comm != MPI_COMM_NULL)
        MPI_CALL(Comm_free, &node->comm);
}

void node_drop(node_t *node)
{
    if (!node || --node->references > 0)
        return;
    node_close(node);
    free(node);
}
