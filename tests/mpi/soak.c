/*
 * Collectives of random kind, type, size and offset, back to back on two teams of the same ranks,
 * in ordinary and in symmetric memory. TEST_CALLS says how many. Each writes a place of its own,
 * and a burst of them is checked at a time.
 */
#include "api.h"
#include "tests/sim/machine.h"
#include "trial.h"

#include <string.h>

enum { BURST = 50, TYPES = 3, MOST_WORDS = 1 << 20, OUTPUT_WORDS = 4 * MOST_WORDS, SLACK = 4096 };

/* Whole numbers of 4 or 8 bytes, whose sums are exact. */
static void put(void *array, int type, size_t index, int value)
{
    if (type == 0)
        ((int *)array)[index] = value;
    else if (type == 1)
        ((float *)array)[index] = (float)value;
    else
        ((double *)array)[index] = value;
}

static size_t size_of(int type)
{
    return type == 2 ? sizeof(double) : sizeof(int);
}

static int value_at(size_t index)
{
    return (int)((uint32_t)index * 2654435761U >> 20);
}

typedef struct {
    char *inputs[2][TYPES], *outputs[2]; /* Ordinary, and symmetric. */
    char *expected[2];
    size_t used[2];
    MPI_Comm teams[2];
} soak_t;

/* Rank r's input at i is (r + 1) x value_at(i). */
static void work_out(char *expected, collective_t collective, int type, size_t first,
                     const int counts[], const int firsts[])
{
    int weight = ranks * (ranks + 1) / 2;
    for (int r = 0; r < ranks; r++) {
        for (int i = 0; i < counts[r] && (collective != REDUCE_SCATTER || r == rank); i++) {
            size_t at = (size_t)firsts[r] + i;
            put(expected, type, collective == REDUCE_SCATTER ? (size_t)i : at,
                collective == ALLGATHERV ? (r + 1) * value_at(first + i)
                                         : weight * value_at(first + at));
        }
    }
}

static void make_random_call(soak_t *soak, uint64_t seed)
{
    const MPI_Datatype handles[TYPES] = {MPI_INT, MPI_FLOAT, MPI_DOUBLE};
    uint64_t random = scramble(seed);
    collective_t collective = (random & 0xff) % (REDUCE_SCATTER + 1);
    int type = (int)(random >> 8 & 0xff) % TYPES, symmetric = (int)(random >> 16 & 1);
    /* One in a hundred is larger than a heap of 2 MiB. */
    uint64_t most = seed % 100 == 0 ? MOST_WORDS / 2 / ranks : 2 << (random >> 24 & 0xff) % 13;
    int counts[MAX_TEST_RANKS] = {0}, firsts[MAX_TEST_RANKS] = {0}, total = 0;
    for (int r = 0; r < ranks; r++) {
        firsts[r] = total;
        total += counts[r] = (r == 0) + (int)(scramble(random + r) % most);
    }
    size_t first = (random >> 32) % SLACK, size = size_of(type);
    size_t at = (soak->used[symmetric] + 15) / 16 * 16 + first * size % 16;
    soak->used[symmetric] = at + (size_t)total * size;
    const char *send = soak->inputs[symmetric][type] + first * size;
    char *recv = soak->outputs[symmetric] + at;
    MPI_Comm team = soak->teams[random >> 17 & 1];

    if (collective == ALLREDUCE)
        MPI_Allreduce(send, recv, total, handles[type], MPI_SUM, team);
    else if (collective == REDUCE_SCATTER)
        MPI_Reduce_scatter(send, recv, counts, handles[type], MPI_SUM, team);
    else
        MPI_Allgatherv(send, counts[rank], handles[type], recv, counts, firsts, handles[type],
                       team);
    int longest = 0;
    for (int r = 0; r < ranks; r++)
        longest = counts[r] > longest ? counts[r] : longest;
    const size_t bytes = (size_t)(collective == ALLGATHERV ? longest : total) * size;
    expectation_t expectation =
        expect_with_volume(team, ALLREDUCE, handles[type], MPI_SUM, "", (volume_t){bytes, true});
    if (symmetric && !nccl_is_forced())
        expectation.reason = "";
    check_offloaded(expectation, __FILE__, __LINE__);
    work_out(soak->expected[symmetric] + at, collective, type, first, counts, firsts);
}

static void clear(soak_t *soak, int kind, size_t bytes)
{
    memset(soak->expected[kind], 0xff, bytes);
    CUDA(cuMemsetD8((CUdeviceptr)soak->outputs[kind], 0xff, bytes));
    soak->used[kind] = 0;
}

static void fill(soak_t *soak, int kind, char *memory)
{
    for (int type = 0; type < TYPES; type++) {
        for (size_t i = 0; i < MOST_WORDS / 2 + SLACK + 1; i++)
            put(soak->expected[kind], type, i, (rank + 1) * value_at(i));
        soak->inputs[kind][type] = memory + type * sizeof(double) * MOST_WORDS;
        copy(soak->inputs[kind][type], soak->expected[kind], sizeof(double) * MOST_WORDS);
    }
    soak->outputs[kind] = memory + TYPES * sizeof(double) * MOST_WORDS;
    clear(soak, kind, sizeof(double) * OUTPUT_WORDS);
}

static void back_to_back(void)
{
    const size_t size = sizeof(double) * (TYPES * MOST_WORDS + OUTPUT_WORDS);
    soak_t soak = {.teams = {comm}};
    shunt_team_t *team;
    memory_t ordinary = memory_new(DEVICE, size);
    char *memories[] = {ordinary.bytes, NULL};
    MPI_Comm_dup(comm, &soak.teams[1]);
    trial_run((trial_t){ALLREDUCE, .count = 1}, "");
    offer_enough(ordinary.bytes);
    EXPECT(API(shunt_team_create)(comm, &team) == SHUNT_OK);
    EXPECT(API(shunt_malloc)(team, size, (void **)&memories[1]) == SHUNT_OK);
    for (int kind = 0; kind < 2; kind++) {
        soak.expected[kind] = allocate(sizeof(double) * OUTPUT_WORDS);
        fill(&soak, kind, memories[kind]);
    }

    for (int call = 0, calls = sim_option("TEST_CALLS", 300); call < calls;) {
        for (int i = 0; i < BURST; i++)
            make_random_call(&soak, (uint64_t)++call);
        for (int kind = 0; kind < 2; kind++) {
            EXPECT_BYTES(soak.outputs[kind], soak.expected[kind], soak.used[kind] + 64);
            clear(&soak, kind, soak.used[kind]);
        }
    }
    free(soak.expected[0]);
    free(soak.expected[1]);
    memory_free(ordinary);
    API(shunt_team_destroy)(team);
    MPI_Comm_free(&soak.teams[1]);
}

const test_t soak_tests[] = {
    {"back_to_back", .run = back_to_back},
    {0},
};
