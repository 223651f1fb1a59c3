/* shunt bench: times blocking collectives on device buffers, beside the hardware's limit. */
#include "cli/job.h"
#include "cli/median.h"
#include "cli/preload.h"
#include "cli/results.h"
#include "config/settings.h"
#include "kernels/embed.h"
#include "pmpi/awareness.h"

#include <math.h>
#include <stdlib.h>

// clang-format off
static const char help[] =
    "Usage: mpiexec -n RANKS shunt bench [OPTION...]\n"
    "Times collectives on device buffers, and checks every result. Defaults are in brackets.\n\n"
    SWEEP_HELP("1K-64M", "30ms")
    "  -t, --types LIST        float, double, int32, int64 or all (float)\n"
    "  -r, --routes LIST       auto, " ROUTES_HELP " or all (auto,mpi)\n"
    "      --plain             time the MPI alone, without loading Shunt\n"
    "      --link-rate GB/S    one way from a GPU to the others, for the limit on several GPUs\n"
    "      --csv FILE          also write the results as CSV,\n"
    "      --json FILE         as JSON,\n"
    "      --plot FILE         or as an SVG plot; the file - takes the place of the table\n"
    "      --title TEXT        for the plot and the JSON\n";
// clang-format on

static const struct {
    int letter;
    writer_t *write;
} formats[] = {{'C', results_write_csv}, {'J', results_write_json}, {'P', results_write_plot}};

typedef struct {
    sweep_t sweep;
    selection_t types;
    bool is_plain, prints_table;
    double link_rate; /* Bytes a second from one GPU to the others, or 0 if it is unknown. */
    const char *title, *paths[COUNT_OF(formats)];
} bench_options_t;

static double read_link_rate(const char *text)
{
    char *end;
    double gigabytes = strtod(text, &end);
    if (*end || !isfinite(gigabytes) || gigabytes <= 0)
        die_of_usage("--link-rate is '%s'; expected a number above 0", text);
    return gigabytes * 1e9;
}

static void take_option(bench_options_t *options, int letter)
{
    sweep_take_option(&options->sweep, letter, ROUTE_OPTIONS);
    options->is_plain |= letter == 'N';
    if (letter == 't')
        options->types = option_names("--types", optarg, type_name, TYPE_COUNT);
    else if (letter == 'L')
        options->link_rate = read_link_rate(optarg);
    else if (letter == 'I')
        options->title = optarg;
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        if (letter != formats[i].letter)
            continue;
        if (output_is_standard(optarg) && !options->prints_table)
            die_of_usage("only one of --csv, --json and --plot can go to standard output");
        options->paths[i] = optarg;
        options->prints_table &= !output_is_standard(optarg);
    }
}

