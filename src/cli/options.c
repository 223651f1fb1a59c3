#include "cli/options.h"

#include "base/parse.h"
#include "base/text.h"
#include "base/util.h"
#include "cli/fail.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* So that a count of bytes fits the int of an MPI function. */
#define LARGEST_SIZE (1024 * MIB)

int options_next(int argc, char **argv, const struct option options[], const char *help)
{
    text_t letters = {0};
    text_add(&letters, "+:");
    for (const struct option *option = options; option->name; option++) {
        if (option->val >= 'a' && option->val <= 'z')
            text_add(&letters, "%c%s", option->val, option->has_arg ? ":" : "");
    }
    const char *word = argv[optind];
    int letter = getopt_long(argc, argv, letters.chars, options, NULL);
    if (letter == ':')
        die_of_usage("option '%s' needs a value", word);
    if (letter == '?')
        die_of_usage("%s has no option '%s'", argv[0], word);
    if (letter != 'h')
        return letter;
    exit(fputs(help, stdout) >= 0 && fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE);
}

void options_expect_end(int argc, char **argv)
{
    if (optind < argc)
        die_of_usage("%s takes only options, not '%s'", argv[0], argv[optind]);
}

chosen_t chosen_all(int count)
{
    chosen_t chosen = {.count = count};
    for (int i = 0; i < count; i++)
        chosen.indices[i] = i;
    return chosen;
}

int option_name(const char *option, const char *text, namer_t *name_of, int count)
{
    text_t names = {0};
    for (int i = 0; i < count; i++) {
        if (spelling_matches(text, name_of(i)))
            return i;
        text_add(&names, "%s%s", i == 0 ? "" : i + 1 < count ? ", " : " or ", name_of(i));
    }
    die_of_usage("%s has '%s'; expected %s", option, text, names.chars);
}

chosen_t option_names(const char *option, const char *text, namer_t *name_of, int count)
{
    if (spelling_matches(text, "all"))
        return chosen_all(count);
    text_t copy = {0};
    text_add(&copy, "%s", text);
    chosen_t chosen = {0};
    unsigned seen = 0;
    for (char *rest = copy.chars; rest;) {
        int index = option_name(option, text_trim(strsep(&rest, ",")), name_of, count);
        if (!(seen >> index & 1))
            chosen.indices[chosen.count++] = index;
        seen |= 1U << index;
    }
    return chosen;
}

size_t option_size(const char *option, const char *text)
{
    size_t bytes;
    if (!parse_bytes(text, &bytes) || bytes < 1 || bytes > LARGEST_SIZE)
        die_of_usage("%s has '%s'; expected a size from 1 to 1G, such as 64K", option, text);
    return bytes;
}

double option_positive(const char *option, const char *text)
{
    char *end;
    double number = strtod(text, &end);
    if (*end || !isfinite(number) || number <= 0)
        die_of_usage("%s is '%s'; expected a number above 0", option, text);
    return number;
}

static void add_size(sizes_t *sizes, const char *option, size_t bytes)
{
    if (sizes->count == MAX_SIZES)
        die_of_usage("%s has more than %d sizes", option, MAX_SIZES);
    if (sizes->count > 0 && bytes <= sizes->bytes[sizes->count - 1])
        die_of_usage("the sizes of %s must ascend", option);
    sizes->bytes[sizes->count++] = bytes;
}

sizes_t option_sizes(const char *option, const char *text, size_t factor)
{
    text_t copy = {0};
    text_add(&copy, "%s", text);
    sizes_t sizes = {0};
    for (char *rest = copy.chars; rest;) {
        char *end = strsep(&rest, ",");
        size_t first = option_size(option, text_trim(strsep(&end, "-")));
        size_t last = end ? option_size(option, text_trim(end)) : first;
        add_size(&sizes, option, first);
        for (size_t bytes = first * factor; bytes < last; bytes *= factor)
            add_size(&sizes, option, bytes);
        if (last != first)
            add_size(&sizes, option, last);
    }
    return sizes;
}
