/*
 * Measures how much of a transformer layer's communication hides behind its GEMMs:
 *
 *     hidden = 1 - (overlapped - GEMM alone) / (serial - GEMM alone)
 *
 * The differences are taken round by round. Ranks that share a GPU need MPS, and --partition or
 * CUDA_MPS_ACTIVE_THREAD_PERCENTAGE at 100 / ranks. Their "link" is the GPU's own memory, so a
 * budget of SMs holds the communication to an NVLink's rate. See stream/emulation.h
 * for what GPUs of their own would do.
 */
#include "base/util.h"
#include "stream/emulation.h"
#include "stream/timeline.h"

#include <math.h>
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
    "  --emulate 1      times one rank alone on the GPU, with links emulated over PCIe\n"
    "  --traffic SMS    then also moves the links' bytes through its memory, on SMs of their own\n"
    "  --fp64 1         in place of BF16\n"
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

/* A run sweeps these. A new one needs a name below, an option, and a use in options_for(). */
enum { SMS, CHUNKS, PARAMETERS };
static const char *const parameter_names[PARAMETERS] = {[SMS] = "sms", [CHUNKS] = "chunks"};

static list_t sweeps[PARAMETERS];
static int rate = 370, rounds = 8, asked_calls, partitions, tokens = 8192, hidden = 8192;
static int emulates, traffic_sms, is_fp64;
static const char *timeline;

static const option_t options[] = {
    {"--sms", 0, 1024, .list = &sweeps[SMS]},
    {"--chunks", 0, 1024, .list = &sweeps[CHUNKS]},
    {"--rate", 1, 100000, .number = &rate},
    {"--rounds", 0, MAX_ROUNDS, .number = &rounds},
    {"--calls", 0, 1000, .number = &asked_calls},
    {"--partition", 0, 1, .number = &partitions},
    {"--emulate", 0, 1, .number = &emulates},
    {"--traffic", 0, 1024, .number = &traffic_sms},
    {"--fp64", 0, 1, .number = &is_fp64},
    {"--tokens", 1, 1 << 20, .number = &tokens},
    {"--hidden", 1, 1 << 17, .number = &hidden},
    {"--timeline", .text = &timeline},
    {0}, /* The end. */
};

/* ---- Timing the variants of one layer ---- */

typedef enum { GEMM, COMMUNICATION, SERIAL, EAGER, REPLAY, VARIANTS } variant_t;

typedef struct {
    samples_t seconds[VARIANTS];
    double link_bytes;
} timings_t;

#define SAMPLE_SECONDS 0.012

enum { MIN_CALLS = 2, MAX_CALLS = 100, BUDGET_ROUNDS = 3 };

static int calls_per_sample(layer_t *layer)
{
    double seconds = work_time(layer_serial(layer), MIN_CALLS, layer_communication(layer));
    return (int)fmin(fmax(round(SAMPLE_SECONDS / seconds), MIN_CALLS), MAX_CALLS);
}

/*
 * A GPU at its power limit runs faster after light work. So the order changes, and in four rounds
 * each variant follows each other. Every stride visits them all, since their number is prime.
 */
static variant_t variant_at(int round, int turn)
{
    int stride = 1 + round % (VARIANTS - 1);
    return (variant_t)((round + turn * stride) % VARIANTS);
}

/* The heuristic's first choice can be far from the best where ranks share the GPU. */
static void choose_fastest_gemm(layer_t *layer)
{
    int best = 0;
    double least = INFINITY;
    for (int algorithm = 0; on_all_ranks(whole_gemm_choose(layer->whole, algorithm)); algorithm++) {
        double seconds = work_time(layer_gemm(layer), 2 * MIN_CALLS, layer_serial(layer));
        best = seconds < least ? algorithm : best;
        least = fmin(least, seconds);
    }
    whole_gemm_choose(layer->whole, best);
}

