#include "config/setting_table.h"

#include <assert.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

static const char *const levels[] = {"none", "error", "warn", "info", "debug"};
static const char *const mapping_rules[] = {"auto", "keep", "all", "close", "none"};
static const char *const choices[] = {"no", "yes", "auto"};
const char *const mover_names[MOVER_COUNT] = {
    [MOVER_AUTO] = "auto",          [MOVER_PLAIN] = "plain",        [MOVER_BULK] = "bulk",
    [MOVER_CLUSTER_2] = "cluster2", [MOVER_CLUSTER_4] = "cluster4", [MOVER_CLUSTER_8] = "cluster8"};

#define WORDS(array) .most = COUNT_OF(array) - 1, .words = (array)

#define ROUTE_ORDER_TEXT "auto, mpi, or some of nvls, peer and nccl in order"
static_assert(ROUTE_STAGED == 3, "ROUTE_ORDER_TEXT must name every route");

// clang-format off
const value_type_t a_route_order = {VALUE_ROUTE_ORDER, .expected = ROUTE_ORDER_TEXT};
static const value_type_t
    a_switch = {VALUE_SWITCH, .expected = "on or off"},
    a_choice = {VALUE_CHOICE, "auto, yes or no", WORDS(choices)},
    a_level = {VALUE_WORD, "none, error, warn, info or debug", WORDS(levels)},
    a_mapping_rule = {VALUE_WORD, "auto, keep, all, close or none", WORDS(mapping_rules)},
    a_mover = {VALUE_WORD, "auto, plain, bulk, cluster2, cluster4 or cluster8", WORDS(mover_names)},
    a_count = {VALUE_NUMBER, "a whole number", .most = SIZE_MAX},
    an_occupancy = {VALUE_NUMBER, "1 or 2", .least = 1, .most = 2},
    a_block_count = {VALUE_NUMBER, "a whole number from 1 to 32", .least = 1, .most = 32},
    a_size = {VALUE_SIZE, "a size such as 65536, 64K or 8G", .most = SIZE_MAX},
    an_eager_size = {VALUE_SIZE, "a size from 0 to 8K", .most = MAX_EAGER_BYTES},
    a_heap_size = {VALUE_SIZE, "a size from 1M to 1T", .least = MIB, .most = MIB * MIB},
    a_size_or_auto = {VALUE_SIZE_OR_AUTO, .expected = "auto, or a size such as 65536, 64K or 8G"},
    a_time_limit = {VALUE_TIME, .expected = "a time such as 500ms, 30s or 10min"},
    a_path = {VALUE_PATH, .expected = "the name or the path of a file"},
    a_report = {VALUE_REPORT, .expected = "on, off or the path of a JSON file"},
    a_route_table = {VALUE_ROUTE_TABLE, .expected = ROUTE_ORDER_TEXT
        "; or up to 8 such lists for ascending sizes, as in \"peer | from 1M: nvls, peer\""};
// clang-format on

#define FIELD(name) #name, offsetof(settings_t, name)

/* A name, once released, keeps its meaning: see "Versions" in docs/configuration.md. */
const setting_t setting_table[] = {
    {FIELD(disable), "off", &a_switch, SAME_ON_ALL_RANKS, "Hand every call to the MPI untouched"},
    {FIELD(report), "off", &a_report, MAY_DIFFER, "Report the job's calls at its end"},
    {FIELD(log_level), "warn", &a_level, MAY_DIFFER, "How much to log on standard error"},
    {FIELD(verify), "off", &a_switch, SAME_ON_ALL_RANKS,
     "Repeat each offloaded call through the MPI, and report differences"},
    {FIELD(routes), "auto", &a_route_order, SAME_ON_ALL_RANKS, "The routes to try"},
    {FIELD(min_size), "0", &a_size, SAME_ON_ALL_RANKS, "Smaller calls go to the MPI"},
    {FIELD(vote_min_size), "64K", &a_size, SAME_ON_ALL_RANKS,
     "Across hosts, smaller calls go to the MPI without a vote"},
    {FIELD(eager_size), "8K", &an_eager_size, SAME_ON_ALL_RANKS,
     "A rank that only sends this much or less need not wait for the others"},
    {FIELD(deterministic), "off", &a_switch, SAME_ON_ALL_RANKS,
     "Keep floating-point sums and products off the switch and NCCL"},
    {FIELD(wait_default_stream), "on", &a_switch, MAY_DIFFER,
     "Wait for the default stream before a call on device buffers"},
    {FIELD(mpi_cuda_aware), "auto", &a_choice, MAY_DIFFER, "Whether the MPI takes device buffers"},
    {FIELD(advertise_cuda), "off", &a_switch, MAY_DIFFER,
     "Make MPIX_Query_cuda_support answer yes"},
    {FIELD(heap_size), "64M", &a_heap_size, MAY_DIFFER, "GPU memory for each process's heap"},
    {FIELD(mappings), "auto", &a_mapping_rule, MAY_DIFFER,
     "Which of other ranks' buffers are mapped, and for how long"},
    {FIELD(cache_size), "auto", &a_size_or_auto, MAY_DIFFER,
     "The most of each other rank's memory that stays mapped"},
    {FIELD(staging_size), "512M", &a_size, MAY_DIFFER, "The most pinned host memory for each GPU"},
    {FIELD(mover), "auto", &a_mover, MAY_DIFFER, "How a kernel moves data"},
    {FIELD(blocks_per_multiprocessor), "2", &an_occupancy, MAY_DIFFER,
     "Blocks of a peer kernel on each multiprocessor"},
    {FIELD(lockstep_blocks), "32", &a_block_count, SAME_ON_ALL_RANKS,
     "The most blocks of a kernel that waits for other GPUs"},
    {FIELD(late_after), "5min", &a_time_limit, MAY_DIFFER,
     "How long a call waits for other ranks before it warns"},
    {FIELD(late_is_error), "off", &a_switch, MAY_DIFFER,
     "Fail a call that has waited for late_after"},
    {FIELD(barrier_timeout), "10min", &a_time_limit, MAY_DIFFER,
     "How long a GPU waits for another rank's GPU"},
    {FIELD(nccl_timeout), "5min", &a_time_limit, MAY_DIFFER, "How long NCCL may take to set up"},
    {FIELD(nccl_communicators), "8", &a_count, MAY_DIFFER,
     "The most NCCL communicators in a process"},
    {FIELD(nccl_library), "libnccl.so.2", &a_path, MAY_DIFFER, "The NCCL to load"},
    {FIELD(cublaslt_library), "auto", &a_path, MAY_DIFFER, "The cuBLASLt to load"},
};

