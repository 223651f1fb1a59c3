/* The table of settings. It drives config files, variables, `shunt info` and etc/shunt.conf. */
#ifndef SHUNT_CONFIG_SETTING_TABLE_H
#define SHUNT_CONFIG_SETTING_TABLE_H

#include <limits.h>

#include "config/settings.h"

/* The newest version of the file format. A file that names no version is always of version 1. */
enum { CONFIG_VERSION = 1 };

typedef struct {
    enum {
        VALUE_SWITCH,       /* bool */
        VALUE_CHOICE,       /* choice_t */
        VALUE_WORD,         /* An enum, whose values index `words`. */
        VALUE_NUMBER,       /* size_t */
        VALUE_SIZE,         /* size_t */
        VALUE_SIZE_OR_AUTO, /* size_t */
        VALUE_TIME,         /* uint64_t, in nanoseconds */
        VALUE_ROUTE_ORDER,  /* route_order_t */
        VALUE_ROUTE_TABLE,  /* route_table_t */
        VALUE_PATH,         /* char[PATH_BYTES] */
        VALUE_REPORT,       /* report_target_t */
    } kind;
    const char *expected; /* Completes "expected ..." in an error message. */
    size_t least, most;   /* The range of a number, a size or an enum. */
    const char *const *words;
} value_type_t;

extern const value_type_t a_route_order;

/* Equal values print alike, and value_parse() reads what value_print() writes. */
bool value_parse(const value_type_t *type, const char *text, void *field);
void value_print(const value_type_t *type, text_t *text, const void *field);

typedef struct {
    const char *name;
    size_t offset;      /* Of its field in settings_t, or in section_t. */
    const char *preset; /* The default, as a user would write it. */
    const value_type_t *type;
    enum { MAY_DIFFER, SAME_ON_ALL_RANKS } reach;
    const char *summary;
} setting_t;

extern const setting_t setting_table[];
extern const size_t setting_count;

/* The keys of a collective's section. Each overrides the general setting of the same name. */
extern const setting_t section_keys[SECTION_KEYS];

/* Returns NULL if no row has that name. */
const setting_t *setting_named(const setting_t table[], size_t count, const char *typed);

/* Returns a name such as SHUNT_HEAP_SIZE, or with a scope SHUNT_ALLREDUCE_MIN_SIZE. */
text_t setting_variable(const setting_t *setting, const scope_t *scope);

/* Reads what follows the collective in a heading: "", "ranks=4", "ranks=2-8" or "ranks=16+". */
bool scope_parse(collective_t collective, const char *ranks, scope_t *scope);

/* Prints a heading without its brackets, such as "allreduce ranks=2-8". */
void scope_print(text_t *text, const scope_t *scope);

/* A setting's value, either the general one or that of one section, and where it was set. */
typedef struct {
    const setting_t *setting;
    const scope_t *scope; /* NULL for a general setting. */
    const void *field;
    origin_t origin;
} entry_t;

entry_t general_entry(const settings_t *values, const setting_t *setting);
entry_t section_entry(const section_t *section, section_key_t key);

/*
 * Returns the entry that decides a key for these calls. The latest layer wins, and within a layer
 * the narrowest scope. The result may be the general setting.
 */
entry_t policy_entry(const settings_t *values, collective_t collective, int ranks,
                     section_key_t key);

void entry_print_value(text_t *text, const entry_t *entry);

/* Prints "default", "FILE:LINE" or the variable's name. */
void entry_print_origin(text_t *text, const settings_t *values, const entry_t *entry);

#endif
