/*
 * Measures how much of a transformer layer's communication hides behind its GEMMs:
 *
 *     hidden = 1 - (overlapped - GEMM alone) / (serial - GEMM alone)
 *
 * The differences are taken round by round. Ranks that share a GPU need MPS, and --partition or
 * CUDA_MPS_ACTIVE_THREAD_PERCENTAGE at 100 / ranks. Their "link" is the GPU's own memory, so a
 * budget of SMs holds the communication to an NVLink's rate.
 */
#include "arguments.h"
#include "base/util.h"
#include "stream/contest.h"
#include "stream/timeline.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char usage[] =
    "usage: mpiexec -n RANKS overlap [OPTION...] [CASE...]\n"
    "  --sms N,...      SMs for communication; 0, the default, finds those nearest to the rate\n"
    "  --rate GB/S      of a rank's link in one direction (370)\n"
    "  --chunks N,...   for each rank's shard; 0, the default, leaves it to Shunt\n"
    "  --rounds N       samples of each variant (8); 0 only checks the results\n"
    "  --calls N        in a sample; 0, the default, fills about 12 ms\n"
    "  --partition 1    gives ranks that share a GPU under MPS disjoint SMs, as green contexts\n"
    "  --tokens N       (8192)\n"
    "  --hidden N       (8192)\n"
    "  --timeline FILE  also draws the kernels of one case and setting as SVG; needs CUPTI\n"
    "The cases are ag-qkv, ag-mlp, rs-proj, rs-mlp, ar-proj, ar-mlp and bulk; all by default.";

static const layer_case_t cases[] = {
    {"ag-qkv", ALLGATHER, .width = 3},
    {"ag-mlp", ALLGATHER, .width = 4},
    {"rs-proj", REDUCE_SCATTER, .width = 1},
    {"rs-mlp", REDUCE_SCATTER, .width = 4},
    {"ar-proj", ALLREDUCE, .width = 1},
    {"ar-mlp", ALLREDUCE, .width = 4},
    /* The backward pass gathers the MLP's input again, beside the GEMM for its gradient. */
    {"bulk", ALLGATHER, .width = 4, .is_bulk = true},
};

/* The settings that a run sweeps. Each needs a name below, an option, and a use in options_for().
 */
enum { SMS, CHUNKS, KNOBS };
static const char *const knob_names[KNOBS] = {[SMS] = "sms", [CHUNKS] = "chunks"};

static list_t sweeps[KNOBS];
static int rate = 370, rounds = 8, calls, partitions, tokens = 8192, hidden = 8192;
static const char *timeline;

static const option_t options[] = {
    {"--sms", 0, 1024, .list = &sweeps[SMS]},    {"--chunks", 0, 1024, .list = &sweeps[CHUNKS]},
    {"--rate", 1, 100000, .number = &rate},      {"--rounds", 0, MAX_ROUNDS, .number = &rounds},
    {"--calls", 0, 1000, .number = &calls},      {"--partition", 0, 1, .number = &partitions},
    {"--tokens", 1, 1 << 20, .number = &tokens}, {"--hidden", 1, 1 << 17, .number = &hidden},
    {"--timeline", .text = &timeline},           {0}, /* The end. */
};

static shunt_options_t options_for(const int setting[KNOBS])
{
    return (shunt_options_t){
        .flags = SHUNT_SYMMETRIC | SHUNT_EQUAL_K,
        .sms = setting[SMS],
        .chunks = setting[CHUNKS],
    };
}

/* Counts through all combinations, the last knob fastest. False once `number` is past the end. */
static bool setting_at(int number, int setting[KNOBS])
{
    for (int knob = KNOBS - 1; knob >= 0; knob--) {
        int count = sweeps[knob].count > 0 ? sweeps[knob].count : 1; /* A lone 0 by default. */
        setting[knob] = sweeps[knob].values[number % count];
        number /= count;
    }
    return number == 0;
}

