/*
 * Random calls against values that the host works out: any collective, type, operation, count,
 * offset, kind of memory and sub-communicator, with ranks that lag. Some are repeated with other
 * data, and calls of every other kind, with derived datatypes, come in between. TEST_CALLS says how
 * many, and TEST_SEED which. The memory in use must not grow with their number.
 */
#include "staged.h"
#include "tests/sim/machine.h"
#include "trial.h"

#include <malloc.h>
#include <stdio.h>

enum { TEAMS = 4, DRAWS_PER_TEAM = 70, SIDES = 2 };

#define LARGEST_BYTES (3 * MIB) /* More than a heap of 2 MiB. */
#define ARENA_BYTES (2 * LARGEST_BYTES + MIB)

/* The kinds of memory, and two more sizes of cudaMalloc's: within one block, and beyond the budget.
 */
enum { SMALL = MEMORY_KINDS, BIG, PLACES };

enum { MOST_SMALL_COUNT = 1 << 10 };

/* One stream of numbers is the same on all ranks, and one is each rank's own. */
typedef struct {
    uint64_t shared, own;
    MPI_Comm teams[TEAMS];
    memory_t arenas[SIDES][PLACES];
    int rarity; /* What takes milliseconds is this many times rarer, so that a long run is fast. */
    long offloaded, by_host_slots;
} dice_t;

/* Of up to three parts, each with its ranks in a random order. */
static void split_anew(dice_t *dice, MPI_Comm *team)
{
    int parts = 1 + roll(&dice->shared, 3);
    MPI_Comm_split(comm, roll(&dice->own, parts), roll(&dice->own, ranks), team);
}

static void choose_operation(dice_t *dice, trial_t *trial)
{
    int type_count = 0, operation_count = 0;
    while (types[type_count].name)
        type_count++;
    while (operations[operation_count].name)
        operation_count++;
    do {
        trial->type = &types[roll(&dice->shared, type_count)];
        trial->operation = &operations[roll(&dice->shared, operation_count)];
    } while (trial->type->handle == MPI_DATATYPE_NULL ||
             !(trial->type->groups & trial->operation->group));
}

static bool rarely(const dice_t *dice, uint64_t *stream, int odds)
{
    return roll(stream, odds * dice->rarity) == 0;
}

static int choose_count(dice_t *dice, const trial_t *trial, bool is_large)
{
    int most = is_large ? (int)(LARGEST_BYTES / ranks / trial->type->extent)
                        : MOST_SMALL_COUNT >> roll(&dice->shared, 11);
    return 1 + roll(&dice->shared, most);
}

static int device_place(uint64_t *stream, bool is_large)
{
    static const int places[] = {DEVICE, POOL, MANAGED, VMM, BIG, SMALL};
    return places[roll(stream, (int)COUNT_OF(places) - is_large)];
}

static int host_place(dice_t *dice)
{
    return roll(&dice->own, 2) ? PAGEABLE : PINNED;
}

/* Returns whether all ranks' buffers are sure to be on a device. */
static bool choose_places(dice_t *dice, bool is_large, int places[SIDES])
{
    const int lot = roll(&dice->shared, 20), common = device_place(&dice->shared, is_large);
    for (int side = 0; side < SIDES; side++) {
        const int own = device_place(&dice->own, is_large);
        if (lot < 12)
            places[side] = lot < 4 ? DEVICE : common;
        else if (lot < 19) /* From 17 on, one of each rank's buffers is on the host. */
            places[side] = lot == 17 + side ? host_place(dice) : own;
        else
            places[side] = roll(&dice->own, 4) == 0 ? host_place(dice) : own;
    }
    return lot < 17;
}

