#include "cli/results.h"

#include "cli/job.h"
#include "cli/markup.h"

#include <math.h>
#include <string.h>

/* ---- The table, CSV and JSON ---- */

void results_print_heading(const results_t *results)
{
    printf("%s\nMemory: %s. Launch floor %.1f us, copy rate %.0f GB/s.\n\n", results->machine,
           allocator_name(results->allocator), results->launch_seconds * 1e6,
           results->copy_rate / 1e9);
    printf("%-20s %-6s %10s %-5s %-6s %10s %8s %9s %9s %8s  %s\n", "collective", "type", "bytes",
           "asked", "route", "us", "speed-up", "bus GB/s", "limit us", "x limit", "result");
}

void results_print_row(const row_t *row)
{
    const trial_t *trial = &row->trial;
    printf("%-20s %-6s %10zu %-5s %-6s %10.1f ", collectives[row->collective].name,
           type_name(row->type), row->bytes, route_option_name(row->asked), trial->route,
           trial->seconds * 1e6);
    if (row->speedup > 0)
        printf("%8.2f ", row->speedup);
    else
        printf("%8s ", "-");
    printf("%9.2f ", row->bus_rate / 1e9);
    if (row->limit_seconds > 0)
        printf("%9.1f %8.2f", row->limit_seconds * 1e6, trial->seconds / row->limit_seconds);
    else
        printf("%9s %8s", "-", "-");
    bool explains = *trial->reason && row->asked != USE_MPI;
    printf("  %s%s%s\n", trial->is_right ? "ok" : "WRONG", explains ? ", " : "",
           explains ? trial->reason : "");
    fflush(stdout);
}

static void write_if_known(FILE *out, double value, const char *unknown)
{
    if (value > 0)
        fprintf(out, "%.3f", value);
    else
        fprintf(out, "%s", unknown);
}

/* Every string is one of Shunt's own names, and none has a comma or a quote. */
void results_write_csv(FILE *out, const void *subject)
{
    const results_t *results = subject;
    fprintf(out, "collective,type,memory,ranks,bytes,asked,route,reason,microseconds,"
                 "bus_gb_per_s,limit_microseconds,verified,speedup\n");
    for (const row_t *row = results->rows; row < results->rows + results->count; row++) {
        fprintf(out, "%s,%s,%s,%d,%zu,%s,%s,%s,%.3f,%.6g,", collectives[row->collective].name,
                type_name(row->type), allocator_name(results->allocator), this_job.ranks,
                row->bytes, route_option_name(row->asked), row->trial.route, row->trial.reason,
                row->trial.seconds * 1e6, row->bus_rate / 1e9);
        write_if_known(out, row->limit_seconds * 1e6, "");
        fprintf(out, ",%s,", row->trial.is_right ? "true" : "false");
        write_if_known(out, row->speedup, "");
        fprintf(out, "\n");
    }
}

static void write_json_row(FILE *out, const row_t *row)
{
    fprintf(
        out,
        "  {\"collective\": \"%s\", \"type\": \"%s\", \"bytes\": %zu, \"asked\": \"%s\", "
        "\"route\": \"%s\", \"reason\": \"%s\", \"microseconds\": %.3f, \"bus_gb_per_s\": %.6g, "
        "\"limit_microseconds\": ",
        collectives[row->collective].name, type_name(row->type), row->bytes,
        route_option_name(row->asked), row->trial.route, row->trial.reason,
        row->trial.seconds * 1e6, row->bus_rate / 1e9);
    write_if_known(out, row->limit_seconds * 1e6, "null");
    fprintf(out, ", \"verified\": %s, \"speedup\": ", row->trial.is_right ? "true" : "false");
    write_if_known(out, row->speedup, "null");
    fprintf(out, "}");
}

void results_write_json(FILE *out, const void *subject)
{
    const results_t *results = subject;
    fprintf(out, "{\"shunt\": \"%s\", \"title\": \"", PACKAGE_VERSION);
    write_json_text(out, results->title);
    fprintf(out, "\", \"machine\": \"");
    write_json_text(out, results->machine);
    fprintf(out,
            "\",\n \"ranks\": %d, \"gpus\": %d, \"hosts\": %d, \"memory\": \"%s\", \"results\": [",
            this_job.ranks, this_job.gpus, this_job.hosts, allocator_name(results->allocator));
    for (int i = 0; i < results->count; i++) {
        fprintf(out, i == 0 ? "\n" : ",\n");
        write_json_row(out, &results->rows[i]);
    }
    fprintf(out, "\n]}\n");
}

