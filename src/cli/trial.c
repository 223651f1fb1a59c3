#include "cli/trial.h"

#include "base/text.h"
#include "cli/job.h"
#include "cli/median.h"
#include "cli/preload.h"

#include <assert.h>
#include <string.h>

enum { MIN_SAMPLES = 3, MAX_SAMPLES = 2001, WARM_UP_CALLS = 10, LARGEST_FACTOR = 1024 };

static_assert((int)COLLECTIVE_COUNT <= (int)MAX_SELECTED, "--collectives can select them all");

const char *route_option_name(int asked)
{
    return asked == USE_AUTO ? "auto"
                             : route_name(asked == USE_MPI ? ROUTE_MPI : (route_id_t)asked);
}

static void force_route(collective_t collective, route_option_t asked)
{
    const char *routes = asked == USE_AUTO ? NULL : route_option_name(asked);
    const bool is_on_ring = collectives[collective].output == HOLDS_BLOCK_OF_EACH_NEIGHBOR;
    MPI_Comm comm = is_on_ring ? this_job.ring : MPI_COMM_WORLD;
    if (library.comm_set_routes && library.comm_set_routes(comm, routes) != SHUNT_OK)
        die("cannot choose a route: %s", library.last_error());
}

static double time_one_call(collective_t collective, const workload_t *workload)
{
    PMPI_Barrier(MPI_COMM_WORLD);
    double start = PMPI_Wtime();
    workload_call(workload, collective);
    double mine = PMPI_Wtime() - start, slowest;
    PMPI_Allreduce(&mine, &slowest, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return slowest;
}

/* Every rank sees the same times, and so makes the same number of calls. */
static double time_calls(collective_t collective, const workload_t *workload, double seconds,
                         double warm_up_seconds)
{
    for (int i = 0; i < WARM_UP_CALLS && warm_up_seconds < seconds / 4; i++)
        warm_up_seconds += time_one_call(collective, workload);
    double samples[MAX_SAMPLES], spent = 0;
    int count = 0;
    while (count < MAX_SAMPLES - 1 && (count < MIN_SAMPLES - 1 || spent < seconds))
        spent += samples[count++] = time_one_call(collective, workload);
    /* The last sample starts from a cleared result, so that the check needs no call of its own. */
    workload_clear_result(workload, collective);
    samples[count++] = time_one_call(collective, workload);
    return median(samples, count);
}

trial_t trial_run(collective_t collective, const workload_t *workload, route_option_t asked,
                  double seconds)
{
    trial_t trial = {.route = route_name(ROUTE_MPI), .reason = ""};
    if (!workload_fits(workload, collective))
        return (trial_t){
            .is_right = true, .route = trial.route, .reason = "its displacements overflow an int"};
    force_route(collective, asked);
    workload_clear_result(workload, collective);
    double first = time_one_call(collective, workload);
    if (library.last_route) {
        trial.route = library.last_route();
        trial.reason = library.last_reason();
    }
    trial.is_taken =
        job_all(asked >= USE_MPI || strcmp(trial.route, route_option_name(asked)) == 0);
    if (trial.is_taken && seconds > 0)
        trial.seconds = time_calls(collective, workload, seconds, first);
    trial.is_right = job_all(workload_result_is_right(workload, collective));
    return trial;
}

static const char *name_of_collective(int collective)
{
    return collectives[collective].name;
}

static size_t read_factor(const char *text)
{
    size_t factor;
    if (!parse_count(text, &factor) || factor < 2 || factor > LARGEST_FACTOR)
        die_of_usage("--factor is '%s'; expected a whole number from 2 to %d", text,
                     LARGEST_FACTOR);
    return factor;
}

static double read_time(const char *text)
{
    uint64_t time;
    if (!parse_duration(text, &time) || time == 0)
        die_of_usage("--time is '%s'; expected a time such as 50ms or 1s", text);
    return (double)time / SECOND;
}

void sweep_take_option(sweep_t *sweep, int letter, route_option_t route_end)
{
    if (letter == 'c')
        sweep->collectives =
            option_names("--collectives", optarg, name_of_collective, COLLECTIVE_COUNT);
    else if (letter == 'r')
        sweep->routes = option_names("--routes", optarg, route_option_name, route_end);
    else if (letter == 's')
        sweep->size_list = optarg;
    else if (letter == 'F')
        sweep->factor = read_factor(optarg);
    else if (letter == 'm')
        sweep->allocator = option_name("--memory", optarg, allocator_name, ALLOCATOR_COUNT);
    else if (letter == 'T')
        sweep->seconds = read_time(optarg);
}

void sweep_finish(sweep_t *sweep)
{
    sweep->sizes = option_sizes("--sizes", sweep->size_list, sweep->factor ? sweep->factor : 4);
    sweep->largest = sweep->sizes.bytes[sweep->sizes.count - 1];
    if (sweep->collectives.count == 0)
        sweep->collectives = select_all(COLLECTIVE_COUNT);
}
