/* shunt selftest: checks every available route, and prints what a bug report needs. */
#include "cli/job.h"
#include "cli/preload.h"
#include "cli/trial.h"
#include "config/settings.h"

#include <string.h>

static const char help[] =
    "Usage: mpiexec -n RANKS shunt selftest [OPTION...]\n"
    "Checks every available route against known answers. Give each rank a GPU if you can.\n\n"
    "  -r, --routes LIST    " ROUTES_HELP " (all)\n"
    "  -s, --max-size SIZE  of the one largest call, which should exceed the heap (72M)\n";

/* The first is the smallest call, the second has odd blocks, and the third fills a whole grid. */
static const size_t usual_sizes[] = {1, 20011, 2 * MIB + 4444};

typedef struct {
    selection_t routes;
    size_t largest;
} selftest_options_t;

typedef struct {
    int taken, wrong;
    int fallbacks;               /* Calls that the route supports, but that went to the MPI. */
    const char *fallback_reason; /* Why the latest of them did. */
} tally_t;

static selftest_options_t read_options(int argc, char **argv)
{
    static const struct option table[] = {{"routes", required_argument, .val = 'r'},
                                          {"max-size", required_argument, .val = 's'},
                                          {"help", .val = 'h'},
                                          {0}};
    selftest_options_t options = {select_all(USE_AUTO), 72 * MIB};
    for (int letter; (letter = options_next(argc, argv, table, help)) != OPTIONS_END;) {
        if (letter == 'r')
            options.routes = option_names("--routes", optarg, route_option_name, USE_AUTO);
        else
            options.largest = option_size("--max-size", optarg);
    }
    options_expect_end(argc, argv);
    return options;
}

static bool is_unsupported(route_option_t asked, collective_t collective)
{
    const collective_info_t *info = &collectives[collective];
    const bool is_scan = collective == SCAN || collective == EXSCAN;
    return (asked == USE_NVLS && info->flows == FLOW_PER_PAIR) || (asked != USE_PEER && is_scan) ||
           (asked != USE_PEER && settings()->deterministic && info->reduces);
}

static bool check_call(tally_t *tally, route_option_t asked, collective_t collective,
                       workload_t *workload, size_t bytes)
{
    bytes = workload_resize(workload, bytes);
    trial_t trial = trial_run(collective, workload, asked, 0);
    tally->taken += trial.is_taken;
    tally->wrong += !trial.is_right;
    if (!trial.is_taken && !is_unsupported(asked, collective)) {
        tally->fallbacks++;
        tally->fallback_reason = trial.reason;
    }
    if (!trial.is_right && this_job.rank == 0)
        printf("%-10s WRONG: %s of %zu bytes of %s in %s memory\n", trial.route,
               collectives[collective].name, bytes, type_name(workload->type),
               allocator_name(workload->allocator));
    return trial.is_taken;
}

/* Only a reduction's kernel depends on the type, so the others are checked with floats alone. */
static void check_collectives(tally_t *tally, route_option_t asked, workload_t *workload)
{
    for (collective_t collective = 0; collective < COLLECTIVE_COUNT; collective++) {
        bool goes_on = workload->type == TYPE_FLOAT || collectives[collective].reduces;
        for (size_t i = 0; i < COUNT_OF(usual_sizes) && goes_on; i++)
            goes_on = check_call(tally, asked, collective, workload,
                                 min_size(usual_sizes[i], workload->capacity));
    }
}

/* Pool memory goes through the heap, so a call larger than the heap takes several phases. */
static void check_largest(tally_t *tally, route_option_t asked, size_t largest)
{
    workload_t workload = workload_create(FROM_POOL, largest);
    workload_fill(&workload, TYPE_FLOAT);
    check_call(tally, asked, ALLREDUCE, &workload, largest);
    workload_destroy(&workload);
}

