#include "config/setting_table.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/parse.h"
#include "base/util.h"
#include "config/settings.h"

static bool to_switch(const char *text, void *field)
{
    return parse_bool(text, field);
}

static void print_switch(text_t *text, const void *field)
{
    text_add(text, *(const bool *)field ? "on" : "off");
}

const value_type_t a_switch = {to_switch, print_switch, "on or off"};

static bool to_size(const char *text, void *field)
{
    return parse_bytes(text, field);
}

static bool is_within(const void *field, size_t least, size_t most)
{
    return *(const size_t *)field >= least && *(const size_t *)field <= most;
}

static bool to_heap_size(const char *text, void *field)
{
    return parse_bytes(text, field) && is_within(field, MIB, MIB * MIB);
}

static void print_size(text_t *text, const void *field)
{
    text_add_size(text, *(const size_t *)field);
}

const value_type_t a_size = {to_size, print_size, "a size such as 65536, 64K or 8G"};
const value_type_t a_heap_size = {to_heap_size, print_size, "a size from 1M to 1T"};

static bool to_size_or_auto(const char *text, void *field)
{
    static const char *const automatic[] = {"auto", NULL};
    int unused;
    if (!parse_word(text, automatic, &unused))
        return to_size(text, field);
    *(size_t *)field = SIZE_AUTO;
    return true;
}

static void print_size_or_auto(text_t *text, const void *field)
{
    if (*(const size_t *)field == SIZE_AUTO)
        text_add(text, "auto");
    else
        print_size(text, field);
}

const value_type_t a_size_or_auto = {to_size_or_auto, print_size_or_auto,
                                     "auto, or a size such as 65536, 64K or 8G"};

static bool to_count(const char *text, void *field)
{
    return parse_count(text, field);
}

static bool to_occupancy(const char *text, void *field)
{
    return parse_count(text, field) && is_within(field, 1, 2);
}

static bool to_block_count(const char *text, void *field)
{
    return parse_count(text, field) && is_within(field, 1, 32);
}

static void print_count(text_t *text, const void *field)
{
    text_add(text, "%zu", *(const size_t *)field);
}

const value_type_t a_count = {to_count, print_count, "a whole number"};
const value_type_t an_occupancy = {to_occupancy, print_count, "1 or 2"};
const value_type_t a_block_count = {to_block_count, print_count, "a whole number from 1 to 32"};

static bool to_choice(const char *text, void *field)
{
    bool yes;
    bool decided = parse_bool(text, &yes);
    *(choice_t *)field = !decided ? CHOICE_AUTO : yes ? CHOICE_YES : CHOICE_NO;
    return decided || strcasecmp(text, "auto") == 0;
}

static void print_choice(text_t *text, const void *field)
{
    static const char *const words[] = {"no", "yes", "auto"};
    text_add(text, "%s", words[*(const choice_t *)field]);
}

const value_type_t a_choice = {to_choice, print_choice, "auto, yes or no"};

static const char *const levels[] = {"none", "error", "warn", "info", "debug", NULL};

static bool to_level(const char *text, void *field)
{
    return parse_word(text, levels, field);
}

static void print_level(text_t *text, const void *field)
{
    text_add(text, "%s", levels[*(const log_level_t *)field]);
}

const value_type_t a_level = {to_level, print_level, "none, error, warn, info or debug"};

static const char *const mapping_rules[] = {"auto", "keep", "all", "close", "none", NULL};

static bool to_mappings(const char *text, void *field)
{
    return parse_word(text, mapping_rules, field);
}

static void print_mappings(text_t *text, const void *field)
{
    text_add(text, "%s", mapping_rules[*(const mappings_t *)field]);
}

const value_type_t a_mapping_rule = {to_mappings, print_mappings, "auto, keep, all, close or none"};

const char *const mover_names[MOVER_COUNT] = {
    [MOVER_AUTO] = "auto",          [MOVER_PLAIN] = "plain",        [MOVER_BULK] = "bulk",
    [MOVER_CLUSTER_2] = "cluster2", [MOVER_CLUSTER_4] = "cluster4", [MOVER_CLUSTER_8] = "cluster8"};

static bool to_mover(const char *text, void *field)
{
    for (mover_t mover = 0; mover < MOVER_COUNT; mover++) {
        if (mover_names[mover] && strcasecmp(text, mover_names[mover]) == 0) {
            *(mover_t *)field = mover;
            return true;
        }
    }
    return false;
}

static void print_mover(text_t *text, const void *field)
{
    text_add(text, "%s", mover_names[*(const mover_t *)field]);
}

const value_type_t a_mover = {to_mover, print_mover,
                              "auto, plain, bulk, cluster2, cluster4 or cluster8"};

static bool to_time_limit(const char *text, void *field)
{
    return parse_duration(text, field) && *(uint64_t *)field > 0;
}

static void print_time_limit(text_t *text, const void *field)
{
    text_add_time(text, *(const uint64_t *)field);
}

const value_type_t a_time_limit = {to_time_limit, print_time_limit,
                                   "a time such as 500ms, 30s or 10min"};

static bool to_route_order(const char *text, void *field)
{
    return route_order_parse(text, field);
}

static void print_route_order(text_t *text, const void *field)
{
    route_order_print(text, field);
}

const value_type_t a_route_order = {to_route_order, print_route_order,
                                    "auto, mpi, or some of nvls, peer and nccl in order"};

static bool to_route_table(const char *text, void *field)
{
    return route_table_parse(text, field);
}

static void print_route_table(text_t *text, const void *field)
{
    route_table_print(text, field);
}

const value_type_t a_route_table = {
    to_route_table, print_route_table,
    "auto, mpi, or some of nvls, peer and nccl in order; or up to 8 such lists for ascending "
    "sizes, as in \"peer | from 1M: nvls, peer\""};

/* A quote that is still there was not closed, is typographic, or has passed through no shell. */
static bool starts_with_quote(const char *text)
{
    static const char *const quotes[] = {"\"", "'", "\u201c", "\u2018"};
    bool found = false;
    for (size_t i = 0; i < COUNT_OF(quotes); i++)
        found |= strncmp(text, quotes[i], strlen(quotes[i])) == 0;
    return found;
}

static bool to_path(const char *text, void *field)
{
    return *text && !starts_with_quote(text) &&
           snprintf(field, PATH_BYTES, "%s", text) < PATH_BYTES;
}

static void print_path(text_t *text, const void *field)
{
    text_add(text, "%s", (const char *)field);
}

const value_type_t a_path = {to_path, print_path, "the name or the path of a file"};

static bool to_report(const char *text, void *field)
{
    report_target_t *report = field;
    report->path[0] = '\0';
    if (parse_bool(text, &report->wanted))
        return true;
    report->wanted = true;
    return to_path(text, report->path);
}

static void print_report(text_t *text, const void *field)
{
    const report_target_t *report = field;
    if (*report->path)
        print_path(text, report->path);
    else
        print_switch(text, &report->wanted);
}

const value_type_t a_report = {to_report, print_report, "on, off or the path of a JSON file"};
