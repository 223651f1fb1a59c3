/* shunt_malloc memory: no copy where all ranks name the same place, and right in any case. */
#include "api.h"
#include "staged.h"
#include "trial.h"

#include <string.h>

static shunt_team_t *team;
static char *arenas[2];

static void open_arenas(size_t size)
{
    EXPECT(API(shunt_team_create)(comm, &team) == SHUNT_OK);
    for (int i = 0; i < 2; i++)
        EXPECT(API(shunt_malloc)(team, size, (void **)&arenas[i]) == SHUNT_OK);
}

/* The team takes the second with it. */
static void close_arenas(void)
{
    EXPECT(API(shunt_free)(team, arenas[0]) == SHUNT_OK);
    API(shunt_team_destroy)(team);
}

static trial_t in_arenas(trial_t trial)
{
    trial.input_arena = arenas[0];
    trial.output_arena = arenas[1];
    return trial;
}

/* An exchange or a scan has no use for the switch. */
static void expect_trial(trial_t trial, const char *route, const char *reason)
{
    bool is_peer =
        (exchanges(trial.collective) || scans(trial.collective)) && strcmp(route, "nvls") == 0;
    trial_expect(trial, is_peer ? "peer" : route, reason);
}

static const char *best_route(void)
{
    return nvls_is_forced() ? "nvls" : "peer";
}

/* Uneven pieces at any offset: their ends are not multiples of 16 bytes. */
static void same_offsets_need_no_copy(void)
{
    const MPI_Datatype handles[] = {MPI_FLOAT, MPI_DOUBLE, MPI_INT, MPI_INT64_T};
    open_arenas(8 * MIB);
    for (int round = 0; round < 8 * COLLECTIVES; round++) {
        const type_t *type = type_of(handles[round / COLLECTIVES % 4]);
        size_t shift = (size_t)type->extent * (round % 5);
        trial_t trial = {round % COLLECTIVES,  type,          .count = 1 + round * round * 3,
                         .uneven = true,       .seed = round, .input_shift = shift,
                         .output_shift = shift};
        trial.in_place = round % 2 && !scatters(trial.collective) && !exchanges(trial.collective) &&
                         !scans(trial.collective);
        trial.uneven = trial.collective != ALLTOALLV; /* Its blocks would lie differently. */
        expect_trial(in_arenas(trial), best_route(), "");
    }
    expect_trial(in_arenas((trial_t){REDUCE_SCATTER, .count = 200001, .in_place = true}),
                 best_route(), HEAP);
    close_arenas();
}

/* The switch cannot do these, and peer accesses need no copy either. */
static void awkward_offsets_take_peer(void)
{
    open_arenas(MIB);
    expect_trial(in_arenas((trial_t){ALLREDUCE, .count = 999, .output_shift = 4}), "peer", "");
    expect_trial(in_arenas((trial_t){REDUCE_SCATTER, .count = 999, .input_shift = 1}), "peer", "");
    expect_trial(in_arenas((trial_t){ALLREDUCE, .operation = &operations[1], .count = 99}), "peer",
                 "");
    close_arenas();
}

static void unequal_offsets_are_right(void)
{
    open_arenas(MIB);
    const char *unequal = kernels_wait_for_peers(comm) ? HEAP : "";
    for (collective_t collective = 0; collective < WITHOUT_SCANS; collective++) {
        const char *reason = exchanges(collective) && !spans_hosts(comm) ? "" : unequal;
        trial_t trial = {collective, .count = 999, .input_shift = 16 * (size_t)rank,
                         .output_shift = 4 * (size_t)(rank == 1)};
        expect_trial(in_arenas(trial), best_route(), reason);
        /* The same offset into another allocation. */
        expect_trial((trial_t){collective, .count = 999, .input_arena = arenas[rank % 2],
                               .output_arena = arenas[1 - rank % 2]},
                     best_route(), reason);
        /* Ordinary memory on one rank. */
        trial = (trial_t){collective, .count = 999};
        expect_trial(rank == 0 ? trial : in_arenas(trial), best_route(),
                     buffers_are_mapped(comm) || all_share_a_gpu() ? reason : HEAP);
    }
    /* Each rank has displacements of its own. */
    expect_trial(in_arenas((trial_t){ALLGATHERV, .count = 99, .scattered = true}), best_route(),
                 unequal);
    expect_trial(in_arenas((trial_t){ALLTOALLV, .count = 99, .uneven = true, .scattered = true}),
                 "peer", spans_hosts(comm) ? HEAP : "");
    close_arenas();
}

