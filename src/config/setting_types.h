/* The kinds of value that settings have. */
#ifndef SHUNT_CONFIG_SETTING_TYPES_H
#define SHUNT_CONFIG_SETTING_TYPES_H

#include <stdbool.h>

#include "base/text.h"

/* Equal values print alike, and parse() reads what print() writes. */
typedef struct {
    bool (*parse)(const char *text, void *field);
    void (*print)(text_t *text, const void *field);
    const char *expected;
} value_type_t;

extern const value_type_t a_switch, a_size, a_size_or_auto, a_heap_size, a_choice, a_level,
    a_mapping_rule, a_mover, a_time_limit, a_route_order, a_route_table, a_count, an_occupancy,
    a_block_count, a_path, a_report;

#endif
