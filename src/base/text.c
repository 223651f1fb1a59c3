#include "base/text.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/util.h"

void text_vadd(text_t *text, const char *format, va_list arguments)
{
    size_t bytes_left = sizeof text->chars - text->length;
    int length = vsnprintf(text->chars + text->length, bytes_left, format, arguments);
    if (length > 0)
        text->length += min_size((size_t)length, bytes_left - 1);
}

void text_add(text_t *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    text_vadd(text, format, arguments);
    va_end(arguments);
}

void text_add_size(text_t *text, size_t bytes)
{
    static const char *const units[] = {"", "K", "M", "G", "T"};
    size_t unit = 0;
    for (; bytes > 0 && bytes % KIB == 0 && unit + 1 < COUNT_OF(units); unit++)
        bytes /= KIB;
    text_add(text, "%zu%s", bytes, units[unit]);
}

void text_add_time(text_t *text, uint64_t ns)
{
    if (ns % (60 * SECOND) == 0)
        text_add(text, "%" PRIu64 "min", ns / (60 * SECOND));
    else if (ns % SECOND == 0)
        text_add(text, "%" PRIu64 "s", ns / SECOND);
    else
        text_add(text, "%" PRIu64 "ms", ns / MILLISECOND);
}

void text_add_ranks(text_t *text, const bool is_listed[], int ranks)
{
    int count = 0;
    for (int rank = 0; rank < ranks; rank++)
        count += is_listed[rank];
    const char *before = count == 1 ? "rank " : "ranks ";
    for (int rank = 0; rank < ranks; rank++) {
        if (!is_listed[rank])
            continue;
        text_add(text, "%s%d", before, rank);
        before = ", ";
        int first = rank;
        while (rank + 1 < ranks && is_listed[rank + 1])
            rank++;
        if (rank > first)
            text_add(text, "-%d", rank);
    }
}