static void read_options(bench_options_t *options, int argc, char **argv)
{
    static const struct option table[] = {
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
    *options = (bench_options_t){.sweep = {.size_list = "1K-64M", .seconds = 0.03},
                                 .types = {1, {TYPE_FLOAT}},
                                 .prints_table = true,
                                 .title = "Time of a blocking collective (lower is better)"};
    for (int letter; (letter = options_next(argc, argv, table, help)) != OPTIONS_END;)
        take_option(options, letter);
    options_expect_end(argc, argv);
    sweep_t *sweep = &options->sweep;
    sweep_finish(sweep);
    if (options->is_plain && (sweep->routes.count > 0 || sweep->allocator == FROM_SYMMETRIC))
        die_of_usage("--plain has no Shunt, and so no --routes and no symmetric memory");
    if (sweep->routes.count == 0)
        sweep->routes =
            options->is_plain ? (selection_t){1, {USE_MPI}} : (selection_t){2, {USE_AUTO, USE_MPI}};
}

/* ---- The hardware's limit: the time of a launch, plus the bytes moved over a rate ---- */

EMBED_FILE(flag_image, "src/cli/flag.fatbin");
extern const char flag_image[];

enum { LAUNCHES = 1001, COPIES = 5, ROUNDS = 5, TIME_LIMIT_SECONDS = 10 };
#define SECONDS_FOR_LAUNCHES 0.1

static double time_launch(CUfunction kernel, CUstream stream, volatile unsigned *flag,
                          unsigned value)
{
    void *arguments[] = {&flag, &value};
    double start = PMPI_Wtime();
    CUDA(LaunchKernel, kernel, 1, 1, 1, 1, 1, 1, 0, stream, arguments, NULL);
    while (*flag != value) {
        if (PMPI_Wtime() - start > TIME_LIMIT_SECONDS)
            die("an empty kernel has not run within %d s", TIME_LIMIT_SECONDS);
    }
    double elapsed = PMPI_Wtime() - start;
    CUDA(StreamSynchronize, stream);
    return elapsed;
}

static double measure_launch(CUstream stream)
{
    CUmodule module = NULL;
    CUfunction kernel = NULL;
    void *flag = NULL;
    double samples[LAUNCHES], spent = 0;
    CUDA(ModuleLoadData, &module, flag_image);
    CUDA(ModuleGetFunction, &kernel, module, "raise_flag");
    CUDA(MemHostAlloc, &flag, sizeof(unsigned), CU_MEMHOSTALLOC_DEVICEMAP);
    *(unsigned *)flag = 0;
    time_launch(kernel, stream, flag, LAUNCHES + 1); /* The first launch loads the kernel. */
    int count = 0;
    for (; count < LAUNCHES && spent < SECONDS_FOR_LAUNCHES; count++)
        spent += samples[count] = time_launch(kernel, stream, flag, (unsigned)count + 1);
    CUDA(MemFreeHost, flag);
    CUDA(ModuleUnload, module);
    return median(samples, count);
}

/* Several copies run back to back, so that the time to launch them hardly counts. */
static double time_copies(CUstream stream, CUdeviceptr memory, size_t bytes)
{
    double start = PMPI_Wtime();
    for (int i = 0; i < COPIES; i++)
        CUDA(MemcpyAsync, memory + bytes, memory, bytes, stream);
    CUDA(StreamSynchronize, stream);
    return (PMPI_Wtime() - start) / COPIES;
}

static double measure_copy_rate(CUstream stream, size_t bytes)
{
    CUdeviceptr memory = 0;
    double samples[ROUNDS];
    CUDA(MemAlloc, &memory, 2 * bytes);
    CUDA(MemsetD8Async, memory, 0x9e, bytes, stream);
    for (int i = 0; i < ROUNDS; i++)
        samples[i] = time_copies(stream, memory, bytes);
    CUDA(MemFree, memory);
    return 2 * (double)bytes / median(samples, ROUNDS);
}

/* For large vectors the copy must exceed every cache. For small ones the rate hardly matters. */
static void measure_hardware(results_t *results, size_t largest_bytes)
{
    CUstream stream = NULL;
    CUDA(StreamCreateWithPriority, &stream, CU_STREAM_NON_BLOCKING, 0);
    /* The copies come first, because they bring the GPU's clocks up. */
    results->copy_rate = measure_copy_rate(stream, largest_bytes > MIB ? 1024 * MIB : 16 * MIB);
    results->launch_seconds = measure_launch(stream);
    CUDA(StreamDestroy, stream);
}

/* Returns how many whole vectors such buffers hold on all ranks together. */
static double vectors_in(const collective_info_t *info, holds_t holds)
{
    if (holds == HOLDS_VECTOR_AT_ROOT || holds == HOLDS_BLOCKS_AT_ROOT || holds == HOLDS_OWN_BLOCK)
        return 1;
    if (holds == HOLDS_VECTOR && info->output == HOLDS_BLOCK_OF_EACH_NEIGHBOR)
        return (double)this_job.ranks / this_job.degree;
    return this_job.ranks - (holds == HOLDS_VECTOR_ELSEWHERE || holds == HOLDS_VECTOR_AFTER_FIRST);
}

/*
 * Returns what a rank's link carries one way for each byte of the vector. nccl-tests counts an
 * Allreduce as a reduce-scatter and an allgather, which a switch that reduces does in one crossing.
 */
static double link_crossings(collective_t collective, bool switch_reduces)
{
    if (collectives[collective].output == HOLDS_BLOCK_OF_EACH_NEIGHBOR)
        return 1;
    /* Two ranks are enough to tell a flow's shape. */
    static const portion_t portions[2];
    const call_t call = {
        .collective = collective, .ranks = COUNT_OF(portions), .portions = portions};
    flow_t flow = call_flow(&call, SPACE_INPUT, 0);
    double others = (this_job.ranks - 1.0) / this_job.ranks;
    if (flow.portion[SPACE_INPUT] != WHOLE_BUFFER || flow.portion[SPACE_OUTPUT] != WHOLE_BUFFER)
        return others;
    bool is_among_all = flow.from.count == call.ranks && flow.to.count == call.ranks;
    return is_among_all && !switch_reduces ? 2 * others : 1;
}

/* On several GPUs it returns 0, unless each rank has its own and the link's rate is known. */
static double limit_seconds(const results_t *results, collective_t collective, double bytes,
                            double link_rate)
{
    const collective_info_t *info = &collectives[collective];
    if (this_job.gpus == 1) {
        double vectors = vectors_in(info, info->input) + vectors_in(info, info->output);
        return results->launch_seconds + vectors * bytes / results->copy_rate;
    }
    if (link_rate == 0 || this_job.gpus != this_job.ranks)
        return 0;
    return results->launch_seconds + link_crossings(collective, true) * bytes / link_rate;
}

/* ---- The measurements ---- */

static void add_row(const bench_options_t *options, results_t *results, row_t row)
{
    const collective_info_t *info = &collectives[row.collective];
    if (!row.trial.is_taken) {
        complain("%s does not take %s of %s here: %s%s", route_option_name(row.asked), info->name,
                 type_name(row.type), row.trial.reason,
                 row.trial.is_right ? "" : "; and the result is WRONG");
        return;
    }
    row.bus_rate = link_crossings(row.collective, false) * (double)row.bytes / row.trial.seconds;
    row.limit_seconds =
        limit_seconds(results, row.collective, (double)row.bytes, options->link_rate);
    results->rows[results->count++] = row;
}

/* The rows from `first` on are those of one size. */
static void finish_rows(const bench_options_t *options, results_t *results, int first)
{
    double mpi_seconds = 0;
    for (int i = first; i < results->count; i++) {
        if (results->rows[i].asked == USE_MPI)
            mpi_seconds = results->rows[i].trial.seconds;
    }
    for (row_t *row = results->rows + first; row < results->rows + results->count; row++) {
        row->speedup = row->asked != USE_MPI ? mpi_seconds / row->trial.seconds : 0;
        if (options->prints_table)
            results_print_row(row);
    }
}

/* The routes take turns at each size, so that they meet the same noise. */
static bool measure_series(const bench_options_t *options, collective_t collective,
                           workload_t *workload, results_t *results)
{
    const sweep_t *sweep = &options->sweep;
    bool is_right = true, is_dropped[ROUTE_OPTIONS] = {0};
    for (int size = 0; size < sweep->sizes.count; size++) {
        const int first = results->count;
        for (int i = 0; i < sweep->routes.count; i++) {
            route_option_t asked = sweep->routes.indices[i];
            if (is_dropped[asked])
                continue;
            size_t bytes = workload_resize(workload, sweep->sizes.bytes[size]);
            trial_t trial = trial_run(collective, workload, asked, sweep->seconds);
            is_right &= trial.is_right;
            is_dropped[asked] = !trial.is_taken;
            if (this_job.rank == 0)
                add_row(options, results,
                        (row_t){collective, workload->type, bytes, asked, .trial = trial});
        }
        finish_rows(options, results, first);
    }
    return is_right;
}

static bool measure_all(const bench_options_t *options, results_t *results)
{
    const sweep_t *sweep = &options->sweep;
    workload_t workload = workload_create(sweep->allocator, sweep->largest);
    bool is_right = true;
    for (int type = 0; type < options->types.count; type++) {
        workload_fill(&workload, options->types.indices[type]);
        for (int i = 0; i < sweep->collectives.count; i++)
            is_right &= measure_series(options, sweep->collectives.indices[i], &workload, results);
    }
    workload_destroy(&workload);
    return is_right;
}

static bool save(const bench_options_t *options, const results_t *results)
{
    if (results->count == 0) {
        complain("nothing was measured; 'shunt info' says which routes are available");
        return false;
    }
    bool is_saved = true;
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        is_saved &=
            !options->paths[i] || output_save(options->paths[i], true, formats[i].write, results);
    return is_saved;
}

static bool bench(const bench_options_t *options)
{
    const sweep_t *sweep = &options->sweep;
    text_t machine = {0};
    job_describe(&machine);
    int rows = options->types.count * sweep->collectives.count * sweep->sizes.count * ROUTE_OPTIONS;
    results_t results = {options->title, machine.chars, sweep->allocator,
                         .rows = allocate((size_t)rows, sizeof(row_t))};
    if (this_job.rank == 0)
        measure_hardware(&results, sweep->largest);
    if (this_job.rank == 0 && options->prints_table)
        results_print_heading(&results);
    PMPI_Barrier(MPI_COMM_WORLD);
    bool is_right = measure_all(options, &results);
    bool is_saved = this_job.rank != 0 || save(options, &results);
    if (this_job.rank == 0 && !is_right)
        complain("some results are WRONG");
    free(results.rows);
    return is_right && is_saved;
}

static bool can_begin(const bench_options_t *options)
{
    if (options->is_plain && !mpi_is_cuda_aware()) {
        complain("--plain needs a CUDA-aware MPI, and this one does not say that it is; if it is, "
                 "set SHUNT_MPI_CUDA_AWARE=yes, and if not, use --routes mpi");
        return false;
    }
    if (!options->is_plain && settings()->verify)
        complain("warning: verify is on, so each offloaded call's time includes the MPI's");
    bool can = true;
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        can &= !options->paths[i] || output_is_possible(options->paths[i], true);
    return can;
}

int bench_main(int argc, char **argv)
{
    bench_options_t options;
    read_options(&options, argc, argv);
    if (!options.is_plain)
        preload_self(argv);
    else if (preload_is_loaded())
        die("--plain is for the MPI alone, but LD_PRELOAD has Shunt");
    else if (!preload_mpi(argv))
        die_without_mpi();
    job_start();
    bool can = job_all(this_job.rank != 0 || can_begin(&options));
    return job_end(can && bench(&options));
}
