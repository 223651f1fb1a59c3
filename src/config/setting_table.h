/* The kinds of value that settings have. */
#ifndef SHUNT_CONFIG_SETTING_TABLE_H
#define SHUNT_CONFIG_SETTING_TABLE_H

#include <limits.h>
#include <stdbool.h>

#include "base/text.h"
#include "config/settings.h"

/* The newest version of the format. A file that names none is of version 1, in every release. */
enum { CONFIG_VERSION = 1 };

/* Equal values print alike, and parse() reads what print() writes. */
typedef struct {
    bool (*parse)(const char *text, void *field);
    void (*print)(text_t *text, const void *field);
    const char *expected;
} value_type_t;

extern const value_type_t a_switch, a_size, a_size_or_auto, a_heap_size, a_choice, a_level,
    a_mapping_rule, a_mover, a_time_limit, a_route_order, a_route_table, a_count, an_occupancy,
    a_block_count, a_path, a_report;

/* How a section of the config file names its calls: "allreduce", or "allreduce ranks=2-8". */

static inline scope_t scope_of_all(collective_t collective)
{
    return (scope_t){collective, 1, INT_MAX};
}

/* "allreduce" or "MPI_Allreduce". */
bool scope_parse_collective(const char *text, collective_t *collective);

/* "", "ranks=4", "ranks=2-8" or "ranks=16+". */
bool scope_parse_ranks(const char *text, scope_t *scope);

void scope_print(text_t *text, const scope_t *scope);

/* The table that drives the config file, the variables, `shunt info` and etc/shunt.conf. */

typedef struct {
    const char *name;
    size_t offset; /* In settings_t, or in section_t. */
    const char *preset;
    const value_type_t *type;
    enum { MAY_DIFFER, SAME_ON_ALL_RANKS } reach;
    const char *summary;
} setting_t;

extern const setting_t setting_table[];
extern const size_t setting_count;

/* The keys of a collective's section. Each overrides the general setting of its name. */
extern const setting_t section_keys[SECTION_KEYS];

/* One key in one place, and its value there. */
typedef struct {
    const setting_t *setting;
    const scope_t *scope; /* NULL for a general setting. */
    const void *field;
    origin_t origin;
} entry_t;

entry_t general_entry(const settings_t *values, const setting_t *setting);
entry_t section_entry(const section_t *section, section_key_t key);

/*
 * The entry that decides a key: that of the latest layer, and within a layer that of the narrowest
 * scope. It may be the general setting.
 */
entry_t policy_entry(const settings_t *values, collective_t collective, int ranks,
                     section_key_t key);

void entry_print_value(text_t *text, const entry_t *entry);

/* "default", "FILE:LINE" or the variable's name. */
void entry_print_origin(text_t *text, const settings_t *values, const entry_t *entry);

/* NULL if there is none. */
const setting_t *setting_named(const setting_t table[], size_t count, const char *typed);

/* SHUNT_HEAP_SIZE, or with a scope SHUNT_ALLREDUCE_MIN_SIZE. */
void setting_print_variable(text_t *text, const setting_t *setting, const scope_t *scope);

#endif
