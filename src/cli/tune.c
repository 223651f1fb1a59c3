/* shunt tune: finds the fastest kernel settings and routes, and writes them as a config file. */
#include "cli/crossover.h"
#include "cli/job.h"
#include "cli/markup.h"
#include "cli/preload.h"
#include "cli/trial.h"
#include "config/setting_table.h"

#include <assert.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

static_assert((int)USE_MPI == (int)CONTENDER_MPI, "contenders are numbered like route options");

// clang-format off
static const char help[] =
    "Usage: mpiexec -n RANKS shunt tune [OPTION...]\n"
    "Measures which route is fastest at each size, with the ranks and GPUs of your jobs, and\n"
    "writes a config file for that many ranks. Defaults are in brackets.\n\n"
    SWEEP_HELP("64-64M", "15ms")
    "  -r, --routes LIST       " ROUTES_HELP " (all)\n"
    "  -o, --output FILE       the config file, or - for standard output (shunt-tuned.conf)\n"
    "  -f, --force             replace the file if it exists\n";
// clang-format on

/* Below this size a call's time is mostly latency, and says little about larger calls. */
#define LARGE_CALL (4 * MIB)

/* A value wins only if it takes less than this part of the time, so that noise picks none. */
#define CLEAR_GAIN 0.97

/* Each refinement bisects the interval of sizes in which a crossover lies. */
enum { REFINEMENTS = 4 };

/* The settings that say how kernels are launched. They hold for all collectives and sizes. */
typedef enum { BLOCKS_PER_SM, LOCKSTEP_BLOCKS, MOVER, KERNEL_SETTINGS } kernel_setting_t;

static const struct {
    const char *name;
    size_t preset;
    int count;
    size_t values[5];
} candidates[KERNEL_SETTINGS] = {
    [BLOCKS_PER_SM] = {"blocks_per_multiprocessor", 2, 2, {1, 2}},
    [LOCKSTEP_BLOCKS] = {"lockstep_blocks", 32, 4, {8, 16, 24, 32}},
    [MOVER] = {"mover",
               MOVER_AUTO,
               5,
               {MOVER_PLAIN, MOVER_BULK, MOVER_CLUSTER_2, MOVER_CLUSTER_4, MOVER_CLUSTER_8}},
};

typedef struct {
    sweep_t sweep;
    const char *path;
    bool may_replace;
    workload_t workload;
    size_t configured[KERNEL_SETTINGS]; /* What the user's settings say. */
    size_t values[KERNEL_SETTINGS];     /* What the library uses now. */
    bool is_tuned[KERNEL_SETTINGS];
    policy_t policies[COLLECTIVE_COUNT];
    bool is_wrong, has_offloaded;
} tuning_t;

static void read_options(tuning_t *tuning, int argc, char **argv)
{
    static const struct option options[] = {
        SWEEP_OPTIONS, {"output", required_argument, .val = 'o'}, {"force", .val = 'f'}, {0}};
    *tuning = (tuning_t){
        .sweep = {.routes = select_all(CONTENDERS), .size_list = "64-64M", .seconds = 0.015},
        .path = "shunt-tuned.conf",
    };
    for (int letter; (letter = options_next(argc, argv, options, help)) != OPTIONS_END;) {
        sweep_take_option(&tuning->sweep, letter, USE_AUTO);
        tuning->path = letter == 'o' ? optarg : tuning->path;
        tuning->may_replace |= letter == 'f';
    }
    options_expect_end(argc, argv);
    sweep_finish(&tuning->sweep);
}

/* `done` is from 0 to 1. Launchers often hide the terminal, and then each stage gets one line. */
static void show_progress(double done, const char *stage)
{
    static const char full[] = "##############################";
    static const char *last_stage;
    const int width = sizeof full - 1;
    bool redraws = isatty(STDERR_FILENO);
    if (this_job.rank != 0 || (!redraws && stage == last_stage))
        return;
    last_stage = stage;
    fprintf(stderr, "[%-*.*s] %3.0f%% %-*s%c", width, (int)(done * width), full, done * 100,
            redraws ? 20 : 0, stage, redraws && done < 1 ? '\r' : '\n');
}

