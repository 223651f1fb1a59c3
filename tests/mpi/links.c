/*
 * What a warm call costs with a GPU for each rank: its launches, and the bytes on the busiest link.
 * Only the simulated driver can count these.
 */
#include "api.h"
#include "expectation.h"
#include "gpu.h"
#include "spy.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/*
 * Sizes are in floats, and a vector has a piece for each rank. The large one has 576 KiB, so its
 * pieces are too large for packets on any number of ranks.
 */
enum { SMALL_PIECE = 4, LARGE_VECTOR = 9 << 14, PERIOD = 251 };

/* What barriers may add to a link's bytes. */
static const double allowance = 1.05;

typedef struct {
    shunt_team_t *team;
    bool is_symmetric, uses_stream_api;
    memory_t memories[2];
    float *input, *output;
} rig_t;

typedef struct {
    collective_t collective;
    int piece; /* In floats. */
} case_t;

static int large_piece(void)
{
    return LARGE_VECTOR / ranks / 4 * 4;
}

static float *new_buffer(const rig_t *rig, memory_t *memory)
{
    void *buffer = NULL;
    const size_t bytes = LARGE_VECTOR * sizeof(float);
    if (rig->is_symmetric)
        EXPECT(API(shunt_malloc)(rig->team, bytes, &buffer) == SHUNT_OK);
    else
        buffer = (*memory = memory_new(DEVICE, bytes)).bytes;
    return buffer;
}

static rig_t rig_open(rig_t rig)
{
    EXPECT(sim != NULL);
    if (rig.is_symmetric || rig.uses_stream_api)
        EXPECT(API(shunt_team_create)(comm, &rig.team) == SHUNT_OK);
    rig.input = new_buffer(&rig, &rig.memories[0]);
    rig.output = new_buffer(&rig, &rig.memories[1]);
    return rig;
}

/* The team takes its memory with it. */
static void rig_close(const rig_t *rig)
{
    if (rig->team)
        API(shunt_team_destroy)(rig->team);
    for (size_t i = 0; i < COUNT_OF(rig->memories) && !rig->is_symmetric; i++)
        memory_free(rig->memories[i]);
}

static int root(void)
{
    return ranks / 2;
}

static float input_of(int owner, int index)
{
    return (float)(owner + index % PERIOD);
}

/* Unlike a trial's, this costs the same for any number of ranks. */
static float output_at(case_t c, int index)
{
    const int owner = index / c.piece, within = index % c.piece, own = rank * c.piece + within;
    if (reduces(c.collective))
        return (float)ranks *
               (input_of(0, scatters(c.collective) ? own : index) + input_of(ranks - 1, 0) / 2);
    if (c.collective == BCAST)
        return input_of(root(), index);
    return input_of(owner, gathers(c.collective) ? within : own);
}

static void fill_buffers(const rig_t *rig, case_t c)
{
    const size_t bytes = (size_t)ranks * c.piece * sizeof(float);
    float *image = allocate(bytes);
    for (int i = 0; i < ranks * c.piece; i++)
        image[i] = input_of(rank, i);
    copy(rig->input, image, bytes);
    if (c.collective != BCAST || rank != root())
        memset(image, 0xff, bytes);
    copy(rig->output, image, bytes);
    free(image);
}

static void check_output(const rig_t *rig, case_t c)
{
    if (c.collective == REDUCE && rank != root())
        return;
    const int count = scatters(c.collective) ? c.piece : ranks * c.piece;
    float *image = allocate(count * sizeof *image);
    for (int i = 0; i < count; i++)
        image[i] = output_at(c, i);
    check_bytes(rig->output, image, count * sizeof *image, name_of(c.collective), 0);
    free(image);
}

static bool is_rooted(collective_t collective)
{
    return collective == REDUCE || collective == BCAST;
}

/* Each of these two returns the route that the call took. */
static const char *call_mpi(const rig_t *rig, case_t c)
{
    request_t request = {c.collective, rig->input, rig->output, MPI_FLOAT,
                         MPI_SUM,      root(),     .comm = comm};
    const bool is_whole = c.collective == ALLREDUCE || is_rooted(c.collective);
    for (int r = 0; r < ranks; r++) {
        request.received.counts[r] = is_whole ? ranks * c.piece : c.piece;
        request.received.displacements[r] = r * c.piece;
    }
    request.sent = request.received;
    EXPECT(make_call(&request, false) == MPI_SUCCESS);
    return last_route();
}

static const char *call_stream_api(const rig_t *rig, case_t c)
{
    size_t counts[MAX_TEST_RANKS];
    for (int r = 0; r < ranks; r++)
        counts[r] = (size_t)c.piece;
    const shunt_status_t status =
        c.collective == ALLREDUCE
            ? API(shunt_allreduce)(rig->team, rig->input, rig->output, (size_t)ranks * c.piece,
                                   SHUNT_FP32, SHUNT_SUM, NULL, NULL)
            : API(shunt_alltoallv)(rig->team, rig->input, counts, NULL, rig->output, counts, NULL,
                                   SHUNT_FP32, NULL, NULL);
    EXPECT(status == SHUNT_OK && API(shunt_team_synchronize)(rig->team, NULL) == SHUNT_OK);
    return API(shunt_team_route)(rig->team);
}

static const char *call(const rig_t *rig, case_t c)
{
    return rig->uses_stream_api ? call_stream_api(rig, c) : call_mpi(rig, c);
}

/* A kernel's bytes are booked at its end, which can come after its call has returned. */
static sim_link_t read_link(void)
{
    CUDA(cuCtxSynchronize());
    PMPI_Barrier(comm);
    const sim_link_t link = sim->link(device);
    PMPI_Barrier(comm);
    return link;
}