/* The outputs lie alike, but only its owner can read an input that has gaps. */
static void a_strided_input_takes_the_heap(void)
{
    enum { COUNT = 20000 };
    MPI_Datatype spread;
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spread);
    MPI_Type_commit(&spread);
    open_arenas(2 * MIB);
    memory_t input = ints_new(2 * COUNT, 2 * COUNT * rank, 1);
    copy(arenas[0], input.bytes, sizeof(int[2 * COUNT]));
    MPI_Allgather(arenas[0], COUNT, spread, arenas[1], COUNT, MPI_INT, comm);
    EXPECT_ROUTE("peer", HEAP);
    EXPECT_INTS(arenas[1], ranks * COUNT, 0, 2);
    memory_free(input);
    close_arenas();
    MPI_Type_free(&spread);
}

static void used_by_other_communicators(void)
{
    MPI_Comm reversed, pair;
    MPI_Comm_split(comm, 0, -rank, &reversed);
    MPI_Comm_split(comm, rank / 2, rank, &pair);
    open_arenas(MIB);
    for (collective_t collective = 0; collective < WITHOUT_SCANS; collective++) {
        expect_trial(in_arenas((trial_t){collective, .count = 500, .comm = &reversed}),
                     best_route(), "");
        /* A multicast over all four would bring in the other pair. */
        expect_trial(in_arenas((trial_t){collective, .count = 500, .comm = &pair}), best_route(),
                     kernels_wait_for_peers(pair) && !exchanges(collective) ? HEAP : "");
    }
    close_arenas();

    /* The other pair has not mapped this memory. */
    EXPECT(API(shunt_team_create)(pair, &team) == SHUNT_OK);
    EXPECT(API(shunt_malloc)(team, MIB, (void **)&arenas[0]) == SHUNT_OK);
    expect_trial((trial_t){ALLREDUCE, .count = 500, .output_arena = arenas[0]}, best_route(), HEAP);
    close_arenas();
    MPI_Comm_free(&reversed);
    MPI_Comm_free(&pair);
}

static void expect_refusal(shunt_status_t status, bool is_culprit, const char *words)
{
    EXPECT(status == (is_culprit ? SHUNT_ERROR_ARGUMENT : SHUNT_ERROR_OTHER_RANK));
    EXPECT(strstr(API(shunt_last_error)(), is_culprit ? words : "on rank 1") != NULL);
}

static void bad_requests_fail_on_all_ranks(void)
{
    void *memory = &team;
    open_arenas(KIB);
    expect_refusal(API(shunt_malloc)(team, rank == 1 ? 0 : KIB, &memory), rank == 1, "0 bytes");
    expect_refusal(API(shunt_malloc)(team, KIB + rank, &memory), true, "different sizes");
    expect_refusal(API(shunt_malloc)(NULL, KIB, &memory), true, "no team");
    CUDA(cuCtxSetCurrent(rank == 1 ? NULL : context));
    expect_refusal(API(shunt_malloc)(team, KIB, &memory), rank == 1, "cudaSetDevice");
    CUDA(cuCtxSetCurrent(context));
    EXPECT(API(shunt_malloc)(team, MIB * MIB, &memory) == SHUNT_ERROR_NO_MEMORY);
    EXPECT(memory == &team);

    expect_refusal(API(shunt_free)(team, arenas[0] + (rank == 1)), rank == 1, "not from");
    expect_refusal(API(shunt_free)(team, arenas[rank == 1]), true, "different allocations");
    EXPECT(API(shunt_free)(team, NULL) == SHUNT_OK);
    expect_refusal(API(shunt_team_create)(MPI_COMM_NULL, &team), true, "null");
    expect_trial(in_arenas((trial_t){ALLREDUCE, .count = 9}), best_route(), "");
    close_arenas();
}

