#include "cli/shapes.h"

#include "base/util.h"
#include "cli/fail.h"
#include "cli/job.h"
#include "cli/preload.h"
#include "cli/trial.h"
#include "config/settings.h"

/* Another value must be this much faster to replace the one in force, so that noise picks none. */
#define CLEAR_GAIN 0.97

enum { OCCUPANCY, LOCKSTEP };

static const struct {
    const char *name;
    size_t step, most; /* The values that are tried. The most is the default. */
} knobs[SHAPE_SETTINGS] = {
    [OCCUPANCY] = {"blocks_per_multiprocessor", .step = 1, .most = 2},
    [LOCKSTEP] = {"lockstep_blocks", .step = 8, .most = 32},
};

typedef struct {
    const workload_t *workload;
    double seconds;
    size_t values[SHAPE_SETTINGS];
    bool is_wrong;
} search_t;

static void put_in_force(search_t *search, int knob, size_t value)
{
    search->values[knob] = value;
    library.set_shapes(search->values[OCCUPANCY], search->values[LOCKSTEP]);
}

/* 0 if the route is not taken. */
static double time_with(search_t *search, way_t way, int knob, size_t value)
{
    put_in_force(search, knob, value);
    trial_t trial = trial_run(ALLREDUCE, search->workload, way, search->seconds);
    if (!trial.is_right && this_job.rank == 0)
        complain("allreduce by %s with %s = %zu is WRONG", trial.route, knobs[knob].name, value);
    search->is_wrong |= !trial.is_right;
    return trial.seconds;
}

/* The value in force is timed first and last, since the first trial also warms the GPUs up. */
static size_t find_best(search_t *search, way_t way, int knob)
{
    size_t usual = search->values[knob], best = usual;
    double first = time_with(search, way, knob, usual), least = first;
    if (first == 0)
        return 0;
    for (size_t value = knobs[knob].step; value <= knobs[knob].most; value += knobs[knob].step) {
        double seconds = value == usual ? 0 : time_with(search, way, knob, value);
        if (seconds > 0 && seconds < least) {
            least = seconds;
            best = value;
        }
    }
    double last = time_with(search, way, knob, usual);
    if (least >= CLEAR_GAIN * first || least >= CLEAR_GAIN * last)
        best = usual;
    put_in_force(search, knob, best);
    return best;
}

static bool is_asked_for(const sweep_t *sweep, way_t way)
{
    bool is_asked = false;
    for (int i = 0; i < sweep->ways.count; i++)
        is_asked |= sweep->ways.indices[i] == (int)way;
    return is_asked;
}

/* Across hosts `peer` runs in lockstep too. A setting is tuned on the first route it shapes. */
shapes_t shapes_tune(const sweep_t *sweep, workload_t *workload)
{
    shapes_t shapes = {
        .before = {settings()->blocks_per_multiprocessor, settings()->lockstep_blocks}};
    if (this_job.gpus == 1 || sweep_largest(sweep) < TELLING_SIZE)
        return shapes;
    search_t search = {workload, sweep->seconds,
                       .values = {shapes.before[OCCUPANCY], shapes.before[LOCKSTEP]}};
    workload_resize(workload, sweep_largest(sweep));
    static const way_t ways[] = {WAY_NVLS, WAY_PEER};
    for (size_t i = 0; i < COUNT_OF(ways); i++) {
        int knob = ways[i] == WAY_PEER && this_job.hosts == 1 ? OCCUPANCY : LOCKSTEP;
        if (shapes.values[knob] == 0 && is_asked_for(sweep, ways[i]))
            shapes.values[knob] = find_best(&search, ways[i], knob);
    }
    shapes.is_wrong = search.is_wrong;
    return shapes;
}

/* A default that stays is only a comment, so that joined files do not set it twice. */
void shapes_write(FILE *out, const shapes_t *shapes)
{
    const char *heading = "\n[general]\n";
    for (int knob = 0; knob < SHAPE_SETTINGS; knob++) {
        size_t value = shapes->values[knob];
        if (value == 0)
            continue;
        bool is_default = value == knobs[knob].most && value == shapes->before[knob];
        fprintf(out, "%s%s%s = %zu\n", heading, is_default ? "#" : "", knobs[knob].name, value);
        heading = "";
    }
}