typedef struct {
    const char *route;
    long launches;                    /* This rank's. */
    long most_launches, busiest_link; /* Among all ranks, and both directions. */
} cost_t;

static cost_t cost_of(const rig_t *rig, case_t c)
{
    fill_buffers(rig, c);
    const sim_link_t before = read_link();
    cost_t cost = {.launches = -sim->launches()};
    cost.route = call(rig, c);
    const sim_link_t after = read_link();
    cost.launches += sim->launches();
    long most[] = {cost.launches, after.in - before.in, after.out - before.out};
    PMPI_Allreduce(MPI_IN_PLACE, most, COUNT_OF(most), MPI_LONG, MPI_MAX, comm);
    cost.most_launches = most[0];
    cost.busiest_link = most[1] > most[2] ? most[1] : most[2];
    check_output(rig, c);
    return cost;
}

/* The pieces that the route must put on its busiest link, in one direction. */
static int pieces_needed(collective_t collective, bool uses_switch)
{
    if (collective == ALLREDUCE)
        return uses_switch ? ranks + 1 : 2 * (ranks - 1);
    return uses_switch || is_rooted(collective) ? ranks : ranks - 1;
}

/* Only a rank's own kernel reaches its ordinary memory, but any reaches symmetric memory. */
static bool all_have_work(const rig_t *rig, case_t c)
{
    return !rig->is_symmetric || (c.piece > SMALL_PIECE && !is_rooted(c.collective));
}

/* An exchange has no use for the switch, and nor have a stream call's packets. */
static bool takes_nvls(const rig_t *rig, case_t c)
{
    return nvls_is_forced() && !exchanges(c.collective) &&
           !(rig->uses_stream_api && c.piece == SMALL_PIECE);
}

static void check_case(const rig_t *rig, case_t c)
{
    const bool uses_switch = takes_nvls(rig, c);
    const long needed = (long)sizeof(float) * c.piece * pieces_needed(c.collective, uses_switch);
    const cost_t cost = cost_of(rig, c);
    char what[128];
    snprintf(what, sizeof what, "%s of %d floats a rank, by %s", name_of(c.collective), c.piece,
             cost.route);
    if (strcmp(cost.route, uses_switch ? "nvls" : "peer") != 0)
        FAIL("%s: that is the wrong route", what);
    if (cost.most_launches != 1 || (cost.launches != 1 && all_have_work(rig, c)))
        FAIL("%s: %ld launches here, and at most %ld", what, cost.launches, cost.most_launches);
    if (c.piece > SMALL_PIECE &&
        (cost.busiest_link < needed || (double)cost.busiest_link > allowance * (double)needed))
        FAIL("%s: the busiest link carries %ld bytes, and needs %ld", what, cost.busiest_link,
             needed);
}

/* The first calls set up the team and its routes, which takes kernels of their own. */
static void check_costs(rig_t description)
{
    const rig_t rig = rig_open(description);
    call(&rig, (case_t){ALLREDUCE, large_piece()});
    call(&rig, (case_t){ALLTOALLV, SMALL_PIECE});
    for (collective_t collective = 0; collective < WITHOUT_SCANS; collective++) {
        if (rig.uses_stream_api && collective != ALLREDUCE && collective != ALLTOALLV)
            continue;
        check_case(&rig, (case_t){collective, SMALL_PIECE});
        check_case(&rig, (case_t){collective, large_piece()});
    }
    rig_close(&rig);
}

static void costs_on_ordinary_memory(void)
{
    check_costs((rig_t){0});
}

static void costs_on_symmetric_memory(void)
{
    check_costs((rig_t){.is_symmetric = true});
}

static void costs_of_stream_calls(void)
{
    check_costs((rig_t){.uses_stream_api = true});
}

static void check_default_route(rig_t description, int fewest_for_nvls)
{
    const rig_t rig = rig_open(description);
    const char *route = cost_of(&rig, (case_t){ALLREDUCE, large_piece()}).route;
    if (strcmp(route, ranks >= fewest_for_nvls ? "nvls" : "peer") != 0)
        FAIL("a large Allreduce on %s memory took %s", rig.is_symmetric ? "symmetric" : "ordinary",
             route);
    rig_close(&rig);
}

/* With multicast, and SHUNT_ROUTES not set. */
static void large_sums_take_the_lighter_route(void)
{
    check_default_route((rig_t){0}, 5);
    check_default_route((rig_t){.is_symmetric = true}, 4);
    check_default_route((rig_t){.uses_stream_api = true}, 5);
}

/* Across hosts. Open MPI's MPI_Iallgather takes time in proportion to the ranks. */
static void a_vote_is_one_sum(void)
{
    const rig_t rig = rig_open((rig_t){0});
    const case_t sum = {ALLREDUCE, SMALL_PIECE};
    call(&rig, sum);
    const long rounds = spy()->count(SPY_ROUNDS), allgathers = spy()->count(SPY_GATHERS);
    EXPECT(strcmp(cost_of(&rig, sum).route, "peer") == 0);
    EXPECT(spy()->count(SPY_ROUNDS) == rounds + 1 && spy()->count(SPY_GATHERS) == allgathers);
    rig_close(&rig);
}

const test_t link_tests[] = {
    {"costs_on_ordinary_memory", .run = costs_on_ordinary_memory},
    {"costs_on_symmetric_memory", .run = costs_on_symmetric_memory},
    {"costs_of_stream_calls", .run = costs_of_stream_calls},
    {"large_sums_take_the_lighter_route", large_sums_take_the_lighter_route, .by_name = true},
    {"a_vote_is_one_sum", a_vote_is_one_sum, .by_name = true},
    {0},
};
