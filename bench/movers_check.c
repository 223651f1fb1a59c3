/*
 * Runs random batches with every mover, and compares every byte of the area that holds their
 * buffers, with the guards between them. Copies must match the host's, and sums the plain kernel's.
 */
#include "movers.h"

#include <stdio.h>
#include <string.h>

#define AREA_BYTES (128 * MIB)
#define LAP_BYTES (48 * MIB) /* More than all the stages of a GPU hold. */

enum { GUARD_BYTES = 64, MOST_MOVES = BATCH_MOVES + 4, TRIALS = 24 };

/* With a budget of a few SMs, every stage is still filled several times. */
enum { BRIEF_DIVISOR = 8 };

typedef struct {
    size_t bytes;
    int sources, destinations;
    size_t offsets[MOST_SOURCES + MOST_DESTINATIONS]; /* In the area. */
} trial_move_t;

typedef struct {
    way_t way;
    size_t element_bytes;
    size_t used; /* Of the area. */
    int move_count;
    trial_move_t moves[MOST_MOVES];
} trial_t;

/* The area before a trial, as it should be afterwards, and as it is. */
static unsigned char *initial, *expected, *actual;

static size_t divisor; /* Every size is divided by this. */

static size_t below(size_t limit)
{
    return rig_random() % limit;
}

/* Each buffer starts `skew` bytes past a vector, or anywhere if they are to disagree. */
static trial_move_t *add_move(trial_t *trial, size_t bytes, int sources, int destinations,
                              bool agree)
{
    trial_move_t *move = &trial->moves[trial->move_count++];
    size_t unit = sources == 1 ? 1 : trial->element_bytes;
    size_t skew = round_down(below(VECTOR_BYTES), below(8) ? unit : 1);
    *move = (trial_move_t){round_down(bytes, unit), sources, destinations, {0}};
    for (int i = 0; i < sources + destinations; i++) {
        move->offsets[i] = round_up(trial->used, VECTOR_BYTES) + GUARD_BYTES +
                           (agree ? skew : below(VECTOR_BYTES));
        trial->used = move->offsets[i] + move->bytes + GUARD_BYTES;
    }
    require(trial->used <= AREA_BYTES, "a trial is too large");
    return move;
}

/* Sizes of every magnitude. Some reductions are in place, and some have copies beside them. */
static void add_random_moves(trial_t *trial, bool agree)
{
    size_t count = 1 + below(MOST_MOVES), largest = 4 * MIB / divisor / count;
    for (size_t i = 0; i < count; i++) {
        size_t bytes = below(1 + (largest >> (below(2) ? 0 : below(18))));
        int sources = trial->way.kernel == KERNEL_COPY_U8 ? 1 : 1 + (int)below(MOST_SOURCES);
        trial_move_t *move =
            add_move(trial, bytes, sources, 1 + (int)below(MOST_DESTINATIONS), agree || below(2));
        if (sources > 1 && below(2))
            move->offsets[sources] = move->offsets[below((size_t)sources)];
    }
}

/* Returns the barrier of a team of one rank. Its state lies behind the area. */
static barrier_t lone_barrier(void)
{
    CUdeviceptr state = rig.arena + AREA_BYTES;
    return (barrier_t){.own = state,
                       .first = state,
                       .timeout_ns = SECOND,
                       .alarm = (uintptr_t)&rig.host_words[1],
                       .ranks = 1};
}

static void set_broken(bool is_broken)
{
    MUST(MemsetD8Async, lone_barrier().own + offsetof(barrier_state_t, broken), is_broken,
         sizeof(uint64_t), rig.stream);
    rig.host_words[1] = 0;
}

static void enqueue(const trial_t *trial, way_t way, uint64_t area, launch_completion_t ending)
{
    launch_t launch;
    barrier_t barrier = lone_barrier();
    way_begin(way, &barrier, &launch);
    for (int m = 0; m < trial->move_count; m++) {
        const trial_move_t *move = &trial->moves[m];
        uint64_t addresses[COUNT_OF(move->offsets)];
        for (size_t i = 0; i < COUNT_OF(addresses); i++)
            addresses[i] = area + move->offsets[i];
        launch_add(&launch, move->bytes, addresses, move->sources, move->destinations);
    }
    require(launch_end(&launch, &ending) == SHUNT_OK, "a launch failed");
}

/* With `replayed`, the trial runs as the second launch of a graph. */
static void run(const trial_t *trial, way_t way, bool replayed, unsigned char *result)
{
    const launch_completion_t ending = {.syncs = SYNC_PAIRWISE};
    CUgraphExec graph = NULL;
    if (replayed) {
        capture_begin();
        enqueue(trial, way, rig.arena, ending);
        graph = capture_end();
        RIG_MUST(GraphLaunch, graph, rig.stream);
    }
    MUST(MemcpyAsync, rig.arena, (uintptr_t)initial, trial->used, rig.stream);
    if (replayed)
        RIG_MUST(GraphLaunch, graph, rig.stream);
    else
        enqueue(trial, way, rig.arena, ending);
    MUST(MemcpyAsync, (uintptr_t)result, rig.arena, trial->used, rig.stream);
    MUST(StreamSynchronize, rig.stream);
    if (replayed)
        RIG_MUST(GraphExecDestroy, graph);
}

