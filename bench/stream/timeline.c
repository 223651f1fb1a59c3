#include "timeline.h"

#include "cli/markup.h"
#include "emulation.h"
#include "trace.h"

#include <errno.h>
#include <math.h>
#include <string.h>

enum { TRACES = 3, WARM_UP_CALLS = 3 };

/* This is the kernel of tensor_randomize(), which none of the recorded work launches. */
#define MARKER "tensor_fill"

static FILE *file;

/* ---- The picture: a panel for each trace, over a common time axis ---- */

/* In pixels. */
enum { WIDTH = 960, MARGIN = 12, PLOT_LEFT = 128, PLOT_WIDTH = 800, TITLE_HEIGHT = 36 };
enum { HEADING_HEIGHT = 24, LANE_HEIGHT = 21, BAR_HEIGHT = 18, BASELINE = 13, PANEL_GAP = 14 };
enum { AXIS_HEIGHT = 40, NARROWEST_NUMBERED_BAR = 16, MOST_TICKS = 10 };

/* There is no background: each colour has a contrast of 4 or more with white and with black. */
#define INK "#737b85"
#define STROKE "stroke='" INK "' "
#define MICROSECONDS u8"\u00b5s"

static const struct {
    const char *label, *colour;
} styles[SPAN_KINDS] = {
    [SPAN_GEMM] = {"GEMM", "#3577c9"},
    [SPAN_COMMUNICATION] = {"communication", "#cc5f14"},
};

typedef struct {
    double microseconds; /* The axis's length. */
    double tick;
} axis_t;

/* Spans of one kind that overlap in time are drawn in different lanes. */
typedef struct {
    int count;
    int of_span[MAX_SPANS];
} lanes_t;

static bool lane_is_free(const trace_t *trace, const lanes_t *lanes, int lane, int index)
{
    const span_t *span = &trace->spans[index];
    for (int i = 0; i < index; i++) {
        const span_t *other = &trace->spans[i];
        if (other->kind == span->kind && lanes->of_span[i] == lane && other->start < span->end &&
            span->start < other->end)
            return false;
    }
    return true;
}

static lanes_t assign_lanes(const trace_t *trace, span_kind_t kind)
{
    lanes_t lanes = {.count = 1};
    for (int i = 0; i < trace->count; i++) {
        if (trace->spans[i].kind != kind)
            continue;
        while (!lane_is_free(trace, &lanes, lanes.of_span[i], i))
            lanes.of_span[i]++;
        if (lanes.of_span[i] == lanes.count)
            lanes.count++;
    }
    return lanes;
}

static int lanes_height(const trace_t *trace)
{
    int lanes = 0;
    for (int kind = 0; kind < SPAN_KINDS; kind++)
        lanes += assign_lanes(trace, kind).count;
    return lanes * LANE_HEIGHT;
}

static int panel_height(const trace_t *trace)
{
    return HEADING_HEIGHT + lanes_height(trace) + PANEL_GAP;
}

/* Returns 1, 2 or 5 times a power of ten. */
static double choose_tick(double length)
{
    double least = length / MOST_TICKS, power = pow(10, floor(log10(least)));
    return power * (least <= power ? 1 : least <= 2 * power ? 2 : least <= 5 * power ? 5 : 10);
}

static int count_ticks(const axis_t *axis)
{
    return 1 + (int)(axis->microseconds / axis->tick);
}

static double to_microseconds(uint64_t nanoseconds)
{
    return 1e-3 * (double)nanoseconds;
}

static double x_of(const axis_t *axis, double microseconds)
{
    return PLOT_LEFT + PLOT_WIDTH * microseconds / axis->microseconds;
}

/* A bar ends a little early, so that bars which touch can be told apart. */
static void draw_span(const axis_t *axis, const span_t *span, int number, int y)
{
    double start = to_microseconds(span->start), end = to_microseconds(span->end);
    double x = x_of(axis, start), width = fmax(x_of(axis, end) - x - 0.8, 1);
    char tooltip[SPAN_NAME_BYTES + 64];
    snprintf(tooltip, sizeof tooltip, "%s: %.1f to %.1f " MICROSECONDS, span->name, start, end);
    svg_bar(file, x, y, width, BAR_HEIGHT, styles[span->kind].colour, tooltip);
    if (span->kind == SPAN_GEMM && width >= NARROWEST_NUMBERED_BAR)
        svg_text(file, x + width / 2, y + BASELINE, SVG_CENTRED "fill='white'", "%d", number);
}

/* Returns the height of the lanes. */
static int draw_lanes(const axis_t *axis, const trace_t *trace, span_kind_t kind, int y)
{
    lanes_t lanes = assign_lanes(trace, kind);
    int number = 0;
    svg_text(file, PLOT_LEFT - MARGIN, y + BASELINE, SVG_RIGHT_ALIGNED, "%s", styles[kind].label);
    for (int i = 0; i < trace->count; i++) {
        if (trace->spans[i].kind == kind)
            draw_span(axis, &trace->spans[i], ++number, y + lanes.of_span[i] * LANE_HEIGHT);
    }
    return lanes.count * LANE_HEIGHT;
}