static bool choose_memory(dice_t *dice, trial_t *trial, bool is_large)
{
    int places[SIDES];
    const bool is_on_device = choose_places(dice, is_large, places);
    size_t unit = roll(&dice->shared, 2) ? 16 : (size_t)trial->type->first.bytes;
    trial->input_kind = dice->arenas[0][places[0]].kind;
    trial->output_kind = dice->arenas[1][places[1]].kind;
    trial->input_shift = unit * (size_t)roll(&dice->own, 16);
    trial->output_shift = unit * (size_t)roll(&dice->own, 16);
    if (!rarely(dice, &dice->own, 100)) { /* Or else both are allocated for this one call. */
        trial->input_arena = dice->arenas[0][places[0]].bytes;
        trial->output_arena = dice->arenas[1][places[1]].bytes;
    }
    return is_on_device;
}

static bool should_be_offloaded(const trial_t *trial)
{
    return is_offloaded(expect_collective(*trial->comm, trial->collective, trial->type->handle,
                                          trial->operation->handle, "")
                            .route);
}

/*
 * The MPI's own faults are not under test. MPICH 4.0 has no 16-bit floats, mishandles some calls in
 * place, and ignores the displacement in an Allgatherv of one rank.
 */
static void spare_the_mpi(trial_t *trial)
{
    const field_t *field = &trial->type->first;
    if (mpi_may_differ(trial->type, trial->operation) ||
        (field->number >= FLOAT && field->bytes == 2)) {
        trial->type = type_of(MPI_INT8_T);
        trial->operation = &operations[0];
    }
    int size;
    MPI_Comm_size(*trial->comm, &size);
    trial->in_place = false;
    trial->scattered &= size > 1;
}

static void make_call_of(dice_t *dice, trial_t trial, bool is_certain)
{
    trial.delay_us = rarely(dice, &dice->own, 50) ? (unsigned)roll(&dice->own, 2000) : 0;
    /* A sender that got eight calls ahead would rightly go to the MPI. */
    static int rooted_calls;
    if ((trial.collective == BCAST || trial.collective == REDUCE || scans(trial.collective)) &&
        ++rooted_calls % 7 == 0)
        PMPI_Barrier(comm);
    EXPECT(trial_try(trial) == MPI_SUCCESS);
    if (is_certain && !is_offloaded(last_route()))
        FAIL("%s of %s took route %s (%s)", name_of(trial.collective), trial.type->name,
             last_route(), last_reason());
    dice->offloaded += is_offloaded(last_route());
    dice->by_host_slots += took_route("peer", HOST_SLOTS);
}

/* Returns how often it has made the call. A repeated call replays what its first has set up. */
static int make_random_call(dice_t *dice, int most)
{
    trial_t trial = {roll(&dice->shared, COLLECTIVES), .seed = scramble(dice->shared)};
    trial.comm = &dice->teams[roll(&dice->shared, TEAMS)];
    trial.uneven = roll(&dice->shared, 2);
    trial.in_place = roll(&dice->shared, 3) == 0;
    trial.scattered = roll(&dice->own, 2);
    choose_operation(dice, &trial);
    const bool is_large = rarely(dice, &dice->shared, 150);
    const bool is_certain = choose_memory(dice, &trial, is_large) && should_be_offloaded(&trial);
    if (!is_certain)
        spare_the_mpi(&trial);
    trial.count = choose_count(dice, &trial, is_large);
    const int lot = roll(&dice->shared, 200), calls = lot == 0 && !is_large ? 40 : lot < 30 ? 3 : 1;
    for (; (int)trial.repetition < calls && (int)trial.repetition < most; trial.repetition++)
        make_call_of(dice, trial, is_certain);
    return (int)trial.repetition;
}

static void make_random_calls(dice_t *dice, int calls)
{
    for (int draws = 1; calls > 0; draws++) {
        calls -= make_random_call(dice, calls);
        if (rarely(dice, &dice->shared, 20))
            random_blocking_collective(scramble(dice->shared));
        if (rarely(dice, &dice->shared, 10))
            (roll(&dice->shared, 2) ? staged_random_collective
                                    : staged_random_messages)(scramble(dice->shared));
        if (draws % (DRAWS_PER_TEAM * dice->rarity) == 0) {
            MPI_Comm *team = &dice->teams[1 + roll(&dice->shared, TEAMS - 1)];
            MPI_Comm_free(team);
            split_anew(dice, team);
        }
    }
}