const size_t setting_count = COUNT_OF(setting_table);
static_assert(COUNT_OF(setting_table) <= MAX_SETTINGS, "each setting needs room for its origin");

const setting_t section_keys[SECTION_KEYS] = {
    [KEY_MIN_SIZE] = {"min_size", offsetof(section_t, min_size), .type = &a_size},
    [KEY_ROUTES] = {"routes", offsetof(section_t, routes), .type = &a_route_table},
};

static bool parse_enum(const value_type_t *type, const char *text, int *value)
{
    for (size_t i = 0; i <= type->most; i++) {
        if (spelling_matches(text, type->words[i])) {
            *value = (int)i;
            return true;
        }
    }
    return false;
}

/* A leading quote is a mistake: it was never closed, is typographic, or no shell has removed it. */
static bool parse_path(const char *text, char path[PATH_BYTES])
{
    static const char *const quotes[] = {"\"", "'", "\u201c", "\u2018"};
    for (size_t i = 0; i < COUNT_OF(quotes); i++) {
        if (strncmp(text, quotes[i], strlen(quotes[i])) == 0)
            return false;
    }
    return *text && snprintf(path, PATH_BYTES, "%s", text) < PATH_BYTES;
}

enum { LIST_BYTES = 1024 };

/* Every order ends with the MPI anyway, so "mpi" is stored only if it stands alone. */
static bool read_order(char *list, route_order_t *order)
{
    *order = (route_order_t){0};
    if (spelling_matches(text_trim(list), "auto"))
        return true;
    char *rest = NULL;
    bool has_ended = false;
    for (char *word = strtok_r(list, ", \t", &rest); word; word = strtok_r(NULL, ", \t", &rest)) {
        route_id_t route = 0;
        while (route < ROUTE_COUNT && !spelling_matches(word, route_name(route)))
            route++;
        if (has_ended || route == ROUTE_COUNT || route == ROUTE_STAGED)
            return false;
        has_ended = route == ROUTE_MPI;
        if (has_ended ? order->count == 0 : !route_order_has(order, route))
            order->routes[order->count++] = route;
    }
    return order->count > 0;
}

/* "from 1M: nvls, peer". */
static bool read_band(char *text, band_t *band)
{
    char *size = text_trim(strsep(&text, ":"));
    return text && strncasecmp(size, "from", strlen("from")) == 0 &&
           parse_bytes(text_trim(size + strlen("from")), &band->from) &&
           read_order(text, &band->order);
}

bool route_table_parse(const char *text, route_table_t *table)
{
    char list[LIST_BYTES], *rest = list;
    route_table_t read = {.count = 1};
    if (snprintf(list, sizeof list, "%s", text) >= LIST_BYTES ||
        !read_order(strsep(&rest, "|"), &read.bands[0].order))
        return false;
    for (; rest; read.count++) {
        band_t *band = &read.bands[read.count];
        if (read.count == MAX_BANDS || !read_band(strsep(&rest, "|"), band) ||
            band->from <= band[-1].from)
            return false;
    }
    *table = read;
    return true;
}

bool route_order_parse(const char *text, route_order_t *order)
{
    route_table_t table;
    if (!route_table_parse(text, &table) || table.count > 1)
        return false;
    *order = table.bands[0].order;
    return true;
}

