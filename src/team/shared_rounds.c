#include "team/shared_rounds.h"

#include <string.h>

#include "team/watchdog.h"

enum { ROUND_WORDS = ROUND_BYTES / sizeof(uint64_t) };

static unsigned char *data_of(const shared_rounds_t *rounds, int rank)
{
    return rounds->team->slots.data[rank].round.data[rounds->posted % 2];
}

static uint64_t word_of(const shared_rounds_t *rounds, int rank, int index)
{
    uint64_t word;
    memcpy(&word, data_of(rounds, rank) + (size_t)index * sizeof word, sizeof word);
    return word;
}

/* Acquire: pairs with the release in pass(), so that the rank's data is seen. */
static bool has_yet_to_post(const team_t *team, int rank, const void *rounds)
{
    return atomic_load_explicit(&team->slots.data[rank].round.posted, memory_order_acquire) <
           ((const shared_rounds_t *)rounds)->posted;
}

typedef struct {
    const shared_rounds_t *rounds;
    int seen; /* The ranks below this have posted. */
    team_wait_t wait;
} round_wait_t;

static bool have_all_posted(void *argument)
{
    static const awaited_t awaited = {"to run the call", .is_missing = has_yet_to_post};
    round_wait_t *w = argument;
    const team_t *team = w->rounds->team;
    while (w->seen < team->size && !has_yet_to_post(team, w->seen, w->rounds))
        w->seen++;
    return w->seen == team->size || w->wait.is_aborted ||
           wait_goes_on(&w->wait, team, &awaited, w->rounds);
}

/* After success, data_of() has every rank's bytes until the next round. */
static shunt_status_t pass(shared_rounds_t *rounds, const void *mine, size_t bytes)
{
    const team_t *team = rounds->team;
    rounds->posted++;
    memcpy(data_of(rounds, team->rank), mine, bytes);
    atomic_store_explicit(&team->slots.data[team->rank].round.posted, rounds->posted,
                          memory_order_release);
    round_wait_t w = {.rounds = rounds};
    team_wait_init(&w.wait);
    wait_until(&w.wait.loop, have_all_posted, &w);
    return w.seen == team->size ? SHUNT_OK : team_abort_failure(team);
}

static shunt_status_t allgather(void *context, const void *mine, void *all, size_t bytes)
{
    shared_rounds_t *rounds = context;
    shunt_status_t status = SHUNT_OK;
    for (size_t done = 0; done < bytes && status == SHUNT_OK; done += ROUND_BYTES) {
        const size_t part = min_size(bytes - done, ROUND_BYTES);
        status = pass(rounds, (const char *)mine + done, part);
        for (int rank = 0; rank < rounds->team->size && status == SHUNT_OK; rank++)
            memcpy((char *)all + (size_t)rank * bytes + done, data_of(rounds, rank), part);
    }
    return status;
}

static shunt_status_t sum(void *context, uint64_t words[], int count)
{
    shared_rounds_t *rounds = context;
    shunt_status_t status = SHUNT_OK;
    for (int done = 0; done < count && status == SHUNT_OK; done += ROUND_WORDS) {
        const int part = (int)min_size((size_t)(count - done), ROUND_WORDS);
        status = pass(rounds, words + done, (size_t)part * sizeof *words);
        for (int i = 0; i < part && status == SHUNT_OK; i++) {
            words[done + i] = 0;
            for (int rank = 0; rank < rounds->team->size; rank++)
                words[done + i] += word_of(rounds, rank, i);
        }
    }
    return status;
}

/* Only the diagnosis of an error needs this, so it takes a round for each rank. */
static shunt_status_t alltoall(void *context, uint64_t words[])
{
    shared_rounds_t *rounds = context;
    const team_t *team = rounds->team;
    uint64_t received[MAX_RANKS] = {0};
    shunt_status_t status = SHUNT_OK;
    for (int to = 0; to < team->size && status == SHUNT_OK; to++) {
        status = pass(rounds, &words[to], sizeof *words);
        for (int from = 0; from < team->size && to == team->rank && status == SHUNT_OK; from++)
            received[from] = word_of(rounds, from, 0);
    }
    memcpy(words, received, (size_t)team->size * sizeof *words);
    return status;
}

static void drive(void *context)
{
    const progress_t *progress = &((shared_rounds_t *)context)->progress;
    progress->drive(progress->context);
}

bootstrap_t bootstrap_in_slots(shared_rounds_t *rounds, int rank, int size, control_block_t *block)
{
    static const bootstrap_methods_t methods = {allgather, sum, .progress = drive,
                                                .alltoall = alltoall};
    return (bootstrap_t){rank, size, rounds, &methods, block};
}