/* The big arena holds both sides. A small one has room for any small call, with its gaps. */
static void open_arenas(dice_t *dice)
{
    const size_t small = (size_t)ranks * (2 * MOST_SMALL_COUNT + 3) * 16 + KIB;
    size_t total;
    CUDA(cuDeviceTotalMem(&total, device));
    for (int side = 0; side < SIDES; side++) {
        CUdeviceptr address;
        for (kind_t kind = 0; kind < MEMORY_KINDS; kind++)
            dice->arenas[side][kind] = memory_new(kind, ARENA_BYTES);
        CUDA(cuMemAlloc(&address, small));
        dice->arenas[side][SMALL] = (memory_t){(char *)address, small, DEVICE};
    }
    dice->arenas[0][BIG] = dice->arenas[1][BIG] = memory_new(DEVICE, total / 60);
    dice->arenas[1][BIG].bytes += ARENA_BYTES;
}

static void close_arenas(dice_t *dice)
{
    for (int i = 0; i < SIDES * BIG; i++)
        memory_free(dice->arenas[i % SIDES][i / SIDES]);
    memory_free(dice->arenas[0][BIG]);
}

typedef struct {
    long host, gpu, descriptors;
} usage_t;

static usage_t measure_usage(int calls)
{
    size_t free_bytes, total_bytes;
    MPI_Barrier(comm);
    CUDA(cuMemGetInfo(&free_bytes, &total_bytes));
    MPI_Barrier(comm);
    struct mallinfo2 heap = mallinfo2();
    usage_t usage = {(long)(heap.uordblks + heap.hblkhd), (long)(total_bytes - free_bytes),
                     open_descriptors()};
    if (rank == 0)
        fprintf(stderr, "after %d calls: %ld bytes on the host, %ld on the GPU, %ld descriptors\n",
                calls, usage.host, usage.gpu, usage.descriptors);
    return usage;
}

/* The slack is for what is bounded but comes and goes: idle heaps, mappings, the MPI's pools. */
static void expect_flat(usage_t early, usage_t late)
{
    if (late.host - early.host > (long)(4 * MIB) ||
        late.gpu - early.gpu > (long)(64 * MIB) * ranks ||
        late.descriptors - early.descriptors > 16L * ranks)
        FAIL("the host's memory grew by %ld bytes, the GPU's by %ld, and the descriptors by %ld",
             late.host - early.host, late.gpu - early.gpu, late.descriptors - early.descriptors);
}

static void random_calls(void)
{
    int calls = sim_option("TEST_CALLS", 600), seed = sim_option("TEST_SEED", 1);
    dice_t dice = {scramble((uint64_t)seed), scramble((uint64_t)seed << 32 | (uint64_t)rank),
                   .teams = {comm}, .rarity = 1 + calls / 100000};
    for (int i = 1; i < TEAMS; i++)
        split_anew(&dice, &dice.teams[i]);
    open_arenas(&dice);

    make_random_calls(&dice, calls / 4);
    usage_t early = measure_usage(calls / 4);
    make_random_calls(&dice, calls - calls / 4);
    expect_flat(early, measure_usage(calls));
    EXPECT(dice.offloaded > calls / 4);
    EXPECT(dice.by_host_slots > 0 || !fits_host_slots(comm, MPI_BYTE, MPI_OP_NULL, 1));

    close_arenas(&dice);
    for (int i = 1; i < TEAMS; i++)
        MPI_Comm_free(&dice.teams[i]);
}

const test_t differential_tests[] = {
    {"random_calls", .run = random_calls},
    {0},
};
