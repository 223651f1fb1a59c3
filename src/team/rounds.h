/* A round is one collective operation on a team's bootstrap. */
#ifndef SHUNT_TEAM_ROUNDS_H
#define SHUNT_TEAM_ROUNDS_H

#include "team/watchdog.h"

typedef struct {
    const team_t *team;
    void *result;
    void *buffer; /* The bootstrap writes here, even after the rank has given up on the round. */
    size_t bytes;
    shunt_status_t status;
} round_t;

/*
 * These post what team_allgather() and team_sum() do. The result must last until the round is over.
 */
void round_post_allgather(round_t *round, const team_t *team, const void *mine, void *all,
                          size_t bytes);
void round_post_sum(round_t *round, const team_t *team, uint64_t words[], int count);

/*
 * True once the round is over. `status` then says how it went, and a failure has aborted the team.
 */
bool round_test(round_t *round, team_wait_t *wait);

/* A sum of p hashes is p times this rank's hash only if all are equal. */
static inline bool hashes_are_equal(const team_t *team, uint64_t total, uint64_t mine)
{
    return total == mine * (uint64_t)team->size;
}

/*
 * The functions below find out which rank differs from the others, and why. They are collective and
 * block. They use only sums, so that no rank needs memory for every other, and none fails alone.
 */
shunt_status_t team_all_equal(const team_t *team, uint64_t hash, bool *are_equal);

/* Finds the lowest rank that passes true, of which there must be one. */
shunt_status_t team_find_lowest(const team_t *team, bool holds, int *rank);

/* Finds the lowest rank whose hash is not rank 0's, of which there must be one. */
shunt_status_t team_find_different(const team_t *team, uint64_t hash, int *rank);

typedef union {
    uint64_t words[FAILURE_BYTES / sizeof(uint64_t)];
    char text[FAILURE_BYTES];
} shared_text_t;

shunt_status_t team_broadcast_text(const team_t *team, int root, const char *mine,
                                   shared_text_t *text);

/* The second half of team_agree(), for ranks that all know that one of them has failed. */
shunt_status_t team_share_failure(const team_t *team, shunt_status_t mine, const char *consequence);

#endif
