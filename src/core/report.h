/* Counts this process's calls by collective, route and reason. */
#ifndef SHUNT_CORE_REPORT_H
#define SHUNT_CORE_REPORT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

#include "base/call.h"
#include "base/outcome.h"

typedef struct {
    uint64_t count, bytes;
    uint64_t timed, nanoseconds; /* Only ranks that want a report time their calls. */
} tally_cell_t;

/* Nothing but 64-bit counters, so that ranks' tallies add up word by word. */
typedef struct {
    tally_cell_t cells[COLLECTIVE_COUNT][ROUTE_COUNT][REASON_COUNT];
} tally_t;

void tally_add(collective_t collective, outcome_t outcome, size_t bytes);
void tally_add_time(collective_t collective, outcome_t outcome, uint64_t nanoseconds);
void tally_read(tally_t *tally);

/* The report at the end of a job. docs/configuration.md describes both forms. */

void report_table(FILE *out, const tally_t *tally, int ranks);
void report_json(FILE *out, const tally_t *tally, int ranks);

/* JSON to `path`; or a table to standard error, if the path is empty or cannot be written. */
void report_write(const char *path, const tally_t *tally, int ranks);

/* NVTX ranges, in the domain "Shunt", for Nsight Systems and other tools. */

/* Whether a tool is listening. The first call decides the answer. */
bool trace_is_on(void);

/* Without a tool these do nothing. A range ends with a mark that names the route and the reason. */
void trace_begin(const char *name);
void trace_end(outcome_t outcome, size_t bytes);

#endif
