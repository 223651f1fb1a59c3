#include "cli/crossover.h"

#include "base/util.h"

#include <math.h>

/* Both are ratios of a contender's time to that of the fastest. */
#define NOISE 1.02
#define HOPELESS 4.0

void curve_insert(curve_t *curve, const point_t *point)
{
    int index = curve->count++;
    for (; index > 0 && curve->points[index - 1].bytes > point->bytes; index--)
        curve->points[index] = curve->points[index - 1];
    curve->points[index] = *point;
}

static double time_of(const point_t *point, int contender)
{
    return point->seconds[contender] > 0 ? point->seconds[contender] : INFINITY;
}

static int fastest_at(const point_t *point)
{
    int best = 0;
    for (int contender = 1; contender < CONTENDERS; contender++)
        best = time_of(point, contender) < time_of(point, best) ? contender : best;
    return best;
}

static double loss_at(const point_t *point, int contender)
{
    return time_of(point, contender) / time_of(point, fastest_at(point));
}

/* Counts the points in a row, from `first`, at which the contender is within the tolerance. */
static int reach_of(const curve_t *curve, int first, int contender, double tolerance)
{
    int end = first;
    while (end < curve->count && loss_at(&curve->points[end], contender) <= tolerance)
        end++;
    return end - first;
}

/* Taking the contender that reaches furthest gives the fewest bands. Returns their number. */
static int choose_within(const curve_t *curve, double tolerance, int chosen[])
{
    int bands = 0;
    for (int first = 0; first < curve->count; bands++) {
        int best = fastest_at(&curve->points[first]);
        for (int contender = 0; contender < CONTENDERS; contender++) {
            if (reach_of(curve, first, contender, tolerance) >
                reach_of(curve, first, best, tolerance))
                best = contender;
        }
        for (int end = first + reach_of(curve, first, best, tolerance); first < end; first++)
            chosen[first] = best;
    }
    return bands;
}

/* The loop ends, since an infinite tolerance gives a single band. */
void curve_choose(const curve_t *curve, int chosen[])
{
    double tolerance = NOISE;
    while (choose_within(curve, tolerance, chosen) > MAX_BANDS)
        tolerance *= tolerance;
}

/* The other routes but nvls follow the winner, for the calls and teams that it cannot take. */
static route_order_t order_led_by(int contender)
{
    if (contender == CONTENDER_MPI)
        return (route_order_t){1, {ROUTE_MPI}};
    route_order_t order = {1, {contender}};
    for (int route = 0; route < ROUTE_STAGED; route++) {
        if (route != contender && route != ROUTE_NVLS)
            order.routes[order.count++] = route;
    }
    return order;
}

/* The geometric mean is rounded to five bits, so that it is short in the config file. */
static size_t between(size_t low, size_t high)
{
    size_t mean = (size_t)sqrt((double)low * (double)high), unit = 1;
    while (unit * 32 <= mean)
        unit *= 2;
    return min_size(max_size(round_up(mean, unit), low + 1), high);
}

policy_t curve_policy(const curve_t *curve)
{
    int chosen[MAX_POINTS] = {0};
    curve_choose(curve, chosen);
    policy_t policy = policy_of_order(order_led_by(chosen[0]));
    route_table_t *table = &policy.routes;
    for (int i = 1; i < curve->count; i++) {
        if (chosen[i] == chosen[i - 1])
            continue;
        band_t band = {between(curve->points[i - 1].bytes, curve->points[i].bytes),
                       order_led_by(chosen[i])};
        if (route_order_has(&table->bands[0].order, ROUTE_MPI)) {
            policy.min_size = band.from;
            table->bands[0].order = band.order;
        } else {
            table->bands[table->count++] = band;
        }
    }
    return policy;
}

policy_t curve_policy_for_all_sizes(const curve_t *curve)
{
    double worst[CONTENDERS] = {0};
    int best = CONTENDER_MPI;
    for (int contender = CONTENDER_MPI; contender >= 0; contender--) {
        for (int i = 0; i < curve->count; i++)
            worst[contender] = fmax(worst[contender], loss_at(&curve->points[i], contender));
        best = worst[contender] < worst[best] ? contender : best;
    }
    return policy_of_order(order_led_by(best));
}

bool curve_shows_hopeless(const curve_t *curve, int contender)
{
    if (curve->count < 2)
        return false;
    double loss = loss_at(&curve->points[curve->count - 1], contender);
    return loss >= HOPELESS && loss >= loss_at(&curve->points[curve->count - 2], contender);
}