/* ---- The plot of time against size, with a panel for each collective and type ---- */

enum { COLUMNS = 3, PANEL_WIDTH = 300, PANEL_HEIGHT = 250, LEAST_WIDTH = 640, HEADING = 88 };
enum { LEFT = 58, RIGHT = 20, TOP = 28, BOTTOM = 42, MOST_SIZE_LABELS = 5 };

/* There is a series for each route_option_t, and one for the hardware's limit. */
enum { LIMIT = ROUTE_OPTIONS, SERIES_COUNT };

#define GRID "stroke='#e2e2e2'"
#define STYLE(label, colour, dashes)                                                               \
    {                                                                                              \
        label, colour, "stroke='" colour "' stroke-width='2' stroke-dasharray='" dashes "'"        \
    }

/* These are Okabe and Ito's colours, which readers with any colour vision can tell apart. */
static const struct {
    const char *label, *colour, *stroke;
} styles[SERIES_COUNT] = {
    [USE_AUTO] = STYLE("Shunt", "#0072b2", "none"),
    [USE_MPI] = STYLE("MPI", "#d55e00", "none"),
    [USE_NVLS] = STYLE("nvls", "#009e73", "none"),
    [USE_PEER] = STYLE("peer", "#56b4e9", "none"),
    [USE_NCCL] = STYLE("nccl", "#cc79a7", "none"),
    [LIMIT] = STYLE("hardware limit", "#555555", "5 4"),
};
static_assert(ROUTE_STAGED == 3, "every route needs a style");

/* All panels have the same axes: log2 of the bytes from left to right, and log10 of the seconds. */
typedef struct {
    double left, right, bottom, top;
    double width, height; /* In pixels. */
} axes_t;

static double x_of(const axes_t *axes, double power)
{
    return axes->width * (power - axes->left) / (axes->right - axes->left);
}

static double y_of(const axes_t *axes, double power)
{
    return axes->height * (axes->top - power) / (axes->top - axes->bottom);
}

/* Returns 0 if the row has no point in the series. */
static double seconds_in(const row_t *row, int series)
{
    if (series == LIMIT)
        return row->limit_seconds;
    return (int)row->asked == series ? row->trial.seconds : 0;
}

static axes_t find_axes(const results_t *results, int panel_width)
{
    axes_t axes = {.left = INFINITY, .right = -INFINITY, .bottom = INFINITY, .top = -INFINITY};
    axes.width = panel_width - LEFT - RIGHT;
    axes.height = PANEL_HEIGHT - TOP - BOTTOM;
    for (const row_t *row = results->rows; row < results->rows + results->count; row++) {
        double size = log2((double)row->bytes), time = log10(row->trial.seconds);
        double least = row->limit_seconds > 0 ? fmin(time, log10(row->limit_seconds)) : time;
        axes.left = fmin(axes.left, round(size));
        axes.right = fmax(axes.right, ceil(size));
        axes.bottom = fmin(axes.bottom, floor(least));
        axes.top = fmax(axes.top, floor(time) + 1);
    }
    axes.right = fmax(axes.right, axes.left + 1);
    return axes;
}

static void draw_axes(FILE *out, const axes_t *axes)
{
    for (int power = (int)axes->bottom; power <= (int)axes->top; power++) {
        int unit = power >= 0 ? 0 : power >= -3 ? 1 : 2;
        double y = y_of(axes, power);
        svg_path(out, GRID, "M0 %.1fH%.0f", y, axes->width);
        svg_text(out, -6, y + 4, SVG_RIGHT_ALIGNED, "%g %s", pow(10, power + 3 * unit),
                 (const char *[]){"s", "ms", u8"\u00b5s"}[unit]);
    }
    int step = (int)ceil((axes->right - axes->left + 1) / MOST_SIZE_LABELS);
    for (int power = (int)axes->left; power <= (int)axes->right; power += step) {
        text_t label = {0};
        text_add_size(&label, (size_t)1 << power);
        double x = x_of(axes, power);
        svg_path(out, GRID, "M%.1f 0V%.0f", x, axes->height);
        svg_text(out, x, axes->height + 16, SVG_CENTRED, "%s", label.chars);
    }
    svg_text(out, axes->width / 2, axes->height + 32, SVG_CENTRED "fill='#666'", "bytes");
}

