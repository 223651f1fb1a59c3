#include "core/report.h"

#include <inttypes.h>
#include <stdatomic.h>

#include "base/log.h"
#include "base/util.h"
#include "shunt.h"

typedef struct {
    _Atomic uint64_t count, bytes, timed, nanoseconds;
} shared_cell_t;

static shared_cell_t cells[COLLECTIVE_COUNT][ROUTE_COUNT][REASON_COUNT];

static _Thread_local struct {
    bool known;
    outcome_t outcome;
} last;

void tally_add(collective_t collective, outcome_t outcome, size_t bytes)
{
    shared_cell_t *cell = &cells[collective][outcome.route][outcome.reason];
    atomic_fetch_add_explicit(&cell->count, 1, memory_order_relaxed);
    atomic_fetch_add_explicit(&cell->bytes, bytes, memory_order_relaxed);
    last.known = true;
    last.outcome = outcome;
    if (log_wants(LOG_DEBUG))
        log_at(LOG_DEBUG, "%s of %zu bytes: %s%s%s", collective_name(collective), bytes,
               route_name(outcome.route), outcome.reason == REASON_NONE ? "" : ", ",
               reason_name(outcome.reason));
}

void tally_add_time(collective_t collective, outcome_t outcome, uint64_t nanoseconds)
{
    shared_cell_t *cell = &cells[collective][outcome.route][outcome.reason];
    atomic_fetch_add_explicit(&cell->timed, 1, memory_order_relaxed);
    atomic_fetch_add_explicit(&cell->nanoseconds, nanoseconds, memory_order_relaxed);
}

void tally_read(tally_t *tally)
{
    for (int collective = 0; collective < COLLECTIVE_COUNT; collective++) {
        for (int route = 0; route < ROUTE_COUNT; route++) {
            for (int reason = 0; reason < REASON_COUNT; reason++) {
                const shared_cell_t *cell = &cells[collective][route][reason];
                tally->cells[collective][route][reason] =
                    (tally_cell_t){cell->count, cell->bytes, cell->timed, cell->nanoseconds};
            }
        }
    }
}

const char *shunt_last_route(void)
{
    return last.known ? route_name(last.outcome.route) : "";
}

const char *shunt_last_reason(void)
{
    return reason_name(last.outcome.reason);
}

typedef struct {
    const char *collective, *route, *reason;
    tally_cell_t cell;
    char seconds[32]; /* Empty if no call was timed. */
} row_t;

/*
 * Calls that were not timed count as the mean of those that were. Not by %f, which writes a comma
 * in some locales that the program may have set.
 */
static void write_seconds(row_t *row)
{
    const tally_cell_t *cell = &row->cell;
    if (cell->timed == 0)
        return;
    double scale = (double)cell->count / (double)cell->timed;
    uint64_t time = (uint64_t)((double)cell->nanoseconds * scale);
    snprintf(row->seconds, sizeof row->seconds, "%" PRIu64 ".%06" PRIu64, time / SECOND,
             time % SECOND / MICROSECOND);
}

/* Finds the next row that has calls. *cursor starts at 0. */
static bool next_row(const tally_t *tally, int *cursor, row_t *row)
{
    while (*cursor < COLLECTIVE_COUNT * ROUTE_COUNT * REASON_COUNT) {
        int index = (*cursor)++;
        collective_t collective = index / REASON_COUNT / ROUTE_COUNT;
        route_id_t route = index / REASON_COUNT % ROUTE_COUNT;
        reason_t reason = index % REASON_COUNT;
        *row = (row_t){collective_name(collective), route_name(route), reason_name(reason),
                       tally->cells[collective][route][reason], ""};
        write_seconds(row);
        if (row->cell.count > 0)
            return true;
    }
    return false;
}

void report_table(FILE *out, const tally_t *tally, int ranks)
{
    row_t row;
    int cursor = 0;
    if (!next_row(tally, &cursor, &row)) {
        fprintf(out, "Shunt report: no collective was intercepted\n");
        return;
    }
    fprintf(out, "Shunt report: calls, bytes and time, summed over %d rank%s\n", ranks,
            ranks == 1 ? "" : "s");
    fprintf(out, "%-20s %-7s %12s %16s %14s  %s\n", "collective", "route", "calls", "bytes",
            "seconds", "reason");
    do
        fprintf(out, "%-20s %-7s %12" PRIu64 " %16" PRIu64 " %14s%s%s\n", row.collective, row.route,
                row.cell.count, row.cell.bytes, *row.seconds ? row.seconds : "-",
                *row.reason ? "  " : "", row.reason);
    while (next_row(tally, &cursor, &row));
}

/* Every string is one of Shunt's own names, and none needs escaping. */
void report_json(FILE *out, const tally_t *tally, int ranks)
{
    row_t row;
    const char *separator = "";
    fprintf(out, "{\"ranks\": %d, \"calls\": [", ranks);
    for (int cursor = 0; next_row(tally, &cursor, &row); separator = ",")
        fprintf(out,
                "%s\n  {\"collective\": \"%s\", \"route\": \"%s\", \"reason\": \"%s\", "
                "\"count\": %" PRIu64 ", \"bytes\": %" PRIu64 ", \"seconds\": %s}",
                separator, row.collective, row.route, row.reason, row.cell.count, row.cell.bytes,
                *row.seconds ? row.seconds : "null");
    fprintf(out, "\n]}\n");
}

static bool write_file(const char *path, const tally_t *tally, int ranks)
{
    FILE *file = fopen(path, "we");
    if (!file)
        return false;
    report_json(file, tally, ranks);
    bool written = !ferror(file);
    return fclose(file) == 0 && written;
}

void report_write(const char *path, const tally_t *tally, int ranks)
{
    if (*path && write_file(path, tally, ranks))
        return;
    if (*path)
        log_at(LOG_ERROR, "cannot write the report to %s: %m", path);
    report_table(stderr, tally, ranks);
}