static void draw_panel(const axis_t *axis, const trace_t *trace, int y)
{
    double end = to_microseconds(trace_end(trace)), x = x_of(axis, end);
    int height = lanes_height(trace);
    svg_text(file, MARGIN, y + BASELINE, "font-size='14' font-weight='bold'", "%s", trace->name);
    svg_text(file, x - 5, y + BASELINE, SVG_RIGHT_ALIGNED, "%.0f " MICROSECONDS, end);
    svg_path(file, STROKE "stroke-dasharray='3 2'", "M%.1f %dv%d", x, y, HEADING_HEIGHT + height);
    y += HEADING_HEIGHT;
    for (int i = 0; i < count_ticks(axis); i++)
        svg_path(file, STROKE "opacity='0.3'", "M%.1f %dv%d", x_of(axis, i * axis->tick), y - 3,
                 height + 3);
    for (int kind = 0; kind < SPAN_KINDS; kind++)
        y += draw_lanes(axis, trace, kind, y);
}

static void draw_axis(const axis_t *axis, int y)
{
    svg_path(file, STROKE, "M%d %dh%d", PLOT_LEFT, y, PLOT_WIDTH);
    for (int i = 0; i < count_ticks(axis); i++) {
        double x = x_of(axis, i * axis->tick);
        svg_path(file, STROKE, "M%.1f %dv4", x, y);
        svg_text(file, x, y + BAR_HEIGHT, SVG_CENTRED, "%g", i * axis->tick);
    }
    svg_text(file, PLOT_LEFT - MARGIN, y + BAR_HEIGHT, SVG_RIGHT_ALIGNED, "time, " MICROSECONDS);
}

static void draw(const layer_t *layer, const trace_t traces[TRACES])
{
    axis_t axis = {.microseconds = 1};
    int height = TITLE_HEIGHT + AXIS_HEIGHT, y = TITLE_HEIGHT;
    for (int i = 0; i < TRACES; i++) {
        axis.microseconds = fmax(axis.microseconds, to_microseconds(trace_end(&traces[i])));
        height += panel_height(&traces[i]);
    }
    axis.tick = choose_tick(axis.microseconds);

    svg_begin(file, WIDTH, height, INK, NULL);
    svg_text(file, MARGIN, TITLE_HEIGHT / 2.0, "font-size='14'",
             "%s on rank %d of %d: %s, m = %zu, n = %zu, k = %zu, on %d SMs%s", layer->kind->name,
             rank, ranks, tensor_type == SHUNT_BF16 ? "BF16" : "FP64", layer->gemm.m, layer->gemm.n,
             layer->gemm.k, harness_sms(), emulation_is_on() ? ", with emulated links" : "");
    for (int i = 0; i < TRACES; i++) {
        draw_panel(&axis, &traces[i], y);
        y += panel_height(&traces[i]);
    }
    draw_axis(&axis, y);
    svg_end(file);
    bool failed = ferror(file);
    if (fclose(file) != 0 || failed)
        fail("cannot write the timeline: %s", strerror(errno));
}

/* ---- The recording ---- */

void timeline_open(const char *path)
{
    if (rank != harness_middle_rank())
        return;
    trace_load_cupti();
    file = fopen(path, "w");
    if (!file)
        fail("cannot write %s: %s", path, strerror(errno));
}

/* The call follows others with no pause, as a timed one does, so a marker shows where it begins. */
static void run_marked(layer_t *layer, work_t work)
{
    harness_drain();
    work_enqueue(work, WARM_UP_CALLS);
    work_enqueue(layer_communication(layer), 1);
    tensor_randomize((tensor_t){layer->saved_output.data, 1}, 0, 1);
    work_enqueue(work, 1);
    harness_drain();
}

static void record(layer_t *layer, work_t work, const char *name, trace_t *trace)
{
    run_marked(layer, work);
    if (rank != harness_middle_rank())
        return;
    if (!trace_take(trace, MARKER))
        fail("CUPTI recorded no kernels of the call (%s)", name);
    trace->name = name;
    trace_print(trace);
    fflush(stdout); /* Rank 0's row comes after it. */
}

void timeline_record(layer_t *layer)
{
    static trace_t traces[TRACES];
    harness_drain();
    if (rank == harness_middle_rank())
        trace_start();
    /* The graph is captured anew, so that CUPTI sees it being made. */
    CUgraphExec graph = work_capture(layer_overlapped(layer), 1);
    record(layer, layer_serial(layer), "Serial", &traces[0]);
    record(layer, layer_overlapped(layer), "Overlapped, eager", &traces[1]);
    record(layer, work_of_graph(graph), "Overlapped, replayed from a graph", &traces[2]);
    CUDA(cuGraphExecDestroy(graph));
    if (rank == harness_middle_rank()) {
        trace_stop();
        draw(layer, traces);
    }
}
