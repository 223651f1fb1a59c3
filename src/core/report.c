#include "core/report.h"

#include <inttypes.h>
#include <stdatomic.h>

#include "base/log.h"
#include "base/util.h"
#include "shunt.h"

typedef struct {
    _Atomic uint64_t count, bytes, timed, nanoseconds;
} shared_cell_t;

static shared_cell_t cells[TALLY_FUNCTIONS][ROUTE_COUNT][REASON_COUNT];

static _Thread_local struct {
    bool known;
    outcome_t outcome;
} last;

void tally_add(unsigned function, outcome_t outcome, size_t bytes)
{
    shared_cell_t *cell = &cells[function][outcome.route][outcome.reason];
    atomic_fetch_add_explicit(&cell->count, 1, memory_order_relaxed);
    atomic_fetch_add_explicit(&cell->bytes, bytes, memory_order_relaxed);
}

void tally_set_last(outcome_t outcome)
{
    last.known = true;
    last.outcome = outcome;
}

void tally_add_time(unsigned function, outcome_t outcome, uint64_t nanoseconds)
{
    shared_cell_t *cell = &cells[function][outcome.route][outcome.reason];
    atomic_fetch_add_explicit(&cell->timed, 1, memory_order_relaxed);
    atomic_fetch_add_explicit(&cell->nanoseconds, nanoseconds, memory_order_relaxed);
}

void tally_read(tally_t *tally)
{
    for (int function = 0; function < TALLY_FUNCTIONS; function++) {
        for (int route = 0; route < ROUTE_COUNT; route++) {
            for (int reason = 0; reason < REASON_COUNT; reason++) {
                const shared_cell_t *cell = &cells[function][route][reason];
                tally->cells[function][route][reason] =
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
    const char *function, *route, *reason;
    tally_cell_t cell;
    char seconds[32]; /* Empty if no call was timed. */
} row_t;

uint64_t tally_nanoseconds(const tally_cell_t *cell)
{
    const double scale = cell->timed ? (double)cell->count / (double)cell->timed : 0;
    return (uint64_t)((double)cell->nanoseconds * scale);
}

/* Not by %f, which writes a comma in some locales that the program may have set. */
static void write_seconds(row_t *row)
{
    if (row->cell.timed == 0)
        return;
    const uint64_t time = tally_nanoseconds(&row->cell);
    snprintf(row->seconds, sizeof row->seconds, "%" PRIu64 ".%06" PRIu64, time / SECOND,
             time % SECOND / MICROSECOND);
}

/* Finds the next row that has calls. *cursor starts at 0. */
static bool next_row(const report_t *report, int *cursor, row_t *row)
{
    while (*cursor < TALLY_FUNCTIONS * ROUTE_COUNT * REASON_COUNT) {
        int index = (*cursor)++;
        int function = index / REASON_COUNT / ROUTE_COUNT;
        route_id_t route = index / REASON_COUNT % ROUTE_COUNT;
        reason_t reason = index % REASON_COUNT;
        const tally_cell_t cell = report->tally->cells[function][route][reason];
        if (cell.count == 0)
            continue;
        *row = (row_t){report->names[function], route_name(route), reason_name(reason), cell, ""};
        write_seconds(row);
        return true;
    }
    return false;
}

void report_table(FILE *out, const report_t *report)
{
    row_t row;
    int cursor = 0;
    if (!next_row(report, &cursor, &row)) {
        fprintf(out, "Shunt report: no collective was intercepted\n");
        return;
    }
    fprintf(out, "Shunt report: calls, bytes and time, summed over %d rank%s\n", report->ranks,
            report->ranks == 1 ? "" : "s");
    fprintf(out, "%-26s %-7s %12s %16s %14s  %s\n", "collective", "route", "calls", "bytes",
            "seconds", "reason");
    do
        fprintf(out, "%-26s %-7s %12" PRIu64 " %16" PRIu64 " %14s%s%s\n", row.function, row.route,
                row.cell.count, row.cell.bytes, *row.seconds ? row.seconds : "-",
                *row.reason ? "  " : "", row.reason);
    while (next_row(report, &cursor, &row));
    report_advise(out, report->tally);
}

/* Every string is one of Shunt's own names, and none needs escaping. */
void report_json(FILE *out, const report_t *report)
{
    row_t row;
    const char *separator = "";
    fprintf(out, "{\"ranks\": %d, \"calls\": [", report->ranks);
    for (int cursor = 0; next_row(report, &cursor, &row); separator = ",")
        fprintf(out,
                "%s\n  {\"collective\": \"%s\", \"route\": \"%s\", \"reason\": \"%s\", "
                "\"count\": %" PRIu64 ", \"bytes\": %" PRIu64 ", \"seconds\": %s}",
                separator, row.function, row.route, row.reason, row.cell.count, row.cell.bytes,
                *row.seconds ? row.seconds : "null");
    fprintf(out, "\n]}\n");
}

static bool write_file(const char *path, const report_t *report)
{
    FILE *file = fopen(path, "we");
    if (!file)
        return false;
    report_json(file, report);
    bool written = !ferror(file);
    return fclose(file) == 0 && written;
}

void report_write(const char *path, const report_t *report)
{
    if (*path && write_file(path, report))
        return;
    if (*path)
        log_at(LOG_ERROR, "cannot write the report to %s: %m", path);
    report_table(stderr, report);
}
