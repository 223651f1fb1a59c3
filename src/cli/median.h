/* The median of timings, for the command and the programs in bench/. */
#ifndef SHUNT_CLI_MEDIAN_H
#define SHUNT_CLI_MEDIAN_H

#include <stdlib.h>

static inline int compare_doubles(const void *left, const void *right)
{
    double difference = *(const double *)left - *(const double *)right;
    return difference < 0 ? -1 : difference > 0;
}

/* It leaves the samples sorted. */
static inline double median(double *samples, int count)
{
    qsort(samples, (size_t)count, sizeof *samples, compare_doubles);
    return samples[count / 2];
}

#endif
