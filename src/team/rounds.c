#include "team/rounds.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Returns whether the round can be posted. Without memory for a buffer it cannot be given up. */
static bool begin(round_t *round, const team_t *team, void *result, size_t bytes)
{
    *round = (round_t){team, result, result, bytes, SHUNT_OK};
    if (team_is_aborted(team)) {
        round->status = team_abort_failure(team);
        return false;
    }
    void *buffer = team->bootstrap.methods->test ? malloc(bytes) : NULL;
    round->buffer = buffer ? buffer : result;
    return true;
}

void round_post_allgather(round_t *round, const team_t *team, const void *mine, void *all,
                          size_t bytes)
{
    const bootstrap_t *bootstrap = &team->bootstrap;
    if (begin(round, team, all, (size_t)team->size * bytes))
        round->status =
            bootstrap->methods->allgather(bootstrap->context, mine, round->buffer, bytes);
}

void round_post_sum(round_t *round, const team_t *team, uint64_t words[], int count)
{
    const bootstrap_t *bootstrap = &team->bootstrap;
    if (begin(round, team, words, (size_t)count * sizeof *words))
        round->status = bootstrap->methods->sum(bootstrap->context,
                                                memmove(round->buffer, words, round->bytes), count);
}

static bool is_missing(const team_t *team, int rank, const void *unused)
{
    (void)unused;
    const bootstrap_t *bootstrap = &team->bootstrap;
    return bootstrap->methods->misses && bootstrap->methods->misses(bootstrap->context, rank);
}

bool round_test(round_t *round, team_wait_t *wait)
{
    static const awaited_t awaited[] = {
        {"to make the call", is_missing, .may_not_know_who = true, .only_warns = true},
        {"to make the call", is_missing, .may_not_know_who = true},
    };
    const bootstrap_t *bootstrap = &round->team->bootstrap;
    const bool may_give_up = round->buffer != round->result;
    bool is_done = !bootstrap->methods->test;
    if (round->status == SHUNT_OK && !is_done)
        round->status = bootstrap->methods->test(bootstrap->context, &is_done);
    if (round->status == SHUNT_OK && !is_done && wait->is_aborted && may_give_up)
        round->status = team_abort_failure(round->team);

    if (round->status != SHUNT_OK) {
        team_abort(round->team);
    } else if (!is_done) {
        return wait_goes_on(wait, round->team, &awaited[may_give_up], NULL);
    } else if (may_give_up) {
        memcpy(round->result, round->buffer, round->bytes);
        free(round->buffer);
    }
    return wait_is_over(wait);
}

typedef struct {
    round_t round;
    team_wait_t wait;
} blocking_round_t;

static bool test_blocking_round(void *argument)
{
    blocking_round_t *blocking = argument;
    return round_test(&blocking->round, &blocking->wait);
}

static shunt_status_t await(blocking_round_t *blocking)
{
    team_wait_init(&blocking->wait);
    wait_until(&blocking->wait.loop, test_blocking_round, blocking);
    return blocking->round.status;
}

shunt_status_t team_allgather(const team_t *team, const void *mine, void *all, size_t bytes)
{
    blocking_round_t blocking;
    round_post_allgather(&blocking.round, team, mine, all, bytes);
    return await(&blocking);
}

shunt_status_t team_sum(const team_t *team, uint64_t words[], int count)
{
    blocking_round_t blocking;
    round_post_sum(&blocking.round, team, words, count);
    return await(&blocking);
}

shunt_status_t team_alltoall(const team_t *team, uint64_t words[])
{
    const bootstrap_t *bootstrap = &team->bootstrap;
    blocking_round_t blocking;
    round_t *round = &blocking.round;
    if (begin(round, team, words, (size_t)team->size * sizeof *words))
        round->status = bootstrap->methods->alltoall(bootstrap->context,
                                                     memmove(round->buffer, words, round->bytes));
    return await(&blocking);
}

shunt_status_t team_all_equal(const team_t *team, uint64_t hash, bool *are_equal)
{
    uint64_t total = hash;
    shunt_status_t status = team_sum(team, &total, 1);
    *are_equal = hashes_are_equal(team, total, hash);
    return status;
}

shunt_status_t team_find_lowest(const team_t *team, bool holds, int *rank)
{
    shunt_status_t status = SHUNT_OK;
    int low = 0, high = team->size - 1;
    while (low < high && status == SHUNT_OK) {
        int middle = low + (high - low) / 2;
        uint64_t count = holds && team->rank <= middle;
        status = team_sum(team, &count, 1);
        if (count > 0)
            high = middle;
        else
            low = middle + 1;
    }
    *rank = low;
    return status;
}

shunt_status_t team_find_different(const team_t *team, uint64_t hash, int *rank)
{
    uint64_t first = team->rank == 0 ? hash : 0;
    shunt_status_t status = team_sum(team, &first, 1);
    return status == SHUNT_OK ? team_find_lowest(team, hash != first, rank) : status;
}

/* This is a sum, to which the other ranks add zeros. */
shunt_status_t team_broadcast_text(const team_t *team, int root, const char *mine,
                                   shared_text_t *text)
{
    *text = (shared_text_t){0};
    if (team->rank == root)
        snprintf(text->text, sizeof text->text, "%s", mine);
    return team_sum(team, text->words, COUNT_OF(text->words));
}

shunt_status_t team_share_failure(const team_t *team, shunt_status_t mine, const char *consequence)
{
    int rank;
    shared_text_t cause;
    shunt_status_t status = team_find_lowest(team, mine != SHUNT_OK, &rank);
    if (status == SHUNT_OK)
        status = team_broadcast_text(team, rank, log_last_failure(), &cause);
    if (status != SHUNT_OK)
        return status;
    if (rank == team->rank && consequence)
        log_fallback(consequence);
    return mine != SHUNT_OK ? mine : log_failed_elsewhere(rank, cause.text);
}

shunt_status_t team_agree(const team_t *team, shunt_status_t mine, const char *consequence)
{
    uint64_t failures = mine != SHUNT_OK;
    shunt_status_t status = team_sum(team, &failures, 1);
    return status != SHUNT_OK || failures == 0 ? status
                                               : team_share_failure(team, mine, consequence);
}