/* ---- The kernel settings ---- */

static void print_setting(text_t *text, kernel_setting_t setting, size_t value)
{
    if (setting == MOVER)
        text_add(text, "%s = %s", candidates[setting].name, mover_names[value]);
    else
        text_add(text, "%s = %zu", candidates[setting].name, value);
}

static void apply(tuning_t *tuning, kernel_setting_t setting, size_t value)
{
    size_t *values = tuning->values;
    values[setting] = value;
    library.set_shapes(values[BLOCKS_PER_SM], values[LOCKSTEP_BLOCKS], (int)values[MOVER]);
}

/*
 * Returns the time of a large Allreduce, or 0 if the route does not take it. For the mover it adds
 * the time of an Allgather, since the cluster movers can only copy.
 */
static double time_with(tuning_t *tuning, route_option_t route, kernel_setting_t setting,
                        size_t value)
{
    static const collective_t timed[] = {ALLREDUCE, ALLGATHER};
    double seconds = 0;
    apply(tuning, setting, value);
    for (int i = 0; i < (setting == MOVER ? 2 : 1); i++) {
        trial_t trial = trial_run(timed[i], &tuning->workload, route, tuning->sweep.seconds);
        if (!trial.is_right && this_job.rank == 0) {
            text_t text = {0};
            print_setting(&text, setting, value);
            complain("%s by %s with %s is WRONG", collectives[timed[i]].name, trial.route,
                     text.chars);
        }
        tuning->is_wrong |= !trial.is_right;
        if (!trial.is_taken)
            return 0;
        seconds += trial.seconds;
    }
    return seconds;
}

/* The baseline is timed both first and last, since the first trial also warms the GPUs up. */
static void tune_setting(tuning_t *tuning, route_option_t route, kernel_setting_t setting)
{
    if (tuning->is_tuned[setting] || !(selection_mask(&tuning->sweep.routes) >> route & 1))
        return;
    size_t baseline = setting == MOVER ? MOVER_AUTO : tuning->configured[setting], best = baseline;
    double first = time_with(tuning, route, setting, baseline), least = first;
    if (first == 0) {
        apply(tuning, setting, tuning->configured[setting]);
        return;
    }
    for (int i = 0; i < candidates[setting].count; i++) {
        size_t value = candidates[setting].values[i];
        double seconds = value == baseline ? 0 : time_with(tuning, route, setting, value);
        if (seconds > 0 && seconds < least) {
            least = seconds;
            best = value;
        }
    }
    bool is_clear = least < CLEAR_GAIN * fmin(first, time_with(tuning, route, setting, baseline));
    /* In an MPI call auto means plain, so such a win is noise. It would slow stream calls down. */
    bool is_noise = setting == MOVER && best == MOVER_PLAIN;
    apply(tuning, setting, is_clear && !is_noise ? best : baseline);
    tuning->is_tuned[setting] = true;
}

/* The values that win stay in force, so that the routes are compared at their best. */
static void tune_kernels(tuning_t *tuning)
{
    tuning->configured[BLOCKS_PER_SM] = settings()->blocks_per_multiprocessor;
    tuning->configured[LOCKSTEP_BLOCKS] = settings()->lockstep_blocks;
    tuning->configured[MOVER] = settings()->mover;
    memcpy(tuning->values, tuning->configured, sizeof tuning->values);
    if (tuning->sweep.largest < LARGE_CALL)
        return;
    workload_resize(&tuning->workload, tuning->sweep.largest);
    /* The kernels of nvls wait for each other, and so do peer's unless they work on mappings. */
    if (this_job.gpus > 1) {
        tune_setting(tuning, USE_NVLS, LOCKSTEP_BLOCKS);
        tune_setting(tuning, USE_PEER, LOCKSTEP_BLOCKS);
        if (this_job.hosts == 1)
            tune_setting(tuning, USE_PEER, BLOCKS_PER_SM);
    }
    /* The movers are compared on peer, since multicast moves always use the plain one. */
    if (job_all(this_job.device.major >= HOPPER_MAJOR))
        tune_setting(tuning, USE_PEER, MOVER);
}

