/* The last lines of the report's table: how much was offloaded, and what would help most. */
#include "core/report.h"

#define CHECK_SETTINGS "A setting says so. 'shunt info --settings' shows which."
#define NAME_ROUTES "Set 'routes = peer, nccl' for that collective, if its buffers are on GPUs."

/* Only reasons that a user can do something about have one. */
static const char *const cures[REASON_COUNT] = {
    [REASON_HOST_SLOTS] = "If the ranks share a GPU, start MPS. Have all buffers on GPUs.",
    [REASON_DIFFERS] = "Please report that difference as a fault.",
    [REASON_SETTINGS_DIFFER] = "Give all ranks the same settings. A warning has named one.",
    [REASON_BELOW_MIN_SIZE] = CHECK_SETTINGS,
    [REASON_MPI_WANTED] = CHECK_SETTINGS,
    [REASON_NO_ROUTE] = CHECK_SETTINGS,
    [REASON_MPI_IS_FASTER] = "Start MPS, or give each rank a GPU of its own.",
    [REASON_HOST_BUFFER] = "Pass device memory for both buffers, on all ranks.",
    [REASON_AFTER_HOST_PASSES] = "Pass device memory for both buffers, on all ranks.",
    [REASON_USER_OPERATION] = "Use a predefined operation, if one will do.",
    [REASON_DATATYPE] = "Reduce a type that is no wider than a double.",
    [REASON_LAYOUT] = "Use a datatype that is less deeply nested, or pack the data.",
    [REASON_TWO_ALLOCATIONS] = "Keep each buffer within one allocation.",
    [REASON_TWO_CONTEXTS] = "Allocate both buffers on one GPU, in one context.",
    [REASON_UNSEEN] = "Load Shunt ahead of the profiler.",
    [REASON_WAITS_UNSEEN] = "Load Shunt ahead of the profiler.",
    [REASON_SEVERAL_HOSTS] = "Let 'routes' list nccl.",
    [REASON_NONBLOCKING_ACROSS_HOSTS] = "Across hosts, use blocking collectives.",
    [REASON_NCCL_VERSIONS] = "Give all ranks the same NCCL.",
    [REASON_NCCL_ROUNDS] = CHECK_SETTINGS,
    [REASON_TOO_MANY_PERSISTENT] = "Free the persistent requests that are no longer used.",
    [REASON_DERIVED_REDUCTION] = "Reduce a predefined type.",
    [REASON_TOO_SMALL] = "Lower vote_min_size, if small calls are on GPUs on all ranks.",
    [REASON_AFTER_HOST_CALLS] = "Use another communicator for the calls on host memory.",
    [REASON_BEFORE_DEVICE_CALLS] = NAME_ROUTES,
    [REASON_NEVER_VOTED] = NAME_ROUTES,
    [REASON_NO_NCCL] =
        "Install NCCL, or name it in nccl_library. 'shunt info' says what is missing.",
    [REASON_NCCL_LIMIT] = "Raise nccl_communicators.",
    [REASON_SENDER_LEFT] =
        "Set 'eager_size = 0', if no sender has to return before the others come.",
    [REASON_HEAP_BUSY] = "Let the threads take turns, or use memory from shunt_malloc().",
    [REASON_FAILURE] = "A warning has named what failed. 'shunt selftest' tries each route.",
    [REASON_NOT_OFFLOADED] = "Only collectives are offloaded. A CUDA-aware MPI stages less.",
    [REASON_PASSED_ON] = "Only collectives are offloaded. A neighbourhood one can exchange halos.",
};

static bool is_on_device(outcome_t outcome)
{
    const reason_t reason = outcome.reason;
    return outcome.route != ROUTE_MPI ||
           (reason != REASON_HOST_BUFFER && reason != REASON_EMPTY && reason != REASON_DISABLED);
}

typedef struct {
    double total, offloaded, by_reason[REASON_COUNT]; /* In nanoseconds. */
    bool is_disabled, has_calls;
} device_time_t;

static void add_time(device_time_t *time, outcome_t outcome, const tally_cell_t *cell)
{
    time->is_disabled |= outcome.reason == REASON_DISABLED && cell->count > 0;
    if (!is_on_device(outcome))
        return;
    const double nanoseconds = (double)tally_nanoseconds(cell);
    time->has_calls |= cell->count > 0;
    time->total += nanoseconds;
    time->offloaded += outcome.route < ROUTE_STAGED ? nanoseconds : 0;
    time->by_reason[outcome.reason] += nanoseconds;
}

static int percent_of(double part, double whole)
{
    return (int)(100 * part / whole + 0.5);
}

void report_advise(FILE *out, const tally_t *tally)
{
    device_time_t time = {0};
    for (int function = 0; function < TALLY_FUNCTIONS; function++) {
        for (route_id_t route = 0; route < ROUTE_COUNT; route++) {
            for (reason_t reason = 0; reason < REASON_COUNT; reason++)
                add_time(&time, (outcome_t){route, reason}, &tally->cells[function][route][reason]);
        }
    }
    if (!time.has_calls && !time.is_disabled)
        fprintf(out, "\nNo call had device memory. If the program copies its data to the host for "
                     "a collective, pass the device pointer instead.\n");
    if (time.total <= 0)
        return;
    fprintf(out, "\nOffloaded: %d%% of the time in calls on device memory.\n",
            percent_of(time.offloaded, time.total));
    reason_t most = REASON_NONE;
    for (reason_t reason = 0; reason < REASON_COUNT; reason++) {
        if (cures[reason] && (!cures[most] || time.by_reason[reason] > time.by_reason[most]))
            most = reason;
    }
    const int share = percent_of(time.by_reason[most], time.total);
    if (share >= 5)
        fprintf(out, "Most to gain: %d%% is in \"%s\". %s\n", share, reason_name(most),
                cures[most]);
}