static void time_variants(timings_t *timings, layer_t *layer, work_t replay)
{
    const work_t works[VARIANTS] = {
        [GEMM] = layer_gemm(layer),
        [COMMUNICATION] = layer_communication(layer),
        [SERIAL] = layer_serial(layer),
        [EAGER] = layer_overlapped(layer),
        [REPLAY] = replay,
    };
    *timings = (timings_t){.link_bytes = layer_link_bytes(layer)};
    int calls = asked_calls ? asked_calls : calls_per_sample(layer);
    work_time(works[GEMM], 2 * calls, works[COMMUNICATION]); /* The clocks settle under load. */
    for (int round = 0; round < rounds; round++) {
        for (int turn = 0; turn < VARIANTS; turn++) {
            variant_t variant = variant_at(round, turn);
            samples_add(&timings->seconds[variant],
                        work_time(works[variant], calls, works[COMMUNICATION]));
        }
    }
}

static void print_timing_heading(void)
{
    printf(" %12s %12s %12s %12s %12s %5s %10s %10s %12s", "GEMM us", "comm. us", "serial us",
           "eager us", "replay us", "GB/s", "hid. eager", "hid. replay", "replay/eager");
}

static void print_summary(summary_t summary, double scale, int width)
{
    char text[64];
    snprintf(text, sizeof text, "%.0f+-%.0f", scale * summary.median, scale * summary.spread);
    printf(" %*s", width, text);
}

static double median_of(const timings_t *timings, variant_t variant)
{
    return samples_summary(&timings->seconds[variant]).median;
}

/* The spread is that of the exposed time, as a part of what the serial work exposes. */
static summary_t hidden_part(const timings_t *timings, variant_t variant)
{
    const samples_t *seconds = timings->seconds;
    summary_t exposed = samples_difference(&seconds[variant], &seconds[GEMM]);
    double all = samples_difference(&seconds[SERIAL], &seconds[GEMM]).median;
    return (summary_t){1 - exposed.median / all, exposed.spread / fabs(all)};
}

static void print_timings(const timings_t *timings)
{
    const bool has_overlapped = !emulates || emulation_has_seen_copies();
    for (int variant = 0; variant < (has_overlapped ? VARIANTS : EAGER); variant++)
        print_summary(samples_summary(&timings->seconds[variant]), 1e6, 12);
    if (!has_overlapped) {
        printf(" %-68s", "   not overlapped by copy engines");
        return;
    }
    printf(" %5.0f", timings->link_bytes / median_of(timings, COMMUNICATION) / 1e9);
    print_summary(hidden_part(timings, EAGER), 100, 10);
    print_summary(hidden_part(timings, REPLAY), 100, 11);
    printf(" %12.3f", median_of(timings, REPLAY) / median_of(timings, EAGER));
}

static double rate_with(layer_t *layer, int sms)
{
    samples_t seconds = {0};
    work_t communication = layer_communication(layer);
    layer->alone.sms = sms;
    for (int round = 0; round < BUDGET_ROUNDS; round++)
        samples_add(&seconds, work_time(communication, MIN_CALLS, communication));
    return layer_link_bytes(layer) / samples_summary(&seconds).median;
}

/*
 * Returns the number of SMs with which the collective comes nearest to the rate. The rate grows
 * with the SMs, and more than half of them would leave too few for the GEMM.
 */
static int find_budget(layer_t *layer, double bytes_per_second)
{
    int best = 1, most = harness_sms() / 2;
    double reached = 0, least_miss = INFINITY;
    for (int sms = 1; sms <= most && reached < bytes_per_second; sms++) {
        reached = rate_with(layer, sms);
        if (fabs(reached - bytes_per_second) < least_miss) {
            least_miss = fabs(reached - bytes_per_second);
            best = sms;
        }
    }
    return best;
}

/* ---- The sweep over cases and settings ---- */

static shunt_options_t options_for(const int setting[PARAMETERS])
{
    return (shunt_options_t){
        .flags = SHUNT_SYMMETRIC | SHUNT_EQUAL_K,
        .sms = setting[SMS],
        .chunks = setting[CHUNKS],
    };
}

/* Numbers all combinations, with the last parameter fastest. Returns false past the last one. */
static bool setting_at(int number, int setting[PARAMETERS])
{
    for (int parameter = PARAMETERS - 1; parameter >= 0; parameter--) {
        int count =
            sweeps[parameter].count > 0 ? sweeps[parameter].count : 1; /* A lone 0 by default. */
        setting[parameter] = sweeps[parameter].values[number % count];
        number /= count;
    }
    return number == 0;
}

