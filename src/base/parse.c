#include "base/parse.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "base/util.h"

bool parse_word(const char *text, const char *const words[], int *value)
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