static void predict(const trial_t *trial)
{
    if (trial->way.kernel == KERNEL_COPY_U8)
        memcpy(expected, initial, trial->used);
    else
        run(trial, (way_t){trial->way.kernel, MOVER_PLAIN, 0}, false, expected);
    for (int m = 0; m < trial->move_count; m++) {
        const trial_move_t *move = &trial->moves[m];
        for (int i = 1; move->sources == 1 && i <= move->destinations; i++)
            memcpy(expected + move->offsets[i], initial + move->offsets[0], move->bytes);
    }
}

static void compare(const trial_t *trial, const unsigned char *wanted)
{
    if (memcmp(actual, wanted, trial->used) == 0)
        return;
    size_t at = 0;
    while (at < trial->used - 1 && actual[at] == wanted[at])
        at++;
    fprintf(stderr, "%s, %s, %u SMs, %d moves: byte %zu is %#x, not %#x\n",
            kernel_name(trial->way.kernel), mover_names[trial->way.mover], trial->way.sms,
            trial->move_count, at, actual[at], wanted[at]);
    require(false, "a result is wrong");
}

static void check_trial(const trial_t *trial, bool replayed)
{
    predict(trial);
    run(trial, trial->way, replayed, actual);
    compare(trial, expected);
}

static void check_random_batches(trial_t empty)
{
    static const unsigned budgets[] = {1, 2, 3, 8, 13, 0};
    for (unsigned i = 0; i < TRIALS; i++) {
        trial_t trial = empty;
        trial.way.sms = budgets[i % COUNT_OF(budgets)] * mover_cluster_size(trial.way.mover);
        add_random_moves(&trial, below(4));
        check_trial(&trial, below(2));
    }
}

static trial_t one_move(trial_t trial, size_t bytes, int destinations)
{
    int sources = trial.way.kernel == KERNEL_COPY_U8 ? 1 : 2;
    add_move(&trial, bytes / (size_t)sources, sources, destinations, true);
    return trial;
}

static void check_whole_gpu(trial_t empty)
{
    trial_t trial = one_move(empty, LAP_BYTES / divisor + 77, 1);
    check_trial(&trial, false);
}

/*
 * Stores to the host are slow, so a flag that did not wait for them would arrive before the last.
 */
static void check_flag(trial_t empty)
{
    trial_t trial = one_move(empty, MIB / divisor, 3);
    const trial_move_t *move = &trial.moves[0];
    const size_t last = move->offsets[move->sources + 2] + move->bytes - GUARD_BYTES;
    predict(&trial);
    memcpy(actual, initial, trial.used);
    rig.host_words[0] = 0;
    enqueue(&trial, trial.way, (uintptr_t)actual,
            (launch_completion_t){.flag = (uintptr_t)rig.host_words, .flag_value = 1});
    rig_await(rig.host_words);
    require(memcmp(actual + last, expected + last, GUARD_BYTES) == 0, "the flag came too early");
    compare(&trial, expected);
    MUST(StreamSynchronize, rig.stream);
}

static void check_broken_barrier(trial_t empty)
{
    trial_t trial = one_move(empty, MIB + 5, 2);
    set_broken(true);
    run(&trial, trial.way, false, actual);
    compare(&trial, initial);
    require(rig.host_words[1] != 0, "a broken barrier raised no alarm");
    set_broken(false);
}

static void check_way(const char *name, kernel_t kernel, size_t element_bytes, mover_t mover)
{
    const trial_t empty = {.way = {kernel, mover, 0}, .element_bytes = element_bytes};
    if (!way_exists(empty.way)) {
        printf("skip %s_%s\n", name, mover_names[mover]);
        return;
    }
    check_random_batches(empty);
    check_whole_gpu(empty);
    check_flag(empty);
    check_broken_barrier(empty);
    printf("ok %s_%s\n", name, mover_names[mover]);
}

void check_movers(bool is_brief)
{
    divisor = is_brief ? BRIEF_DIVISOR : 1;
    initial = rig_host_memory(AREA_BYTES);
    expected = rig_host_memory(AREA_BYTES);
    actual = rig_host_memory(AREA_BYTES);
    set_broken(false);

    rig_fill(initial, AREA_BYTES, false);
    for (mover_t mover = MOVER_AUTO; mover < MOVER_COUNT; mover++)
        check_way("copy", KERNEL_COPY_U8, 1, mover);
    rig_fill(initial, AREA_BYTES, true);
    check_way("sum_bf16", KERNEL_SUM_BF16, 2, MOVER_AUTO);
    check_way("sum_bf16", KERNEL_SUM_BF16, 2, MOVER_BULK);
    check_way("sum_f16", KERNEL_SUM_F16, 2, MOVER_BULK);
    check_way("sum_f32", KERNEL_SUM_F32, 4, MOVER_BULK);
    check_way("sum_f64", KERNEL_SUM_F64, 8, MOVER_BULK);
}
