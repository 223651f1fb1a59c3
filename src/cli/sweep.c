#include "cli/sweep.h"

#include "base/parse.h"
#include "base/util.h"
#include "cli/fail.h"
#include "cli/trial.h"

enum { LARGEST_FACTOR = 1024 };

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

void sweep_take_option(sweep_t *sweep, int letter, int ways)
{
    if (letter == 'c')
        sweep->collectives = option_names("--collectives", optarg, exercise_name, COLLECTIVE_COUNT);
    else if (letter == 'r')
        sweep->ways = option_names("--routes", optarg, way_name, ways);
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
    if (sweep->collectives.count == 0)
        sweep->collectives = chosen_all(COLLECTIVE_COUNT);
}