/* A collective moves the same bytes in all its cases, so one search serves them all. */
static int budget_for(layer_t *layer)
{
    static int budgets[COLLECTIVES];
    int *budget = &budgets[layer->kind->collective];
    if (*budget == 0 && rounds > 0 && !emulates)
        *budget = find_budget(layer, 1e9 * rate);
    return *budget;
}

static void print_heading(void)
{
    harness_print_machine();
    printf(": %s, %d tokens, hidden size %d%s\n", is_fp64 ? "FP64" : "BF16", tokens, hidden,
           emulates ? ", emulated links" : "");
    if (rounds > 0)
        printf("medians of %d rounds +- half the interquartile range; hidden in %%\n", rounds);
    printf("%-8s", "case");
    for (int parameter = 0; parameter < PARAMETERS; parameter++)
        printf(" %6s", parameter_names[parameter]);
    if (rounds > 0)
        print_timing_heading();
    printf("\n");
}

static void print_row(const char *name, const int setting[PARAMETERS], const timings_t *timings,
                      bool right)
{
    printf("%-8s", name);
    for (int parameter = 0; parameter < PARAMETERS; parameter++)
        printf(" %6d", setting[parameter]);
    if (rounds > 0)
        print_timings(timings);
    printf("  %s\n", right ? "ok" : "WRONG");
    fflush(stdout); /* A run that is cut short keeps what it has measured. */
}

static void measure(layer_t *layer, timings_t *timings)
{
    if (emulates)
        emulation_begin(layer->saved_exchanged, rounds > 0 ? 1e9 * rate : 0);
    CUgraphExec graph = work_capture(layer_overlapped(layer), 1);
    work_enqueue(layer_serial(layer), 1);
    work_enqueue(work_of_graph(graph), 1);
    harness_drain();
    if (rounds > 0) {
        choose_fastest_gemm(layer);
        time_variants(timings, layer, work_of_graph(graph));
    }
    CUDA(cuGraphExecDestroy(graph));
    if (timeline)
        timeline_record(layer);
    if (emulates)
        emulation_end();
}

/* The checks come first, so they also serve as the warm-up. */
static bool run_setting(layer_t *layer, const int setting[PARAMETERS])
{
    static timings_t timings;
    layer->alone.sms = setting[SMS];
    layer->overlapped = options_for(setting);
    bool right = layer_check(layer, layer_overlapped(layer), "eager");
    CUgraphExec graph = work_capture(layer_overlapped(layer), 1);
    right &= layer_check(layer, work_of_graph(graph), "replayed");
    CUDA(cuGraphExecDestroy(graph));
    if (rounds > 0 || emulates)
        measure(layer, &timings);
    if (rank == 0)
        print_row(layer->kind->name, setting, &timings, right);
    return right;
}

static bool run_case(const layer_case_t *kind)
{
    layer_t *layer = layer_create(kind, tokens, hidden);
    int setting[PARAMETERS];
    bool right = true;
    for (int number = 0; setting_at(number, setting); number++) {
        if (setting[SMS] == 0)
            setting[SMS] = budget_for(layer);
        right &= run_setting(layer, setting);
    }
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
    if (traffic_sms > 0 && (!emulates || traffic_sms % 2 != 0))
        arguments_reject("--traffic needs --emulate and an even number of SMs");
    if (timeline && (count != 1 || rounds == 0 || setting_at(1, (int[PARAMETERS]){0})))
        arguments_reject("--timeline needs one case, one setting and a round");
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
    if (traffic_sms > 0)
        emulation_add_traffic(traffic_sms);
    harness_open(partitions);
    tensors_open(is_fp64 ? SHUNT_FP64 : SHUNT_BF16);
    whole_gemm_is_partitioned = partitions || getenv("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE");
    bool right = run_named(argv, count);
    tensors_close();
    harness_close();
    return right ? EXIT_SUCCESS : EXIT_FAILURE;
}
