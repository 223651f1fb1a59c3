/* Counts this process's calls by function, route and reason. */
#ifndef SHUNT_CORE_REPORT_H
#define SHUNT_CORE_REPORT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

#include <stdint.h>

#include "base/outcome.h"

enum { TALLY_FUNCTIONS = 144 };

typedef struct {
    uint64_t count, bytes;
    uint64_t timed, nanoseconds; /* Only ranks that want a report time their calls. */
} tally_cell_t;

/* Nothing but 64-bit counters, so that ranks' tallies add up word by word. */
typedef struct {
    tally_cell_t cells[TALLY_FUNCTIONS][ROUTE_COUNT][REASON_COUNT];
} tally_t;

void tally_add(unsigned function, outcome_t outcome, size_t bytes);
void tally_add_time(unsigned function, outcome_t outcome, uint64_t nanoseconds);
void tally_read(tally_t *tally);

/* Calls that were not timed count as the mean of those that were. */
uint64_t tally_nanoseconds(const tally_cell_t *cell);

/* Sets what shunt_last_route() and shunt_last_reason() return in this thread. */
void tally_set_last(outcome_t outcome);

/* The report at the end of a job. docs/configuration.md describes both forms. */
typedef struct {
    const tally_t *tally;
    const char *const *names; /* Of the functions. */
    int ranks;
} report_t;

void report_table(FILE *out, const report_t *report);
void report_json(FILE *out, const report_t *report);

/* The table ends with these lines. */
void report_advise(FILE *out, const tally_t *tally);

/* JSON to `path`; or a table to standard error, if the path is empty or cannot be written. */
void report_write(const char *path, const report_t *report);

/* NVTX ranges, in the domain "Shunt", for Nsight Systems and other tools. */

/* Whether a tool is listening. The first call decides the answer. */
bool trace_is_on(void);

/* Without a tool these do nothing. A range ends with a mark that names the route and the reason. */
void trace_begin(const char *name);
void trace_end(outcome_t outcome, size_t bytes);

#endif
