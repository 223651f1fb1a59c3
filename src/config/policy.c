/* Which calls a section covers, and which section decides a call's policy. */
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "config/setting_table.h"

static bool read_ranks(char *text, int *ranks)
{
    size_t number;
    if (!parse_count(text_trim(text), &number) || number < 1 || number > INT_MAX)
        return false;
    *ranks = (int)number;
    return true;
}

bool scope_parse(collective_t collective, const char *ranks, scope_t *scope)
{
    *scope = (scope_t){collective, 1, INT_MAX};
    if (!*ranks)
        return true;
    char copy[NAME_BYTES];
    if (strncasecmp(ranks, "ranks", strlen("ranks")) != 0 ||
        snprintf(copy, sizeof copy, "%s", ranks + strlen("ranks")) >= NAME_BYTES)
        return false;
    char *least = copy + strspn(copy, " \t="), *sign = least + strcspn(least, "-+"), kind = *sign;
    *sign = '\0';
    if (!read_ranks(least, &scope->min_ranks))
        return false;
    if (kind == '+')
        return !*text_trim(sign + 1);
    return read_ranks(kind == '-' ? sign + 1 : least, &scope->max_ranks) &&
           scope->max_ranks >= scope->min_ranks;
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

static bool covers(const scope_t *scope, collective_t collective, int ranks)
{
    return scope->collective == collective && scope->min_ranks <= ranks &&
           ranks <= scope->max_ranks;
}

/* `entry` is a section's. Of two sections that are equally narrow, the later line wins. */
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