static tally_t check_route(route_option_t asked, workload_t workloads[], size_t largest)
{
    tally_t tally = {.fallback_reason = ""};
    for (int i = 0; i < ALLOCATOR_COUNT * TYPE_COUNT && (i == 0 || tally.taken > 0); i++) {
        workload_fill(&workloads[i / TYPE_COUNT], i % TYPE_COUNT);
        check_collectives(&tally, asked, &workloads[i / TYPE_COUNT]);
    }
    if (tally.taken > 0)
        check_largest(&tally, asked, largest);
    return tally;
}

/* Returns why the route cannot run in this job, or NULL if it should. */
static const char *why_unavailable(route_option_t asked, const tally_t *tally)
{
    static availability_t here;
    if (asked == USE_MPI)
        return NULL;
    here = machine_check_route((route_id_t)asked, this_job.visible_gpus);
    if (!job_all(!here.cure))
        return here.cure ? here.detail.chars : "another rank lacks it";
    if (asked == USE_NVLS && (this_job.gpus < this_job.ranks || this_job.ranks == 1))
        return "it needs two ranks or more, each with a GPU of its own";
    bool is_apart = this_job.hosts > 1 ||
                    strcmp(tally->fallback_reason, reason_name(REASON_SEVERAL_HOSTS)) == 0;
    return is_apart && asked != USE_NCCL ? "the ranks are not in one NVLink domain" : NULL;
}

/* Collective. Returns true if the route has passed, or cannot be expected to run here. */
static bool print_verdict(route_option_t asked, const tally_t *tally)
{
    const char *unavailable = tally->taken == 0 ? why_unavailable(asked, tally) : NULL;
    text_t line = {0};
    if (tally->wrong > 0)
        text_add(&line, "FAILED: %d wrong results", tally->wrong);
    else if (tally->taken > 0 && tally->fallbacks > 0)
        text_add(&line, "FAILED: %d calls fell back: %s", tally->fallbacks, tally->fallback_reason);
    else if (tally->taken > 0)
        text_add(&line, "passed: %d calls", tally->taken);
    else if (unavailable)
        text_add(&line, "not available: %s", unavailable);
    else
        text_add(&line, "FAILED: it should be available, but took no call: %s",
                 tally->fallback_reason);
    if (this_job.rank == 0)
        printf("%-10s %s\n", route_option_name(asked), line.chars);
    fflush(stdout);
    return tally->wrong == 0 && (tally->taken > 0 ? tally->fallbacks == 0 : unavailable != NULL);
}

static void print_heading(void)
{
    text_t job = {0};
    job_describe(&job);
    machine_print();
    printf("Job        %s\n\n", job.chars);
    print_settings(false);
    printf("\n");
    fflush(stdout);
}

static bool selftest(const selftest_options_t *options)
{
    workload_t workloads[ALLOCATOR_COUNT];
    size_t capacity = min_size(usual_sizes[COUNT_OF(usual_sizes) - 1], options->largest);
    for (allocator_t allocator = 0; allocator < ALLOCATOR_COUNT; allocator++) {
        workloads[allocator] = workload_create(allocator, capacity);
        workloads[allocator].is_strided = true;
    }
    bool has_passed = true, has_run = false;
    for (int i = 0; i < options->routes.count; i++) {
        route_option_t asked = options->routes.indices[i];
        tally_t tally = check_route(asked, workloads, options->largest);
        has_passed &= print_verdict(asked, &tally);
        has_run |= tally.taken > 0 && (asked != USE_MPI || options->routes.count == 1);
    }
    for (allocator_t allocator = 0; allocator < ALLOCATOR_COUNT; allocator++)
        workload_destroy(&workloads[allocator]);
    if (this_job.rank == 0)
        printf("\nThe self-test %s.\n", !has_passed ? "FAILED"
                                        : has_run   ? "passed"
                                                    : "FAILED: no route offloads here");
    return has_passed && has_run;
}

int selftest_main(int argc, char **argv)
{
    selftest_options_t options = read_options(argc, argv);
    /* If a link loses signals, the test should fail within a minute and not seem to hang. */
    set_variable("SHUNT_BARRIER_TIMEOUT", "20s", false);
    preload_self(argv);
    job_start();
    if (this_job.rank == 0)
        print_heading();
    return job_end(selftest(&options));
}