void route_order_print(text_t *text, const route_order_t *order)
{
    if (order->count == 0)
        text_add(text, "auto");
    for (int i = 0; i < order->count; i++)
        text_add(text, "%s%s", i ? ", " : "", route_name(order->routes[i]));
}

void route_table_print(text_t *text, const route_table_t *table)
{
    route_order_print(text, &table->bands[0].order);
    for (int i = 1; i < table->count; i++) {
        text_add(text, " | from ");
        text_add_size(text, table->bands[i].from);
        text_add(text, ": ");
        route_order_print(text, &table->bands[i].order);
    }
}

bool value_parse(const value_type_t *type, const char *text, void *field)
{
    size_t *number = field;
    report_target_t *report = field;
    bool yes;
    switch (type->kind) {
    case VALUE_SWITCH:
        return parse_bool(text, field);
    case VALUE_CHOICE:
        return parse_enum(type, parse_bool(text, &yes) ? choices[yes] : text, field);
    case VALUE_WORD:
        return parse_enum(type, text, field);
    case VALUE_NUMBER:
        return parse_count(text, number) && type->least <= *number && *number <= type->most;
    case VALUE_SIZE:
        return parse_bytes(text, number) && type->least <= *number && *number <= type->most;
    case VALUE_SIZE_OR_AUTO:
        *number = SIZE_AUTO;
        return spelling_matches(text, "auto") || parse_bytes(text, number);
    case VALUE_TIME:
        return parse_duration(text, field) && *(uint64_t *)field > 0;
    case VALUE_ROUTE_ORDER:
        return route_order_parse(text, field);
    case VALUE_ROUTE_TABLE:
        return route_table_parse(text, field);
    case VALUE_PATH:
        return parse_path(text, field);
    case VALUE_REPORT:
        *report = (report_target_t){.wanted = true};
        return parse_bool(text, &report->wanted) || parse_path(text, report->path);
    }
    return false;
}

void value_print(const value_type_t *type, text_t *text, const void *field)
{
    const size_t *number = field;
    const report_target_t *report = field;
    switch (type->kind) {
    case VALUE_SWITCH:
        text_add(text, *(const bool *)field ? "on" : "off");
        break;
    case VALUE_CHOICE:
    case VALUE_WORD:
        text_add(text, "%s", type->words[*(const int *)field]);
        break;
    case VALUE_NUMBER:
        text_add(text, "%zu", *number);
        break;
    case VALUE_SIZE:
    case VALUE_SIZE_OR_AUTO:
        if (type->kind == VALUE_SIZE_OR_AUTO && *number == SIZE_AUTO)
            text_add(text, "auto");
        else
            text_add_size(text, *number);
        break;
    case VALUE_TIME:
        text_add_time(text, *(const uint64_t *)field);
        break;
    case VALUE_ROUTE_ORDER:
        route_order_print(text, field);
        break;
    case VALUE_ROUTE_TABLE:
        route_table_print(text, field);
        break;
    case VALUE_PATH:
        text_add(text, "%s", (const char *)field);
        break;
    case VALUE_REPORT:
        text_add(text, "%s", *report->path ? report->path : report->wanted ? "on" : "off");
        break;
    }
}

entry_t general_entry(const settings_t *values, const setting_t *setting)
{
    return (entry_t){setting, NULL, (const char *)values + setting->offset,
                     values->origins[setting - setting_table]};
}

entry_t section_entry(const section_t *section, section_key_t key)
{
    const setting_t *setting = &section_keys[key];
    return (entry_t){setting, &section->scope, (const char *)section + setting->offset,
                     section->origins[key]};
}

void entry_print_value(text_t *text, const entry_t *entry)
{
    value_print(entry->setting->type, text, entry->field);
}

void entry_print_origin(text_t *text, const settings_t *values, const entry_t *entry)
{
    if (entry->origin.layer == LAYER_DEFAULT)
        text_add(text, "default");
    else if (entry->origin.layer == LAYER_VARIABLE)
        text_add(text, "%s", setting_variable(entry->setting, entry->scope).chars);
    else
        text_add(text, "%s:%d", values->files[entry->origin.layer], entry->origin.line);
}

const setting_t *setting_named(const setting_t table[], size_t count, const char *typed)
{
    for (size_t i = 0; i < count; i++) {
        if (spelling_matches(typed, table[i].name))
            return &table[i];
    }
    return NULL;
}

text_t setting_variable(const setting_t *setting, const scope_t *scope)
{
    text_t name = {0};
    text_add(&name, "SHUNT_%s%s%s", scope ? collective_name(scope->collective) : "",
             scope ? "_" : "", setting->name);
    /* toupper() would depend on the program's locale. */
    for (char *c = name.chars; *c; c++)
        *c = (char)(*c >= 'a' && *c <= 'z' ? *c - 'a' + 'A' : *c);
    return name;
}
