/* A team's collective rounds through its bootstrap. */
#include "team/inquiry.h"
#include "team/vigil.h"

#include <stdlib.h>
#include <string.h>

/* The bootstrap writes to `room` until a round is done, so that must outlast one that is given up.
 */
typedef struct {
    const team_t *team;
    void *result, *room; /* Equal if there was no memory, and then the round is seen through. */
    size_t bytes;
} round_t;

static round_t round_begin(const team_t *team, void *result, size_t bytes)
{
    void *room = team->bootstrap.methods->test ? malloc(bytes) : NULL;
    return (round_t){team, result, room ? room : result, bytes};
}

static bool is_missing(const team_t *team, int rank, const void *unused)
{
    (void)unused;
    const bootstrap_t *bootstrap = &team->bootstrap;
    return bootstrap->methods->misses && bootstrap->methods->misses(bootstrap->context, rank);
}

static shunt_status_t await_round(const round_t *round)
{
    const bootstrap_t *bootstrap = &round->team->bootstrap;
    const awaited_t awaited = {"to make the call", is_missing, .may_not_know_who = true,
                               .is_binding = round->room == round->result};
    for (vigil_t vigil = vigil_begin(round->team, &awaited);;) {
        bool is_done = false;
        shunt_status_t status = bootstrap->methods->test(bootstrap->context, &is_done);
        if (status != SHUNT_OK || is_done)
            return status;
        if (!vigil_turn(&vigil) && !awaited.is_binding)
            return fate_failure(round->team);
    }
}

/* After a round that has failed, the ranks are out of step. */
static shunt_status_t round_end(const round_t *round, shunt_status_t status)
{
    if (status == SHUNT_OK && round->team->bootstrap.methods->test)
        status = await_round(round);
    if (status != SHUNT_OK) {
        fate_seal(round->team);
    } else if (round->room != round->result) {
        memcpy(round->result, round->room, round->bytes);
        free(round->room);
    }
    return status;
}

shunt_status_t team_allgather(const team_t *team, const void *mine, void *all, size_t bytes)
{
    const bootstrap_t *bootstrap = &team->bootstrap;
    if (fate_is_sealed(team))
        return fate_failure(team);
    round_t round = round_begin(team, all, (size_t)team->size * bytes);
    return round_end(&round,
                     bootstrap->methods->allgather(bootstrap->context, mine, round.room, bytes));
}

shunt_status_t team_sum(const team_t *team, uint64_t words[], int count)
{
    const bootstrap_t *bootstrap = &team->bootstrap;
    if (fate_is_sealed(team))
        return fate_failure(team);
    round_t round = round_begin(team, words, (size_t)count * sizeof *words);
    memmove(round.room, words, round.bytes);
    return round_end(&round, bootstrap->methods->sum(bootstrap->context, round.room, count));
}

shunt_status_t team_alltoall(const team_t *team, uint64_t words[])
{
    const bootstrap_t *bootstrap = &team->bootstrap;
    if (fate_is_sealed(team))
        return fate_failure(team);
    round_t round = round_begin(team, words, (size_t)team->size * sizeof *words);
    memmove(round.room, words, round.bytes);
    return round_end(&round, bootstrap->methods->alltoall(bootstrap->context, round.room));
}

shunt_status_t team_agree(const team_t *team, shunt_status_t mine, const char *consequence)
{
    uint64_t failures = mine != SHUNT_OK;
    shunt_status_t status = team_sum(team, &failures, 1);
    if (status != SHUNT_OK || failures == 0)
        return status;
    int rank;
    account_t cause;
    status = inquire_lowest(team, mine != SHUNT_OK, &rank);
    if (status == SHUNT_OK)
        status = inquire_account(team, rank, log_last_failure(), &cause);
    if (status != SHUNT_OK)
        return status;
    if (rank == team->rank && consequence)
        log_step_down(consequence);
    return mine != SHUNT_OK ? mine : log_failed_elsewhere(rank, cause.text);
}
