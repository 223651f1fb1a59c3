/* The real vote and host barrier, with threads as ranks, on counters that are about to wrap. */
#include "core/vote.h"

#include "team/barrier.h"
#include "unit.h"

#include <pthread.h>
#include <stdatomic.h>

enum { RANKS = 3, CALLS = 20000 };

/* A ballot holds 62 bits of the call number, and a flag fewer of the epoch. */
#define FIRST (((uint64_t)1 << 62) - 1000)

static ballot_t ballots[RANKS];
static flag_t flags[RANKS];
static slot_data_t slot_data[RANKS];
static atomic_int aborter, mistakes;

static bool offers(int rank, uint64_t call)
{
    return hash_add(hash_add(7, call), (uint64_t)rank) % 5 != 0;
}

static void do_nothing(void *context)
{
    (void)context;
}

typedef struct {
    team_t *team;
    vote_t vote;
    host_barrier_t barrier;
    team_wait_t wait;
} rank_t;

static bool test_barrier(void *argument)
{
    rank_t *self = argument;
    return host_barrier_test(&self->barrier, &self->wait);
}

static bool test_vote(void *argument)
{
    rank_t *self = argument;
    return vote_test(&self->vote, self->team, &self->wait);
}

/* Only one rank works, so the others can be overtaken. */
static void run_call(rank_t *self, uint64_t call)
{
    bool workers[RANKS] = {0};
    int worker = (int)(call % RANKS);
    verdict_t verdict = call % 7 ? VERDICT_OK : VERDICT_FAILED;
    workers[worker] = true;
    for (int step = 0; step < 2; step++) {
        host_barrier_begin(&self->barrier, self->team, workers);
        if (self->team->rank == worker)
            host_barrier_arrive(self->team, step ? verdict : VERDICT_OK);
        wait_until(&self->wait.loop, test_barrier, self);
        mistakes += self->barrier.worst != (step ? verdict : VERDICT_OK);
    }
    mistakes += self->barrier.culprit != (verdict == VERDICT_OK ? -1 : worker);
    for (int rank = 0; rank < RANKS; rank++)
        mistakes += *(const uint64_t *)vote_last_offer(&self->vote, self->team, rank) != call;
}

static void *act_as_rank(void *team)
{
    rank_t self = {team, .vote.call = FIRST};
    team_wait_init(&self.wait);
    for (uint64_t call = 0; call < CALLS; call++) {
        if (!offers(self.team->rank, call)) {
            vote_post(&self.vote, team, false);
            continue;
        }
        *(uint64_t *)vote_next_offer(&self.vote, team) = call;
        vote_post(&self.vote, team, true);
        wait_until(&self.wait.loop, test_vote, &self);
        mistakes +=
            self.vote.is_unanimous != (offers(0, call) && offers(1, call) && offers(2, call));
        if (self.vote.is_unanimous)
            run_call(&self, call);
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
        flags[rank].word = FIRST << 8 | flag_byte_of(VERDICT_OK);
        teams[rank] = (team_t){.rank = rank,
                               .size = RANKS,
                               .progress = {.drive = do_nothing},
                               .slots = {ballots, flags, slot_data, .aborter = &aborter},
                               .failure = &teams[rank].own_failure,
                               .epoch = FIRST};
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
