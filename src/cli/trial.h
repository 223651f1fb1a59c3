/*
 * A trial runs one collective on one route, checks its result and times it. A sweep is the set of
 * trials that the options of `shunt bench` or `shunt tune` ask for.
 */
#ifndef SHUNT_CLI_TRIAL_H
#define SHUNT_CLI_TRIAL_H

#include "base/outcome.h"
#include "cli/command.h"
#include "cli/workload.h"

#include <assert.h>

/* What --routes can ask for: any route_id_t before ROUTE_STAGED, or one of the last two. */
typedef enum {
    USE_NVLS = ROUTE_NVLS,
    USE_PEER = ROUTE_PEER,
    USE_NCCL = ROUTE_NCCL,
    USE_MPI = ROUTE_STAGED, /* The call is staged if the MPI is not CUDA-aware. */
    USE_AUTO,               /* The settings choose the route. */
    ROUTE_OPTIONS
} route_option_t;

#define ROUTES_HELP "nvls, peer, nccl, mpi"
static_assert(ROUTE_STAGED == 3, "ROUTES_HELP must name every route");

const char *route_option_name(int asked);

/* All ranks get the same trial_t, except for the route and the reason. */
typedef struct {
    bool is_taken; /* The call took the route that was asked for. If not, `seconds` is 0. */
    bool is_right;
    double seconds; /* The median over calls of the slowest rank's time. */
    const char *route, *reason;
} trial_t;

/*
 * Collective. Repeats the call for about `seconds`, or with 0 makes one untimed call. If Shunt is
 * not loaded, every call goes to the MPI.
 */
trial_t trial_run(collective_t collective, const workload_t *workload, route_option_t asked,
                  double seconds);

typedef struct {
    selection_t collectives, routes;
    allocator_t allocator;
    const char *size_list;
    size_t factor;
    double seconds; /* The time to spend on each trial. */
    sizes_t sizes;  /* sweep_finish() fills in these two. */
    size_t largest;
} sweep_t;

// clang-format off
#define SWEEP_OPTIONS                                                                              \
    {"collectives", required_argument, .val = 'c'}, {"routes", required_argument, .val = 'r'},     \
    {"sizes", required_argument, .val = 's'}, {"factor", required_argument, .val = 'F'},           \
    {"memory", required_argument, .val = 'm'}, {"time", required_argument, .val = 'T'},            \
    {"help", .val = 'h'}
// clang-format on

#define SWEEP_HELP(sizes, time)                                                                    \
    "  -c, --collectives LIST  allreduce, bcast, ... (all)\n"                                      \
    "  -s, --sizes LIST        bytes of the whole vector: sizes, or ranges (" sizes ")\n"          \
    "      --factor N          between the sizes of a range (4)\n"                                 \
    "  -m, --memory KIND       device, pool or symmetric (device)\n"                               \
    "      --time TIME         to spend on each measurement (" time ")\n"

/* Reads optarg if the letter is one of SWEEP_OPTIONS. --routes accepts those below `route_end`. */
void sweep_take_option(sweep_t *sweep, int letter, route_option_t route_end);

/* Completes the sweep after the last option. */
void sweep_finish(sweep_t *sweep);

#endif
