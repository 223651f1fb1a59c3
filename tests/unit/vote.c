/* The real vote and steps, with threads as ranks, on counters that are about to wrap. */
#include "core/vote.h"

#include "team/step.h"
#include "unit.h"

#include <pthread.h>
#include <stdatomic.h>

enum { RANKS = 3, CALLS = 20000 };

/* A ballot holds 62 bits of the call number, and a step's word fewer of the step's. */
#define FIRST (((uint64_t)1 << 62) - 1000)

static ballot_t ballots[RANKS];
static step_word_t steps[RANKS];
static seat_t seats[RANKS];
static atomic_int notice, mistakes;

static bool offers(int rank, uint64_t call)
{
    return hash_add(hash_add(7, call), (uint64_t)rank) % 5 != 0;
}

static void do_nothing(void *context)
{
    (void)context;
}

/* Only one rank works, so the others can be overtaken. */
static void run_call(team_t *team, const vote_t *vote, uint64_t call)
{
    bool workers[RANKS] = {0};
    int culprit = -1, worker = (int)(call % RANKS);
    verdict_t verdict = call % 7 ? STEP_OK : STEP_FAILED;
    workers[worker] = true;
    for (int step = 0; step < 2; step++) {
        step_begin(team);
        if (team->rank == worker)
            step_post(team, step ? verdict : STEP_OK);
        mistakes += step_await(team, workers, &culprit) != (step ? verdict : STEP_OK);
    }
    mistakes += culprit != (verdict == STEP_OK ? -1 : worker);
    for (int rank = 0; rank < RANKS; rank++)
        mistakes += *(const uint64_t *)vote_last_offer(vote, team, rank) != call;
}

static void *act_as_rank(void *argument)
{
    team_t *team = argument;
    vote_t vote = {.call = FIRST};
    for (uint64_t call = 0; call < CALLS; call++) {
        if (!offers(team->rank, call)) {
            vote_decline(&vote, team);
            continue;
        }
        *(uint64_t *)vote_next_offer(&vote, team) = call;
        vote_offer(&vote, team);
        bool unanimous = vote_count(&vote, team);
        mistakes += unanimous != (offers(0, call) && offers(1, call) && offers(2, call));
        if (unanimous)
            run_call(team, &vote, call);
    }
    return NULL;
}

static void ranks_agree_across_the_wrap(void)
{
    team_t teams[RANKS];
    pthread_t threads[RANKS];
    wait_yield_always();
    for (int rank = 0; rank < RANKS; rank++) {
        ballots[rank].word = FIRST << 2;
        steps[rank].word = FIRST << VERDICT_BITS;
        teams[rank] = (team_t){.rank = rank,
                               .size = RANKS,
                               .progress = {.drive = do_nothing},
                               .board = {ballots, steps, seats, .notice = &notice},
                               .fate = &teams[rank].own_fate,
                               .step = FIRST};
    }
    for (int rank = 0; rank < RANKS; rank++)
        CU_ASSERT_FATAL(pthread_create(&threads[rank], NULL, act_as_rank, &teams[rank]) == 0);
    for (int rank = 0; rank < RANKS; rank++)
        CU_ASSERT(pthread_join(threads[rank], NULL) == 0);
    CU_ASSERT(mistakes == 0);
    CU_ASSERT(ballots[0].word >> 2 == CALLS - 1000);
}

CU_TestInfo vote_tests[] = {
    TEST(ranks_agree_across_the_wrap),
    CU_TEST_INFO_NULL,
};