static void draw_series(FILE *out, const axes_t *axes, const row_t *first, const row_t *end,
                        int series)
{
    text_t line = {0};
    size_t last_bytes = 0;
    for (const row_t *row = first; row < end; row++) {
        if (seconds_in(row, series) <= 0 || row->bytes == last_bytes)
            continue;
        last_bytes = row->bytes;
        double x = x_of(axes, log2((double)row->bytes));
        double y = y_of(axes, log10(seconds_in(row, series)));
        text_add(&line, "%c%.1f %.1f", line.length ? 'L' : 'M', x, y);
        if (series != LIMIT)
            svg_circle(out, x, y, row->trial.is_right ? 2.5 : 6,
                       row->trial.is_right ? styles[series].colour : "red");
    }
    if (line.length > 0)
        svg_path(out, styles[series].stroke, "%s", line.chars);
}

static const row_t *end_of_panel(const results_t *results, const row_t *first)
{
    const row_t *row = first;
    while (row < results->rows + results->count && row->collective == first->collective &&
           row->type == first->type)
        row++;
    return row;
}

static void draw_panel(FILE *out, const axes_t *axes, const row_t *first, const row_t *end)
{
    svg_text(out, 0, -10, "font-size='13' font-weight='bold'", "%s, %s",
             collectives[first->collective].name, type_name(first->type));
    draw_axes(out, axes);
    for (int series = 0; series < SERIES_COUNT; series++)
        draw_series(out, axes, first, end, series);
}

static const row_t *first_in(const results_t *results, int series)
{
    for (const row_t *row = results->rows; row < results->rows + results->count; row++) {
        if (seconds_in(row, series) > 0)
            return row;
    }
    return NULL;
}

static void draw_legend(FILE *out, const results_t *results)
{
    int x = 16;
    for (int i = 0; i < SERIES_COUNT; i++) {
        int series = i == 0 ? USE_AUTO : i <= USE_AUTO ? i - 1 : i; /* Shunt comes first. */
        const row_t *row = first_in(results, series);
        if (!row)
            continue;
        bool is_staged = series == USE_MPI && strcmp(row->trial.route, "staged") == 0;
        const char *label = is_staged ? "MPI, via host" : styles[series].label;
        svg_path(out, styles[series].stroke, "M%d 70h24", x);
        svg_text(out, x + 30, 74, "", "%s", label);
        x += 48 + 7 * (int)strlen(label);
    }
}

void results_write_plot(FILE *out, const void *subject)
{
    const results_t *results = subject;
    const row_t *end = results->rows + results->count;
    int panels = 0;
    for (const row_t *row = results->rows; row < end; row = end_of_panel(results, row))
        panels++;
    int columns = panels >= COLUMNS ? COLUMNS : panels == 2 ? 2 : 1;
    int panel_width = columns == COLUMNS ? PANEL_WIDTH : LEAST_WIDTH / columns;
    int height = HEADING + (panels + columns - 1) / columns * PANEL_HEIGHT;
    svg_begin(out, columns * panel_width, height, "#222", "white");
    svg_text(out, 16, 26, "font-size='16' font-weight='bold'", "%s", results->title);
    svg_text(out, 16, 46, "fill='#666'", "%s", results->machine);
    draw_legend(out, results);
    axes_t axes = find_axes(results, panel_width);
    const row_t *row = results->rows;
    for (int panel = 0; panel < panels; panel++, row = end_of_panel(results, row)) {
        svg_begin_group(out, panel % columns * panel_width + LEFT,
                        HEADING + panel / columns * PANEL_HEIGHT + TOP);
        draw_panel(out, &axes, row, end_of_panel(results, row));
        svg_end_group(out);
    }
    svg_end(out);
}