/* ---- The routes ---- */

/* Times the contenders in the mask, and adds a point if the size is new and any of them has run. */
static void measure_size(tuning_t *tuning, collective_t collective, size_t bytes,
                         unsigned contenders, curve_t *curve)
{
    point_t point = {.bytes = workload_resize(&tuning->workload, bytes)};
    for (int i = 0; i < curve->count; i++)
        contenders = curve->points[i].bytes == point.bytes ? 0 : contenders;
    bool has_time = false;
    for (route_option_t route = 0; route <= USE_MPI && curve->count < MAX_POINTS; route++) {
        if (!(contenders >> route & 1))
            continue;
        trial_t trial = trial_run(collective, &tuning->workload, route, tuning->sweep.seconds);
        if (!trial.is_right && this_job.rank == 0)
            complain("%s of %zu bytes by %s is WRONG", collectives[collective].name, point.bytes,
                     trial.route);
        point.seconds[route] = trial.seconds;
        has_time |= trial.is_taken;
        tuning->is_wrong |= !trial.is_right;
        tuning->has_offloaded |= trial.is_taken && route != USE_MPI;
    }
    if (has_time)
        curve_insert(curve, &point);
}

/* Slow routes would take most of the time at large sizes, so those that cannot win are dropped. */
static unsigned survivors(const curve_t *curve, unsigned contenders)
{
    const point_t *last = &curve->points[curve->count - 1];
    for (int contender = 0; contender < CONTENDERS; contender++) {
        if (last->seconds[contender] == 0 ||
            (last->bytes >= LARGE_CALL && curve_shows_hopeless(curve, contender)))
            contenders &= ~(1U << contender);
    }
    return contenders;
}

static void measure_all_sizes(tuning_t *tuning, int index, curve_t *curve)
{
    const sweep_t *sweep = &tuning->sweep;
    collective_t collective = sweep->collectives.indices[index];
    unsigned contenders = selection_mask(&sweep->routes);
    for (int i = 0; i < sweep->sizes.count && contenders; i++) {
        show_progress((index + (double)i / sweep->sizes.count) / sweep->collectives.count,
                      collectives[collective].name);
        measure_size(tuning, collective, sweep->sizes.bytes[i], contenders, curve);
        contenders = curve->count > 0 ? survivors(curve, contenders) : 0;
    }
}

/* The loop runs downwards, so that a new point does not shift the points that are still to come. */
static void refine(tuning_t *tuning, collective_t collective, curve_t *curve)
{
    int chosen[MAX_POINTS];
    curve_choose(curve, chosen);
    for (int i = curve->count - 1; i > 0; i--) {
        double product = (double)curve->points[i - 1].bytes * (double)curve->points[i].bytes;
        /* Each rank's block stays a multiple of a cache line, as it is at the usual sizes. */
        size_t middle = round_down((size_t)sqrt(product), CACHE_LINE * (size_t)this_job.ranks);
        if (chosen[i] != chosen[i - 1] && middle > curve->points[i - 1].bytes)
            measure_size(tuning, collective, middle, 1U << chosen[i] | 1U << chosen[i - 1], curve);
    }
}

static void tune_collective(tuning_t *tuning, int index)
{
    collective_t collective = tuning->sweep.collectives.indices[index];
    bool has_common_size = collectives[collective].has_common_size;
    curve_t curve = {0};
    measure_all_sizes(tuning, index, &curve);
    for (int round = 0; round < REFINEMENTS && has_common_size; round++)
        refine(tuning, collective, &curve);
    if (curve.count > 0)
        tuning->policies[collective] =
            has_common_size ? curve_policy(&curve) : curve_policy_for_all_sizes(&curve);
}

/* ---- The config file ---- */

