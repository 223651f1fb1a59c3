/* shunt selftest: every available route against known answers, in a form for a bug report. */
#include "base/util.h"
#include "cli/commands.h"
#include "cli/diagnosis.h"
#include "cli/fail.h"
#include "cli/job.h"
#include "cli/listing.h"
#include "cli/machine.h"
#include "cli/options.h"
#include "cli/preload.h"
#include "cli/trial.h"
#include "config/settings.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char help[] =
    "Usage: mpiexec -n RANKS shunt selftest [OPTION...]\n"
    "Checks every available route against known answers. Give each rank a GPU if you can.\n\n"
    "  -r, --routes LIST    nvls, peer, nccl, mpi (all)\n"
    "  -s, --max-size SIZE  of the one largest call, which should exceed the heap (72M)\n";

/* The least, one whose shares are odd, and one that takes every block of a kernel. */
static const size_t usual_sizes[] = {1, 20011, 2 * MIB + 4444};

typedef struct {
    chosen_t ways;
    size_t largest;
} request_t;

typedef struct {
    int taken, wrong;
    int refused;         /* Calls that the route has, but that fell back, */
    const char *refusal; /* and why the latest did. */
} score_t;

static request_t read_options(int argc, char **argv)
{
    static const struct option options[] = {{"routes", required_argument, .val = 'r'},
                                            {"max-size", required_argument, .val = 's'},
                                            {"help", .val = 'h'},
                                            {0}};
    request_t request = {chosen_all(WAY_AUTO), 72 * MIB};
    for (int letter; (letter = options_next(argc, argv, options, help)) != OPTIONS_END;) {
        if (letter == 'r')
            request.ways = option_names("--routes", optarg, way_name, WAY_AUTO);
        else
            request.largest = option_size("--max-size", optarg);
    }
    options_expect_end(argc, argv);
    return request;
}

static bool is_beyond(way_t way, collective_t collective)
{
    pattern_t pattern = collective_pattern(collective);
    return (way == WAY_NVLS && pattern == PATTERN_ALLTOALL) ||
           (way != WAY_PEER && settings()->deterministic && pattern_reduces(pattern));
}

static bool check_call(score_t *score, way_t way, collective_t collective, workload_t *workload,
                       size_t bytes)
{
    bytes = workload_resize(workload, bytes);
    trial_t trial = trial_run(collective, workload, way, 0);
    score->taken += trial.is_taken;
    score->wrong += !trial.is_right;
    if (!trial.is_taken && !is_beyond(way, collective)) {
        score->refused++;
        score->refusal = trial.reason;
    }
    if (!trial.is_right && this_job.rank == 0)
        printf("%-10s WRONG: %s of %zu bytes of %s in %s memory\n", trial.route,
               collective_name(collective), bytes, type_name(workload->type),
               allocator_name(workload->allocator));
    return trial.is_taken;
}

/* Only a reduction's kernel depends on the type. */
static void check_collectives(score_t *score, way_t way, workload_t *workload)
{
    for (collective_t collective = 0; collective < COLLECTIVE_COUNT; collective++) {
        bool is_due =
            workload->type == TYPE_FLOAT || pattern_reduces(collective_pattern(collective));
        for (size_t i = 0; i < COUNT_OF(usual_sizes) && is_due; i++)
            is_due = check_call(score, way, collective, workload,
                                min_size(usual_sizes[i], workload->capacity));
    }
}

/* Pool memory goes through the heap, and this much of it in several windows. */
static void check_largest(score_t *score, way_t way, size_t largest)
{
    workload_t workload = workload_create(FROM_POOL, largest);
    workload_fill(&workload, TYPE_FLOAT);
    check_call(score, way, ALLREDUCE, &workload, largest);
    workload_destroy(&workload);
}

static score_t check_way(way_t way, workload_t workloads[], size_t largest)
{
    score_t score = {.refusal = ""};
    for (int i = 0; i < ALLOCATOR_COUNT * TYPE_COUNT && (i == 0 || score.taken > 0); i++) {
        workload_fill(&workloads[i / TYPE_COUNT], i % TYPE_COUNT);
        check_collectives(&score, way, &workloads[i / TYPE_COUNT]);
    }
    if (score.taken > 0)
        check_largest(&score, way, largest);
    return score;
}

/* Why a route need not run in this job, or NULL if it must. */
static const char *excuse_for(way_t way, diagnosis_t *diagnosis, const score_t *score)
{
    if (way == WAY_MPI)
        return NULL;
    *diagnosis = diagnose((route_id_t)way, this_job.visible_gpus);
    if (!job_all(diagnosis->is_available))
        return diagnosis->is_available ? "another rank lacks it" : diagnosis->detail;
    if (way == WAY_NVLS && (this_job.gpus < this_job.ranks || this_job.ranks == 1))
        return "it needs two ranks or more, each with a GPU of its own";
    bool is_apart =
        this_job.hosts > 1 || strcmp(score->refusal, reason_name(REASON_SEVERAL_HOSTS)) == 0;
    return is_apart && way != WAY_NCCL ? "the ranks are not in one NVLink domain" : NULL;
}

/* Returns whether the route has passed or is excused. */
static bool judge(way_t way, const score_t *score)
{
    diagnosis_t diagnosis;
    const char *excuse = score->taken == 0 ? excuse_for(way, &diagnosis, score) : NULL;
    text_t line = {0};
    if (score->wrong > 0)
        text_add(&line, "FAILED: %d wrong results", score->wrong);
    else if (score->taken > 0 && score->refused > 0)
        text_add(&line, "FAILED: %d calls fell back: %s", score->refused, score->refusal);
    else if (score->taken > 0)
        text_add(&line, "passed: %d calls", score->taken);
    else if (excuse)
        text_add(&line, "not available: %s", excuse);
    else
        text_add(&line, "FAILED: it should be available, but took no call: %s", score->refusal);
    if (this_job.rank == 0)
        printf("%-10s %s\n", way_name(way), line.chars);
    fflush(stdout);
    return score->wrong == 0 && (score->taken > 0 ? score->refused == 0 : excuse != NULL);
}

static void print_heading(void)
{
    text_t job = {0};
    job_describe(&job);
    machine_print();
    printf("Job        %s\n\n", job.chars);
    listing_print_changes();
    printf("\n");
    fflush(stdout);
}

static bool selftest(const request_t *request)
{
    workload_t workloads[ALLOCATOR_COUNT];
    size_t capacity = min_size(usual_sizes[COUNT_OF(usual_sizes) - 1], request->largest);
    for (allocator_t allocator = 0; allocator < ALLOCATOR_COUNT; allocator++)
        workloads[allocator] = workload_create(allocator, capacity);
    bool has_passed = true, has_run = false;
    for (int i = 0; i < request->ways.count; i++) {
        way_t way = request->ways.indices[i];
        score_t score = check_way(way, workloads, request->largest);
        has_passed &= judge(way, &score);
        has_run |= score.taken > 0 && (way != WAY_MPI || request->ways.count == 1);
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
    request_t request = read_options(argc, argv);
    /* A link that loses signals is to show as an error within the minute, not as a hang. */
    if (setenv("SHUNT_BARRIER_TIMEOUT", "20s", false) != 0)
        die("cannot set SHUNT_BARRIER_TIMEOUT: %s", strerror(errno));
    preload_self(argv);
    job_start();
    if (this_job.rank == 0)
        print_heading();
    return job_end(selftest(&request) ? EXIT_SUCCESS : EXIT_FAILURE);
}
