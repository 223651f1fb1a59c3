/* The report at the end of a job. docs/configuration.md describes both forms. */
#ifndef SHUNT_CORE_REPORT_H
#define SHUNT_CORE_REPORT_H

#include "core/tally.h"

#include <stdio.h>

void report_table(FILE *out, const tally_t *tally, int ranks);
void report_json(FILE *out, const tally_t *tally, int ranks);

/* JSON to `path`; or a table to standard error, if the path is empty or cannot be written. */
void report_write(const char *path, const tally_t *tally, int ranks);

#endif