/* A default that stays is written as a comment, so that joined files do not set it twice. */
static void write_kernel_settings(FILE *out, const tuning_t *tuning)
{
    const char *heading = "\n[general]\n";
    for (kernel_setting_t setting = 0; setting < KERNEL_SETTINGS; setting++) {
        if (!tuning->is_tuned[setting])
            continue;
        size_t value = tuning->values[setting];
        bool stays = value == candidates[setting].preset && value == tuning->configured[setting];
        text_t line = {0};
        print_setting(&line, setting, value);
        fprintf(out, "%s%s%s\n", heading, stays ? "#" : "", line.chars);
        heading = "";
    }
}

static void write_section(FILE *out, collective_t collective, const policy_t *policy)
{
    text_t text = {0};
    text_add(&text, "\n[");
    scope_print(&text, &(scope_t){collective, this_job.ranks, this_job.ranks});
    text_add(&text, "]\n");
    if (collectives[collective].has_common_size) {
        text_add(&text, "min_size = ");
        text_add_size(&text, policy->min_size);
        text_add(&text, "\n");
    }
    text_add(&text, "routes = ");
    route_table_print(&text, &policy->routes);
    fprintf(out, "%s\n", text.chars);
}

static void write_config(FILE *out, const void *subject)
{
    const tuning_t *tuning = subject;
    text_t machine = {0};
    job_describe(&machine);
    fprintf(out, "# Measured by shunt tune %s on %s memory, with\n# ", PACKAGE_VERSION,
            allocator_name(tuning->sweep.allocator));
    write_comment_text(out, machine.chars);
    fprintf(out, "\nversion = %d\n", CONFIG_VERSION);
    write_kernel_settings(out, tuning);
    for (collective_t collective = 0; collective < COLLECTIVE_COUNT; collective++) {
        if (tuning->policies[collective].routes.count > 0)
            write_section(out, collective, &tuning->policies[collective]);
    }
}

/*
 * The trials ignore vote_min_size, but a program's calls obey it. The file does not set it, since
 * it would then apply to jobs of every size.
 */
static void warn_of_unvoted_sizes(const tuning_t *tuning)
{
    size_t least = SIZE_MAX;
    for (collective_t collective = 0; collective < COLLECTIVE_COUNT; collective++) {
        const policy_t *policy = &tuning->policies[collective];
        if (collectives[collective].has_common_size && policy->routes.count > 0 &&
            policy->routes.bands[0].order.routes[0] != ROUTE_MPI)
            least = min_size(least, policy->min_size);
    }
    if (this_job.hosts > 1 && least < settings()->vote_min_size)
        complain("warning: across hosts, calls below vote_min_size go to the MPI whatever the file "
                 "says; set it to %zu for all of the file to count",
                 least);
}

static bool save(const tuning_t *tuning)
{
    if (tuning->is_wrong || !tuning->has_offloaded) {
        complain("no file was written, since %s; 'shunt selftest' says more",
                 tuning->is_wrong ? "a result was wrong" : "no call was offloaded");
        return false;
    }
    if (!output_save(tuning->path, tuning->may_replace, write_config, tuning))
        return false;
    warn_of_unvoted_sizes(tuning);
    if (!output_is_standard(tuning->path))
        printf("Wrote %s. To use it, name it in SHUNT_CONFIG, or add it to "
               "~/.config/shunt/shunt.conf.\n",
               tuning->path);
    return true;
}

static bool tune(tuning_t *tuning)
{
    tuning->workload = workload_create(tuning->sweep.allocator, tuning->sweep.largest);
    workload_fill(&tuning->workload, TYPE_FLOAT);
    tune_kernels(tuning);
    for (int i = 0; i < tuning->sweep.collectives.count; i++)
        tune_collective(tuning, i);
    show_progress(1, "done");
    workload_destroy(&tuning->workload);
    return this_job.rank != 0 || save(tuning);
}

static bool can_begin(const tuning_t *tuning)
{
    if (settings()->verify)
        complain("turn verify off first: it adds the MPI's time to that of every other route");
    return !settings()->verify && output_is_possible(tuning->path, tuning->may_replace);
}

int tune_main(int argc, char **argv)
{
    tuning_t tuning;
    read_options(&tuning, argc, argv);
    preload_self(argv);
    job_start();
    bool can = job_all(this_job.rank != 0 || can_begin(&tuning));
    return job_end(can && tune(&tuning));
}
