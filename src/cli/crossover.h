/* Turns measured times into the keys of a config section. It measures nothing itself. */
#ifndef SHUNT_CLI_CROSSOVER_H
#define SHUNT_CLI_CROSSOVER_H

#include "config/settings.h"

/* The routes that offload, by route_id_t, and then the MPI. */
enum { CONTENDER_MPI = ROUTE_STAGED, CONTENDERS };

typedef struct {
    size_t bytes;
    double seconds[CONTENDERS]; /* 0 for one that was not measured. At least one was. */
} point_t;

enum { MAX_POINTS = 256 };

typedef struct {
    int count;
    point_t points[MAX_POINTS]; /* By ascending size. */
} curve_t;

/* Needs room for it. */
void curve_insert(curve_t *curve, const point_t *point);

/*
 * The contender for each point. The one before stays unless another is clearly faster, so that
 * noise makes no bands; and there are at most MAX_BANDS runs of the same one.
 */
void curve_choose(const curve_t *curve, int chosen[]);

/* A change between two points is put at their geometric mean. */
policy_t curve_policy(const curve_t *curve);

/* One order for all sizes: that of the contender whose worst loss to the fastest is least. */
policy_t curve_policy_for_all_sizes(const curve_t *curve);

/* Whether it is far behind at the last point, and no nearer than at the one before. */
bool curve_shows_hopeless(const curve_t *curve, int contender);

#endif
