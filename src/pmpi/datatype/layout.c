#include "pmpi/datatype/layout.h"

#include "base/log.h"

#include <stdlib.h>

static bool reserve_run(layout_t *layout)
{
    if (layout->runs && layout->count < layout->capacity)
        return true;
    size_t capacity = 2 * layout->capacity + 4;
    run_t *runs = reallocarray(layout->runs, capacity, sizeof *runs);
    if (!runs) {
        layout->status = log_no_memory("a datatype's layout");
        return false;
    }
    layout->runs = runs;
    layout->capacity = capacity;
    return true;
}

void layout_add(layout_t *layout, int64_t offset, int64_t bytes)
{
    if (bytes == 0 || layout->status != SHUNT_OK)
        return;
    size_t last = layout->count - 1;
    if (layout->runs && layout->runs[last].offset + layout->runs[last].bytes == offset)
        layout->runs[last].bytes += bytes;
    else if (reserve_run(layout))
        layout->runs[layout->count++] = (run_t){offset, bytes};
}

void layout_repeat(layout_t *layout, const layout_t *item, int64_t offset, int64_t count,
                   int64_t stride)
{
    if (layout->status == SHUNT_OK)
        layout->status = item->status;
    if (item->count == 1 && item->runs[0].bytes == stride) {
        layout_add(layout, offset + item->runs[0].offset, count * stride);
        return;
    }
    for (int64_t i = 0; i < count && item->count > 0 && layout->status == SHUNT_OK; i++) {
        for (size_t run = 0; run < item->count; run++)
            layout_add(layout, offset + i * stride + item->runs[run].offset, item->runs[run].bytes);
    }
}

void layout_free(layout_t *layout)
{
    free(layout->runs);
    *layout = (layout_t){0};
}