/* A collective moves the same bytes in all its cases, so one search serves them all. */
static int budget_for(layer_t *layer)
{
    static int budgets[COLLECTIVES];
    int *budget = &budgets[layer->kind->collective];
    if (*budget == 0 && rounds > 0)
        *budget = contest_find_budget(layer, 1e9 * rate);
    return *budget;
}

static void print_heading(void)
{
    rig_print_machine();
    printf(": BF16, %d tokens, hidden size %d\n", tokens, hidden);
    if (rounds > 0)
        printf("medians of %d rounds +- half the interquartile range; hidden in %%\n", rounds);
    printf("%-8s", "case");
    for (int knob = 0; knob < KNOBS; knob++)
        printf(" %6s", knob_names[knob]);
    if (rounds > 0)
        contest_print_heading();
    printf("\n");
}

static void print_row(const char *name, const int setting[KNOBS], const contest_t *contest,
                      bool right)
{
    printf("%-8s", name);
    for (int knob = 0; knob < KNOBS; knob++)
        printf(" %6d", setting[knob]);
    if (rounds > 0)
        contest_print(contest);
    printf("  %s\n", right ? "ok" : "WRONG");
    fflush(stdout); /* A run that is cut short keeps what it has measured. */
}

/* The checks come first, and so are the warm-up too. */
static bool run_setting(layer_t *layer, const int setting[KNOBS])
{
    static contest_t contest;
    layer->alone.sms = setting[SMS];
    layer->overlapped = options_for(setting);
    bool right = layer_check(layer, layer_overlapped(layer), "eager");
    CUgraphExec graph = work_capture(layer_overlapped(layer), 1);
    right &= layer_check(layer, work_of_graph(graph), "replayed");
    if (rounds > 0)
        contest_run(&contest, layer, work_of_graph(graph), rounds, calls);
    if (rank == 0)
        print_row(layer->kind->name, setting, &contest, right);
    CUDA(cuGraphExecDestroy(graph));
    return right;
}

static bool run_case(const layer_case_t *kind)
{
    layer_t *layer = layer_create(kind, tokens, hidden);
    int setting[KNOBS];
    bool right = true;
    if (rounds > 0)
        contest_tune_gemm(layer);
    for (int number = 0; setting_at(number, setting); number++) {
        if (setting[SMS] == 0)
            setting[SMS] = budget_for(layer);
        right &= run_setting(layer, setting);
    }
    if (timeline)
        timeline_record(layer);
    layer_destroy(layer);
    return right;
}

static const layer_case_t *case_named(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        if (strcmp(cases[i].name, name) == 0)
            return &cases[i];
    }
    arguments_reject("there is no case '%s'\n%s", name, usage);
}

static void check_arguments(char **names, int count)
{
    for (int i = 0; i < count; i++)
        case_named(names[i]);
    if (ranks < 2)
        arguments_reject("one rank has no communication to hide; start 2 or more");
    if (tokens % ranks != 0 || hidden % ranks != 0)
        arguments_reject("--tokens and --hidden must be multiples of the %d ranks", ranks);
    if (timeline && (count != 1 || setting_at(1, (int[KNOBS]){0})))
        arguments_reject("--timeline needs one case and one setting");
}

static bool run_named(char **names, int count)
{
    bool right = true;
    if (rank == 0)
        print_heading();
    for (int i = 0; i < (count ? count : (int)COUNT_OF(cases)); i++)
        right &= run_case(count ? case_named(names[i]) : &cases[i]);
    return right;
}

int main(int argc, char **argv)
{
    bench_start(&argc, &argv);
    int count = arguments_parse(argc, argv, options, usage);
    check_arguments(argv, count);
    if (timeline)
        timeline_open(timeline);
    rig_open(partitions);
    tensors_open();
    bool right = run_named(argv, count);
    tensors_close();
    rig_close();
    return right ? EXIT_SUCCESS : EXIT_FAILURE;
}
