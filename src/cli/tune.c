/* shunt tune: finds where one route overtakes another, and writes that as a config file. */
#include "base/util.h"
#include "cli/commands.h"
#include "cli/crossover.h"
#include "cli/escape.h"
#include "cli/fail.h"
#include "cli/job.h"
#include "cli/meter.h"
#include "cli/output.h"
#include "cli/preload.h"
#include "cli/shapes.h"
#include "cli/sweep.h"
#include "cli/trial.h"
#include "config/setting_table.h"
#include "config/settings.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>

static_assert((int)WAY_MPI == (int)CONTENDER_MPI, "a contender is a way");

static const char help[] =
    "Usage: mpiexec -n RANKS shunt tune [OPTION...]\n"
    "Measures which route is fastest at each size, with the ranks and GPUs of your jobs, and\n"
    "writes a config file for that many ranks. Defaults are in brackets.\n\n" SWEEP_HELP(
        "64-64M", "15ms") "  -r, --routes LIST       nvls, peer, nccl, mpi (all)\n"
                          "  -o, --output FILE       the config file, or - for standard output "
                          "(shunt-tuned.conf)\n"
                          "  -f, --force             replace the file if it exists\n";

/* Each halves the ratio between the two sizes that a crossover lies between. */
enum { REFINEMENTS = 4 };

typedef struct {
    sweep_t sweep;
    const char *path;
    bool may_replace;
    workload_t workload;
    shapes_t shapes;
    policy_t policies[COLLECTIVE_COUNT];
    bool is_wrong, has_offloaded;
} tuning_t;

static void read_options(tuning_t *tuning, int argc, char **argv)
{
    static const struct option options[] = {
        SWEEP_OPTIONS, {"output", required_argument, .val = 'o'}, {"force", .val = 'f'}, {0}};
    *tuning = (tuning_t){
        .sweep = {.ways = chosen_all(CONTENDERS), .size_list = "64-64M", .seconds = 0.015},
        .path = "shunt-tuned.conf",
    };
    for (int letter; (letter = options_next(argc, argv, options, help)) != OPTIONS_END;) {
        sweep_take_option(&tuning->sweep, letter, CONTENDERS);
        tuning->path = letter == 'o' ? optarg : tuning->path;
        tuning->may_replace |= letter == 'f';
    }
    options_expect_end(argc, argv);
    sweep_finish(&tuning->sweep);
}

/* Adds a point for the contenders in a mask, unless none of them runs or the size is not new. */
static void measure(tuning_t *tuning, collective_t collective, size_t bytes, unsigned contenders,
                    curve_t *curve)
{
    point_t point = {.bytes = workload_resize(&tuning->workload, bytes)};
    for (int i = 0; i < curve->count; i++)
        contenders = curve->points[i].bytes == point.bytes ? 0 : contenders;
    bool has_time = false;
    for (way_t way = 0; way <= WAY_MPI && curve->count < MAX_POINTS; way++) {
        if (!(contenders >> way & 1))
            continue;
        trial_t trial = trial_run(collective, &tuning->workload, way, tuning->sweep.seconds);
        if (!trial.is_right && this_job.rank == 0)
            complain("%s of %zu bytes by %s is WRONG", collective_name(collective), point.bytes,
                     trial.route);
        point.seconds[way] = trial.seconds;
        has_time |= trial.is_taken;
        tuning->is_wrong |= !trial.is_right;
        tuning->has_offloaded |= trial.is_taken && way != WAY_MPI;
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
            (last->bytes >= TELLING_SIZE && curve_shows_hopeless(curve, contender)))
            contenders &= ~(1U << contender);
    }
    return contenders;
}

