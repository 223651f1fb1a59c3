#include "config/spelling.h"

#include <stdio.h>
#include <string.h>

#include "base/util.h"

/* Not tolower(), whose answer for I depends on the program's locale. */
static int fold(char c)
{
    if (c == '-' || c == ' ')
        return '_';
    return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

bool spelling_matches(const char *typed, const char *name)
{
    while (*name && fold(*typed) == fold(*name))
        typed++, name++;
    return !*typed && !*name;
}

/* Insertions and deletions, so that a name that was cut short is nearest to the whole of it. */
static size_t edit_distance(const char *typed, const char *name)
{
    size_t row[NAME_BYTES], length = strnlen(name, NAME_BYTES - 1);
    for (size_t j = 0; j <= length; j++)
        row[j] = j;
    for (size_t i = 0; typed[i]; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= length; j++) {
            size_t above = row[j];
            bool is_same = fold(typed[i]) == fold(name[j - 1]);
            row[j] = is_same ? diagonal : min_size(above, row[j - 1]) + 1;
            diagonal = above;
        }
    }
    return row[length];
}

void guess_consider(guess_t *guess, const char *name)
{
    size_t distance = edit_distance(guess->typed, name);
    if (*guess->nearest && distance >= guess->distance)
        return;
    guess->distance = distance;
    snprintf(guess->nearest, sizeof guess->nearest, "%s", name);
}
