/* Turns measured times into the keys of a config section. It measures nothing itself. */
#ifndef SHUNT_CLI_CROSSOVER_H
#define SHUNT_CLI_CROSSOVER_H

#include "config/settings.h"

/* The contenders are the routes before ROUTE_STAGED, with their own numbers, and then the MPI. */
enum { CONTENDER_MPI = ROUTE_STAGED, CONTENDERS };

typedef struct {
    size_t bytes;
    double seconds[CONTENDERS]; /* 0 means not measured. At least one time is above 0. */
} point_t;

enum { MAX_POINTS = 256 };

typedef struct {
    int count;
    point_t points[MAX_POINTS]; /* By ascending size. */
} curve_t;

/* The curve must have fewer than MAX_POINTS points. */
void curve_insert(curve_t *curve, const point_t *point);

/*
 * Chooses a contender for each point. The choice changes only where another contender is clearly
 * faster, so that noise makes no bands. The result has at most MAX_BANDS bands.
 */
void curve_choose(const curve_t *curve, int chosen[]);

/* Where two points have different winners, a band begins at the geometric mean of their sizes. */
policy_t curve_policy(const curve_t *curve);

/* Chooses one contender for all sizes: the one whose worst ratio to the fastest is lowest. */
policy_t curve_policy_for_all_sizes(const curve_t *curve);

/* Returns whether the contender is far behind at the largest size, and is not catching up. */
bool curve_shows_hopeless(const curve_t *curve, int contender);

#endif
