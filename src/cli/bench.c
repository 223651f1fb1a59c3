/* shunt bench: times blocking collectives on device buffers, and checks their results. */
#include "base/util.h"
#include "cli/commands.h"
#include "cli/fail.h"
#include "cli/job.h"
#include "cli/plot.h"
#include "cli/preload.h"
#include "cli/sweep.h"
#include "config/settings.h"
#include "pmpi/awareness.h"

#include <stdlib.h>

static const char help[] =
    "Usage: mpiexec -n RANKS shunt bench [OPTION...]\n"
    "Times collectives on device buffers, and checks every result. Defaults are in "
    "brackets.\n\n" SWEEP_HELP(
        "1K-64M",
        "30ms") "  -t, --types LIST        float, double, int32, int64 or all (float)\n"
                "  -r, --routes LIST       auto, nvls, peer, nccl, mpi or all (auto,mpi)\n"
                "      --plain             time the MPI alone, without loading Shunt\n"
                "      --link-rate GB/S    one way from a GPU to the others, for the limit on "
                "several GPUs\n"
                "      --csv FILE          also write the results as CSV,\n"
                "      --json FILE         as JSON,\n"
                "      --plot FILE         or as an SVG plot; the file - takes the place of the "
                "table\n"
                "      --title TEXT        for the plot and the JSON\n";

static const struct {
    int letter;
    writer_t *write;
} forms[] = {{'C', results_write_csv}, {'J', results_write_json}, {'P', plot_write}};

typedef struct {
    sweep_t sweep;
    chosen_t types;
    bool is_plain, prints_table;
    double link_rate;
    const char *title, *paths[COUNT_OF(forms)];
} request_t;

static void take_option(request_t *request, int letter)
{
    sweep_take_option(&request->sweep, letter, WAY_COUNT);
    request->is_plain |= letter == 'N';
    if (letter == 't')
        request->types = option_names("--types", optarg, type_name, TYPE_COUNT);
    else if (letter == 'L')
        request->link_rate = option_positive("--link-rate", optarg) * 1e9;
    else if (letter == 'I')
        request->title = optarg;
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        if (letter != forms[i].letter)
            continue;
        if (output_is_standard(optarg) && !request->prints_table)
            die_of_usage("only one of --csv, --json and --plot can go to standard output");
        request->paths[i] = optarg;
        request->prints_table &= !output_is_standard(optarg);
    }
}

static void read_options(request_t *request, int argc, char **argv)
{
    static const struct option options[] = {
        SWEEP_OPTIONS,
        {"types", required_argument, .val = 't'},
        {"plain", .val = 'N'},
        {"link-rate", required_argument, .val = 'L'},
        {"csv", required_argument, .val = 'C'},
        {"json", required_argument, .val = 'J'},
        {"plot", required_argument, .val = 'P'},
        {"title", required_argument, .val = 'I'},
        {0},
    };
    *request = (request_t){.sweep = {.size_list = "1K-64M", .seconds = 0.03},
                           .types = {1, {TYPE_FLOAT}},
                           .prints_table = true,
                           .title = "Time of a blocking collective (lower is better)"};
    for (int letter; (letter = options_next(argc, argv, options, help)) != OPTIONS_END;)
        take_option(request, letter);
    options_expect_end(argc, argv);
    sweep_t *sweep = &request->sweep;
    sweep_finish(sweep);
    if (request->is_plain && (sweep->ways.count > 0 || sweep->allocator == FROM_SYMMETRIC))
        die_of_usage("--plain has no Shunt, and so no --routes and no symmetric memory");
    if (sweep->ways.count == 0)
        sweep->ways =
            request->is_plain ? (chosen_t){1, {WAY_MPI}} : (chosen_t){2, {WAY_AUTO, WAY_MPI}};
}

