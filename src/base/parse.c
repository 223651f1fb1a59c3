/* Reads values and names as people type them. text.h declares these functions. */
#include "base/text.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/util.h"

char *text_trim(char *chars)
{
    while (isspace((unsigned char)*chars))
        chars++;
    size_t length = strlen(chars);
    while (length > 0 && isspace((unsigned char)chars[length - 1]))
        chars[--length] = '\0';
    return chars;
}

/* Finds the index of `text` among `words`, which end with NULL. */
static bool parse_word(const char *text, const char *const words[], int *value)
{
    for (int i = 0; words[i]; i++) {
        if (strcasecmp(text, words[i]) == 0) {
            *value = i;
            return true;
        }
    }
    return false;
}

bool parse_bool(const char *text, bool *value)
{
    static const char *const words[] = {"off", "on", "no", "yes", "false", "true", "0", "1", NULL};
    int index;
    if (!parse_word(text, words, &index))
        return false;
    *value = index % 2;
    return true;
}

/* Reads the digits at *text and moves past them. */
static bool read_number(const char **text, size_t *value)
{
    if (!isdigit((unsigned char)**text))
        return false;
    for (*value = 0; isdigit((unsigned char)**text); ++*text) {
        if (__builtin_mul_overflow(*value, 10, value) ||
            __builtin_add_overflow(*value, **text - '0', value))
            return false;
    }
    return true;
}

bool parse_count(const char *text, size_t *value)
{
    size_t number;
    if (!read_number(&text, &number) || *text)
        return false;
    *value = number;
    return true;
}

bool parse_bytes(const char *text, size_t *value)
{
    static const char *const units[] = {"",    "B", "bytes", "K",   "KB", "KiB", "M",   "MB",
                                        "MiB", "G", "GB",    "GiB", "T",  "TB",  "TiB", NULL};
    size_t number;
    int unit;
    if (!read_number(&text, &number) || !parse_word(text + strspn(text, " \t"), units, &unit))
        return false;
    int shift = 10 * (unit / 3);
    if (number > SIZE_MAX >> shift)
        return false;
    *value = number << shift;
    return true;
}

bool parse_duration(const char *text, uint64_t *value)
{
    static const char *const units[] = {"", "ms", "s", "min", "h", NULL};
    static const uint64_t lengths[] = {SECOND, MILLISECOND, SECOND, 60 * SECOND, 3600 * SECOND};
    size_t number;
    int unit;
    if (!read_number(&text, &number) || !parse_word(text + strspn(text, " \t"), units, &unit) ||
        number > UINT64_MAX / lengths[unit])
        return false;
    *value = number * lengths[unit];
    return true;
}

/* tolower() will not do, because what it makes of I depends on the program's locale. */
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

/* Counts only insertions and deletions, so that a shortened name is nearest to its full form. */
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
