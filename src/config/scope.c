#include "config/setting_table.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/parse.h"

static const char *after(const char *text, const char *prefix)
{
    return strncasecmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

bool scope_parse_collective(const char *text, collective_t *collective)
{
    const char *name = after(text, "MPI_") ? after(text, "MPI_") : text;
    for (collective_t candidate = 0; candidate < COLLECTIVE_COUNT; candidate++) {
        if (spelling_matches(name, collective_name(candidate))) {
            *collective = candidate;
            return true;
        }
    }
    return false;
}

static bool read_ranks(char *text, int *ranks)
{
    size_t number;
    if (!parse_count(text_trim(text), &number) || number < 1 || number > INT_MAX)
        return false;
    *ranks = (int)number;
    return true;
}

static bool read_range(char *text, int *least, int *most)
{
    char *mark = text + strcspn(text, "-+"), kind = *mark;
    *mark = '\0';
    if (!read_ranks(text, least))
        return false;
    *most = kind == '+' ? INT_MAX : *least;
    if (kind == '-')
        return read_ranks(mark + 1, most) && *most >= *least;
    return kind != '+' || !*text_trim(mark + 1);
}

bool scope_parse_ranks(const char *text, scope_t *scope)
{
    scope_t read = scope_of_all(scope->collective);
    const char *range = after(text, "ranks");
    char copy[NAME_BYTES];
    if (*text && (!range || snprintf(copy, sizeof copy, "%s", range) >= NAME_BYTES ||
                  !read_range(copy + strspn(copy, " \t="), &read.min_ranks, &read.max_ranks)))
        return false;
    *scope = read;
    return true;
}

void scope_print(text_t *text, const scope_t *scope)
{
    text_add(text, "%s", collective_name(scope->collective));
    if (scope->min_ranks == scope->max_ranks)
        text_add(text, " ranks=%d", scope->min_ranks);
    else if (scope->max_ranks < INT_MAX)
        text_add(text, " ranks=%d-%d", scope->min_ranks, scope->max_ranks);
    else if (scope->min_ranks > 1)
        text_add(text, " ranks=%d+", scope->min_ranks);
}