static void survey(tuning_t *tuning, int index, curve_t *curve)
{
    const sweep_t *sweep = &tuning->sweep;
    collective_t collective = sweep->collectives.indices[index];
    unsigned contenders = 0;
    for (int i = 0; i < sweep->ways.count; i++)
        contenders |= 1U << sweep->ways.indices[i];
    for (int i = 0; i < sweep->sizes.count && contenders; i++) {
        meter_show((index + (double)i / sweep->sizes.count) / sweep->collectives.count,
                   collective_name(collective));
        measure(tuning, collective, sweep->sizes.bytes[i], contenders, curve);
        contenders = curve->count > 0 ? survivors(curve, contenders) : 0;
    }
}

/* From the top, so that a new point does not move those that are still to be looked at. */
static void refine(tuning_t *tuning, collective_t collective, curve_t *curve)
{
    int chosen[MAX_POINTS];
    curve_choose(curve, chosen);
    for (int i = curve->count - 1; i > 0; i--) {
        double product = (double)curve->points[i - 1].bytes * (double)curve->points[i].bytes;
        /* Shares stay multiples of a cache line, like those of the usual sizes. */
        size_t middle = round_down((size_t)sqrt(product), CACHE_LINE * (size_t)this_job.ranks);
        if (chosen[i] != chosen[i - 1] && middle > curve->points[i - 1].bytes)
            measure(tuning, collective, middle, 1U << chosen[i] | 1U << chosen[i - 1], curve);
    }
}

static void tune_collective(tuning_t *tuning, int index)
{
    collective_t collective = tuning->sweep.collectives.indices[index];
    bool has_sizes = collective_has_common_size(collective);
    curve_t curve = {0};
    survey(tuning, index, &curve);
    for (int round = 0; round < REFINEMENTS && has_sizes; round++)
        refine(tuning, collective, &curve);
    if (curve.count > 0)
        tuning->policies[collective] =
            has_sizes ? curve_policy(&curve) : curve_policy_for_all_sizes(&curve);
}

static void write_section(FILE *out, collective_t collective, const policy_t *policy)
{
    text_t text = {0};
    text_add(&text, "\n[");
    scope_print(&text, &(scope_t){collective, this_job.ranks, this_job.ranks});
    text_add(&text, "]\n");
    if (collective_has_common_size(collective)) {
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
    escape_for_line(out, machine.chars);
    fprintf(out, "\nversion = %d\n", CONFIG_VERSION);
    shapes_write(out, &tuning->shapes);
    for (collective_t collective = 0; collective < COLLECTIVE_COUNT; collective++) {
        if (tuning->policies[collective].routes.count > 0)
            write_section(out, collective, &tuning->policies[collective]);
    }
}

/* A forced route is voted on at every size. The setting holds for all numbers of ranks. */
static void warn_of_unvoted_sizes(const tuning_t *tuning)
{
    size_t least = SIZE_MAX;
    for (collective_t collective = 0; collective < COLLECTIVE_COUNT; collective++) {
        const policy_t *policy = &tuning->policies[collective];
        if (collective_has_common_size(collective) && policy->routes.count > 0 &&
            policy->routes.bands[0].order.routes[0] != ROUTE_MPI)
            least = min_size(least, policy->min_size);
    }
    if (this_job.hosts > 1 && least < settings()->vote_min_size)
        complain("warning: across hosts, calls below vote_min_size go to the MPI whatever the file "
                 "says; set it to %zu for all of the file to count",
                 least);
}

/* On rank 0. */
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
    tuning->workload = workload_create(tuning->sweep.allocator, sweep_largest(&tuning->sweep));
    workload_fill(&tuning->workload, TYPE_FLOAT);
    tuning->shapes = shapes_tune(&tuning->sweep, &tuning->workload);
    tuning->is_wrong = tuning->shapes.is_wrong;
    for (int i = 0; i < tuning->sweep.collectives.count; i++)
        tune_collective(tuning, i);
    meter_show(1, "done");
    workload_destroy(&tuning->workload);
    return this_job.rank != 0 || save(tuning);
}

/* On rank 0. */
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
    return job_end(can && tune(&tuning) ? EXIT_SUCCESS : EXIT_FAILURE);
}
