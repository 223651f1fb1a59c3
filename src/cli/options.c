/* Parses the command's options and their values. */
#include "base/text.h"
#include "base/util.h"
#include "cli/command.h"

#include <stdlib.h>
#include <string.h>

/* Up to this size, every count fits the int that an MPI function takes. */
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

selection_t select_all(int count)
{
    selection_t selection = {.count = count};
    for (int i = 0; i < count; i++)
        selection.indices[i] = i;
    return selection;
}

unsigned selection_mask(const selection_t *selection)
{
    unsigned mask = 0;
    for (int i = 0; i < selection->count; i++)
        mask |= 1U << selection->indices[i];
    return mask;
}

int option_name(const char *option, const char *text, const char *(*name_of)(int), int count)
{
    text_t names = {0};
    for (int i = 0; i < count; i++) {
        if (spelling_matches(text, name_of(i)))
            return i;
        text_add(&names, "%s%s", i == 0 ? "" : i + 1 < count ? ", " : " or ", name_of(i));
    }
    die_of_usage("%s has '%s'; expected %s", option, text, names.chars);
}

selection_t option_names(const char *option, const char *text, const char *(*name_of)(int),
                         int count)
{
    if (spelling_matches(text, "all"))
        return select_all(count);
    text_t copy = {0};
    text_add(&copy, "%s", text);
    selection_t selection = {0};
    for (char *rest = copy.chars; rest;) {
        int index = option_name(option, text_trim(strsep(&rest, ",")), name_of, count);
        if (!(selection_mask(&selection) >> index & 1))
            selection.indices[selection.count++] = index;
    }
    return selection;
}

size_t option_size(const char *option, const char *text)
{
    size_t bytes;
    if (!parse_bytes(text, &bytes) || bytes < 1 || bytes > LARGEST_SIZE)
        die_of_usage("%s has '%s'; expected a size from 1 to 1G, such as 64K", option, text);
    return bytes;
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