/* With three slots, which the team and its arenas take before the heap can. */
static void allocations_outnumber_slots(void)
{
    open_arenas(MIB);
    trial_t extra = {ALLREDUCE, .count = 999, .in_place = true};
    EXPECT(API(shunt_malloc)(team, MIB, (void **)&extra.output_arena) == SHUNT_OK);
    expect_trial((trial_t){ALLREDUCE, .count = 99}, "peer", HEAP);
    expect_trial(extra, "peer", "");
    expect_trial(in_arenas((trial_t){ALLREDUCE, .count = 999}), "nvls", "");
    close_arenas();

    MPI_Comm later;
    MPI_Barrier(comm);
    MPI_Comm_dup(comm, &later);
    expect_trial((trial_t){ALLREDUCE, .count = 99, .comm = &later}, "nvls", HEAP);
    MPI_Comm_free(&later);
}

static void in_a_context_of_its_own(void)
{
    CUcontext own = gpu_create_context();
    open_arenas(MIB);
    expect_trial(in_arenas((trial_t){ALLREDUCE, .count = 999}), best_route(), "");
    close_arenas();
    CUDA(cuCtxDestroy(own));
}

/* Hosts with no fabric between them. */
static void unmappable_is_ordinary_memory(void)
{
    open_arenas(MIB);
    expect_trial(in_arenas((trial_t){ALLREDUCE, .count = 99999}), "nccl", "");
    close_arenas();
}

/* With multicast, and SHUNT_ROUTES not set. */
/* Each of these is one kernel of many blocks, for any mover. */
static void large_symmetric_calls(void)
{
    enum { COUNT = 256 * KIB / sizeof(float) };
    open_arenas(4 * MIB);
    for (collective_t collective = 0; collective < COLLECTIVES; collective++)
        expect_trial(in_arenas((trial_t){collective, .count = COUNT}), best_route(), "");
    close_arenas();
}

/* On five GPUs, where the switch gains once a call is too large for packets. */
static void default_rules(void)
{
    enum { MEBI = MIB / sizeof(float), SMALL = 64 * KIB / sizeof(float) };
    expect_trial((trial_t){ALLREDUCE, .count = SMALL + 1}, "nvls", HEAP);
    expect_trial((trial_t){ALLREDUCE, .count = SMALL}, "peer", HEAP);
    expect_trial((trial_t){ALLGATHERV, .count = MEBI}, "peer", HEAP);
    expect_trial((trial_t){REDUCE_SCATTER, .count = MEBI}, "peer", HEAP);
    open_arenas(MIB);
    expect_trial(in_arenas((trial_t){ALLREDUCE, .count = SMALL + 1}), "nvls", "");
    expect_trial(in_arenas((trial_t){ALLREDUCE, .count = SMALL}), "peer", "");
    close_arenas();
}

const test_t symmetric_tests[] = {
    {"same_offsets_need_no_copy", .run = same_offsets_need_no_copy},
    {"awkward_offsets_take_peer", .run = awkward_offsets_take_peer},
    {"unequal_offsets_are_right", .run = unequal_offsets_are_right},
    {"a_strided_input_takes_the_heap", .run = a_strided_input_takes_the_heap},
    {"used_by_other_communicators", used_by_other_communicators, .ranks = 4},
    {"bad_requests_fail_on_all_ranks", .run = bad_requests_fail_on_all_ranks},
    {"allocations_outnumber_slots", allocations_outnumber_slots, .by_name = true},
    {"unmappable_is_ordinary_memory", unmappable_is_ordinary_memory, .by_name = true},
    {"large_symmetric_calls", large_symmetric_calls, .by_name = true},
    {"default_rules", default_rules, .by_name = true},
    {"in_a_context_of_its_own", in_a_context_of_its_own, .by_name = true},
    {0},
};
