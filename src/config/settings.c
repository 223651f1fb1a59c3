#include "config/settings.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/parse.h"
#include "base/system.h"
#include "base/wait.h"
#include "config/config_file.h"
#include "config/variables.h"

enum { LIST_BYTES = 1024 };

static bool parse_route(const char *word, route_id_t *route)
{
    for (*route = 0; *route < ROUTE_COUNT; ++*route) {
        if (*route != ROUTE_STAGED && strcasecmp(word, route_name(*route)) == 0)
            return true;
    }
    return false;
}

/* The MPI is the last resort of every order, so naming it after other routes adds nothing. */
static bool read_order(char *list, route_order_t *order)
{
    *order = (route_order_t){0};
    if (strcasecmp(text_trim(list), "auto") == 0)
        return true;
    char *rest = NULL;
    bool has_ended = false;
    for (char *word = strtok_r(list, ", \t", &rest); word; word = strtok_r(NULL, ", \t", &rest)) {
        route_id_t route;
        if (has_ended || !parse_route(word, &route))
            return false;
        has_ended = route == ROUTE_MPI;
        if (has_ended ? order->count == 0 : !route_order_has(order, route))
            order->routes[order->count++] = route;
    }
    return order->count > 0;
}

bool route_order_parse(const char *text, route_order_t *order)
{
    char list[LIST_BYTES];
    route_order_t read;
    if (snprintf(list, sizeof list, "%s", text) >= LIST_BYTES || !read_order(list, &read))
        return false;
    *order = read;
    return true;
}

void route_order_print(text_t *text, const route_order_t *order)
{
    if (order->count == 0)
        text_add(text, "auto");
    for (int i = 0; i < order->count; i++)
        text_add(text, "%s%s", i ? ", " : "", route_name(order->routes[i]));
}

static bool read_later_band(char *text, band_t *band)
{
    static const char word[] = "from";
    char *size = text_trim(strsep(&text, ":"));
    return text && strncasecmp(size, word, strlen(word)) == 0 &&
           parse_bytes(text_trim(size + strlen(word)), &band->from) &&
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
        if (read.count == MAX_BANDS || !read_later_band(strsep(&rest, "|"), band) ||
            band->from <= band[-1].from)
            return false;
    }
    *table = read;
    return true;
}

void route_table_print(text_t *text, const route_table_t *table)
{
    for (int i = 0; i < table->count; i++) {
        if (i > 0) {
            text_add(text, " | from ");
            text_add_size(text, table->bands[i].from);
            text_add(text, ": ");
        }
        route_order_print(text, &table->bands[i].order);
    }
}

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static void read_user_file(reading_t *reading)
{
    text_t path = {0};
    const char *folder = variable("XDG_CONFIG_HOME"), *home = variable("HOME");
    if (folder)
        text_add(&path, "%s/shunt/shunt.conf", folder);
    else if (home)
        text_add(&path, "%s/.config/shunt/shunt.conf", home);
    if (path.length > 0)
        config_read_file(reading, LAYER_USER_FILE, path.chars);
}

bool settings_read(settings_t *values, remarks_t *remarks)
{
    reading_t reading = {values, remarks, {LAYER_DEFAULT, 0}, 0};
    memset(values, 0, offsetof(settings_t, sections));
    remarks->count = 0;
    for (size_t i = 0; i < setting_count; i++)
        reading_assign(&reading, &setting_table[i], NULL, setting_table[i].preset);
    config_read_file(&reading, LAYER_INSTALLED_FILE, SYSCONFDIR "/shunt.conf");
    read_user_file(&reading);
    const char *named = variable("SHUNT_CONFIG");
    if (named)
        config_read_file(&reading, LAYER_NAMED_FILE, named);
    variables_read(&reading);
    return reading.errors == 0;
}

const settings_t *_Atomic settings_in_force;

void settings_adopt(const settings_t *values)
{
    log_set_level(values->log_level);
    watchdog_set_limit(values->late_after);
    settings_in_force = values;
}

static void load(void)
{
    static settings_t values;
    static remarks_t remarks;
    bool is_good = settings_read(&values, &remarks);
    if (is_good)
        settings_adopt(&values);
    /* A host's ranks have the same files, and nearly always the same variables. */
    if (launcher_local_rank() <= 0)
        remarks_log(&remarks);
}

bool settings_are_good(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!settings_in_force)
        pthread_once(&once, load);
    return settings_in_force != NULL;
}

const settings_t *settings_load(void)
{
    if (!settings_are_good())
        exit(EXIT_FAILURE);
    return settings_in_force;
}

static bool covers(const scope_t *scope, collective_t collective, int ranks)
{
    return scope->collective == collective && scope->min_ranks <= ranks &&
           ranks <= scope->max_ranks;
}

static bool overrides(const entry_t *entry, const entry_t *other)
{
    if (entry->origin.layer != other->origin.layer)
        return entry->origin.layer > other->origin.layer;
    if (!other->scope)
        return entry->origin.layer != LAYER_DEFAULT;
    int width = entry->scope->max_ranks - entry->scope->min_ranks;
    int other_width = other->scope->max_ranks - other->scope->min_ranks;
    return width != other_width ? width < other_width : entry->origin.line > other->origin.line;
}

entry_t policy_entry(const settings_t *values, collective_t collective, int ranks,
                     section_key_t key)
{
    entry_t best =
        general_entry(values, setting_named(setting_table, setting_count, section_keys[key].name));
    for (int i = 0; i < values->section_count; i++) {
        entry_t entry = section_entry(&values->sections[i], key);
        if (covers(entry.scope, collective, ranks) && overrides(&entry, &best))
            best = entry;
    }
    return best;
}

policy_t policy_of_order(route_order_t order)
{
    return (policy_t){.routes = {1, {{0, order}}}};
}

policy_t policy_for(const settings_t *values, collective_t collective, int ranks)
{
    policy_t policy = policy_of_order(values->routes);
    entry_t routes = policy_entry(values, collective, ranks, KEY_ROUTES);
    if (routes.scope)
        policy.routes = *(const route_table_t *)routes.field;
    if (collective_has_common_size(collective))
        policy.min_size =
            *(const size_t *)policy_entry(values, collective, ranks, KEY_MIN_SIZE).field;
    return policy;
}

static bool may_want(const route_order_t *order, route_id_t route)
{
    return order->count == 0 || route_order_has(order, route);
}

bool policy_may_want(const settings_t *values, route_id_t route)
{
    bool wanted = may_want(&values->routes, route);
    for (int i = 0; i < values->section_count; i++) {
        const section_t *section = &values->sections[i];
        bool is_set = section->origins[KEY_ROUTES].layer != LAYER_DEFAULT;
        for (int band = 0; is_set && band < section->routes.count; band++)
            wanted |= may_want(&section->routes.bands[band].order, route);
    }
    return wanted;
}