/* On rank 0. */
static bool can_begin(const request_t *request)
{
    if (request->is_plain && !mpi_is_cuda_aware()) {
        complain("--plain needs a CUDA-aware MPI, and this one does not say that it is; if it is, "
                 "set SHUNT_MPI_CUDA_AWARE=yes, and if not, use --routes mpi");
        return false;
    }
    if (!request->is_plain && settings()->verify)
        complain("warning: verify is on, so each offloaded call's time includes the MPI's");
    bool can = true;
    for (size_t i = 0; i < COUNT_OF(forms); i++)
        can &= !request->paths[i] || output_is_possible(request->paths[i], true);
    return can;
}

/* The ways take turns at each size, so that they meet the same noise. */
static bool measure_series(const request_t *request, collective_t collective, workload_t *workload,
                           results_t *results)
{
    const sweep_t *sweep = &request->sweep;
    bool is_right = true, is_dropped[WAY_COUNT] = {0};
    for (int i = 0; i < sweep->sizes.count * sweep->ways.count; i++) {
        way_t way = sweep->ways.indices[i % sweep->ways.count];
        if (is_dropped[way])
            continue;
        size_t bytes = workload_resize(workload, sweep->sizes.bytes[i / sweep->ways.count]);
        trial_t trial = trial_run(collective, workload, way, sweep->seconds);
        is_right &= trial.is_right;
        is_dropped[way] = !trial.is_taken;
        if (this_job.rank != 0)
            continue;
        if (!trial.is_taken) {
            complain("%s does not take %s of %s here: %s%s", way_name(way),
                     collective_name(collective), type_name(workload->type), trial.reason,
                     trial.is_right ? "" : "; and the result is WRONG");
            continue;
        }
        row_t *row = &results->rows[results->count++];
        *row =
            (row_t){collective, workload->type, bytes,
                    way,        trial,          limit_seconds(&results->limit, collective, bytes)};
        if (request->prints_table)
            results_print_row(row);
    }
    return is_right;
}

static bool measure_all(const request_t *request, results_t *results)
{
    const sweep_t *sweep = &request->sweep;
    workload_t workload = workload_create(sweep->allocator, sweep_largest(sweep));
    bool is_right = true;
    for (int type = 0; type < request->types.count; type++) {
        workload_fill(&workload, request->types.indices[type]);
        for (int i = 0; i < sweep->collectives.count; i++)
            is_right &= measure_series(request, sweep->collectives.indices[i], &workload, results);
    }
    workload_destroy(&workload);
    return is_right;
}

/* On rank 0. */
static bool save(const request_t *request, const results_t *results)
{
    if (results->count == 0) {
        complain("nothing was measured; 'shunt info' says which routes are available");
        return false;
    }
    bool is_saved = true;
    for (size_t i = 0; i < COUNT_OF(forms); i++)
        is_saved &=
            !request->paths[i] || output_save(request->paths[i], true, forms[i].write, results);
    return is_saved;
}

static bool bench(const request_t *request)
{
    const sweep_t *sweep = &request->sweep;
    text_t machine = {0};
    job_describe(&machine);
    int rows = request->types.count * sweep->collectives.count * sweep->sizes.count * WAY_COUNT;
    results_t results = {request->title, machine.chars, sweep->allocator,
                         .rows = allocate((size_t)rows, sizeof(row_t))};
    if (this_job.rank == 0)
        results.limit = limit_measure(sweep_largest(sweep), request->link_rate);
    if (this_job.rank == 0 && request->prints_table)
        results_print_heading(&results);
    PMPI_Barrier(MPI_COMM_WORLD);
    bool is_right = measure_all(request, &results);
    bool is_saved = this_job.rank != 0 || save(request, &results);
    if (this_job.rank == 0 && !is_right)
        complain("some results are WRONG");
    free(results.rows);
    return is_right && is_saved;
}

int bench_main(int argc, char **argv)
{
    request_t request;
    read_options(&request, argc, argv);
    if (!request.is_plain)
        preload_self(argv);
    else if (preload_is_loaded())
        die("--plain is for the MPI alone, but LD_PRELOAD has Shunt");
    job_start();
    bool can = job_all(this_job.rank != 0 || can_begin(&request));
    return job_end(can && bench(&request) ? EXIT_SUCCESS : EXIT_FAILURE);
}
